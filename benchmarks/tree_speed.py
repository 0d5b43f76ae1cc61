"""FFTree against one unconstrained LightGBM tree, on simulated DataFrames and two threads.

Both fit 20 features to depth 6, binning included; FFTree also keeps every split within
delta=0.05 for attributes given as text. scikit-learn and fair-trees run on one thread, as they
must, on the tables of numbers up to the sizes that they finish in reasonable time. Memory is what
tracemalloc sees, over the size of the features and attributes.
"""

import tracemalloc
from collections.abc import Callable

import lightgbm
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from benchmarks.timing import best_of, print_table, seconds
from benchmarks.tree_data import simulated
from benchmarks.tree_peers import HAS_FAIR_TREES
from fftree import FFTreeClassifier

# Rows, categorical features, attributes.
SIZES = 1_000, 5_000, 10_000, 50_000, 1_000_000, 5_000_000
CASES = *((n_rows, 0, 2) for n_rows in SIZES), (1_000_000, 10, 5)
LIGHTGBM = {
    "objective": "binary",
    "max_depth": 6,
    "num_leaves": 64,
    "num_threads": 2,
    "verbose": -1,
}


def peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure(n_rows: int, n_categorical: int, n_attributes: int) -> dict[str, str]:
    X, y, S = simulated(n_rows, n_categorical, n_attributes)
    repeats = 3 if n_rows > 100_000 else 15
    tree = FFTreeClassifier(n_jobs=2)
    limited = FFTreeClassifier(delta=None, max_gap=0.02, n_jobs=2)
    directions = [(-1) ** at if at < 20 - n_categorical else 0 for at in range(20)]
    monotone = FFTreeClassifier(monotonic_cst=directions, n_jobs=2)

    def fit() -> None:
        tree.fit(X, y, sensitive_features=S)

    def boost(**more: object) -> lightgbm.Booster:
        settings = LIGHTGBM | more
        return lightgbm.train(settings, lightgbm.Dataset(X, y, params=settings), num_boost_round=1)

    # Ours first: LightGBM's threads keep spinning for a while after a call.
    fitting, predicting = best_of(repeats + 1, fit), best_of(repeats, lambda: tree.predict(X))
    limiting = best_of(2, lambda: limited.fit(X, y, sensitive_features=S))
    ordering = best_of(repeats, lambda: monotone.fit(X, y, sensitive_features=S))
    memory = peak_bytes(fit) / sum(table.memory_usage(deep=True).sum() for table in (X, S))
    booster, boosting = boost(), best_of(repeats, boost)

    def against(ours: float, theirs: float) -> str:
        return f"{1000 * theirs:,.2f} ({theirs / ours:.1f}×)"

    row = {
        "Table": f"{n_rows:,} rows, {n_categorical} categorical, {n_attributes} attributes",
        "Fit (ms)": f"{1000 * fitting:,.1f}",
        "LightGBM": against(fitting, boosting),
        "scikit-learn": "",
        "fair-trees": "" if HAS_FAIR_TREES else "not installed",
        "Predict (ms)": f"{1000 * predicting:,.2f}",
        "LightGBM's predict": against(
            predicting, best_of(repeats, lambda: booster.predict(X, num_threads=2))
        ),
        "Fit with max_gap (ms)": f"{1000 * limiting:,.0f} ({boosting / limiting:.1f}×)",
        "Monotone fit (ms)": f"{1000 * ordering:,.1f}",
        "LightGBM's monotone tree": against(
            ordering, best_of(repeats, lambda: boost(monotone_constraints=directions))
        ),
        "Fit's peak memory over its input's": f"{memory:.2f}",
    }
    if not n_categorical and n_rows <= 1_000_000:
        peer = DecisionTreeClassifier(criterion="entropy", max_depth=6, min_samples_leaf=20)
        row["scikit-learn"] = against(fitting, seconds(lambda: peer.fit(X, y)))
    if HAS_FAIR_TREES and n_rows <= 50_000:
        from fair_trees import FairDecisionTreeClassifier

        fair = FairDecisionTreeClassifier(theta=0.3, max_depth=6, min_samples_leaf=20)
        codes = S.apply(lambda column: pd.factorize(column)[0]).to_numpy()
        row["fair-trees"] = against(fitting, seconds(lambda: fair.fit(X, y, Z=codes)))
    return row


if __name__ == "__main__":
    rows = [measure(*case) for case in CASES]
    print_table(list(rows[0]), (list(row.values()) for row in rows))

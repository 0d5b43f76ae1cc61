"""Accuracy under a limit on the gap by sex, on Adult's standard split.

`relationship` holds Husband and Wife, so it gives away sex. Methods run without it and with it.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import tree_peers as peers
from benchmarks.timing import print_table
from benchmarks.tree_data import Rows, adult
from fftree.tree import ConstraintWarning, FFForestClassifier, FFTreeClassifier

DEPTH, LIMITS = 8, (0.01, 0.05)
MONOTONE = {"education_num": 1, "capital_gain": 1, "hours_per_week": 1}
Method = Callable[[float, Rows, pd.DataFrame], np.ndarray]


def ours(model: type, gap: float, train: Rows, X: pd.DataFrame, **settings: object) -> np.ndarray:
    fitted = model(delta=None, max_gap=gap, max_depth=DEPTH, **settings)
    return fitted.fit(train.X, train.y, sensitive_features=train.groups).predict(X)


def results(methods: dict[str, Method], among_positives: bool = False) -> Iterator[list[str]]:
    whole = adult()
    without = [rows._replace(X=rows.X.drop(columns="relationship")) for rows in whole]

    def cell(method: Method, gap: float, train: Rows, test: Rows) -> str:
        predictions = method(gap, train, test.X)
        counted = test.y >= among_positives
        found = test.take(counted).score(predictions[counted])[1]
        return f"{test.score(predictions)[0]:.4f} ({found:.3f})"

    for name, method in methods.items():
        yield [name, *(cell(method, gap, *data) for data in (without, whole) for gap in LIMITS)]


def main() -> None:
    warnings.simplefilter("ignore", ConstraintWarning)
    tree, forest = (
        partial(ours, FFTreeClassifier),
        partial(ours, FFForestClassifier, random_state=0),
    )
    methods = {
        "FFTree": tree,
        "FFTree, monotone": partial(tree, monotonic_cst=MONOTONE),
        "Kamiran et al., summed gains, relabelled": partial(peers.kamiran_relabelled, DEPTH),
        "ExponentiatedGradient": partial(peers.exponentiated_gradient, DEPTH),
        "FFForest": forest,
        "FFForest, monotone": partial(forest, monotonic_cst=MONOTONE),
    }
    if peers.HAS_OXONFAIR:
        methods["OxonFair"] = peers.oxonfair
    header = ["Method", *(f"{kind}, {gap}" for kind in ("Without", "With") for gap in LIMITS)]
    print_table(header, results(methods))
    if peers.HAS_FAIRGBM:
        print("\nLimits on the gap in true positive rates:\n")
        methods = {"FFForest": partial(forest, criteria="equal_opportunity")}
        print_table(header, results(methods | {"FairGBM": peers.fairgbm}, among_positives=True))


if __name__ == "__main__":
    main()

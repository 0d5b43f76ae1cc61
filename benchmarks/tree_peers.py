"""Other fair trees, behind one signature: (training rows, test features) to test predictions.

`fair-trees`, `oxonfair` and `fairgbm` are used where they are installed. To add one for a run:
`uv run --group benchmarks --with fair-trees python -m benchmarks.tree_curves`.
"""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import pandas as pd
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from lightgbm import LGBMClassifier
from scipy.special import entr
from sklearn.tree import DecisionTreeClassifier

from benchmarks.tree_data import Rows

HAS_FAIR_TREES = find_spec("fair_trees") is not None
HAS_OXONFAIR, HAS_FAIRGBM = (find_spec(name) is not None for name in ("oxonfair", "fairgbm"))
MIN_LEAF = 20


def one_hot(train: pd.DataFrame, test: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    both = pd.get_dummies(pd.concat([train, test])).fillna(train.median(numeric_only=True))
    values = both.to_numpy(dtype=np.float32)
    return values[: len(train)], values[len(train) :]


def reduction(depth: int, gap: float, train: Rows) -> ExponentiatedGradient:
    """Fairlearn bounds each group's distance from the overall rate; this makes that a gap."""
    bound = gap * train.groups.value_counts(normalize=True).max()
    tree = DecisionTreeClassifier(max_depth=depth, min_samples_leaf=MIN_LEAF, random_state=0)
    return ExponentiatedGradient(tree, DemographicParity(difference_bound=bound))


def exponentiated_gradient(depth: int, gap: float, train: Rows, X: pd.DataFrame) -> np.ndarray:
    known, new = one_hot(train.X, X)
    model = reduction(depth, gap, train).fit(known, train.y, sensitive_features=train.groups)
    return model.predict(new, random_state=0)


def fair_trees(depth: int, theta: float, train: Rows, X: pd.DataFrame) -> np.ndarray:
    from fair_trees import FairDecisionTreeClassifier

    known, new = one_hot(train.X, X)
    model = FairDecisionTreeClassifier(
        theta=theta, max_depth=depth, min_samples_leaf=MIN_LEAF, random_state=0
    )
    return model.fit(known, train.y, Z=pd.factorize(train.groups)[0]).predict(new)


def oxonfair(gap: float, train: Rows, X: pd.DataFrame) -> np.ndarray:
    """LightGBM for the label and for the group, and thresholds from another 30% of the rows."""
    from oxonfair import DataDict, FairPredictor, group_metrics

    (known, new), groups = one_hot(train.X, X), pd.factorize(train.groups)[0]
    held = train.folds(10) < 3
    label, group = (
        LGBMClassifier(verbose=-1).fit(known[~held], y[~held]) for y in (train.y, groups)
    )
    data = DataDict(train.y[held], known[held], groups[held])
    model = FairPredictor(label, data, inferred_groups=group)
    model.fit(group_metrics.accuracy, group_metrics.demographic_parity, gap)
    return np.asarray(model.predict(DataDict(np.zeros(len(new)), new)))


def fairgbm(gap: float, train: Rows, X: pd.DataFrame) -> np.ndarray:
    """It limits error rates only, so it is compared on false negatives."""
    from fairgbm import Dataset
    from fairgbm import train as fit

    known, new = one_hot(train.X, X)
    settings = {"objective": "constrained_cross_entropy", "constraint_type": "FNR", "verbose": -1}
    data = Dataset(known, train.y, constraint_group=pd.factorize(train.groups)[0])
    return fit(settings | {"constraint_fnr_threshold": gap}, data).predict(new) > 0.5


# A criterion scores candidates from counts by [candidate, branch, group, label].
Criterion = Callable[[np.ndarray], np.ndarray]


def _information(counts: np.ndarray) -> np.ndarray:
    """The gain on the last axis, from counts by [candidate, branch, value]."""

    def entropy(counts: np.ndarray) -> np.ndarray:
        return entr(counts).sum(axis=-1) - entr(counts.sum(axis=-1))

    return (entropy(counts.sum(axis=1)) - entropy(counts).sum(axis=1)) / counts.sum(axis=(1, 2))


def kamiran_difference(counts: np.ndarray) -> np.ndarray:
    """Kamiran, Calders and Pechenizkiy (2010): gain on the label less gain on the group."""
    return _information(counts.sum(axis=2)) - _information(counts.sum(axis=3))


def kamiran_sum(counts: np.ndarray) -> np.ndarray:
    """The same paper: the two gains added, which gives leaves that are cheap to relabel."""
    return _information(counts.sum(axis=2)) + _information(counts.sum(axis=3))


def kamiran_ratio(counts: np.ndarray) -> np.ndarray:
    """The same paper: gain on the label over gain on the group."""
    return _information(counts.sum(axis=2)) / (_information(counts.sum(axis=3)) + 1e-9)


def faht(counts: np.ndarray) -> np.ndarray:
    """Zhang and Ntoutsi (2019): gain times the fall in the labels' gap, where that changes."""

    def gap(counts: np.ndarray) -> np.ndarray:
        rates = counts[..., 1] / counts.sum(axis=-1).clip(min=1)
        return np.abs(rates[..., 0] - rates[..., 1])

    sizes = counts.sum(axis=(2, 3))
    fall = gap(counts.sum(axis=1)) - (sizes * gap(counts)).sum(axis=1) / sizes.sum(axis=1)
    return _information(counts.sum(axis=2)) * np.where(np.abs(fall) < 1e-12, 1, fall)


def kamiran_relabelled(depth: int, gap: float, train: Rows, X: pd.DataFrame) -> np.ndarray:
    """Flip the leaves that narrow the gap most for the accuracy lost, until it is within `gap`."""
    counts, leaves = _greedy_leaves(depth, kamiran_sum, train, X)
    margins = counts[..., 1].sum(axis=1) - counts[..., 0].sum(axis=1)
    labels, shares = margins > 0, counts.sum(axis=2) / counts.sum(axis=(0, 2))
    effects = shares[:, 0] - shares[:, 1]
    effects *= np.sign(effects @ labels)
    narrowing = np.where(labels, effects, -effects)
    for leaf in np.argsort(-narrowing / (np.abs(margins) + 1e-9)):
        if effects @ labels > gap and narrowing[leaf] > 0:
            labels[leaf] = not labels[leaf]
    return labels[leaves]


def greedy_tree(depth: int, criterion: Criterion, train: Rows, X: pd.DataFrame) -> np.ndarray:
    counts, leaves = _greedy_leaves(depth, criterion, train, X)
    return counts.sum(axis=1).argmax(axis=1)[leaves]


def _greedy_leaves(
    depth: int, criterion: Criterion, train: Rows, X: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Counts by [leaf, group, label], and each new row's leaf.

    The tree is binary, over one-hot categories and up to 64 cuts a number.
    """
    known, new = one_hot(train.X, X)
    cuts = [
        np.unique(np.quantile(np.unique(x), np.linspace(0, 1, 65)[:-1], method="lower"))
        for x in known.T
    ]
    columns, thresholds = np.repeat(range(len(cuts)), list(map(len, cuts))), np.concatenate(cuts)
    goes_left = (known[:, columns] <= thresholds).astype(np.float32)
    cells = np.eye(4, dtype=np.float32)[2 * pd.factorize(train.groups)[0] + train.y]
    leaves, new_leaves = np.zeros(len(known), dtype=int), np.zeros(len(new), dtype=int)

    def grow(rows: np.ndarray, new_rows: np.ndarray, levels: int) -> None:
        leaves[rows] = new_leaves[new_rows] = leaves.max() + 1
        if not levels:
            return
        left = (goes_left[rows].T @ cells[rows]).astype(float)
        counts = np.stack((left, cells[rows].sum(axis=0) - left), axis=1).reshape(-1, 2, 2, 2)
        scores = np.where(counts.sum(axis=(2, 3)).min(axis=1) >= MIN_LEAF, criterion(counts), 0)
        best = scores.argmax()
        if scores[best] > 1e-12:
            old, fresh = goes_left[rows, best] > 0, new[new_rows, columns[best]] <= thresholds[best]
            grow(rows[old], new_rows[fresh], levels - 1)
            grow(rows[~old], new_rows[~fresh], levels - 1)

    grow(np.arange(len(known)), np.arange(len(new)), depth)
    numbers = np.unique(leaves)
    counts = np.array([cells[leaves == leaf].sum(axis=0) for leaf in numbers], dtype=float)
    return counts.reshape(-1, 2, 2), numbers.searchsorted(new_leaves)

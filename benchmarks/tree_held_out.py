"""How well `max_gap` lasts on new rows: 40 splits of Rhode Island's mortgages, 30% held out."""

import warnings
from collections.abc import Iterator

import numpy as np

from benchmarks.timing import print_table
from benchmarks.tree_data import rhode_island
from fftree.tree import ConstraintWarning, FFTreeClassifier

SEEDS = range(1000, 1040)  # None of them was used to choose the search's margin.


def results() -> Iterator[list[object]]:
    rows = rhode_island()
    for gap in (0.02, 0.05):
        tree, scores = FFTreeClassifier(delta=None, max_gap=gap, approval_rate="match"), []
        for seed in SEEDS:
            is_held = np.random.default_rng(seed).random(len(rows.y)) < 0.3
            train, test = rows.take(~is_held), rows.take(is_held)
            tree.fit(train.X, train.y, sensitive_features=train.groups)
            scores.append((tree.gaps_[0].value, *test.score(tree.predict(test.X))[::-1]))
        yield [gap, *(f"{mean:.3f}" for mean in np.mean(scores, axis=0))]


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConstraintWarning)
    print_table(["`max_gap`", "Training gap", "Held-out gap", "Held-out accuracy"], results())

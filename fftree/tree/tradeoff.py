"""Accuracy against fairness on held-out rows, over a range of limits."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import check_random_state, indexable

from fftree.tree.base import FairClassifier
from fftree.tree.columns import check_aligned
from fftree.tree.errors import ConstraintWarning, ImpossibleLimitError
from fftree.tree.groups import read_sensitive
from fftree.tree.runtime import Array

DEFAULT_LIMITS = (0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, None)


@dataclass(frozen=True)
class TradeOff:
    """One row of `table`, and one fitted model, for each value that a model was found for.

    `gap` and `training_gap` are the largest over attributes and criteria, and NaN if any of those
    cannot be measured. `is_efficient` marks rows that no other beats on accuracy and gap at once.
    """

    parameter: str
    table: pd.DataFrame
    models: tuple[FairClassifier, ...]

    def best(self, max_gap: float) -> FairClassifier:
        """The most accurate model whose held-out gap is at most `max_gap`."""
        within = self.table[self.table["gap"] <= max_gap]
        if within.empty:
            raise ImpossibleLimitError(
                f"No model has a held-out gap within {max_gap}; the least is "
                f"{self.table['gap'].min():.4f}. Search smaller values of {self.parameter}."
            )
        return self.models[int(np.asarray(within["accuracy"].idxmax()))]

    def plot(self, ax: Any = None) -> Any:
        """Draw the curve on matplotlib axes, new ones by default, and return them."""
        import matplotlib.pyplot as plt

        ax = ax or plt.subplots(layout="constrained")[1]
        efficient = self.table[self.table["is_efficient"]].sort_values("gap")
        (line,) = ax.plot(efficient["gap"], efficient["accuracy"], marker="o")
        ax.scatter(self.table["gap"], self.table["accuracy"], color=line.get_color(), alpha=0.3)
        points = efficient.drop_duplicates("gap")[[self.parameter, "gap", "accuracy"]]
        for value, *point in points.to_numpy():
            label = "no limit" if np.isnan(value) else f"{value:g}"
            ax.annotate(label, point, xytext=(4, -11), textcoords="offset points", fontsize=8)
        ax.set(xlabel="Held-out gap", ylabel="Held-out accuracy", title=f"By {self.parameter}")
        return ax


def search_tradeoff(
    estimator: FairClassifier,
    X: Any,
    y: Any,
    *,
    sensitive_features: Any,
    sample_weight: Any = None,
    parameter: Literal["delta", "max_gap"] = "delta",
    values: Sequence[float | None] = DEFAULT_LIMITS,
    test_size: float = 0.3,
    random_state: Any = 0,
) -> TradeOff:
    """Fit a copy of `estimator` for each value on one part of the rows, and score the other."""
    if parameter not in ("delta", "max_gap"):
        raise ValueError(f"parameter is {parameter!r}. Use 'delta' or 'max_gap'.")
    check_aligned(X=X, y=y, sample_weight=sample_weight, sensitive_features=sensitive_features)
    read_sensitive(sensitive_features, len(y))  # Once split, a wrong length would go unseen.
    X, y, sample_weight = indexable(X, y, sample_weight)
    data = X, y, sensitive_features, sample_weight
    n_held = round(test_size * len(y))
    if not 0 < n_held < len(y):
        raise ValueError(f"test_size={test_size} leaves one part empty. Use a share such as 0.3.")
    is_held = check_random_state(random_state).permutation(len(y)) < n_held
    (X_fit, y_fit, groups_fit, weight_fit), (X_held, y_held, groups_held, weight_held) = (
        [_take(part, np.flatnonzero(rows)) for part in data] for rows in (~is_held, is_held)
    )

    rows, models = [], []
    for value in values:
        model = clone(estimator).set_params(**{parameter: value})
        with warnings.catch_warnings():  # Trivial trees are part of the curve.
            warnings.simplefilter("ignore", ConstraintWarning)
            try:
                model.fit(X_fit, y_fit, weight_fit, groups_fit)
            except ImpossibleLimitError:
                continue
        held_out = model.measure_gaps(X_held, y_held, groups_held, weight_held)
        widest = (np.max([gap.value for gap in gaps]) for gaps in (held_out, model.gaps_))
        score = model.score(X_held, y_held, weight_held)
        models.append(model)
        rows.append((np.nan if value is None else value, score, *widest))
    if not rows:
        raise ImpossibleLimitError(f"None of {list(values)} allows a model. Try larger ones.")
    table = pd.DataFrame(rows, columns=[parameter, "accuracy", "gap", "training_gap"])
    accuracy, gap = table["accuracy"].to_numpy(), table["gap"].to_numpy()
    table["is_efficient"] = ~np.isnan(gap) & [
        not ((accuracy >= a) & (gap <= g) & ((accuracy > a) | (gap < g))).any()
        for a, g in zip(accuracy, gap, strict=True)
    ]
    return TradeOff(parameter, table, tuple(models))


def _take(data: Any, rows: Array) -> Any:
    if isinstance(data, Mapping):
        return {name: _take(one, rows) for name, one in data.items()}
    if isinstance(data, list | tuple):
        return [data[row] for row in rows]
    if hasattr(data, "take") and not isinstance(data, np.ndarray):  # pandas and Arrow.
        return data.take(rows)
    return None if data is None else data[rows]

"""Conditions and figures in plain words."""

import math
import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from fftree.phrases import listing
from fftree.privacy import SMALL_CELL
from fftree.stats.binning import Table
from fftree.stats.cuts import Box, Cut
from fftree.tree import Condition

_MOST_LISTED = 6
_ONE_OF_A_UNIT = re.compile(r"( 1 (?:year|month|week|day))s\b")


class Wording:
    """Words for conditions on `features`. A category that few people hold is never named."""

    def __init__(self, features: pd.DataFrame, phrases: Mapping[str, str]) -> None:
        self._features, self._phrases = features, phrases

    def rule(self, conditions: Iterable[Condition]) -> str:
        return " and ".join(map(self.condition, conditions))

    def box(self, table: Table, box: Box) -> str:
        return self.rule(self._as_condition(table, cut) for cut in box)

    def condition(self, condition: Condition) -> str:
        """Words that follow "applicants with"."""
        name = condition.feature
        if condition.categories is None:
            value = _range(condition.low, condition.high)
        else:
            value = self._categories(condition)
        if not value:
            return f"{name} missing" if condition.missing else f"{name} given"
        if name in self._phrases:
            words = _ONE_OF_A_UNIT.sub(r"\1", self._phrases[name].replace("{}", value))
        else:
            words = f"{name} {value}"
        covers_missing = condition.missing and self._features[name].hasnans
        return f"{words} (or missing)" if covers_missing else words

    def _categories(self, condition: Condition) -> str:
        values = self._features[condition.feature]
        if not isinstance(values.dtype, pd.CategoricalDtype):
            return ""
        counts = values.value_counts(sort=False)
        is_in = counts.index.isin(condition.categories or ()) != condition.negated
        inside, outside = (counts[side & (counts > 0)] for side in (is_in, ~is_in))
        if inside.empty or outside.empty:
            return ""
        if len(inside) <= max(3, len(outside)):
            return _names(inside)
        return f"other than {_names(outside)}"

    def _as_condition(self, table: Table, cut: Cut) -> Condition:
        column = table.columns[cut.column]
        if cut.bins is None:
            low, high = (None if math.isinf(end) else end for end in (cut.low, cut.high))
            return Condition(column.name, low, high, missing=cut.missing)
        named = column.categories or ()
        takes_rare = len(named) in cut.bins
        listed = tuple(name for at, name in enumerate(named) if (at in cut.bins) != takes_rare)
        return Condition(column.name, categories=listed, negated=takes_rare, missing=cut.missing)


def _names(counts: "pd.Series[int]") -> str:
    common = counts[counts >= SMALL_CELL].nlargest(_MOST_LISTED).sort_index()
    names = [f"“{name}”" for name in common.index]
    if len(common) < len(counts):
        names.append("a rarer value" if names else "of a rare kind")
    return listing(names, "or")


def _range(low: float | None, high: float | None) -> str:
    ends = []
    if low is not None:
        ends.append(f"over {number(low)}" if _is_just_past(low) else f"at least {number(low)}")
    if high is not None:
        ends.append(f"at most {number(high)}" if _is_just_past(high) else f"under {number(high)}")
    return " but ".join(ends)


def _is_just_past(cutoff: float) -> bool:
    return (
        cutoff == math.ulp(0)
        or len(repr(math.nextafter(cutoff, -math.inf))) < len(repr(cutoff)) - 3
    )


def as_written(cutoff: float) -> float:
    """43 for the cut-off that means "over 43"."""
    return math.nextafter(cutoff, -math.inf) if _is_just_past(cutoff) else cutoff


def number(cutoff: float) -> str:
    value = as_written(cutoff)
    if abs(value) >= 10_000:
        return f"{value:,.15g}"
    return np.format_float_positional(value, precision=8, fractional=False, trim="-")


def points(share: float, unit: bool = True) -> str:
    """The size of a difference in rates, such as "14 points" or "1.4 points"."""
    size = abs(100 * share)
    text = f"{size:.0f}" if size >= 9.95 else f"{size:.1f}"
    return f"{text} points" if unit else text

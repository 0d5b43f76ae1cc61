"""Features as numbers and as bins, so that every possible cut is scored from one histogram."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from fftree.privacy import SMALL_CELL
from fftree.stats.estimates import Floats

MISSING_BIN = 32
BINS = MISSING_BIN + 1
# Even steps, and a finer one in each tail, where knock-out rules live.
_QUANTILES = np.r_[0.01, np.linspace(0, 1, 31)[1:-1], 0.99]
_ROWS_FOR_EDGES = 2000


@dataclass(frozen=True)
class Column:
    name: str
    is_group: bool  # says who the applicant is, so it can never be part of a rule
    values: Floats  # for a category, its bin; NaN for missing
    bins: NDArray[np.uint8]
    edges: Floats  # numbers only: bin b holds edges[b] <= x < edges[b + 1]
    categories: tuple[str, ...] | None  # by bin; the bin after the last holds all rarer values
    typical: Floats  # a value from each bin

    @classmethod
    def of(cls, name: str, series: "pd.Series[Any]", is_group: bool) -> Self:
        if isinstance(series.dtype, pd.CategoricalDtype):
            codes = series.cat.codes.to_numpy()
            counts = np.bincount(codes + 1, minlength=len(series.cat.categories) + 1)[1:]
            common = np.argsort(-counts, kind="stable")[: MISSING_BIN - 1]
            common = np.sort(common[counts[common] >= SMALL_CELL])
            bin_of = np.r_[np.full(len(counts), len(common)), MISSING_BIN].astype(np.uint8)
            bin_of[common] = np.arange(len(common))
            bins = bin_of[codes]
            typical = np.r_[np.arange(MISSING_BIN), np.nan]
            categories = tuple(series.cat.categories[common])
            return cls(name, is_group, typical[bins], bins, np.empty(0), categories, typical)
        values = series.to_numpy(np.float64)
        is_missing = np.isnan(values)
        seen = values[~is_missing]
        seen = np.sort(seen[:: max(1, len(seen) // _ROWS_FOR_EDGES)]) if len(seen) else np.zeros(1)
        starts = np.unique(seen)
        if len(starts) > MISSING_BIN:
            # A value that fills several quantiles gets a bin to itself.
            at = seen[(_QUANTILES * len(seen)).astype(int)]
            after = np.minimum(np.searchsorted(seen, at[:-1], side="right"), len(seen) - 1)
            at[1:] = np.where(at[1:] == at[:-1], seen[after], at[1:])
            starts = np.unique(np.r_[seen[0], at])
        bins = is_missing * np.uint8(MISSING_BIN)
        for start in starts[1:]:  # several times as fast as a binary search, for so few edges
            bins += (values >= start).view(np.uint8)
        bounds = np.r_[np.searchsorted(seen, starts), len(seen)]
        typical = np.full(BINS, seen[-1])
        typical[: len(starts)] = seen[(bounds[:-1] + bounds[1:]) // 2]
        typical[MISSING_BIN] = np.nan
        edges = np.full(BINS, np.inf)
        edges[: len(starts)] = np.r_[-np.inf, starts[1:]]
        return cls(name, is_group, values, bins, edges, None, typical)


class Table:
    """The features, then any columns that say which group a row is in."""

    def __init__(self, features: pd.DataFrame, groups: pd.DataFrame | None = None) -> None:
        self.rows = len(features)
        self.columns = [Column.of(str(name), values, False) for name, values in features.items()]
        if groups is not None:
            self.columns += [Column.of(str(name), values, True) for name, values in groups.items()]
        self.values = [column.values for column in self.columns]
        self.is_numeric = np.array([column.categories is None for column in self.columns])
        self._bins = np.array([column.bins for column in self.columns]).T
        self._cells = self._one_hot(self._bins)

    @cached_property
    def counts(self) -> Floats:
        return np.asarray(self.histogram([np.ones(self.rows)])[0])

    @cached_property
    def slopes(self) -> Floats:
        """Each bin's typical value in standard deviations; 0 for categories and missing values."""
        typical = np.array([column.typical for column in self.columns])
        is_number = ~np.isnan(typical) & self.is_numeric[:, None]
        typical = np.where(is_number, typical, 0)
        typical /= np.maximum(np.abs(typical).max(axis=1, keepdims=True), 1)  # squares stay finite
        share = self.counts * is_number
        share /= np.maximum(share.sum(axis=1, keepdims=True), 1)
        centred = (typical - (share * typical).sum(axis=1, keepdims=True)) * is_number
        spread = np.sqrt((share * centred**2).sum(axis=1, keepdims=True))
        return np.asarray(centred / np.where(spread > 0, spread, np.inf))

    def histogram(self, values: list[Floats], rows: NDArray[np.intp] | None = None) -> Floats:
        """The sums of each of `values` by column and bin, over `rows` or all."""
        if rows is None:
            sums = self._cells @ np.column_stack(values)
        else:
            sums = self._one_hot(self._bins[rows]) @ np.column_stack([v[rows] for v in values])
        return np.asarray(sums.T.reshape(len(values), len(self.columns), BINS))

    def _one_hot(self, bins: NDArray[np.uint8]) -> Any:
        rows, width = bins.shape
        cells = np.add(bins, np.arange(width, dtype=np.int32) * BINS, order="C").ravel()
        starts = np.arange(rows + 1, dtype=np.int32) * width
        return sparse.csc_array((np.ones(len(cells)), cells, starts), shape=(width * BINS, rows))

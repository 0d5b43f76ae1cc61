"""Histograms as they are drawn: shares, in order, of bins that hold nobody or many."""

from typing import NamedTuple

import numpy as np

from fftree.drift.bins import MISSING, OTHER
from fftree.drift.histograms import Histogram
from fftree.privacy import SMALL_CELL, decimals
from fftree.stats.arrays import Flags, Floats
from fftree.wording import value_range

_MOST_DECIMALS = 2  # whole percent


class BinShare(NamedTuple):
    bin: str
    baseline: float
    current: float


def shares(histogram: Histogram) -> list[BinShare]:
    """A bin of few people joins another. There are no shares where that leaves a single bin."""
    counts = np.column_stack([histogram.baseline, histogram.current])
    totals = counts.sum(axis=0)
    bins = _ranges(histogram, counts) if histogram.is_ordered else _categories(histogram, counts)
    places = min(int(decimals(totals.min())), _MOST_DECIMALS)
    found = [
        BinShare(label, *(people / totals).round(places).tolist())
        for label, people in bins
        if people.any()
    ]
    return found if len(found) > 1 else []


def _is_small(counts: Floats) -> Flags:
    return np.asarray(((counts > 0) & (counts < SMALL_CELL)).any(axis=-1))


def _ranges(histogram: Histogram, counts: Floats) -> list[tuple[str, Floats]]:
    """Each range takes in the next ones until it is large enough, and the last the one before."""
    ends, empty, starts = [-np.inf, *histogram.edges, np.inf], counts[-1], [0]
    for stop in range(1, len(counts) - 1):
        if (so_far := counts[starts[-1] : stop].sum(axis=0)).any() and not _is_small(so_far):
            starts.append(stop)
    rest = empty * _is_small(empty)
    while len(starts) > 1 and _is_small(counts[starts[-1] : -1].sum(axis=0) + rest):
        starts.pop()
    bins = [
        (value_range(ends[start], ends[stop]) or "any number", counts[start:stop].sum(axis=0))
        for start, stop in zip(starts, [*starts[1:], len(counts) - 1], strict=True)
    ]
    if rest.any():
        bins[-1] = f"{bins[-1][0]}, or empty", bins[-1][1] + rest
    else:
        bins.append((MISSING, empty))
    return [] if any(_is_small(people) for _, people in bins) else bins


def _categories(histogram: Histogram, counts: Floats) -> list[tuple[str, Floats]]:
    """The rare ones share `OTHER`, with the smallest of the rest for as long as that is small."""
    labels = np.array(histogram.labels)
    is_other = _is_small(counts) | (labels == OTHER)
    for place in np.argsort(counts.sum(axis=1), kind="stable"):
        is_other[place] |= _is_small(counts[is_other].sum(axis=0))
    named = zip(labels[~is_other].tolist(), counts[~is_other], strict=True)
    return [*named, (OTHER, counts[is_other].sum(axis=0))]

"""A history's counts by night and group: all that rates of decisions and their findings need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
import pandas as pd

from fftree.config.data import UNKNOWN
from fftree.metrics.definition import Decision
from fftree.metrics.registry import Registry
from fftree.metrics.row_summary import DailySums
from fftree.metrics.window_stats import Attribute
from fftree.periods import Span
from fftree.stats.arrays import Floats
from fftree.stats.days import DayIndex, as_days
from fftree.stats.moments import ALL, SUM, CumulativeMoments, Moments, ProbabilityMoments


@dataclass(frozen=True)
class DailyCounts:
    """`decided` and `ignored` are the applications of each night."""

    index: DayIndex
    decided: Floats
    ignored: Floats
    attributes: Sequence[Attribute]

    def decided_in(self, span: Span) -> int:
        return int(self.decided[slice(*self.index.within(span))].sum())


def label_attribute(
    registry: Registry, index: DayIndex, name: str, reference: str, counts: pd.DataFrame
) -> Attribute:
    """From rows of day, group, approved, denied and ignored."""
    codes, labels = pd.factorize(counts["group"])
    groups = (reference, *sorted(set(labels) - {reference}))
    cells = index.nights_of(as_days(counts["day"])), pd.Index(groups).get_indexer(labels)[codes]
    tables = {kind: np.zeros((len(index), len(groups))) for kind in get_args(Decision)}
    for kind, table in tables.items():
        table[cells] = counts[kind]
    return Attribute(name, groups, 0, _daily_rates(registry, Moments, tables))


def probability_attribute(
    registry: Registry,
    index: DayIndex,
    name: str,
    reference: str,
    decided: Sequence[DailySums],
    ignored: Sequence[DailySums],
) -> Attribute:
    groups = (*registry.config.sensitive[name].probabilities, UNKNOWN)
    of_decided, of_ignored = both = np.zeros((2, len(index), 4, len(groups), len(groups)))
    for table, pieces in zip(both, (decided, ignored), strict=True):
        for piece in pieces:
            table[index.nights_of(piece.days)] = piece.sums[name]
    tables: dict[Decision, Floats] = {
        "approved": of_decided[:, SUM],
        "denied": of_decided[:, ALL] - of_decided[:, SUM],
        "ignored": of_ignored[:, ALL],
    }
    rates = _daily_rates(registry, ProbabilityMoments, tables)
    return Attribute(name, groups, groups.index(reference), rates)


def _daily_rates(
    registry: Registry, kind: type[Moments], tables: Mapping[Decision, Floats]
) -> dict[str, CumulativeMoments]:
    everyone, rates = np.sum(list(tables.values()), axis=0), {}
    for mean in registry.means():
        if mean.daily:
            hits, among = (np.sum([tables[each] for each in kinds], axis=0) for kinds in mean.daily)
            layers = np.stack([everyone, among, hits, hits], axis=1)  # 0 and 1 are their squares
            rates[mean.name] = CumulativeMoments(kind(layers))
    return rates

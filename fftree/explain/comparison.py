"""The job that compares two spans of decisions: what changed, and what it did to each gap."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fftree.config import MonitorConfig
from fftree.explain.causes import ComponentChanges, component_changes
from fftree.explain.conditions import ConditionWords
from fftree.explain.groups import Group, GroupWeights, group_columns, joined
from fftree.explain.rule_changes import RuleReader, SampledRule
from fftree.explain.shifts import find_shifts
from fftree.jobs import StoredArray
from fftree.results.explanation import Unavailable
from fftree.rows import Rows
from fftree.stats.arrays import Flags
from fftree.stats.binning import MISSING_BIN, BinnedTable
from fftree.stats.estimates import MIN_GROUP

# By judgement: past these, too few applicants have a like one on the other side.
_ABSENT = 0.98  # the share of missing values at which a feature was not collected
_APART, _APART_IF_ABSENT = 0.8, 0.25  # the share of a feature's distribution that has moved


@dataclass(frozen=True)
class SampledComparison:
    changes: ComponentChanges
    rules: list[SampledRule]
    groups: list[Group]
    people: StoredArray  # of each group, in the current span's sample
    rows: tuple[int, int]  # sampled from the baseline and from the current span


def compare(
    config: MonitorConfig, baseline: Rows, current: Rows, *, references: Mapping[str, str]
) -> SampledComparison | Unavailable:
    if min(len(baseline), len(current)) < MIN_GROUP:
        return Unavailable(f"Causes need {MIN_GROUP} decisions or more on each side.")
    rows = joined(baseline, current)
    is_current = np.arange(len(rows)) >= len(baseline)
    features, groups = rows.features, group_columns(config, rows)
    table = BinnedTable(features, groups)
    is_usable = _is_comparable(table, is_current)[: features.shape[1]]
    if not is_usable.any():
        return Unavailable("No feature has values that vary on both sides, so none can be a cause.")
    if not is_usable.all():
        table = BinnedTable(features.loc[:, is_usable], groups)
    members = GroupWeights.of(rows, references)
    periods = find_shifts(table, rows.approved, is_current)
    words = ConditionWords(features, config.surrogate.words)
    return SampledComparison(
        component_changes(periods, members),
        RuleReader(periods, rows.day, members, words).read(),
        members.groups,
        members.totals(is_current).round(6),
        (len(baseline), len(current)),
    )


def _is_comparable(table: BinnedTable, is_current: Flags) -> Flags:
    """Not a feature that one side lacks or that gives the date away, such as a market rate.

    No applicant would have a like one on the other side, and every new rule would read as mix.
    """
    before, after = table.histogram([side / side.sum() for side in (~is_current, is_current)])
    moved = after - before
    apart = np.where(
        table.is_numeric, abs(moved.cumsum(axis=1)).max(axis=1), abs(moved).sum(axis=1) / 2
    )
    is_absent = np.maximum(before, after)[:, MISSING_BIN] > _ABSENT
    varies = (table.counts > 0).sum(axis=1) > 1
    return np.asarray(varies & (apart < np.where(is_absent, _APART_IF_ABSENT, _APART)))

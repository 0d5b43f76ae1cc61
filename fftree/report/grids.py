"""The Groups section: each group's one status, and a table for each topic."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from fftree.metrics.definition import GapMetric, GroupMean
from fftree.metrics.registry import DECISIONS, Registry
from fftree.metrics.threshold_test import STATUSES
from fftree.report.charts import Row
from fftree.report.comparisons import GroupSummary, rows_by
from fftree.report.stories import SEE_FINDING, Findings

_ORDER = ["review", SEE_FINDING, *STATUSES]


@dataclass(frozen=True)
class GapTable:
    """The gaps in one or more means, and how many groups have each status there."""

    means: list[GroupMean]
    columns: dict[str, float]  # each gap, with its threshold where it is tested
    tally: dict[str, int]  # worst first
    needs_review: bool


@dataclass(frozen=True)
class Grid:
    main: GapTable  # of the decisions
    topics: dict[str, list[GapTable]]  # the others
    attributes: dict[str, list[GroupSummary]]  # the reference first, then the worst
    unmeasured: dict[str, list[str]]  # reason: the metrics that no group has
    notes: dict[str, int]  # a reason behind some cells: its footnote's number


def grid(
    registry: Registry, overall: pd.DataFrame, groups: Sequence[GroupSummary], findings: Findings
) -> Grid:
    by_metric, unmeasured = rows_by(overall, "metric"), defaultdict(list)
    topics: dict[str, dict[GroupMean, list[GapMetric]]] = defaultdict(lambda: defaultdict(list))
    for gap in (gap for gap in registry.gaps if (gap.name,) in by_metric):
        rows, topic = by_metric[gap.name,], registry.behind(gap)[0].track.topic
        is_tested = gap.name in registry.disparities
        if all(row.status == "not_measurable" for row in rows):
            if is_tested:
                unmeasured[rows[0].reason].append(gap.name)
        elif is_tested or topic != DECISIONS.topic:
            topics[topic][gap.mean].append(gap)

    def sheet(gaps: dict[GroupMean, list[GapMetric]]) -> GapTable:
        names = [gap.name for own in gaps.values() for gap in own]
        asked = [name for name in names if name in registry.disparities]
        worst = [
            min(own, key=_ORDER.index)
            for group in groups
            if (own := [findings.status(group.metrics[m]) for m in asked if m in group.metrics])
        ]
        worst += [
            "review"
            for group in groups
            if group.is_reference and any(mean.name in group.under_review for mean in gaps)
        ]
        columns = {name: by_metric[name,][0].threshold for name in names}
        tally = {status: worst.count(status) for status in _ORDER if status in worst}
        has_finding = any(finding.metric in asked for finding in findings.open)
        return GapTable(list(gaps), columns, tally, has_finding or "review" in tally)

    main = sheet(topics.pop(DECISIONS.topic, {}))
    sheets = {
        topic: [sheet(gaps)]
        if _is_one_list(registry, gaps)
        else [sheet({mean: own}) for mean, own in gaps.items()]
        for topic, gaps in topics.items()
    }
    attributes: dict[str, list[GroupSummary]] = {name: [] for name in overall["attribute"].unique()}
    notes: dict[str, int] = {}
    for group in sorted(groups, key=lambda one: not one.is_reference):
        attributes[group.rate.attribute].append(group)
        for row in _noted(registry, group):
            if not any(row.metric in names for names in unmeasured.values()):
                notes.setdefault(row.reason, len(notes) + 1)
    return Grid(main, sheets, attributes, dict(unmeasured), notes)


def _is_one_list(registry: Registry, gaps: dict[GroupMean, list[GapMetric]]) -> bool:
    """Whether a topic asks one question of many means, as it does of the reasons for denial."""
    tracks = {registry.behind(gap)[0].track for own in gaps.values() for gap in own}
    return len(tracks) == 1 and all(len(own) == 1 for own in gaps.values())


def _noted(registry: Registry, group: GroupSummary) -> list[Row]:
    """The rows whose status needs its reason beside it."""
    statuses = ("review",) if group.is_reference else ("review", "watch", "not_measurable")
    return [
        row
        for name, row in group.metrics.items()
        if row.reason and row.status in statuses
        if group.is_reference or name in registry.disparities
    ]

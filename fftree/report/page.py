"""The main page: gathers the views and fills the template."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from fftree.config import MonitorConfig
from fftree.metrics.registry import Registry
from fftree.report import comparisons, explanations, stories
from fftree.report.comparisons import Key, rows_by, rows_of
from fftree.report.render import render
from fftree.report.site import IndexEntry
from fftree.results.analysis import Analysis
from fftree.results.drift import DriftPage
from fftree.results.explanation import FINDING_CAUSES, Explanation
from fftree.wording import capitalised, period_name


@dataclass(frozen=True)
class PageFacts:
    """What the page says of itself, beside the results."""

    config: MonitorConfig
    entry: IndexEntry
    previous: IndexEntry | None  # the latest report before this one
    is_latest: bool
    has_days: bool  # False where the data gives years only
    manifest: dict[str, Any]
    tables: Collection[str]


def main_page(shown: Analysis, evidently: DriftPage, facts: PageFacts) -> bytes:
    """`shown` has passed the privacy gate."""
    measurement, explanation, previous = shown.measurement, shown.explanation, facts.previous
    registry = Registry.of(facts.config, measurement)
    open_before = previous.open_findings if previous else []
    findings = stories.tell(
        measurement.findings,
        explanation.finding_causes if explanation else FINDING_CAUSES.table(),
        open_before if facts.is_latest else None,
    )
    groups = comparisons.standings(measurement.overall)
    compared = [group.key for group in groups if not group.is_reference]
    told = [story.key for story in findings.stories if story.key in compared]
    worst_first = list(dict.fromkeys(told + compared))
    trends = comparisons.trends(registry, measurement, groups)
    gap = (
        findings.stories[0].lead
        if findings.stories
        else comparisons.unfound_gap(registry, measurement.overall)
    )
    period = period_name(measurement.period.first, facts.config.period)
    return render(
        "report.html",
        **vars(facts),
        **vars(shown),
        monitor=facts.config.name,
        period=capitalised(period),
        registry=registry,
        evidently=evidently,
        findings=findings,
        worst_first=worst_first,
        grid=comparisons.grid(registry, measurement.overall, groups),
        trends=trends,
        gap=gap,
        overview=comparisons.overview(registry, measurement.overall, gap),
        segments=comparisons.segments(measurement),
        **_explanation_views(explanation, worst_first),
        rows_of=rows_of,
        rows_by=rows_by,
        by_group=partial(explanations.by_group, worst_first=worst_first),
    )


def _explanation_views(explanation: Explanation | None, worst_first: list[Key]) -> dict[str, Any]:
    if explanation is None:
        return {"candidate": None}
    alternatives = explanation.alternatives
    candidate = alternatives.candidate if alternatives else None
    return {
        "waterfalls": explanations.waterfalls(explanation.comparison, worst_first),
        "faithful": explanations.drawing(explanation.faithful, worst_first),
        "fair": explanations.drawing(explanation.fair, worst_first),
        "candidate": explanations.drawing(candidate, worst_first),
        "frontier": explanations.frontier(alternatives),
    }

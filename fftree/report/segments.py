"""The views of business units: for each group, its units from worst to best."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import pandas as pd

from fftree.findings.ranking import WITHIN_SEGMENTS, questions
from fftree.metrics.definition import GroupMean
from fftree.metrics.registry import APPROVAL, Registry
from fftree.periods import Span
from fftree.report import charts
from fftree.report.charts import Row
from fftree.report.comparisons import Key, rows_by, rows_of
from fftree.report.stories import Findings
from fftree.results.measurement import Measurement

# What keeps the page small whatever the number of units.
_MOST_UNITS = 50
_MOST_ROWS = 600


@dataclass(frozen=True)
class RankedSegment:
    name: str
    metrics: dict[str, Row]
    worst: Row


@dataclass(frozen=True)
class Ranking:
    """One group's gap in one mean, in each unit of one column. `chart` has the units' order."""

    key: Key
    column: str
    mean: GroupMean
    span: Span
    metrics: list[str]
    units: list[RankedSegment]
    chart: charts.Intervals
    left_out: int  # better units, beyond the page's limit
    finding: str  # the id of the finding whose days these are, or ""

    @property
    def in_review(self) -> int:
        return sum(unit.worst.status == "review" for unit in self.units)


@dataclass(frozen=True)
class Segments:
    pooling: list[Row]  # hidden gaps first
    rankings: list[Ranking]
    left_out: int  # rankings beyond the page's limit


def segments(
    registry: Registry, measurement: Measurement, findings: Findings, worst_first: Sequence[Key]
) -> Segments:
    """A group with an open finding is ranked over that finding's days, and not over the year."""
    every: dict[tuple[Key, str, GroupMean], Ranking] = {}
    for finding in (each for each in findings.open if each.kind != "data"):
        own = measurement.finding_segments[measurement.finding_segments["id"] == finding.id]
        if len(own):
            # A unit's figures can be newer than the finding's, where those wait.
            span = Span(*map(date.fromisoformat, (finding.measured_first, own["last_day"].max())))
            for ranking in _rankings(registry, own, span, finding):
                every.setdefault((ranking.key, ranking.column, ranking.mean), ranking)
    for ranking in _rankings(registry, measurement.segments, measurement.overall_span):
        every.setdefault((ranking.key, ranking.column, ranking.mean), ranking)

    place = {key: at for at, key in enumerate(worst_first)}
    ordered = sorted(
        every.values(), key=lambda it: (not it.finding, not it.in_review, place.get(it.key, 0))
    )
    shown, rows = [], 0
    for ranking in ordered:
        if (rows := rows + len(ranking.units)) <= _MOST_ROWS or ranking.finding:
            shown.append(ranking)
    first_day = str(measurement.overall_span.first)
    pooling = measurement.pooling.assign(metric=WITHIN_SEGMENTS, period=first_day)
    judged = [row for row in rows_of(pooling) if row.status != "too_few"]
    judged.sort(key=lambda row: (not row.is_hidden, place.get((row.attribute, row.group), 0)))
    return Segments(judged, shown, len(ordered) - len(shown))


def trends(registry: Registry, measurement: Measurement) -> dict[str, charts.Intervals]:
    """By id, the gap of each open finding in one segment through time."""
    table = measurement.segment_trends.assign(status="")
    return {
        finding: charts.intervals(registry.disparities[rows[0].metric], rows)
        for (finding,), rows in rows_by(table, "id").items()
        if len(rows) > 1
    }


def _rankings(
    registry: Registry, table: pd.DataFrame, span: Span, finding: Row | None = None
) -> Iterator[Ranking]:
    """Those of the decisions, of a finding's own mean, and of any mean with a result to review."""
    keys = ["attribute", "group", "segment_column", "mean"]
    table = table[table["value"].notna() & (table["group"] != table["reference"])]
    table = table.assign(mean=table["metric"].map(lambda name: registry[name].mean.name))
    asked = questions(registry, table[table["status"] != "too_few"])
    if not finding and len(asked):
        has_review = (asked["status"] == "review").groupby([asked[key] for key in keys])
        asked = asked[(asked["mean"] == APPROVAL.name) | has_review.transform("any")]
    figures = rows_by(table.merge(asked[keys].drop_duplicates()), *keys, "segment")
    for key, results in rows_by(asked, *keys).items():
        attribute, group, column, name = key
        mean = registry[name].mean
        tested = registry.behind(mean)
        drawn = next((it for it in tested if finding and it.name == finding.metric), tested[0])
        worst: dict[str, Row] = {}
        for row in results:
            worst.setdefault(row.segment, row)
        units = [
            RankedSegment(segment, {each.metric: each for each in figures[*key, segment]}, row)
            for segment, row in worst.items()
        ]
        units = [unit for unit in units if drawn.name in unit.metrics]
        values = {unit.name: unit.metrics[drawn.name].value for unit in units}
        units.sort(key=lambda it: -float(drawn.side(values[it.name])) * values[it.name])
        # A small unit's chance extreme must not push a sure gap off the page.
        units.sort(key=lambda it: it.worst.status != "review")
        if (shown := units[:_MOST_UNITS]) and (shown[1:] or shown[0].worst.status == "review"):
            chart = charts.intervals(drawn, [unit.metrics[drawn.name] for unit in shown])
            metrics, rest = [each.name for each in tested], len(units) - len(shown)
            of = finding.id if finding else ""
            yield Ranking((attribute, group), column, mean, span, metrics, shown, chart, rest, of)

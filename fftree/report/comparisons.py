"""The views of groups side by side: the grid, the trends and the segments."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import pandas as pd

from fftree.config.data import UNKNOWN
from fftree.metrics.definition import Disparity
from fftree.metrics.registry import DECISIONS, Registry
from fftree.metrics.threshold_test import STATUSES
from fftree.metrics.window_stats import APPROVAL_RATE
from fftree.periods import Span, periods_in
from fftree.report import charts
from fftree.report.charts import Row
from fftree.results.measurement import Measurement
from fftree.wording import period_name

Key = tuple[str, str]  # attribute, group

# What keeps the page small whatever the monitor's size. The tables beside it hold the rest.
_MOST_PANELS = 60
_MOST_POINTS = 6000
_MOST_PERIODS = 366
_MOST_SEGMENT_ROWS = 300
_MOST_IN_OVERVIEW = 6

_RANK = {status: rank for rank, status in enumerate(STATUSES)}
_KEY = ("attribute", "group")


def rows_of(table: pd.DataFrame) -> list[Row]:
    return list(table.itertuples(index=False))


def rows_by(table: pd.DataFrame, *keys: str) -> dict[tuple[str, ...], list[Row]]:
    found = defaultdict(list)
    for row in rows_of(table):
        found[tuple(getattr(row, key) for key in keys)].append(row)
    return dict(found)


@dataclass(frozen=True)
class Standing:
    """A group's metrics for one stretch of time, by name."""

    metrics: dict[str, Row]

    @property
    def rate(self) -> Row:
        return self.metrics[APPROVAL_RATE]

    @property
    def key(self) -> Key:
        return self.rate.attribute, self.rate.group

    @property
    def is_reference(self) -> bool:
        return bool(self.rate.group == self.rate.reference)

    @property
    def under_review(self) -> list[str]:
        return [name for name, row in self.metrics.items() if row.status == "review"]

    @property
    def order(self) -> tuple[bool, bool, int, float]:
        """Named groups first; then any review, the status of its decisions, and its size."""
        size = 0 if pd.isna(self.rate.n) else self.rate.n
        return self.rate.group == UNKNOWN, not self.under_review, _RANK[self.rate.status], -size


def standings(table: pd.DataFrame, *within: str) -> list[Standing]:
    found = rows_by(table, *within, "attribute", "group").values()
    every = (Standing({row.metric: row for row in rows}) for rows in found)
    return sorted((one for one in every if APPROVAL_RATE in one.metrics), key=lambda one: one.order)


@dataclass(frozen=True)
class Grid:
    columns: dict[str, float]  # the tested metrics that some group has, and their thresholds
    attributes: dict[str, list[Standing]]  # the reference first, then the worst
    unmeasured: dict[str, list[str]]  # reason: the metrics that no group has
    notes: dict[str, int]  # a reason behind some cells: its footnote's number


def grid(registry: Registry, overall: pd.DataFrame, groups: Sequence[Standing]) -> Grid:
    columns, unmeasured, notes = {}, defaultdict(list), dict[str, int]()
    by_metric = rows_by(overall, "metric")
    for name in registry.disparities:
        rows = by_metric.get((name,))
        if rows and all(row.status == "not_measurable" for row in rows):
            unmeasured[rows[0].reason].append(name)
        elif rows:
            columns[name] = rows[0].threshold
    attributes: dict[str, list[Standing]] = {name: [] for name in overall["attribute"].unique()}
    for group in sorted(groups, key=lambda one: not one.is_reference):
        attributes[group.rate.attribute].append(group)
        noted = ("review",) if group.is_reference else ("review", "watch", "not_measurable")
        for name in group.metrics if group.is_reference else columns:
            row = group.metrics.get(name)
            if row and row.reason and row.status in noted:
                notes.setdefault(row.reason, len(notes) + 1)
    return Grid(columns, attributes, dict(unmeasured), notes)


@dataclass(frozen=True)
class Panel:
    """A group through time: its charts, and their numbers by period, newest first."""

    group: Standing
    trends: dict[str, charts.Trend]
    periods: list[tuple[str, dict[str, Row]]]
    has_finding: bool


@dataclass(frozen=True)
class Trends:
    panels: dict[Key, Panel]  # worst first
    too_small: list[Key]  # groups without a period to draw
    left_out: int  # groups beyond the page's limit
    span: Span
    is_shortened: bool  # there are periods before `span`


def trends(
    registry: Registry, measurement: Measurement, groups: Sequence[Standing]
) -> Trends | None:
    """None where there is one period only."""
    metrics, found, kind = measurement.metrics, measurement.findings, registry.config.period
    first = date.fromisoformat(metrics["period"].min())
    periods = periods_in(Span(first, measurement.as_of), kind)
    if metrics["period"].nunique() == 1:
        return None
    findings = rows_by(found[(found["state"] == "open") & (found["kind"] != "data")], *_KEY)
    compared = [group for group in groups if not group.is_reference]
    compared.sort(key=lambda group: group.key not in findings)
    chosen = {group.key: group for group in compared[:_MOST_PANELS]}
    always = [metric.name for metric in registry.tracks[DECISIONS]]
    drawn = {
        key: list(dict.fromkeys([*always, *(finding.metric for finding in findings.get(key, []))]))
        for key in chosen
    }
    most = min(_MOST_POINTS // max(sum(map(len, drawn.values())), 1), _MOST_PERIODS)
    timeline = charts.Timeline([period.first for period in periods[-most:]], kind)

    recent = metrics[metrics["period"] >= timeline.firsts[0].isoformat()]
    recent = recent[recent["metric"].isin({APPROVAL_RATE}.union(*drawn.values()))]
    recent = recent[pd.MultiIndex.from_frame(recent[list(_KEY)]).isin(list(chosen))]
    series = rows_by(recent.sort_values("period", kind="stable"), *_KEY, "metric")
    names = {first.isoformat(): period_name(first, kind) for first in timeline.firsts}
    panels, too_small = {}, []
    for key, group in chosen.items():
        rows = {m: series[*key, m] for m in (APPROVAL_RATE, *drawn[key]) if (*key, m) in series}
        lines = {m: rows[m] for m in drawn[key] if any(r.value == r.value for r in rows.get(m, []))}
        if not lines:
            too_small.append(key)
            continue
        by_period: dict[str, dict[str, Row]] = defaultdict(dict)
        for row in (row for metric in rows for row in rows[metric]):
            by_period[row.period][row.metric] = row
        panels[key] = Panel(
            group,
            {
                m.name: charts.trend(
                    m, lines[m.name], timeline, _starts(registry, findings.get(key, []), m)
                )
                for m in map(registry.disparities.__getitem__, lines)
            },
            [(names[period], by_period[period]) for period in sorted(by_period, reverse=True)],
            key in findings,
        )
    span = Span(timeline.firsts[0], measurement.as_of)
    return Trends(panels, too_small, len(compared) - len(chosen), span, most < len(periods))


def _starts(registry: Registry, findings: Sequence[Row], metric: Disparity) -> list[str]:
    return [
        each.since for each in findings if registry.disparities[each.metric].track == metric.track
    ]


def unfound_gap(registry: Registry, overall: pd.DataFrame) -> Row | None:
    """The result to draw where one needs review and no finding is open."""
    tested = registry.disparities
    is_review = overall["metric"].isin(tested) & (overall["status"] == "review")
    rows = rows_of(overall[is_review & overall["value"].notna()])
    return min(
        rows, key=lambda r: (r.group == UNKNOWN, tested[r.metric].track != DECISIONS), default=None
    )


def overview(
    registry: Registry, overall: pd.DataFrame, finding: Row | None
) -> charts.Intervals | None:
    """A gap's group among its attribute's, or else the groups that could hide the most."""
    metric = registry.disparities[finding.metric if finding else "adverse_impact_ratio"]
    rows = rows_of(overall[(overall["metric"] == metric.name) & overall["value"].notna()])
    if finding:
        rows = [row for row in rows if row.attribute == finding.attribute]
        rows.sort(key=lambda row: (row.group != finding.group, _RANK[row.status]))
        rows = rows if rows and rows[0].group == finding.group else []
    else:
        rows = sorted((row for row in rows if pd.notna(row.could_hide)), key=lambda r: r.could_hide)
    return charts.intervals(metric, rows[:_MOST_IN_OVERVIEW]) if rows else None


@dataclass(frozen=True)
class Segments:
    pooling: list[Row]  # hidden gaps first, then by status
    flagged: list[Standing]  # a group in a unit, where its decisions need review
    others: list[Standing]
    left_out: int


def segments(measurement: Measurement) -> Segments:
    table = measurement.segments
    units = standings(table[table["group"] != table["reference"]], "segment_column", "segment")
    shown = [unit for unit in units if unit.rate.status != "too_few"][:_MOST_SEGMENT_ROWS]
    pooling = [row for row in rows_of(measurement.pooling) if row.status != "too_few"]
    return Segments(
        sorted(pooling, key=lambda row: (not row.is_hidden, _RANK[row.status])),
        [unit for unit in shown if unit.rate.status == "review"],
        [unit for unit in shown if unit.rate.status != "review"],
        len(units) - len(shown),
    )

"""Where a chart's marks go. Places are in percent, so charts stretch and their text does not."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from statistics import median
from typing import Any, NamedTuple

from fftree.metrics.definition import GapMetric
from fftree.periods import PeriodKind
from fftree.wording import period_name

# A row of a DataFrame, from `itertuples`.
Row = Any

_MOST_DOTS = 40
_MOST_DATES = 4
_FAR_RATIO = 4  # times the usual one, by judgement
_MARK_WIDTH, _MARK_HEIGHT = 4, 9  # in percent of a chart on a phone


class Tick(NamedTuple):
    at: float
    label: str


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    step: float

    @classmethod
    def around(cls, values: Iterable[float], least_range: float = 0.02) -> "Scale":
        """Round limits that hold every finite value, with three to six ticks."""
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        size = max(high - low, least_range)
        power = 10 ** math.floor(math.log10(size / 4))
        step = next(power * m for m in (1, 2, 5, 10) if size / (power * m) <= 4.5)
        first = math.floor(low / step + 1e-9)
        return cls(first * step, max(math.ceil(high / step - 1e-9), first + 1) * step, step)

    def at(self, value: float) -> float:
        """From 0 at the lower limit to 100 at the upper. What lies beyond stays on the edge."""
        return round(min(max(100 * (value - self.low) / (self.high - self.low), 0), 100), 1)

    def down(self, value: float) -> float:
        return round(100 - self.at(value), 1)

    def ticks(self, unit: str) -> list[Tick]:
        factor = 100 if unit in ("rate", "points") else 1
        places = max(0, -math.floor(math.log10(self.step * factor) + 1e-9))
        suffix = "%" if unit == "rate" else ""
        steps = range(round(self.low / self.step), round(self.high / self.step) + 1)
        return [
            Tick(
                self.at(n * self.step),
                f"{n * self.step * factor:,.{places}f}{suffix}".replace("-", "−"),
            )
            for n in steps
        ]


def metric_scale(metric: GapMetric, rows: Sequence[Row]) -> Scale:
    """A scale for comparisons. The wide intervals of small groups may run off it."""
    parity = metric.parity
    firm = [row for row in rows if row.status != "too_few"] or rows
    limits = [parity, *(limit for row in rows[:1] for limit in thresholds(metric, row.threshold))]
    core = [v for v in (*limits, *(row.value for row in firm)) if math.isfinite(v)]
    if metric.unit == "ratio":
        # With few cases in the reference group, one period's ratio can flatten all the others.
        highest = _FAR_RATIO * max(*limits, median(core))
        core = [min(value, highest) for value in core]
    room = (max(core) - min(core)) / 4
    ends = (end for row in firm for end in (row.low, row.high) if math.isfinite(end))
    ends = (min(max(end, min(core) - room), max(core) + room) for end in ends)
    # A margin keeps the zone past a threshold in sight.
    margins = (parity + 1.15 * (limit - parity) for limit in limits)
    return Scale.around([*core, *ends, *margins])


def thresholds(metric: GapMetric, threshold: float) -> list[float]:
    if math.isnan(threshold):
        return []
    return [-abs(threshold), abs(threshold)] if metric.worse == "either" else [threshold]


def zones(metric: GapMetric, threshold: float, scale: Scale) -> list[tuple[float, float, float]]:
    """Each stretch past a threshold, as positions: its start, its length and the threshold."""
    edges = [(limit, scale.at(limit)) for limit in thresholds(metric, threshold)]
    is_lower = metric.worse == "lower"
    return [
        (0, at, at) if is_lower or limit < 0 else (at, round(100 - at, 1), at)
        for limit, at in edges
    ]


class Dot(NamedTuple):
    x: float
    y: float
    status: str


@dataclass(frozen=True)
class Trend:
    """One group's metric through time."""

    metric: str
    threshold: float
    line: str  # SVG path data
    band: str
    dots: list[Dot]
    zones: list[tuple[float, float, float]]
    parity: float
    y_ticks: list[Tick]
    x_ticks: list[Tick]
    marks: list[float]  # where findings start
    is_clipped: bool  # a value lies beyond the scale


class Timeline:
    """Consecutive periods along the horizontal axis, each in a slot of equal width."""

    def __init__(self, firsts: Sequence[date], kind: PeriodKind) -> None:
        self.firsts = firsts
        self.slots = {first.isoformat(): slot for slot, first in enumerate(firsts)}
        self.width = 100 / len(firsts)
        every = math.ceil(len(firsts) / _MOST_DATES)
        shown = range(every // 2, len(firsts) - every // 3, every)
        self.ticks = [
            Tick(self.middle(slot), period_name(firsts[slot], kind, is_short=True))
            for slot in shown
        ]

    def middle(self, slot: int) -> float:
        return round((slot + 0.5) * self.width, 1)

    def start_of(self, day: str) -> float | None:
        """The left edge of the period that holds `day`; None if that is before the first."""
        earlier = sum(first <= day for first in self.slots)
        return round((earlier - 1) * self.width, 1) if earlier else None


def trend(
    metric: GapMetric, rows: Sequence[Row], timeline: Timeline, starts: Iterable[str]
) -> Trend:
    """A period without a value is a break in the line. One with too few people is a lone dot."""
    scale = metric_scale(metric, rows)
    known = [(timeline.slots[row.period], row) for row in rows if math.isfinite(row.value)]
    firm = [(slot, row) for slot, row in known if row.status != "too_few"]
    line, band, lone = [], [], set()
    for _, numbered in groupby(enumerate(firm), key=lambda item: item[1][0] - item[0]):
        run = [(timeline.middle(slot), row) for _, (slot, row) in numbered]
        line.append("M" + " ".join(f"{x:g},{scale.down(row.value):g}" for x, row in run))
        if len(run) == 1:
            x, row = run[0]
            lone.add(row.period)
            half = min(timeline.width / 3, 2)
            run = [(round(x - half, 1), row), (round(x + half, 1), row)]
        band.append(_band(run, scale))
    dots = [
        Dot(timeline.middle(slot), scale.down(row.value), row.status)
        for slot, row in known
        if len(known) <= _MOST_DOTS or row.status in ("review", "too_few") or row.period in lone
    ]
    threshold = rows[0].threshold
    places = {timeline.start_of(day) for day in starts}
    return Trend(
        metric.name,
        threshold,
        "".join(line),
        "".join(band),
        _apart(dots),
        zones(metric, threshold, scale),
        scale.at(metric.parity),
        scale.ticks(metric.unit),
        timeline.ticks,
        sorted(at for at in places if at is not None),
        any(not scale.low <= row.value <= scale.high for _, row in known),
    )


def _apart(dots: Sequence[Dot]) -> list[Dot]:
    """Where marks would overlap, the newest is drawn, and one for review before any other."""
    kept: list[Dot] = []
    for dot in sorted(dots, key=lambda dot: (dot.status != "review", -dot.x)):
        if all(abs(dot.x - x) >= _MARK_WIDTH or abs(dot.y - y) >= _MARK_HEIGHT for x, y, _ in kept):
            kept.append(dot)
    return sorted(kept)


def _band(run: Sequence[tuple[float, Row]], scale: Scale) -> str:
    """The interval's outline. An end that is unknown is endless, so it reaches the edge."""
    top = (f"{x:g},{0 if math.isnan(row.high) else scale.down(row.high):g}" for x, row in run)
    bottom = (
        f"{x:g},{100 if math.isnan(row.low) else scale.down(row.low):g}" for x, row in reversed(run)
    )
    return f"M{' '.join(top)} {' '.join(bottom)}z"


@dataclass(frozen=True)
class Intervals:
    """One metric for several groups, each as a point on its interval."""

    metric: str
    rows: Sequence[Row]
    scale: Scale
    zones: list[tuple[float, float, float]]


def intervals(metric: GapMetric, rows: Sequence[Row]) -> Intervals:
    around = metric_scale(metric, rows)
    # A ratio's upper end can be all but endless.
    ends = (end for row in rows for end in (row.low, min(row.high, 2 * around.high)))
    scale = Scale.around([around.low, around.high, *ends, *(row.value for row in rows)])
    return Intervals(metric.name, rows, scale, zones(metric, rows[0].threshold, scale))

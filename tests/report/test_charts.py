"""Where the marks of charts go, and how numbers and dates are spelled."""

from datetime import date, timedelta
from math import nan
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import PLAIN_TABLE

from fftree.config import parse_config
from fftree.metrics.registry import Registry
from fftree.periods import Span
from fftree.report import filters
from fftree.report.charts import Scale, Timeline, trend, zones
from fftree.wording import span_name

METRICS = Registry(parse_config(PLAIN_TABLE, Path()))
MONTHS = Timeline([date(2026, month, 1) for month in range(1, 6)], "month")


def point(month, value, status="ok"):
    return SimpleNamespace(
        period=f"2026-{month:02}-01",
        value=value,
        low=value - 0.05,
        high=value + 0.05,
        status=status,
        threshold=0.8,
    )


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=5))
def test_a_scale_holds_its_values_with_a_few_distinct_ticks(values):
    scale = Scale.around(values)
    assert scale.low - 1e-6 * scale.step <= min(values)
    assert max(values) <= scale.high + 1e-6 * scale.step
    labels = [tick.label for tick in scale.ticks("ratio")]
    assert 2 <= len(set(labels)) == len(labels) <= 7


def test_a_missing_or_withheld_period_breaks_the_line():
    rows = [point(1, 1.0), point(2, 0.9), point(3, nan), point(5, 0.7, "review")]
    chart = trend(METRICS["adverse_impact_ratio"], rows, MONTHS, ["2026-05-14", "2025-06-01"])

    assert [tick.label for tick in chart.y_ticks] == ["0.6", "0.7", "0.8", "0.9", "1.0", "1.1"]
    assert chart.line == "M10,20 30,40M90,80"
    assert [dot.status for dot in chart.dots] == ["ok", "ok", "review"]
    assert chart.zones == [(0, 40, 40)]
    assert chart.marks == [80]


def test_the_shaded_side_is_the_worse_one():
    assert zones(METRICS["denial_ratio"], 1.5, Scale(0, 2, 1)) == [(75, 25, 75)]
    assert zones(METRICS["bad_rate_difference"], -0.05, Scale(-0.1, 0.1, 0.1)) == [
        (0, 25, 25),
        (75, 25, 75),
    ]


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("2025-01-01", "2025-12-31", "2025"),
        ("2026-03-01", "2026-03-31", "March 2026"),
        ("2025-12-01", "2026-11-30", "December 2025 to November 2026"),
        ("2026-03-03", "2026-04-09", "3 March to 9 April 2026"),
        ("2025-01-01", "2026-12-31", "2025 to 2026"),
    ],
)
def test_spans(first, last, expected):
    assert span_name(Span(*map(date.fromisoformat, (first, last))), True) == expected


def test_figures():
    assert filters.points(-0.0004) == "0.0"
    assert filters.points(-0.123, decimals=2) == "−12"
    assert filters.percent(0.6, decimals=1) == "about 60%"
    assert filters.figure({"registry": METRICS}, 0.634, "approval_rate") == "63.4%"
    assert filters.figure({"registry": METRICS}, nan, "denial_ratio") == filters.NONE


def test_marks_that_would_overlap_give_way_to_the_newest():
    days = [date(2026, 1, 1) + timedelta(n) for n in range(100)]
    rows = [SimpleNamespace(**vars(point(1, 0.6, "review")) | {"period": str(d)}) for d in days]
    dots = trend(METRICS["adverse_impact_ratio"], rows, Timeline(days, "day"), []).dots
    assert [dot.x for dot in dots] == [3.5 + 4 * n for n in range(25)]


def test_one_wild_ratio_does_not_flatten_the_rest():
    rows = [point(month, value) for month, value in enumerate([3, 4, 140, 3, 5], 1)]
    chart = trend(METRICS["denial_ratio"], rows, MONTHS, [])
    assert (chart.y_ticks[-1].label, chart.is_clipped) == ("15", True)

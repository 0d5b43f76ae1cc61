"""Healthy feeds raise no data finding, and faults in the same feeds do."""

import numpy as np
import pandas as pd
import pytest

from fftree.findings import feed
from fftree.findings.events import events
from fftree.stats.days import DayIndex, as_days

DAYS = pd.date_range("2023-01-01", "2024-12-31")
IS_WEEKEND = DAYS.dayofweek >= 5
IS_HOLIDAY = DAYS.isin(
    pd.to_datetime(
        [
            *("2023-05-29", "2023-07-04", "2023-09-04", "2023-11-23", "2023-11-24", "2023-12-25"),
            *("2024-01-01", "2024-01-15", "2024-03-29", "2024-04-01", "2024-05-27", "2024-11-28"),
        ]
    )
)
IS_YEAR_END = (DAYS.month == 12) & (DAYS.day >= 24)
OFFICE = 1.0 * ~(IS_WEEKEND | IS_HOLIDAY)
EVERY_DAY = np.where(IS_WEEKEND, 0.4, 1)
HEALTHY = {
    "closed on holidays only": EVERY_DAY * ~IS_HOLIDAY,
    "a trickle on days off": np.maximum(OFFICE, 0.02),
    "a holiday of its own": np.maximum(OFFICE * (DAYS != "2024-08-26"), 0.02),
    "closed between the years": OFFICE * ~IS_YEAR_END,
    "quiet between the years": OFFICE * np.where(IS_YEAR_END, 0.3, 1),
    "busy at each month's end": OFFICE * np.where(DAYS.days_in_month - DAYS.day < 4, 2, 1),
    "dated by the fortnight": 14.0 * (np.arange(len(DAYS)) % 14 == 3),
    "dated twice a month": 15.0 * DAYS.day.isin([1, 15]),
    "dated by the month": 30.0 * DAYS.is_month_start,
    "seasons": EVERY_DAY * np.exp(0.5 * np.sin(DAYS.dayofyear / 58)),
    "growth": EVERY_DAY * np.exp(np.linspace(-1, 1, len(DAYS))),
}


def findings(shape, per_day):
    rng = np.random.default_rng(0)
    volume = rng.poisson(per_day * np.asarray(shape) * rng.lognormal(0, 0.1, len(DAYS)))
    nights, volume = DayIndex(as_days(DAYS[volume > 0])), volume[volume > 0].astype(float)
    signals = [*feed.missing_days(nights, volume), *feed.volume_moves(nights, volume, 0.01)]
    return events(nights, signals)


@pytest.mark.parametrize("per_day", [3, 60, 30_000])
@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_feed_raises_nothing(name, per_day):
    assert findings(HEALTHY[name], per_day) == []


@pytest.mark.parametrize(
    ("name", "days", "factor", "check"),
    [
        ("closed on holidays only", 1, 0, "missing_days"),
        ("closed between the years", 3, 0, "missing_days"),
        ("a trickle on days off", 3, 0.1, "volume"),
        ("quiet between the years", 1, 4, "volume"),
        ("seasons", 14, 0.35, "volume"),
        ("growth", 14, 2.5, "volume"),
    ],
)
def test_a_fault_in_such_a_feed_is_one_finding(name, days, factor, check):
    faulty = pd.date_range("2024-03-05", periods=days)
    (finding,) = findings(HEALTHY[name] * np.where(DAYS.isin(faulty), factor, 1), 1000)
    assert finding.metric == check
    assert 0 <= (pd.Timestamp(finding.first_seen) - faulty[0]).days <= 7


def test_a_weekly_feed_misses_a_week_even_if_its_date_is_a_holiday():
    (finding,) = findings((DAYS.dayofweek == 0) & (DAYS != "2024-05-27"), 1000)
    assert finding.metric == "missing_days"

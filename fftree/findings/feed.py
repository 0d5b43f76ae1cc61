"""Checks on the feed as a whole: is it fresh, are days missing, did its volume jump?

A night's usual volume is the median of its weekday's last eight. A count is beyond chance where
z = 2·|√actual − √usual| is large, since the root of a Poisson count has a variance of ¼.
"""

import math
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import cache

import numpy as np
import pandas as pd
from pandas.tseries.holiday import (
    EasterMonday,
    GoodFriday,
    USFederalHolidayCalendar,
    USThanksgivingDay,
)

from fftree.findings.finding import Finding, data_finding
from fftree.periods import ONE_DAY, Span
from fftree.results.loading import Quality
from fftree.results.measurement import Freshness
from fftree.stats.arrays import Flags, Floats, prefix_sums
from fftree.stats.days import DayIndex, Days, as_days
from fftree.wording import day_name, during

# All by judgement; tests/measure/test_feed.py has the healthy feeds that they must let pass.
_MIN_ALLOWED_DAYS = 3
_MIN_MISSING_ROWS = 20
_HOLIDAY_DAYS = 2  # a lender that closes at weekends may close this long for a holiday too
_TRICKLE = 0.1  # of the busiest weekday: a day with less counts as closed
_STEADY_DAYS = 28
_VOLUME_Z = 6


def usual_allowance(index: DayIndex, deliveries: Sequence[date], period_days: int) -> int:
    """The days that a feed may be silent, from the spacing of its decisions and of its files."""
    spacing = float(period_days)
    if not index.has_days:
        spacing = 365
    elif len(index) > 1:
        spacing = float(np.quantile(np.diff(index.days)[-60:], 0.9, method="higher"))
    between = np.diff(sorted({day.toordinal() for day in deliveries}))[-5:]
    if len(between) > 1:
        spacing = max(spacing, float(np.median(between)))
    return max(_MIN_ALLOWED_DAYS, math.ceil(1.25 * spacing) + 1)


def freshness(newest: date, checked_on: date, allowed_days: int) -> Freshness:
    age = max((checked_on - newest).days, 0)
    return Freshness(newest, checked_on, age, allowed_days, age > allowed_days)


def present_findings(fresh: Freshness, quality: Quality) -> Iterator[Finding]:
    """What is wrong right now, and leaves no trace in the decisions once it is put right."""
    if fresh.is_stale:
        summary = (
            f"The feed is stale: its newest decision is from {day_name(fresh.newest, True)}, "
            f"and a newer one was due within {fresh.allowed_days} days."
        )
        first_seen = fresh.newest + timedelta(days=fresh.allowed_days + 1)
        yield data_finding("stale_feed", first_seen, fresh.newest + ONE_DAY, summary)
    for failure in quality.failures:
        summary = f"The snapshot {failure.snapshot} was set aside, so its decisions are missing."
        day = fresh.checked_on
        yield data_finding("set_aside", day, day, summary, attribute=failure.snapshot)
    if quality.omitted:
        summary = (
            "Decisions still count that the newest extract no longer lists. Set source.mode to "
            '"full" to drop them, or to "increment" to keep them.'
        )
        yield data_finding("omitted_rows", fresh.checked_on, fresh.checked_on, summary)


def missing_days(index: DayIndex, volume: Floats) -> Iterator[Finding]:
    """Days without applications where the weeks before had plenty. Close gaps are one finding."""
    if not index.has_days:
        return
    by_day = np.zeros(index.days[-1] - index.days[0] + 1)
    by_day[index.days - index.days[0]] = volume
    after_gaps = [n for n in np.flatnonzero(index.gaps > 1) if _is_hole(index, by_day, int(n))]
    is_apart = np.diff(index.days[after_gaps]) > _STEADY_DAYS
    for run in np.split(after_gaps, np.flatnonzero(is_apart) + 1) if after_gaps else ():
        span = Span(index.date(run[0] - 1) + ONE_DAY, index.date(run[-1]) - ONE_DAY)
        days = f"on {day_name(span.first, True)}" if span.days == 1 else during(span, True)
        steady = index.first_where(index.days > index.days[run[-1]] + _STEADY_DAYS, run[-1])
        yield data_finding(
            "missing_days",
            index.date(run[0]),
            span.first,
            f"No applications were received {'on some days ' * (len(run) > 1)}{days}, "
            "although the feed usually has some.",
            resolved_on=index.date_of(steady),
            resolution="The feed has since run for four weeks without a gap. "
            "The missing days are still left out of every figure.",
        )


def _is_hole(index: DayIndex, by_day: Floats, night: int) -> bool:
    gap = int(index.gaps[night])
    if night > 3 and index.is_batch[night - 3 : night].all():
        return bool(gap > 1.6 * index.gaps[night - 3 : night].max())
    start = int(index.days[night] - index.days[0]) - gap + 1
    weeks = min(start // 7, 5)
    if weeks < 2:
        return False
    # The lower median, so that one unusual week makes no day look usual.
    usual = np.sort(by_day[start - 7 * weeks : start].reshape(weeks, 7), axis=0)[(weeks - 1) // 2]
    expected = np.resize(usual, gap - 1)
    closed = _TRICKLE * usual.max()
    may_be_holiday = usual.min() < closed and (expected >= closed).sum() <= _HOLIDAY_DAYS
    if expected.sum() < _MIN_MISSING_ROWS or (may_be_holiday and gap <= 7):
        return False
    # No holiday lasts a fortnight, and one date of a weekly feed stands for its whole week.
    is_holiday = _is_holiday(index.days[night - 1] + np.arange(1, gap)) & (gap < 14)
    return bool(expected[~is_holiday & (expected >= closed)].sum() >= _MIN_MISSING_ROWS)


def _is_holiday(days: Days) -> Flags:
    first, last = (day.year for day in days[[0, -1]].astype("datetime64[D]").tolist())
    return np.isin(days, _holidays(first, last))


@cache
def _holidays(first_year: int, last_year: int) -> Days:
    """US federal holidays, the day after Thanksgiving, Easter, and Christmas Eve to 2 January."""
    ends = pd.Timestamp(first_year, 1, 1), pd.Timestamp(last_year, 12, 31)
    rules = (*USFederalHolidayCalendar.rules, GoodFriday, EasterMonday)
    days = pd.date_range(*ends)
    by_date = np.asarray(100 * days.month + days.day)
    # Those with a fixed date are observed on a weekday, but a lender may close on the day itself.
    is_fixed = (by_date >= 1224) | np.isin(by_date, (101, 102, 619, 704, 1111))
    return np.concatenate(
        [
            *(as_days(rule.dates(*ends)) for rule in rules),
            as_days(USThanksgivingDay.dates(*ends)) + 1,
            as_days(GoodFriday.dates(*ends)) + 2,
            as_days(days[is_fixed]),
        ]
    )


def volume_jumps(index: DayIndex, volume: Floats) -> Iterator[Finding]:
    """Volume far from that of the same weekdays in the eight weeks before."""
    is_holiday = _is_holiday(index.days) & (index.gaps < 7) & index.has_days
    series = pd.Series(volume).mask(is_holiday)
    alike = series.groupby(np.where(index.is_batch, 7, index.days % 7))
    usual = alike.transform(lambda own: own.shift().rolling(8, min_periods=2).median()).to_numpy()
    is_known = np.isfinite(usual) & ~is_holiday
    usual = np.where(is_known, usual, 0)
    firsts = np.array([index.all, np.maximum(index.all - 2, 0), index.back(index.all, 7)])
    actual, expected = (
        sums[1:] - sums[firsts] for sums in (prefix_sums(volume * is_known), prefix_sums(usual))
    )
    ratios = (actual + 1) / (expected + 1)
    is_sure = 2 * np.abs(np.sqrt(actual) - np.sqrt(expected)) >= _VOLUME_Z
    # A peak that comes at every month's end is usual, so a jump must outdo the recent ones.
    is_record = volume > 1.5 * series.shift().rolling(45, min_periods=1).max().to_numpy()
    swing = np.log2(ratios[2])
    earlier = pd.Series(swing).shift(7).rolling(70, min_periods=1)
    is_new = ~(swing < earlier.max() + 0.5) | ~(swing > earlier.min() - 0.5)
    # A quiet day or two may be holidays that no calendar here knows.
    busiest = pd.Series(usual).rolling(7, min_periods=1).max().to_numpy()
    is_long = (expected > 2.3 * busiest) | (index.gaps >= 7)
    is_odd = is_sure & np.array(
        [
            (ratios[0] >= 3) & is_record,
            (ratios[1] <= 0.25) & is_long[1],
            (np.abs(swing) >= 1) & is_long[2] & (is_new.to_numpy() | index.is_batch),
        ]
    )
    is_usual = ~is_odd.any(0) & (~is_sure[2] | (np.abs(swing) < np.log2(1.5)))
    night = index.first_where(is_odd.any(0), -1)
    while night is not None:
        window = int(is_odd[:, night].argmax())
        first, ratio = int(firsts[window][night]), ratios[window, night]
        first += int(is_known[first : night + 1].argmax())  # the others were not counted
        steady = index.first_where(is_usual & (firsts[2] > night), night)
        size = f"{ratio:.1f} times" if ratio > 1 else f"{ratio:.0%} of"
        span = during(index.span(first, night + 1), index.has_days)
        yield data_finding(
            "volume",
            index.date(night),
            index.date(first),
            f"The number of applications {span} was {size} the usual.",
            resolved_on=index.date_of(steady),
            resolution="The number of applications is in line with the recent past again.",
        )
        night = None if steady is None else index.first_where(is_odd.any(0), steady)

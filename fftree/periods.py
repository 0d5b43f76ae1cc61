"""Calendar periods and spans of days."""

from datetime import date, timedelta
from typing import Literal, NamedTuple

PeriodKind = Literal["day", "week", "month", "quarter", "year"]

ONE_DAY = timedelta(days=1)
_MONTHS = {"month": 1, "quarter": 3, "year": 12}


class Span(NamedTuple):
    """The days from `first` to `last`, both included."""

    first: date
    last: date

    @property
    def days(self) -> int:
        return (self.last - self.first).days + 1

    def overlap(self, other: "Span") -> "Span | None":
        first, last = max(self.first, other.first), min(self.last, other.last)
        return Span(first, last) if first <= last else None


def add_months(day: date, months: int) -> date:
    """The first day of the month that lies `months` after `day`'s."""
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, 1)


def period_of(day: date, kind: PeriodKind) -> Span:
    """The whole period that holds `day`. Weeks start on Monday."""
    if kind == "day":
        return Span(day, day)
    if kind == "week":
        monday = day - timedelta(days=day.weekday())
        return Span(monday, monday + timedelta(days=6))
    first = add_months(day, -((day.month - 1) % _MONTHS[kind]))
    return Span(first, add_months(first, _MONTHS[kind]) - ONE_DAY)


def periods_in(span: Span, kind: PeriodKind) -> list[Span]:
    """Every whole period that touches `span`, oldest first."""
    periods = [period_of(span.first, kind)]
    while periods[-1].last < span.last:
        periods.append(period_of(periods[-1].last + ONE_DAY, kind))
    return periods


def year_before(first: date, kind: PeriodKind) -> Span:
    """The year of periods before the one that starts on `first`."""
    if kind in _MONTHS:
        return Span(add_months(first, -12), first - ONE_DAY)
    return Span(first - timedelta(weeks=52), first - ONE_DAY)


def trailing_year(last: date) -> Span:
    """The month that holds `last`, up to that day, and the 11 before it."""
    return Span(add_months(last, -11), last)

"""Numbers, dates and names as the pages spell them. Templates call these as filters."""

import math
from datetime import UTC, date, datetime

from jinja2 import pass_context
from jinja2.runtime import Context

from fftree.config.data import UNKNOWN
from fftree.findings import sentences as wording
from fftree.metrics.registry import DATA_CHECKS, METRICS
from fftree.periods import Span, day_name
from fftree.phrases import counted
from fftree.privacy import SMALL_CELL

NONE = "–"


def _signed(text: str) -> str:
    """A true minus sign, and no sign on zero."""
    digits = text.lstrip("+-")
    return digits if not digits.split()[0].strip("0.") else text.replace("-", "−")


def figure(value: float, metric: str, is_rounded: bool = False) -> str:
    """A metric's value, with no more digits than a rounded one has."""
    if math.isnan(value):
        return NONE
    unit = METRICS[metric].unit
    if unit == "rate":
        return percent(value, is_rounded)
    if unit == "points":
        return points(value, is_rounded)
    return _signed(METRICS[metric].show(value))


def percent(share: float, is_rounded: bool = False) -> str:
    return NONE if math.isnan(share) else f"{share:.{int(not is_rounded)}%}"


def points(difference: float, is_rounded: bool = False) -> str:
    """A difference of rates in percentage points, without the unit."""
    if math.isnan(difference):
        return NONE
    return _signed(f"{100 * difference:+.{int(not is_rounded)}f}")


def ratio(value: float) -> str:
    return NONE if math.isnan(value) else f"{value:.2f}"


def number(count: float) -> str:
    return NONE if math.isnan(count) else f"{count:,.0f}"


def people(count: float, is_rounded: bool = True) -> str:
    """A count that has passed the gate, where NaN stands for a small one."""
    if math.isnan(count):
        return f"under {SMALL_CELL}"
    return f"about {abs(count):,.0f}" if is_rounded and count else f"{abs(count):,.0f}"


def day(value: date | str) -> str:
    return day_name(date.fromisoformat(value[:10]) if isinstance(value, str) else value)


def moment(value: str) -> str:
    time = datetime.fromisoformat(value).astimezone(UTC)
    return f"{day_name(time)}, {time:%H:%M} UTC"


def span_name(span: Span, has_days: bool) -> str:
    """A span in the fewest words: "2025", "March 2026" or "3 March to 9 April 2026"."""
    first, last = span
    is_whole_months = first.day == 1 and date.fromordinal(last.toordinal() + 1).day == 1
    if not has_days or (is_whole_months and (first.month, last.month) == (1, 12)):
        start, end = str(first.year), str(last.year)
    elif is_whole_months:
        start, end = f"{first:%B %Y}", f"{last:%B %Y}"
    else:
        start, end = day_name(first), day_name(last)
    return end if start == end else f"{start.removesuffix(f' {last.year}')} to {end}"


@pass_context
def days(context: Context, span: Span) -> str:
    return span_name(span, context["has_days"])


@pass_context
def when(context: Context, value: date | str) -> str:
    """A day in the data, which is a bare year where the data gives no more."""
    return day(value) if context["has_days"] else str(value)[:4]


def metric_label(name: str) -> str:
    return METRICS[name].label if name in METRICS else DATA_CHECKS.get(name, name)


def who(group: str, attribute: str) -> str:
    """A group with its attribute, since labels such as "62+" or "Unknown" say little alone."""
    return f"{UNKNOWN} {attribute}" if group == UNKNOWN else f"{group} ({attribute})"


def applicants(group: str, attribute: str) -> str:
    return wording.applicants(attribute, group)


def subject(group: str, attribute: str) -> str:
    """A group as a heading, in the words of the findings' summaries."""
    words = applicants(group, attribute)
    return words[0].upper() + words[1:]


FILTERS = {
    function.__name__: function
    for function in (
        *(figure, percent, points, ratio, number, people, counted),
        *(day, moment, days, when, metric_label, who, applicants, subject),
    )
}

"""Numbers, dates and names as the pages show them. Templates call these as filters."""

import math
from datetime import UTC, date, datetime

from jinja2 import pass_context
from jinja2.runtime import Context

from fftree import wording
from fftree.config.data import UNKNOWN
from fftree.findings.finding import DATA_CHECKS
from fftree.periods import Span
from fftree.privacy import SMALL_CELL
from fftree.wording import capitalised, counted, day_name, span_name

NONE = "–"


def _signed(text: str) -> str:
    """A true minus sign, and no sign on zero."""
    digits = text.lstrip("+-")
    return digits if not digits.strip("0.") else text.replace("-", "−")


@pass_context
def figure(context: Context, value: float, metric: str, is_rounded: bool = False) -> str:
    """A metric's value, with no more digits than a rounded one has."""
    unit = context["registry"][metric].unit
    if unit in ("rate", "points"):
        return (percent if unit == "rate" else points)(value, is_rounded)
    amount = ",.0f" if abs(value) >= 1000 else ".4g"
    form = {"ratio": ".2f", "people": ",.0f", "deviations": "+.2f", "amount": amount}[unit]
    return NONE if math.isnan(value) else _signed(f"{value:{form}}")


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


@pass_context
def days(context: Context, span: Span) -> str:
    return span_name(span, context["has_days"])


@pass_context
def when(context: Context, value: date | str) -> str:
    """A day in the data, which is a bare year where the data gives no more."""
    return day(value) if context["has_days"] else str(value)[:4]


@pass_context
def metric_label(context: Context, name: str) -> str:
    metric = context["registry"].get(name)
    return metric.label if metric else DATA_CHECKS.get(name, name)


def who(group: str, attribute: str) -> str:
    """A group with its attribute, since labels such as "62+" or "Unknown" say little alone."""
    return f"{UNKNOWN} {attribute}" if group == UNKNOWN else f"{group} ({attribute})"


def applicants(group: str, attribute: str) -> str:
    return wording.applicants(attribute, group)


FILTERS = {
    function.__name__: function
    for function in (
        *(figure, percent, points, ratio, number, people, counted),
        *(day, moment, days, when, metric_label, who, applicants, capitalised),
    )
}

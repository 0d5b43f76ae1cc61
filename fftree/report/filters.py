"""Numbers, dates and names as the pages show them. Templates call these as filters."""

import math
import shlex
from datetime import UTC, date, datetime

import numpy as np
from jinja2 import pass_context
from jinja2.runtime import Context

from fftree import wording
from fftree.config.data import UNKNOWN
from fftree.findings.finding import DATA_CHECKS
from fftree.findings.sentences import is_past
from fftree.metrics.definition import Disparity
from fftree.periods import Span
from fftree.privacy import SMALL_CELL
from fftree.report.charts import Row
from fftree.wording import (
    capitalised,
    counted,
    cutoff,
    day_name,
    feature_name,
    listing,
    lowered,
    span_name,
)

NONE = "–"
_LEAST_P = 0.001


def _signed(text: str) -> str:
    """A true minus sign, and no sign on zero."""
    digits = text.lstrip("+-")
    return digits if not digits.strip("0.") else text.replace("-", "−")


@pass_context
def figure(context: Context, value: float, metric: str, decimals: int = 3) -> str:
    """A metric's value, with no digit beyond the `decimals` that the privacy gate has left it."""
    definition = context["registry"][metric]
    unit = definition.unit
    if unit in ("rate", "points"):
        return (percent if unit == "rate" else points)(value, decimals)
    places = {"amount": max(decimals, 0), "people": 0}.get(unit, min(decimals, 2))
    sign = "+" if definition is not definition.mean and unit in ("amount", "deviations") else ""
    about = _about(decimals) if unit in ("ratio", "deviations") else ""
    return NONE if math.isnan(value) else about + _signed(f"{value:{sign},.{places}f}")


@pass_context
def estimate(context: Context, row: Row) -> str:
    """A row's value. Where rounding takes it back to its threshold, it reads "under 0.80"."""
    is_finding = hasattr(row, "first_seen")  # its value has the digits of its sentence
    metric = context["registry"][row.metric]
    text: str = figure(context, row.value, row.metric, 3 if is_finding else row.decimals)
    if isinstance(metric, Disparity) and not math.isnan(row.value):
        is_beyond = is_past(metric, row.value) if is_finding else row.status == "review"
        shown = round(row.value, 2) if metric.unit in ("ratio", "deviations") else row.value
        if is_beyond and not is_past(metric, shown):
            side = float(metric.side(row.value))
            limit = figure(context, float(metric.limit(side)), row.metric)
            return f"{'under' if side < 0 else 'over'} {limit}"
    return text


def between(low: str, high: str) -> str:
    """An interval, which is rough enough without "about"."""
    return f"{low} to {high}".replace("about ", "")


def in_points(number: str) -> str:
    return f"{number} point{'s' * (number.lstrip('+−') != '1')}"


def percent(share: float, decimals: int = 3) -> str:
    return NONE if math.isnan(share) else f"{_about(decimals)}{share:.{max(decimals - 2, 0)}%}"


def points(difference: float, decimals: int = 3) -> str:
    """A difference of rates in percentage points, without the unit."""
    if math.isnan(difference):
        return NONE
    return _about(decimals) + _signed(f"{100 * difference:+.{max(decimals - 2, 0)}f}")


def _about(decimals: int) -> str:
    """60% would claim a digit that 0.6 does not have."""
    return "about " if decimals == 1 else ""


def ratio(value: float, decimals: int = 2) -> str:
    return NONE if math.isnan(value) else f"{value:.{min(decimals, 2)}f}"


def estimated(value: float) -> str:
    """Two significant digits, as the privacy gate leaves an estimate."""
    if math.isnan(value):
        return NONE
    return _signed(np.format_float_positional(value, 2, unique=False, fractional=False, trim="-"))


def p_value(chance: float) -> str:
    return f"p < {_LEAST_P}" if chance < _LEAST_P else f"p = {chance:.2g}"


def number(count: float) -> str:
    return NONE if math.isnan(count) else f"{count:,.0f}"


def people(count: float) -> str:
    """A count that has passed the gate, where NaN stands for a small one."""
    if math.isnan(count):
        return f"under {SMALL_CELL}"
    return f"about {abs(count):,.0f}" if count else "0"


def day(value: date | str) -> str:
    return day_name(date.fromisoformat(value[:10]) if isinstance(value, str) else value)


def moment(value: str) -> str:
    time = datetime.fromisoformat(value).astimezone(UTC)
    return f"{day_name(time)}, {time:%H:%M} UTC"


@pass_context
def days(context: Context, span: Span) -> str:
    return span_name(span, context["has_days"], context["config"].columns.date is not None)


@pass_context
def days_of(context: Context, span: Span, row: Row) -> str:
    """The days behind a row, which end sooner where its figures are an earlier report's."""
    last = date.fromisoformat(row.waiting_since) if row.waiting_since else span.last
    return days(context, Span(span.first, min(span.last, last)))


def dates(first: str, last: str) -> Span:
    return Span(date.fromisoformat(first), date.fromisoformat(last))


@pass_context
def when(context: Context, value: date | str, has_days: bool | None = None) -> str:
    """A day in the data, which is a bare year where the data gives no more."""
    return day(value) if (context["has_days"] if has_days is None else has_days) else str(value)[:4]


@pass_context
def metric_label(context: Context, name: str) -> str:
    metric = context["registry"].get(name)
    return metric.label if metric else DATA_CHECKS.get(name, name)


def who(group: str, attribute: str) -> str:
    """A group with its attribute, since labels such as "62+" or "Unknown" say little alone."""
    name = feature_name(attribute)
    return f"{UNKNOWN} {name}" if group == UNKNOWN else f"{group} ({name})"


def applicants(group: str, attribute: str) -> str:
    return wording.applicants(attribute, group)


def subject(finding: Row) -> str:
    """Whom a finding is about, or which segment."""
    if finding.segment_column:
        return wording.segment_name(finding.segment_column, finding.segment)
    return applicants(finding.group, finding.attribute)


def shell_quoted(argument: str) -> str:
    return shlex.quote(argument)


FILTERS = {
    function.__name__: function
    for function in (
        *(figure, estimate, percent, points, in_points, ratio, estimated, between, p_value),
        *(cutoff, number, people, counted, listing),
        *(day, moment, days, days_of, dates, when),
        *(metric_label, feature_name, who, applicants, subject, capitalised, lowered, shell_quoted),
    )
}

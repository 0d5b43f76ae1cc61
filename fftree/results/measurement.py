"""What `Monitor.measure` returns. Dates in DataFrames are "YYYY-MM-DD" strings, as in the files."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

import pandas as pd

from fftree.periods import Span
from fftree.results.book import Examination, Scores
from fftree.results.failure import FailedStep
from fftree.results.schema import (
    COUNT,
    FIGURE,
    INTERVAL,
    LABEL,
    P_VALUE,
    PEOPLE,
    RATIO,
    SETTING,
    WHO,
    Schema,
)

METRICS = Schema(
    period=LABEL,  # its first day
    **WHO,
    metric=LABEL,
    n=PEOPLE,  # the group's rows behind the value; expected rows, for probability columns
    value=FIGURE,
    **INTERVAL,
    # Is this row's group treated worse? A mean has the status of the disparities made from it. The
    # reference has means only, and their status says whether some other group fares better.
    status=LABEL,
    threshold=SETTING,  # in the value's own unit; NaN for a mean
    reason=LABEL,  # a sentence on a status or an empty value that needs one; it holds no count
    is_partial=LABEL,  # the data covers only part of the period
    reference_n=PEOPLE,
    could_hide=FIGURE,  # the worst value that the interval still allows; NaN for a mean
    p_value=P_VALUE,  # of a disparity: two-sided, against no gap, for this comparison alone
)
OVERALL = Schema(**METRICS, last_day=LABEL)  # outcomes have other days than the rest
SEGMENTS = Schema(segment_column=LABEL, segment=LABEL, **METRICS)
FINDING_SEGMENTS = Schema(id=LABEL, **SEGMENTS, last_day=LABEL)
POOLING = Schema(
    segment_column=LABEL,
    **WHO,
    **dict.fromkeys(("n", "reference_n"), PEOPLE),
    **dict.fromkeys(("pooled", "pooled_low", "pooled_high"), RATIO),  # the denial odds ratio
    **dict.fromkeys(("within", "within_low", "within_high"), RATIO),  # the same within segments
    threshold=SETTING,
    status=LABEL,  # of `within`
    is_hidden=LABEL,  # it needs review within segments, and does not show pooled
)
# docs/reference/report-files.md describes these. Empty text is "", and an empty number NaN.
FINDINGS = Schema(
    **dict.fromkeys(("id", "kind", "attribute", "group", "metric", "first_seen", "since"), LABEL),
    **dict.fromkeys(("reported_at", "state", "summary", "reference"), LABEL),
    value=FIGURE,
    **INTERVAL,
    threshold=SETTING,
    baseline_value=FIGURE,
    **dict.fromkeys(("baseline_first", "baseline_last"), LABEL),
    n=PEOPLE,
    affected=COUNT,
    **dict.fromkeys(("resolved_on", "resolution", "acknowledged_by", "acknowledged_at"), LABEL),
    **dict.fromkeys(("acknowledgement", "lapsed_on", "is_new", "until"), LABEL),
    **dict.fromkeys(("acknowledged_as", "acknowledged_until", "lapse_reason"), LABEL),
    acknowledgement_history=LABEL,  # the earlier ones, a line each
    **dict.fromkeys(("since_basis", "measured_first", "measured_last"), LABEL),
    **dict.fromkeys(("mean", "reference_mean", "baseline_mean", "baseline_reference_mean"), FIGURE),
    reference_n=PEOPLE,
    p_value=P_VALUE,
    **dict.fromkeys(("segment_column", "segment"), LABEL),  # empty for the whole book
)
# The gap of an open finding in one segment, in runs of days that have people enough.
SEGMENT_TRENDS = Schema(
    **dict.fromkeys(("id", "period", "last_day", "is_during", "metric"), LABEL),
    **WHO,
    **dict.fromkeys(("n", "reference_n"), PEOPLE),
    value=FIGURE,
    **INTERVAL,
    threshold=SETTING,
)


@dataclass(frozen=True)
class Freshness:
    """How old the newest decision is."""

    newest: date  # the newest decision's day; where dates are bare years, that year's last day
    checked_on: date  # today, or the as-of date of an audit or of a look at the past
    age_days: int
    allowed_days: int  # `source.stale_after_days`, or what the feed's usual spacing allows
    is_stale: bool


@dataclass(frozen=True)
class Verdict:
    """The one overall answer, for the report, the command line and notifications alike.

    `review`: a `level` or `change` finding is open, or a result over an audit's span is `review`.
    `not_measurable`: none is, but the data is stale, set aside or faulty, or allows no comparison.
    `watch`: none is, but some result is not a pass or the period is unfinished; the label tells a
    gap past its threshold from a mere doubt. `ok`: all clear, and the only pass.
    """

    status: Literal["review", "not_measurable", "watch", "ok"]
    label: str  # two or three words, such as "Needs review"
    headline: str  # one sentence
    reasons: tuple[str, ...]  # whole sentences, weightiest first; they repeat no finding's summary
    has_gap: bool = False  # the headline names a gap, whether or not it is a finding
    unconfirmed: tuple[str, ...] = ()  # the reasons that tell of a gap which is not a finding


@dataclass(frozen=True)
class Measurement:
    """Metrics, findings and the verdict, as of one day."""

    as_of: date
    period: Span  # the whole period that holds the newest decision
    is_partial: bool  # that period is unfinished
    metrics: pd.DataFrame  # METRICS, for every period
    trailing: pd.DataFrame  # OVERALL, for `trailing_span` as a whole
    trailing_span: Span  # the 12 calendar months up to `as_of`, or as much of them as has data
    whole: pd.DataFrame | None  # OVERALL, for an audit's span
    overall_span: Span  # an audit's span, otherwise `trailing_span`: what the verdict rests on
    outcome_span: Span | None  # the same, up to the newest matured decision; None without one
    segments: pd.DataFrame  # SEGMENTS, for `overall_span`
    pooling: pd.DataFrame  # POOLING, likewise
    findings: pd.DataFrame  # FINDINGS, the open ones first
    finding_segments: pd.DataFrame  # FINDING_SEGMENTS: each open one's, over its own days
    segment_trends: pd.DataFrame  # SEGMENT_TRENDS
    decided: int  # the decisions in `overall_span`
    freshness: Freshness
    verdict: Verdict
    cautions: tuple[str, ...]  # signs that the monitor is set up wrongly, as whole sentences
    rule_changes: pd.DataFrame  # RULE_CHANGES
    failures: tuple[FailedStep, ...] = ()  # the early warning's. There is then no all-clear
    reasons: tuple[str, ...] = ()  # for denial: those that have metrics
    scores: Scores | None = None  # None without `model.score`
    examination: Examination | None = None  # of an audit with controls

    @property
    def overall(self) -> pd.DataFrame:
        return self.trailing if self.whole is None else self.whole

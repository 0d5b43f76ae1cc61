"""What `Monitor.measure` returns. Dates in DataFrames are "YYYY-MM-DD" strings, as in the files."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

import pandas as pd

from fftree.periods import Span

Status = Literal["ok", "watch", "review", "too_few", "not_measurable"]

METRIC_COLUMNS = (
    *("period", "attribute", "group", "reference", "metric", "n", "value", "low", "high"),
    *("status", "threshold", "reason", "is_partial", "reference_n", "could_hide"),
)
FINDING_COLUMNS = (
    *("id", "kind", "attribute", "group", "metric", "first_seen", "since", "reported_at", "state"),
    *("summary", "reference", "value", "low", "high", "threshold", "baseline_value"),
    *("baseline_first", "baseline_last", "n", "affected", "resolved_on", "resolution"),
    *("acknowledged_by", "acknowledged_at", "acknowledgement", "lapsed_on", "is_new", "until"),
)
POOLING_COLUMNS = (
    *("segment_column", "attribute", "group", "reference", "n", "reference_n"),
    *("pooled", "pooled_low", "pooled_high", "within", "within_low", "within_high"),
    *("threshold", "status", "is_hidden"),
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


@dataclass(frozen=True)
class Measurement:
    """Metrics, findings and the verdict, as of one day.

    `metrics` has a row per period, attribute, group and metric, in METRIC_COLUMNS. Metrics are
    named and defined in `fftree.metrics.registry.METRICS`.

        period        the period's first day
        n             the group's rows behind the value (expected rows, for probability columns)
        value, low, high   the estimate and its 95% interval; NaN where there is none
        status        answers "is this row's group treated worse?". A plain rate carries the status
                      of the comparison made from it. The reference has plain rates only, and their
                      status says whether it is treated worse than some other group
        threshold     in the value's own units; NaN on plain rates
        reason        a sentence on a status or an empty value that needs one, else ""; no counts
        is_partial    the data covers only part of the period
        reference_n   the reference's rows behind the value
        could_hide    the worst value that the interval still allows: how large a gap could have
                      gone unseen. NaN on plain rates

    `trailing` has the same columns for `trailing_span` as a whole, and `whole` for an audit's
    span as a whole (None otherwise). `overall` is the one that the verdict rests on. Outcome
    metrics there are of `outcome_span`, so each row's `period` and `last_day` give its own days.

    `segments` has the decision metrics for `overall_span` within each business unit: the same
    columns after `segment_column` and `segment`. `pooling` (POOLING_COLUMNS) sets each group's
    `pooled` denial odds ratio beside the one `within` the units of a segment column, which has
    the `status`; `is_hidden` flags a gap that needs review within units and does not show pooled.

    `findings` (FINDING_COLUMNS) lists open findings first. Empty text is "", empty numbers NaN.

        attribute, group   for a `data` finding, the column or attribute and the category, if any
        metric        a key of METRICS, or of DATA_CHECKS for a `data` finding
        reported_at   clock time (ISO 8601, UTC) of the run that first recorded it; "" if none has
        reference     whom the group is compared with: another group where the reference is the
                      one treated worse
        value, low, high, threshold   the metric since the finding's start (at most 12 months)
        baseline_value, baseline_first, baseline_last   what a `change` is measured against
        n             the group's rows behind the value, 30 or more for `level` and `change`
        affected      people among them: approvals short of the baseline (`change`) or of the
                      reference (`level`), or the like for other metrics
        resolved_on, resolution   the night and the reason
        until         the last day of a gap that recovered
        acknowledged_by, acknowledged_at, acknowledgement   who, when, and their note
        lapsed_on     the night on which the acknowledgement lapsed because the gap had worsened
        is_new        first recorded, or reopened, by this run
    """

    as_of: date
    period: Span  # the whole period that holds the newest decision
    is_partial: bool  # that period is unfinished
    metrics: pd.DataFrame
    trailing: pd.DataFrame
    trailing_span: Span  # the 12 calendar months up to `as_of`, or as much of them as has data
    whole: pd.DataFrame | None
    overall_span: Span  # an audit's span, otherwise `trailing_span`
    outcome_span: Span | None  # the same, up to the newest matured decision; None without one
    segments: pd.DataFrame
    pooling: pd.DataFrame
    findings: pd.DataFrame
    freshness: Freshness
    verdict: Verdict

    @property
    def overall(self) -> pd.DataFrame:
        return self.trailing if self.whole is None else self.whole

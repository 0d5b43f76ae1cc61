"""The table of metrics: a row per span, group and metric, with its interval and status."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fftree.config import MonitorConfig
from fftree.metrics.registry import METRICS, MIN_GROUP, STATUSES
from fftree.metrics.threshold_test import (
    NOT_MEASURABLE,
    OK,
    REVIEW,
    TOO_FEW,
    WATCH,
    Statuses,
    ThresholdTest,
    review_bar,
)
from fftree.metrics.window_stats import WindowStats, count_comparisons, pooled_spread, rate_behind
from fftree.results.measurement import METRIC_COLUMNS
from fftree.stats.estimates import (
    Flags,
    Floats,
    Indices,
    ignore_fp_errors,
    rate_interval,
    t_quantile,
)

Texts = NDArray[np.object_]

_TOO_FEW = f"The group or the reference group has under {MIN_GROUP} people behind this value."
_NO_OTHER_GROUP = "There is no other group to compare with."
_NO_DENIED_OUTCOMES = (
    "Only approved loans have outcomes, so nobody knows how denied applicants would have done."
)
_NO_FIT = (
    "The group's effect cannot be told from the controls: there are too few approvals or denials, "
    "a control is empty, or the controls single out the group."
)
# Why a gap has no value although both groups have rows.
_UNDEFINED = {
    "adverse_impact_ratio": "Nobody in the reference group was approved, so there is no ratio.",
    "denial_ratio": "Nobody in the reference group was denied, so there is no ratio.",
    "adjusted_denial_odds_ratio": _NO_FIT,
    "adjusted_standardised_price_difference": _NO_FIT,
    "within_segment_denial_odds_ratio": "No segment with both groups has approvals and denials.",
}
# Why a group with decisions has no rows behind a rate.
_NO_ROWS = {
    "bad_rate": "None of the group's approved loans has an outcome that is old enough to count.",
    "true_positive_rate": "No good outcome is known, or none is known for denied applicants.",
    "false_positive_rate": "No bad outcome is known, or none is known for denied applicants.",
    "mean_price": "None of the group's approved loans has a price.",
}
SEPARATION = ("true_positive_rate", "false_positive_rate")


class _Answer(NamedTuple):
    """Whether each group is treated worse, by span and group."""

    status: Statuses
    reason: Texts


def metric_table(
    config: MonitorConfig,
    evidence: list[WindowStats],
    periods: Sequence[str],
    is_partial: Sequence[bool],
    comparisons: float | None = None,
) -> pd.DataFrame:
    """`periods` labels the spans. A span's comparisons are its groups, unless a number is given."""
    counted = (
        count_comparisons(evidence) if comparisons is None else np.full(1, max(comparisons, 1))
    )
    bar = review_bar(counted, config)[:, None]
    blocks = [block for each in evidence for block in _Sheet(config, each, bar).blocks()]
    columns = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    order = np.lexsort((columns.pop("place"), columns["span"]))
    columns = {name: values[order] for name, values in columns.items()}
    span = columns.pop("span")
    columns["period"] = np.array(periods, dtype=object)[span]
    columns["is_partial"] = np.array(is_partial, dtype=bool)[span]
    columns["status"] = np.array(list(STATUSES), dtype=object)[columns["status"]]
    table = pd.DataFrame({name: columns[name] for name in METRIC_COLUMNS})
    return table.astype(dict.fromkeys(table.select_dtypes(object, exclude="str"), "str"))


@dataclass(frozen=True)
class _Sheet:
    """One attribute's metrics. Arrays are by span and group, the reference among the groups."""

    config: MonitorConfig
    evidence: WindowStats
    bar: Floats

    def blocks(self) -> Iterator[dict[str, NDArray[Any]]]:
        attribute = self.evidence.attribute
        labels = np.array(attribute.groups, dtype=object)
        position = list(self.config.sensitive).index(attribute.name)
        for metric in filter(self.evidence.has, METRICS):
            rows = self._rows(metric)
            spans, groups = np.nonzero(self._is_listed(metric))
            status, reason = self._answer(metric)
            numbers = {
                name: np.where(np.isfinite(values), values + 0.0, np.nan)[spans, groups]
                for name, values in self._numbers(metric).items()
            }
            yield numbers | {
                "span": spans,
                "place": (position << 32) + groups,
                "attribute": np.full(len(spans), attribute.name, dtype=object),
                "group": labels[groups],
                "reference": labels[self._references[groups]],
                "metric": np.full(len(spans), metric, dtype=object),
                "n": np.rint(rows[spans, groups]).astype(np.int64),
                "reference_n": np.rint(rows[spans, attribute.reference]).astype(np.int64),
                "status": status[spans, groups],
                "reason": reason[spans, groups],
            }

    @cached_property
    def _groups(self) -> Indices:
        return np.arange(len(self.evidence.attribute.groups))

    @cached_property
    def _references(self) -> Indices:
        return np.full_like(self._groups, self.evidence.attribute.reference)

    def _rows(self, metric: str) -> Floats:
        return self.evidence.rates[rate_behind(metric)].rows(self._groups)

    def _is_listed(self, metric: str) -> Flags:
        """A group with no applications has no row, and the reference is not set against itself."""
        is_left_out = METRICS[metric].family == "left_out"
        is_present = self._rows(metric if is_left_out else "approval_rate") >= 0.5
        if METRICS[metric].is_comparison:
            return is_present & np.not_equal(self._groups, self._references)
        return is_present

    def _judged(self, metric: str, is_reversed: bool = False) -> ThresholdTest:
        pair = (self._references, self._groups) if is_reversed else (self._groups, self._references)
        return ThresholdTest(metric, self.evidence.gap(metric, *pair), self.config.thresholds)

    @ignore_fp_errors
    def _numbers(self, metric: str) -> dict[str, Floats]:
        nothing = np.full(self._rows(metric).shape, np.nan)
        if not METRICS[metric].is_comparison:
            value, low, high = self._plain(metric)
            threshold = could_hide = nothing
        elif metric == "shortfall":
            gap, rows = self._numbers("approval_rate_difference"), self._rows(metric)
            gap["low"], gap["high"] = gap["high"], gap["low"]
            return {name: -rows * values for name, values in gap.items()}
        else:
            judged = self._judged(metric)
            value, (low, high) = judged.value, judged.gap.interval()
            low, high = (np.where(np.isnan(value), np.nan, end) for end in (low, high))
            could_hide = np.where(np.isnan(value), np.nan, judged.worst_allowed())
            threshold = judged.threshold if METRICS[metric].is_tested else self._implied(metric)
        return {
            "value": value,
            "low": low,
            "high": high,
            "threshold": threshold,
            "could_hide": could_hide,
        }

    def _plain(self, metric: str) -> tuple[Floats, Floats, Floats]:
        moments = self.evidence.rates[metric]
        if METRICS[metric].unit == "rate":
            hits, rows = moments.rate(self._groups)
            return hits / rows, *rate_interval(hits, rows)
        mean = moments.mean(self._groups)
        error = np.sqrt(moments.covariance(self._groups, self._groups))
        reach = t_quantile(moments.effective_rows(self._groups)) * error
        return mean, mean - reach, mean + reach

    def _implied(self, metric: str) -> Floats:
        """The value at which a metric that this one follows reaches its threshold."""
        moments, limits = self.evidence.rates[rate_behind(metric)], self.config.thresholds
        if METRICS[metric].family == "price":
            limit: float = getattr(limits, METRICS[metric].follows[0])
            return limit * pooled_spread(moments, self._groups, self._references)
        hits, rows = moments.rate(self._references)
        return np.maximum(
            (limits.adverse_impact_ratio - 1) * hits / rows,
            (1 - limits.denial_ratio) * (1 - hits / rows),
        )

    def _answer(self, metric: str) -> _Answer:
        """The worst answer of the tested metrics behind `metric`, of those that have one."""
        answers = [self._tested[each] for each in METRICS[metric].follows or (metric,)]
        statuses = np.array([answer.status for answer in answers])
        choice = np.where(statuses == NOT_MEASURABLE, OK + 1, statuses).argmin(axis=0)
        reason = np.choose(choice, [answer.reason for answer in answers])
        return _Answer(np.choose(choice, statuses), reason)

    @cached_property
    def _tested(self) -> dict[str, _Answer]:
        tested = (name for name in METRICS if METRICS[name].is_tested and self.evidence.has(name))
        return {metric: self._test(metric) for metric in tested}

    def _test(self, metric: str) -> _Answer:
        judged, rate = self._judged(metric), rate_behind(metric)
        status = judged.status(self.bar)
        reason = np.full(status.shape, "", dtype=object)
        reason[~np.isfinite(judged.value)] = _UNDEFINED.get(metric, "")
        reason[status == TOO_FEW] = _TOO_FEW
        reference = self.evidence.attribute.reference
        status[:, reference], reason[:, reference] = self._test_reference(metric)
        if rate in _NO_ROWS:
            is_empty = self._rows(metric) < 0.5
            covers_denied = self.config.outcome and self.config.outcome.covers_denied
            is_unknowable = rate in SEPARATION and not covers_denied
            status[is_empty] = NOT_MEASURABLE
            reason[is_empty] = _NO_DENIED_OUTCOMES if is_unknowable else _NO_ROWS[rate]
        return _Answer(status, reason)

    def _test_reference(self, metric: str) -> _Answer:
        """The reference's worst result against any known group that is large enough."""
        attribute = self.evidence.attribute
        is_other = np.isin(self._groups, attribute.others(attribute.reference))
        rows = self._rows(metric)
        against = self._judged(metric, is_reversed=True).status(self.bar)
        if METRICS[metric].worse == "either":
            # Such a gap is the other group's to review: counting it twice would flag both sides.
            against[against == REVIEW] = WATCH
        is_measured = is_other & (against != TOO_FEW)
        ranks = np.where(is_measured, np.where(against == NOT_MEASURABLE, OK + 1, against), OK + 2)
        worst = ranks.argmin(axis=1)
        status = np.where(is_measured.any(1), against[np.arange(len(worst)), worst], TOO_FEW)
        than = np.array(attribute.groups, dtype=object)[worst]
        reason = np.select(
            [status == REVIEW, status == WATCH, status == TOO_FEW, status == NOT_MEASURABLE],
            [
                "The reference group fares worse than " + than + ", past the threshold.",
                "The comparison of the reference group with " + than + " is not a pass.",
                f"No comparison with another group has {MIN_GROUP} people on each side.",
                "No comparison with another group has a value.",
            ],
            "",
        )
        is_alone = (rows[:, attribute.reference] >= MIN_GROUP) & (rows @ is_other < 0.5)
        return _Answer(
            np.where(is_alone, NOT_MEASURABLE, status), np.where(is_alone, _NO_OTHER_GROUP, reason)
        )

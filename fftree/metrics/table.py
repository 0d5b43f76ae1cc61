"""The table of metrics: a row per window, group and metric, with its interval and status."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr

from fftree.metrics.definition import Disparity, GroupMean, Metric
from fftree.metrics.registry import Registry
from fftree.metrics.threshold_test import (
    NOT_MEASURABLE,
    OK,
    REVIEW,
    STATUSES,
    TOO_FEW,
    WATCH,
    Statuses,
    ThresholdTest,
    bonferroni_z,
)
from fftree.metrics.window_stats import WindowStats, count_comparisons
from fftree.periods import Span
from fftree.results.measurement import METRICS
from fftree.stats.arrays import Flags, Floats, Indices, ignore_fp_errors
from fftree.stats.estimates import MIN_GROUP, rate_interval, t_quantile

_TOO_FEW = f"The group or the reference group has under {MIN_GROUP} people behind this value."
_NO_OTHER_GROUP = "There is no other group to compare with."


class _Answer(NamedTuple):
    """Whether each group is treated worse, by window and group."""

    status: Statuses
    reason: NDArray[np.object_]


def metric_table(
    registry: Registry,
    stats: list[WindowStats],
    periods: Sequence[str],
    is_partial: Sequence[bool] | bool = False,
    comparisons: Floats | None = None,
) -> pd.DataFrame:
    """`periods` labels the windows. By default, each one's comparisons are its groups."""
    counted = count_comparisons(stats) if comparisons is None else comparisons
    z_critical = bonferroni_z(counted, registry)[:, None]
    blocks = [block for each in stats for block in _Sheet(registry, each, z_critical).blocks()]
    columns = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    order = np.lexsort((columns.pop("place"), columns["window"]))
    columns = {name: values[order] for name, values in columns.items()}
    window = columns.pop("window")
    columns["period"] = np.array(periods, dtype=object)[window]
    columns["is_partial"] = np.broadcast_to(is_partial, len(periods))[window]
    columns["status"] = np.array(list(STATUSES), dtype=object)[columns["status"]]
    table = pd.DataFrame({name: columns[name] for name in METRICS})
    return table.astype(dict.fromkeys(table.select_dtypes(object, exclude="str"), "str"))


def overall_table(
    registry: Registry, stats: list[WindowStats], span: Span, outcome_span: Span | None
) -> pd.DataFrame:
    """The metrics of one window, with the first and last day behind each row."""
    table = metric_table(registry, stats, [""])
    is_outcome = table["metric"].map(lambda name: registry[name].mean.awaits_outcomes).astype(bool)
    ends = zip(("period", "last_day"), span, outcome_span or span, strict=True)
    days = {
        name: pd.Series(str(own), table.index, "str").mask(is_outcome, str(matured))
        for name, own, matured in ends
    }
    return table.assign(**days)


@dataclass(frozen=True)
class _Sheet:
    """One attribute's metrics. Arrays are by window and group, the reference among the groups."""

    registry: Registry
    stats: WindowStats
    z_critical: Floats

    def blocks(self) -> Iterator[dict[str, NDArray[Any]]]:
        attribute = self.stats.attribute
        labels = np.array(attribute.groups, dtype=object)
        position = list(self.registry.config.sensitive).index(attribute.name)
        for metric in self.registry.values():
            behind = [each for each in self.registry.behind(metric) if each.name in self._answers]
            if not behind:
                continue
            rows = self._rows(metric)
            windows, groups = np.nonzero(self._is_listed(metric))
            status, reason = _worst([self._answers[each.name] for each in behind])
            numbers = {
                name: np.where(np.isfinite(values), values + 0.0, np.nan)[windows, groups]
                for name, values in self._numbers(metric).items()
            }
            yield numbers | {
                "window": windows,
                "place": (position << 32) + groups,
                "attribute": np.full(len(windows), attribute.name, dtype=object),
                "group": labels[groups],
                "reference": labels[self._references[groups]],
                "metric": np.full(len(windows), metric.name, dtype=object),
                "n": np.rint(rows[windows, groups]).astype(np.int64),
                "reference_n": np.rint(rows[windows, attribute.reference]).astype(np.int64),
                "status": status[windows, groups],
                "reason": reason[windows, groups],
            }

    @cached_property
    def _groups(self) -> Indices:
        return self.stats.attribute.every_group

    @cached_property
    def _references(self) -> Indices:
        return np.full_like(self._groups, self.stats.attribute.reference)

    def _rows(self, metric: Metric) -> Floats:
        return self.stats.moments[metric.mean.name].rows(self._groups)

    def _is_listed(self, metric: Metric) -> Flags:
        """A group with no applications has no row, and the reference is not set against itself."""
        rows = self._rows(metric) if metric.mean.daily else self.stats.decided.rows(self._groups)
        is_compared = np.not_equal(self._groups, self._references)
        return (rows >= 0.5) & (is_compared | isinstance(metric, GroupMean))

    @ignore_fp_errors
    def _numbers(self, metric: Metric) -> dict[str, Floats]:
        if isinstance(metric, GroupMean):
            value, low, high = self._mean(metric)
            threshold = could_hide = p_value = np.full(value.shape, np.nan)
        else:
            pair = metric.pair(self.stats, self._groups, self._references)
            estimate = metric.estimator.estimate(pair)
            value, ends = estimate.value, (*estimate.interval(), metric.worst_allowed(estimate))
            low, high, could_hide = (np.where(np.isnan(value), np.nan, end) for end in ends)
            if isinstance(metric, Disparity):
                threshold = metric.limit(metric.side(value))
                p_value = 2 * ndtr(-np.abs(estimate.z(metric.parity)))
            else:
                threshold, p_value = metric.implied_threshold(pair), np.full(value.shape, np.nan)
        return {
            "value": value,
            "low": low,
            "high": high,
            "threshold": threshold,
            "could_hide": could_hide,
            "p_value": p_value,
        }

    def _mean(self, metric: GroupMean) -> tuple[Floats, Floats, Floats]:
        moments = self.stats.moments[metric.name]
        if metric.unit == "rate":
            hits, rows = moments.rate(self._groups)
            return hits / rows, *rate_interval(hits, rows)
        mean = moments.mean(self._groups)
        error = np.sqrt(moments.covariance(self._groups, self._groups))
        reach = t_quantile(moments.effective_rows(self._groups)) * error
        return mean, mean - reach, mean + reach

    @cached_property
    def _answers(self) -> dict[str, _Answer]:
        measured = (each for each in self.registry.configured if each.is_in(self.stats))
        return {metric.name: self._answer(metric) for metric in measured}

    def _answer(self, metric: Disparity) -> _Answer:
        test = ThresholdTest(metric, metric.estimate(self.stats, self._groups, self._references))
        status = test.status(self.z_critical)
        reason = np.full(status.shape, "", dtype=object)
        reason[~np.isfinite(test.value)] = metric.undefined
        reason[status == TOO_FEW] = _TOO_FEW
        reference = self.stats.attribute.reference
        status[:, reference], reason[:, reference] = self._answer_for_reference(metric)
        if metric.mean.no_rows:
            is_empty = self._rows(metric) < 0.5
            status[is_empty], reason[is_empty] = NOT_MEASURABLE, metric.mean.no_rows
        return _Answer(status, reason)

    def _answer_for_reference(self, metric: Disparity) -> _Answer:
        """Its worst result against any known group that is large enough."""
        attribute, rows = self.stats.attribute, self._rows(metric)
        is_other = np.isin(self._groups, attribute.others(attribute.reference))
        estimate = metric.estimate(self.stats, self._references, self._groups)
        against = ThresholdTest(metric, estimate).status(self.z_critical)
        if metric.worse == "either":
            # Such a gap is the other group's to review: counting it twice would flag both sides.
            against[against == REVIEW] = WATCH
        is_measured = is_other & (against != TOO_FEW)
        worst = np.where(is_measured, _rank(against), OK + 2).argmin(axis=1)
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


def _rank(statuses: Statuses) -> Statuses:
    """Worst first, and any answer before none."""
    return np.where(statuses == NOT_MEASURABLE, OK + 1, statuses)


def _worst(answers: list[_Answer]) -> _Answer:
    choice = _rank(np.array([answer.status for answer in answers])).argmin(axis=0)
    return _Answer(*(np.choose(choice, each) for each in zip(*answers, strict=True)))

"""The metrics of the lender's own model, and of the people who overrule it.

Of a group, the model passes a share p. Overrides deny a share h of those, and approve a share l of
the rest, so p(1 − h) + (1 − p)l are approved. With Δ for the group less the reference, and a bar
for the average of the two, the gap in approvals is exactly

    Δp (1 − h̄ − l̄)   +   (1 − p̄) Δl − p̄ Δh
    the model's part     discretion's, which is 0 where both groups are overridden alike

Errors are by the delta method. The three rates are of separate trials, and so independent.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from fftree.config import MonitorConfig
from fftree.metrics import estimators
from fftree.metrics.decisions import DECISIONS, OVERRIDES
from fftree.metrics.definition import Disparity, GroupMean, Restatement, Track
from fftree.metrics.estimators import Estimator, GroupPair
from fftree.metrics.measures import in_own_unit
from fftree.stats.arrays import Floats, ignore_fp_errors
from fftree.stats.estimates import Difference, Normal

_TOPIC = OVERRIDES.topic
_PASSED, _DENIED, _APPROVED = (
    "recommendation_rate",
    "override_denial_rate",
    "override_approval_rate",
)


def score(config: MonitorConfig) -> Iterator[Disparity | Restatement]:
    model, threshold = config.model, config.thresholds.score_standardised_difference
    worse: Literal["lower", "higher"] = "lower" if model.higher_is_better else "higher"
    mean = GroupMean(
        name="mean_score",
        label="Mean score",
        definition="The average of the model's score over decided applications.",
        unit="amount",
        sample=lambda rows: (np.isfinite(rows.score), rows.score),
        parts=("model",),
        no_rows="None of the group's applications has a score.",
        is_configured=model.score is not None,
    )
    yield Restatement(
        name="score_difference",
        label="Score gap",
        definition="The group's mean score minus the reference group's.",
        mean=mean,
        estimator=estimators.MEAN_DIFFERENCE,
        worse=worse,
        implied_threshold=partial(in_own_unit, threshold, worse == "higher"),
    )
    yield Disparity(
        name="score_standardised_difference",
        label="Standardised score gap",
        definition="The score gap divided by the usual spread of scores (their standard "
        "deviation). It does not depend on where the cut-off is.",
        mean=mean,
        estimator=estimators.STANDARDISED_DIFFERENCE,
        worse=worse,
        threshold=threshold,
        track=Track("score", "on about {} applications", _TOPIC, echoes=(DECISIONS,)),
        sentence="the model's average score was {value} {way} for {who} than for {whom}",
    )


def overrides(config: MonitorConfig) -> Iterator[Disparity | Restatement]:
    limits = config.thresholds
    mean = partial(GroupMean, parts=("model",), is_configured=bool(config.model.recommendation))
    passed = mean(
        name=_PASSED,
        label="Recommended for approval",
        definition="The share of decided applications that the model recommended for approval.",
        sample=lambda rows: (np.isfinite(rows.recommended), rows.recommended),
        no_rows="None of the group's applications has a recommendation.",
    )
    recommendations = Disparity(
        name="recommendation_rate_ratio",
        label="Model's impact ratio",
        definition="The adverse impact ratio, had every recommendation been followed.",
        mean=passed,
        estimator=estimators.RATE_RATIO,
        worse="lower",
        threshold=limits.adverse_impact_ratio,
        track=Track("recommendations", "about {} fewer recommendations", _TOPIC, (DECISIONS,)),
        sentence="the model recommended approving {who} {value} times as often as {whom}",
        undefined="The model recommended nobody in the reference group, so there is no ratio.",
        change=limits.adverse_impact_ratio_change,
    )
    yield recommendations

    yield Disparity(
        name=f"{_APPROVED}_difference",
        label="Gap in overrides to approve",
        definition="Among those whom the model would deny, the group's approval rate minus the "
        "reference group's.",
        mean=mean(
            name=_APPROVED,
            label="Overridden to approve",
            definition="The share approved, of those whom the model recommended for denial.",
            sample=lambda rows: (rows.recommended == 0, rows.approved),
            no_rows="The model recommended none of the group for denial.",
        ),
        estimator=estimators.RATE_DIFFERENCE,
        worse="lower",
        threshold=limits.override_approval_rate_difference,
        track=OVERRIDES,
        sentence="among those whom the model would deny, the share approved all the same was "
        "{value} {way} for {who} than for {whom}",
        concerns="treatment",
    )
    yield Disparity(
        name=f"{_DENIED}_difference",
        label="Gap in overrides to deny",
        definition="Among those whom the model would approve, the group's denial rate minus the "
        "reference group's.",
        mean=mean(
            name=_DENIED,
            label="Overridden to deny",
            definition="The share denied, of those whom the model recommended for approval.",
            sample=lambda rows: (rows.recommended == 1, ~rows.approved),
            no_rows="The model recommended none of the group for approval.",
        ),
        estimator=estimators.RATE_DIFFERENCE,
        worse="higher",
        threshold=limits.override_denial_rate_difference,
        track=OVERRIDES,
        sentence="among those whom the model would approve, the share denied all the same was "
        "{value} {way} for {who} than for {whom}",
        concerns="treatment",
    )

    part = partial(
        Restatement,
        mean=passed,
        worse="lower",
        implied_threshold=lambda pair: np.full(pair.rows.shape, np.nan),
    )
    yield part(
        name="approval_gap_from_model",
        label="Approval gap from the model",
        definition="The part of the approval gap that would remain if both groups were overridden "
        "equally often.",
        estimator=Estimator("points", _from_model),
        restates=(recommendations.name,),
    )
    yield part(
        name="approval_gap_from_overrides",
        label="Approval gap from overrides",
        definition="The rest of the approval gap: what overriding one group more than the other "
        "adds, or takes away.",
        estimator=Estimator("points", _from_overrides),
        restates=(f"{_APPROVED}_difference", f"{_DENIED}_difference"),
    )


class _Rates(NamedTuple):
    """One rate in two groups."""

    average: Floats
    gap: Floats
    gap_variance: Floats  # four times the average's


@ignore_fp_errors
def _rates(pair: GroupPair, mean: str) -> _Rates:
    """A group with nobody to override is given the other's rate, which then weighs nothing."""
    pair = replace(pair, mean=mean)
    own, theirs = pair.moments.mean(pair.group), pair.moments.mean(pair.other)
    gap = own - theirs
    if mean == _PASSED:
        return _Rates((own + theirs) / 2, gap, Difference(pair.counts).variance())
    average = np.nan_to_num((np.fmax(own, theirs) + np.fmin(own, theirs)) / 2)
    variance = np.where(np.isnan(gap), 0, Difference(pair.counts).variance())
    return _Rates(average, np.nan_to_num(gap), variance)


def _from_model(pair: GroupPair) -> Normal:
    passed, denied, approved = (_rates(pair, mean) for mean in (_PASSED, _DENIED, _APPROVED))
    followed = 1 - denied.average - approved.average
    variance = followed**2 * passed.gap_variance
    variance += passed.gap**2 * (denied.gap_variance + approved.gap_variance) / 4
    return Normal(passed.gap * followed, np.sqrt(variance), pair.smaller_n)


def _from_overrides(pair: GroupPair) -> Normal:
    passed, denied, approved = (_rates(pair, mean) for mean in (_PASSED, _DENIED, _APPROVED))
    failed = 1 - passed.average
    variance = failed**2 * approved.gap_variance + passed.average**2 * denied.gap_variance
    variance += (denied.gap + approved.gap) ** 2 * passed.gap_variance / 4
    gap = failed * approved.gap - passed.average * denied.gap
    return Normal(gap, np.sqrt(variance), pair.smaller_n)

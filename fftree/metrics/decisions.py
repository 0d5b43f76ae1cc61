"""The metrics of who is approved, who is left out, and how the loans turn out."""

from collections.abc import Iterator

import numpy as np

from fftree.config import MonitorConfig
from fftree.metrics import estimators
from fftree.metrics.definition import DailyRate, Disparity, GroupMean, Restatement, Track
from fftree.metrics.estimators import GroupPair
from fftree.metrics.window_stats import APPROVAL_RATE
from fftree.rows import Rows
from fftree.stats.arrays import Flags, Floats

APPROVAL = GroupMean(
    name=APPROVAL_RATE,
    label="Approval rate",
    definition="The share of decided applications that were approved.",
    daily=DailyRate(hits=("approved",), among=("approved", "denied")),
    sample=lambda rows: (np.ones(len(rows), np.bool_), rows.approved),
)
DECISIONS = Track("decisions", "about {} fewer approvals")
# It echoes nothing: a known gap in approvals must not hide that discretion has begun to add to it.
OVERRIDES = Track("overrides", DECISIONS.affected, "Model and overrides", tests=2)

NO_FIT = (
    "The group's effect cannot be told from the controls: there are too few applications for them, "
    "a control is empty, or the controls single out the group."
)


def alike(config: MonitorConfig) -> str:
    others = " and in the other monitored attributes" * config.adjustment.hold_other_attributes
    return f"alike in the credit factors chosen as controls{others}"


def decisions(config: MonitorConfig) -> Iterator[Disparity | Restatement]:
    limits = config.thresholds

    def implied_gap(pair: GroupPair) -> Floats:
        hits, rows = pair.moments.rate(pair.other)
        by_approvals = (limits.adverse_impact_ratio - 1) * hits / rows
        return np.maximum(by_approvals, (1 - limits.denial_ratio) * (1 - hits / rows))

    yield Restatement(
        name="approval_rate_difference",
        label="Approval gap",
        definition="The group's approval rate minus the reference group's.",
        mean=APPROVAL,
        estimator=estimators.RATE_DIFFERENCE,
        worse="lower",
        implied_threshold=implied_gap,
    )
    yield Disparity(
        name="adverse_impact_ratio",
        label="Adverse impact ratio",
        definition="The group's approval rate divided by the reference group's. "
        "At 0.80, the group is approved four fifths as often.",
        mean=APPROVAL,
        estimator=estimators.RATE_RATIO,
        worse="lower",
        threshold=limits.adverse_impact_ratio,
        track=DECISIONS,
        sentence="{who} were approved {value} times as often as {whom}",
        undefined="Nobody in the reference group was approved, so there is no ratio.",
        judges_reference=True,
        change=limits.adverse_impact_ratio_change,
    )
    yield Disparity(
        name="denial_ratio",
        label="Denial ratio",
        definition="The group's denial rate divided by the reference group's. "
        "At 1.50, the group is denied half as often again.",
        mean=APPROVAL,
        estimator=estimators.MISS_RATIO,
        worse="higher",
        threshold=limits.denial_ratio,
        track=DECISIONS,
        sentence="{who} were denied {value} times as often as {whom}",
        sentence_if_infinite="{who} were denied while no {whom} were",
        undefined="Nobody in the reference group was denied, so there is no ratio.",
        judges_reference=True,
    )
    yield Restatement(
        name="shortfall",
        label="Shortfall in approvals",
        definition="How many more of the group would have been approved at the reference group's "
        "rate. It is negative where the group is approved more often.",
        mean=APPROVAL,
        estimator=estimators.SHORTFALL,
        worse="higher",
        implied_threshold=lambda pair: -pair.rows * implied_gap(pair),
    )


def left_out(config: MonitorConfig) -> Iterator[Disparity]:
    yield Disparity(
        name="left_out_difference",
        label="Left-out gap",
        definition="The group's share left out minus the reference group's. "
        "Steering a group to withdraw would flatter its approval rate, and shows here.",
        mean=GroupMean(
            name="left_out_rate",
            label="Share left out",
            definition="The share of all applications that were withdrawn or otherwise never "
            "decided.",
            daily=DailyRate(hits=("ignored",), among=("approved", "denied", "ignored")),
            is_configured=bool(config.decision.ignored),
        ),
        estimator=estimators.RATE_DIFFERENCE,
        worse="higher",
        threshold=config.thresholds.left_out_difference,
        track=Track("left_out", "about {} more applications left out"),
        sentence="the share withdrawn or left undecided was {value} {way} for {who} than for "
        "{whom}",
    )


def like_applicants(config: MonitorConfig) -> Iterator[Disparity]:
    track = Track("adjusted", DECISIONS.affected, echoes=(DECISIONS, OVERRIDES))
    yield Disparity(
        name="adjusted_denial_odds_ratio",
        label="Adjusted denial odds ratio",
        definition="The group's odds of denial divided by those of reference applicants who are "
        f"{alike(config)}.",
        mean=APPROVAL,
        estimator=estimators.ADJUSTED_MISS_ODDS_RATIO,
        worse="higher",
        threshold=config.thresholds.adjusted_denial_odds_ratio,
        track=track,
        sentence="{who} had {value} times the odds of denial of {whom} who were alike in the "
        "controls",
        undefined=NO_FIT,
        concerns="treatment",
    )
    yield Disparity(
        name="within_segment_denial_odds_ratio",
        label="Within-segment denial odds ratio",
        definition="The group's odds of denial divided by those of reference applicants in the "
        "same business unit. It shows gaps that cancel out when units are added together.",
        mean=APPROVAL,
        estimator=estimators.WITHIN_SEGMENT_MISS_ODDS_RATIO,
        worse="higher",
        threshold=config.thresholds.within_segment_denial_odds_ratio,
        track=track,
        sentence="{who} had {value} times the odds of denial of {whom} in the same segment",
        undefined="No segment with both groups has approvals and denials.",
    )


def outcomes(config: MonitorConfig) -> Iterator[Disparity]:
    limits, loans = config.thresholds, "a difference of about {} loans"
    covers_denied = config.outcome is not None and config.outcome.covers_denied
    yield Disparity(
        name="bad_rate_difference",
        label="Bad rate gap",
        definition="The group's bad rate minus the reference group's. A lower rate suggests that "
        "the group had to clear a higher bar; a higher one, that it got more loans it could not "
        "repay.",
        mean=GroupMean(
            name="bad_rate",
            label="Bad rate",
            definition="The share of approved loans, old enough to judge, that went bad.",
            sample=lambda rows: (rows.approved & np.isfinite(rows.outcome), rows.outcome == 0),
            parts=("outcome",),
            no_rows="None of the group's approved loans has an outcome that is old enough to "
            "count.",
            is_configured=config.outcome is not None,
        ),
        estimator=estimators.RATE_DIFFERENCE,
        worse="either",
        threshold=limits.bad_rate_difference,
        track=Track("sufficiency", loans, "Outcomes"),
        sentence="the share of loans that went bad was {value} {way} for {who} than for {whom}",
    )

    def separation(name: str, label: str, outcome: str, threshold: float) -> Disparity:
        def sample(rows: Rows) -> tuple[Flags, Flags]:
            # With outcomes for approved loans alone, the rate would be 1 for all and look fair.
            sees_denied = rows.approved.all() or np.isfinite(rows.outcome[~rows.approved]).any()
            has_outcome = rows.outcome == (outcome == "good")
            return has_outcome & (covers_denied and sees_denied), rows.approved

        return Disparity(
            name=f"{name}_difference",
            label=f"{label} gap",
            definition=f"Among applicants with a {outcome} outcome, the group's approval rate "
            "minus the reference's.",
            mean=GroupMean(
                name=name,
                label=label,
                definition=f"The share approved among applicants whose outcome was {outcome}.",
                sample=sample,
                parts=("outcome",),
                no_rows=f"No {outcome} outcome is known, or none is known for denied applicants."
                if covers_denied
                else "Only approved loans have outcomes, so nobody knows how denied applicants "
                "would have done.",
                is_configured=config.outcome is not None,
                is_knowable=covers_denied,
            ),
            estimator=estimators.RATE_DIFFERENCE,
            worse="lower",
            threshold=threshold,
            track=Track("separation", loans, "Outcomes", echoes=(DECISIONS,)),
            sentence=f"among people with a {outcome} outcome, the approval rate was "
            "{value} {way} for {who} than for {whom}",
        )

    good, bad = limits.true_positive_rate_difference, limits.false_positive_rate_difference
    yield separation("true_positive_rate", "True positive rate", "good", good)
    yield separation("false_positive_rate", "False positive rate", "bad", bad)

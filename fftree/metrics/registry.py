"""Every metric, status and data check, in the words that readers see."""

from dataclasses import dataclass
from typing import Literal

from fftree.config.thresholds import Thresholds

# A comparison needs this many rows on each side.
MIN_GROUP = 30

Family = Literal["decisions", "left_out", "adjusted", "outcomes", "price"]
Unit = Literal["rate", "points", "ratio", "people", "price", "deviations"]


@dataclass(frozen=True)
class Metric:
    """A metric is either tested against a threshold of its own, or `follows` those that are."""

    label: str
    definition: str
    family: Family
    unit: Unit  # "rate" and "points" (a difference of rates) are fractions of 1
    worse: Literal["lower", "higher", "either"] | None = None  # None for a plain rate
    follows: tuple[str, ...] = ()

    @property
    def is_comparison(self) -> bool:
        return self.worse is not None

    @property
    def is_tested(self) -> bool:
        return not self.follows

    @property
    def parity(self) -> float:
        """A comparison's value where the groups fare alike."""
        return 1.0 if self.unit == "ratio" else 0.0

    def show(self, value: float) -> str:
        return {
            "rate": f"{value:.1%}",
            "points": f"{100 * value:+.1f} points",
            "ratio": f"{value:.2f}",
            "people": f"{value:,.0f}",
            "price": f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}",
            "deviations": f"{value:+.2f}",
        }[self.unit]


DECISION_RATIOS = ("adverse_impact_ratio", "denial_ratio")

METRICS = {
    "approval_rate": Metric(
        "Approval rate",
        "The share of decided applications that were approved.",
        "decisions",
        "rate",
        follows=DECISION_RATIOS,
    ),
    "approval_rate_difference": Metric(
        "Approval gap",
        "The group's approval rate minus the reference group's.",
        "decisions",
        "points",
        "lower",
        follows=DECISION_RATIOS,
    ),
    "adverse_impact_ratio": Metric(
        "Adverse impact ratio",
        "The group's approval rate divided by the reference group's. "
        "At 0.80, the group is approved four fifths as often.",
        "decisions",
        "ratio",
        "lower",
    ),
    "denial_ratio": Metric(
        "Denial ratio",
        "The group's denial rate divided by the reference group's. "
        "At 1.50, the group is denied half as often again.",
        "decisions",
        "ratio",
        "higher",
    ),
    "shortfall": Metric(
        "Shortfall in approvals",
        "How many more of the group would have been approved at the reference group's rate. "
        "It is negative where the group is approved more often.",
        "decisions",
        "people",
        "higher",
        follows=DECISION_RATIOS,
    ),
    "left_out_rate": Metric(
        "Share left out",
        "The share of all applications that were withdrawn or otherwise never decided.",
        "left_out",
        "rate",
        follows=("left_out_difference",),
    ),
    "left_out_difference": Metric(
        "Left-out gap",
        "The group's share left out minus the reference group's. "
        "Steering a group to withdraw would flatter its approval rate, and shows here.",
        "left_out",
        "points",
        "higher",
    ),
    "adjusted_denial_odds_ratio": Metric(
        "Adjusted denial odds ratio",
        "The group's odds of denial divided by those of reference applicants who are alike in "
        "the credit factors chosen as controls and in the other monitored attributes.",
        "adjusted",
        "ratio",
        "higher",
    ),
    "within_segment_denial_odds_ratio": Metric(
        "Within-segment denial odds ratio",
        "The group's odds of denial divided by those of reference applicants in the same "
        "business unit. It shows gaps that cancel out when units are added together.",
        "adjusted",
        "ratio",
        "higher",
    ),
    "bad_rate": Metric(
        "Bad rate",
        "The share of approved loans, old enough to judge, that went bad.",
        "outcomes",
        "rate",
        follows=("bad_rate_difference",),
    ),
    "bad_rate_difference": Metric(
        "Bad rate gap",
        "The group's bad rate minus the reference group's. A lower rate suggests that the group "
        "had to clear a higher bar; a higher one, that it got more loans it could not repay.",
        "outcomes",
        "points",
        "either",
    ),
    "true_positive_rate": Metric(
        "True positive rate",
        "The share approved among applicants whose outcome was good.",
        "outcomes",
        "rate",
        follows=("true_positive_rate_difference",),
    ),
    "true_positive_rate_difference": Metric(
        "True positive rate gap",
        "Among applicants with a good outcome, the group's approval rate minus the reference's.",
        "outcomes",
        "points",
        "lower",
    ),
    "false_positive_rate": Metric(
        "False positive rate",
        "The share approved among applicants whose outcome was bad.",
        "outcomes",
        "rate",
        follows=("false_positive_rate_difference",),
    ),
    "false_positive_rate_difference": Metric(
        "False positive rate gap",
        "Among applicants with a bad outcome, the group's approval rate minus the reference's.",
        "outcomes",
        "points",
        "lower",
    ),
    "mean_price": Metric(
        "Mean price",
        "The average price of approved loans, in the price column's own units.",
        "price",
        "price",
        follows=("standardised_price_difference",),
    ),
    "price_difference": Metric(
        "Price gap",
        "The group's mean price minus the reference group's.",
        "price",
        "price",
        "higher",
        follows=("standardised_price_difference",),
    ),
    "standardised_price_difference": Metric(
        "Standardised price gap",
        "The price gap divided by the usual spread of prices (their standard deviation).",
        "price",
        "deviations",
        "higher",
    ),
    "adjusted_price_difference": Metric(
        "Adjusted price gap",
        "The price gap between borrowers who are alike in the credit factors chosen as controls "
        "and in the other monitored attributes.",
        "price",
        "price",
        "higher",
        follows=("adjusted_standardised_price_difference",),
    ),
    "adjusted_standardised_price_difference": Metric(
        "Adjusted standardised price gap",
        "The adjusted price gap divided by the usual spread of prices.",
        "price",
        "deviations",
        "higher",
    ),
}

OUTCOME_METRICS = tuple(name for name, metric in METRICS.items() if metric.family == "outcomes")

# A status's label and meaning, worst first.
STATUSES = {
    "review": ("Review", "Past the threshold, and the gap is unlikely to be chance."),
    "watch": ("Watch", "Inconclusive: the data allows a gap on either side of the threshold."),
    "too_few": ("Too few", f"Under {MIN_GROUP} people in the group or in the reference group."),
    "not_measurable": ("Not measurable", "The data cannot answer this question."),
    "ok": ("OK", "The whole 95% interval is within the threshold. This is the only pass."),
}

# The `metric` of a `data` finding, and its label.
DATA_CHECKS = {
    "stale_feed": "Stale feed",
    "set_aside": "Snapshot set aside",
    "missing_days": "Missing days",
    "volume": "Jump in volume",
    "null_rate": "Empty values",
    "constant_column": "Constant column",
    "new_category": "New category",
    "vanished_category": "Vanished category",
    "unknown_share": "Growing Unknown share",
}


def threshold_of(metric: str, thresholds: Thresholds) -> float:
    """A tested metric's threshold in its own units: negative where a lower difference is worse."""
    size: float = getattr(thresholds, metric)
    is_negative = METRICS[metric].worse == "lower" and METRICS[metric].unit != "ratio"
    return -size if is_negative else size

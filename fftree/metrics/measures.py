"""The metrics of the price and of each measure that the user declares, raw and adjusted."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fftree.config import MonitorConfig
from fftree.config.book import PRICE, Measure
from fftree.metrics import estimators
from fftree.metrics.decisions import NO_FIT, alike
from fftree.metrics.definition import Disparity, GroupMean, Restatement, Track, literal
from fftree.metrics.estimators import GroupPair
from fftree.rows import Rows
from fftree.stats.arrays import Flags, Floats
from fftree.wording import capitalised, feature_name

_TOPIC = "Price and other measures"
_SHARE_THRESHOLD = 0.05  # as for the share left out
# The price's metrics have names of their own.
_PRICE_NAMES = {
    "mean": "mean_price",
    "mean_difference": "price_difference",
    "standardised_difference": "standardised_price_difference",
    "adjusted_mean_difference": "adjusted_price_difference",
    "adjusted_standardised_difference": "adjusted_standardised_price_difference",
}


def measures(config: MonitorConfig) -> Iterator[Disparity | Restatement]:
    declared = config.all_measures
    for name in dict.fromkeys([PRICE, *declared]):
        yield from _gaps(config, name, declared.get(name, Measure()), name in declared)


def track_name(measure: str) -> str:
    return measure if measure == PRICE else f"measure:{measure}"


def retired(name: str) -> Disparity:
    """Stands in for a metric that an old finding names, and the monitor no longer has."""
    mean = _mean(name, name, Measure(), is_configured=False)
    return Disparity(
        name=name,
        label=name,
        definition="The monitor no longer has this metric.",
        mean=mean,
        estimator=estimators.MEAN_DIFFERENCE,
        worse="higher",
        threshold=np.nan,
        track=Track(name, "", _TOPIC),
        sentence="",
    )


def _gaps(
    config: MonitorConfig, name: str, measure: Measure, is_configured: bool
) -> Iterator[Disparity | Restatement]:
    """An amount without a threshold of its own is held to the price's, in standard deviations."""

    def named(kind: str) -> str:
        return _PRICE_NAMES[kind] if name == PRICE and is_built_in else f"{kind}:{name}"

    is_built_in = bool(config.columns.price) or not is_configured
    limits, words = config.thresholds, feature_name(name)
    mean = _mean(named("mean"), name, measure, is_configured)
    cases = "loans" if measure.among == "approved" else "applications"
    affected = f"a difference of about {{}} {cases}" if measure.yes else f"on about {{}} {cases}"
    track = Track(track_name(name), affected, _TOPIC)
    subject = "the share with" if measure.yes else "the average"
    noun = feature_name(config.columns.price or name) if name == PRICE else words
    sentence = f"{subject} {literal(noun)} was {{value}} {{way}} for {{who}} than for {{whom}}"

    for is_adjusted in (False, True):
        prefix = "adjusted_" * is_adjusted
        adjusted = "adjusted " * is_adjusted
        among = f", among applicants who are {alike(config)}" * is_adjusted
        tested = partial(
            Disparity,
            mean=mean,
            worse=measure.worse,
            track=track,
            sentence=sentence + " who were alike in the controls" * is_adjusted,
            undefined=NO_FIT * is_adjusted,
            concerns="treatment" if is_adjusted else "impact",
        )
        own_name, label = named(f"{prefix}mean_difference"), capitalised(f"{adjusted}{words} gap")
        definition = f"{capitalised(subject)} {words} in the group, less the reference's{among}."
        of_rates, of_amounts, standardised = _ESTIMATORS[is_adjusted]
        if measure.yes or measure.threshold:
            yield tested(
                name=own_name,
                label=label,
                definition=definition,
                estimator=of_rates if measure.yes else of_amounts,
                threshold=measure.threshold or _SHARE_THRESHOLD,
            )
            continue
        deviations = getattr(limits, f"{prefix}standardised_price_difference")
        yield Restatement(
            name=own_name,
            label=label,
            definition=definition,
            mean=mean,
            estimator=of_amounts,
            worse=measure.worse,
            implied_threshold=partial(in_own_unit, deviations, measure.worse == "higher"),
        )
        yield tested(
            name=named(f"{prefix}standardised_difference"),
            label=capitalised(f"{adjusted}standardised {words} gap"),
            definition=f"The {adjusted}{words} gap, divided by the usual spread between "
            "applicants (the standard deviation).",
            estimator=standardised,
            threshold=deviations,
        )


_ESTIMATORS = {
    False: (
        estimators.RATE_DIFFERENCE,
        estimators.MEAN_DIFFERENCE,
        estimators.STANDARDISED_DIFFERENCE,
    ),
    True: (
        estimators.ADJUSTED_RATE_DIFFERENCE,
        estimators.ADJUSTED_DIFFERENCE,
        estimators.ADJUSTED_STANDARDISED_DIFFERENCE,
    ),
}


def in_own_unit(deviations: float, is_higher_worse: bool, pair: GroupPair) -> Floats:
    """A threshold that is given in standard deviations."""
    return (deviations if is_higher_worse else -deviations) * pair.pooled_deviation


def _mean(metric: str, name: str, measure: Measure, is_configured: bool) -> GroupMean:
    def sample(rows: Rows) -> tuple[Flags, Floats]:
        values, approved = rows.measure(name), rows.approved
        is_among = {"approved": approved, "denied": ~approved, "decided": True}[measure.among]
        return np.isfinite(values) & is_among, values

    words, among = feature_name(name), f"{measure.among} applications"
    return GroupMean(
        name=metric,
        label=f"Share with {words}" if measure.yes else f"Mean {words}",
        definition=f"The share of {among} with {words}."
        if measure.yes
        else f"The average {words} of {among}.",
        unit="rate" if measure.yes else "amount",
        unit_name=measure.unit or "days" * bool(measure.days_from),
        sample=sample,
        parts=("measures",),
        controls=measure.controls,
        no_rows=f"None of the group's {among} has a value for {words}.",
        is_configured=is_configured,
    )

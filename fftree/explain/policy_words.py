"""A policy's knock-outs and scorecard in words."""

import math
from collections.abc import Sequence

import pandas as pd

from fftree.config import MonitorConfig
from fftree.explain.conditions import ConditionWords
from fftree.explain.policy import KnockOut, Policy, Ramp, Step
from fftree.results.explanation import PolicyWords
from fftree.wording import cutoff, feature_name, value_range


def policy_words(
    config: MonitorConfig, policy: Policy, dropped: Sequence[KnockOut], features: pd.DataFrame
) -> PolicyWords:
    words = ConditionWords(features, config.surrogate.words)

    def term(each: Step | Ramp) -> str:
        if isinstance(each, Step):
            return words.condition(each.condition)
        is_missing = each.missing and features[each.feature].hasnans
        return (
            f"{feature_name(each.feature)} of {cutoff(each.worst)} or "
            f"{'less' if each.worst < each.best else 'more'}{' (or not reported)' * is_missing}, "
            f"falling evenly to no points at {cutoff(each.best)}"
        )

    has_cutoff = math.isfinite(policy.least_points)
    return PolicyWords(
        knock_outs=tuple(words.rule(rule.conditions) for rule in policy.knock_outs),
        dropped=tuple(words.rule(rule.conditions) for rule in dropped),
        scorecard=tuple((term(each), each.points) for each in policy.scorecard if has_cutoff),
        least_points=value_range(policy.least_points, None).replace("-", "−"),
        directions={
            feature_name(name): each
            for name, each in policy.directions.items()
            if name in policy.features
        },
    )

"""Words for the causes that are neither a rule nor who applied: a changed model, or an outage."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from fftree.explain.decision_parts import Component
from fftree.explain.outages import Outage
from fftree.explain.score_changes import ScoreChange, Versions
from fftree.explain.two_periods import TwoPeriods
from fftree.results.explanation import Cause
from fftree.stats.arrays import Flags
from fftree.wording import feature_name, listing

_SAME_ROWS = 0.8  # by judgement: features that fail together on this share of rows are one outage


@dataclass(frozen=True)
class Story:
    cause: Cause
    feature: str
    label: str  # of its bar
    clause: str
    advice: str = ""


def tell(
    components: Sequence[Component],
    periods: TwoPeriods,
    score: ScoreChange | None,
    versions: Versions | None,
    outages: Sequence[Outage],
) -> list[Story]:
    """A change in the model that chance could account for gets no story."""
    names = [column.name for column in periods.table.columns]
    shifted = {("rules", names[cut.column]) for shift in periods.shifts for cut in shift.box}
    shifted |= {("model", names[place]) for place in (score.shifted if score else ())}
    failed = {each.feature: each for each in outages}
    stories = []
    for cause, feature in components:
        if feature is None or cause in ("mix", "overrides"):
            continue
        name = feature_name(feature)
        if cause == "unexplained":
            stories += [_of_undeclared_score(feature)] if feature else []
        elif feature in failed and (cause, feature) not in shifted:
            clause = _outage(failed[feature], outages, periods.is_current)
            stories.append(Story(cause, feature, f"Outage of {name}", clause))
        elif cause == "model" and (score is None or score.is_confirmed):
            stories.append(_of_model(feature, versions))
    return stories


def _of_model(feature: str, versions: Versions | None) -> Story:
    name = feature_name(feature)
    label = f"Model: {name}" if name else "Model"
    if versions and versions.name:
        how = f"weighs {name} differently" if name else "rates like applicants differently"
        return Story("model", feature, label, f"version “{versions.name}” of the model {how}")
    if name:
        return Story("model", feature, label, f"the model's score depends differently on {name}")
    advice = "The model may have changed, or an input to it that the features do not record."
    return Story("model", "", label, "the model's score has moved for like applicants", advice)


def _of_undeclared_score(feature: str) -> Story:
    name = feature_name(feature)
    return Story(
        "unexplained",
        feature,
        f"Unexplained: {name}",
        f"{name} has moved for applicants who are otherwise alike",
        "It behaves like the lender's own score, so the model may have changed. If it is one, set "
        f"score = {json.dumps(feature, ensure_ascii=False)} under [model] to trace the change.",
    )


def _outage(outage: Outage, every: Sequence[Outage], is_current: Flags) -> str:
    together = (each for each in every if each.is_out[outage.is_out].mean() >= _SAME_ROWS)
    names = listing(feature_name(each.feature) for each in together)
    state = f"{names} {'stuck at one value' if outage.is_stuck else 'missing'}"
    before, after = outage.is_out[~is_current].mean(), outage.is_out[is_current].mean()
    if after < before:
        return f"decisions no longer show an outage that had left {state} in the baseline"
    return f"an outage has left {state} for {after:.0%} of applicants, and changed their decisions"

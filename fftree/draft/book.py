"""Finds what else a lender records: its model's part, reasons, mark-ups and waits.

None is needed for a report, so what is not certain is left out without a question.
"""

from collections.abc import Sequence

from fftree.draft import keys
from fftree.draft.decision import APPROVAL, DENIAL, Decisions, rank_leaning
from fftree.draft.groups import MOST_CATEGORIES
from fftree.draft.questions import Draft
from fftree.draft.sample import MOST_CODES, SampledColumn, mentions, says_only

_MODEL = "model|system|auto|automated|engine|scorecard"
_FEW = 0.1  # of approvals may keep the reason of a denial that was overridden


def _is_recommendation(column: SampledColumn) -> bool:
    """Named as the model's decision, with values that each approve, deny or refer."""
    names = rf"(?:{_MODEL}) decision|recommend\w*"
    if not says_only(column.name, names, f"{_MODEL}|decision") or len(column.values) > MOST_CODES:
        return False
    is_clear = all(
        says_only(v, f"{APPROVAL}|{DENIAL}|refer(?:red)?", "auto") for v in column.values
    )
    return is_clear and 0 < len(_approvals(column)) < len(column.values)


def is_mere_advice(column: SampledColumn) -> bool:
    """A "system decision" may be the one to monitor, but a recommendation is not."""
    return bool(mentions(column.name, r"recommend\w*")) and _is_recommendation(column)


def _approvals(column: SampledColumn) -> list[str]:
    return [value for value in column.values if says_only(value, APPROVAL, "auto")]


def settle_book(
    draft: Draft, columns: Sequence[SampledColumn], readings: Sequence[Decisions]
) -> list[SampledColumn]:
    """Returns the columns that it gave a part, which are then no features."""

    def only(pattern: str, filler: str) -> SampledColumn | None:
        named = [c for c in columns if c.values and says_only(c.name, pattern, filler)]
        return named[0] if len(named) == 1 else None

    used = []
    if len(advice := list(filter(_is_recommendation, columns))) == 1:
        draft.set(("model",), {"recommendation": advice[0].name, "approve": _approvals(advice[0])})
        draft.comments["model", "approve"].append("The other values recommend denial.")
        used += advice
    if version := only(f"(?:{_MODEL}) version", "id"):
        draft.set(("model",), {"version": version.name})
        used.append(version)
    if (markup := only("mark ?up", "dealer|broker|rate")) and markup.is_numeric:
        draft.set(("measures", "markup"), {"column": markup.name})
        used.append(markup)
    if start := keys.start_date(draft, columns):
        wait = {"days_from": start.name, "among": "decided", "unit": "days"}
        draft.set(("measures", "days_to_decide"), wait)
    if len(readings) != 1:
        return used
    (decisions,) = readings
    score = only(f"(?:{_MODEL}) score", "risk|credit")
    if score and score.is_numeric:
        scores = score.numbers[decisions.is_decided]
        if side := rank_leaning(scores, decisions.is_approved[decisions.is_decided]):
            draft.set(("model",), {"score": score.name, "higher_is_better": side > 0})
    reasons = _reasons(columns, decisions)
    draft.set(("columns",), {"reasons": [column.name for column in reasons]})
    return used + reasons


def _reasons(columns: Sequence[SampledColumn], decisions: Decisions) -> list[SampledColumn]:
    """Codes or phrases that denials have and approvals lack, the most often filled first."""
    named = [
        column
        for column in columns
        if says_only(column.name, "reasons?", rf"{DENIAL}|code|primary|secondary|main|\d")
        and 0 < len(column.values) <= MOST_CATEGORIES
        and column.is_filled[decisions.is_denied].any()
        and column.is_filled[decisions.is_approved].mean() <= _FEW
    ]
    return sorted(named, key=lambda column: -column.is_filled.sum())

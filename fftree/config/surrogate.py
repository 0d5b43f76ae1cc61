"""How the surrogate trees are grown, and how their rules are worded."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from fftree.config.section import Name, Section, Share

Criterion = Literal[
    "demographic_parity",
    "equal_opportunity",
    "predictive_equality",
    "equalized_odds",
    "predictive_parity",
    "sufficiency",
]


def _has_place_for_value(phrase: str) -> str:
    if phrase.count("{}") != 1:
        raise ValueError('write {} once where the value goes, as in "{} years in their job"')
    return phrase


class SurrogateSettings(Section):
    criteria: tuple[Criterion, ...] = Field(default=("demographic_parity",), min_length=1)
    delta: Share = 0.2
    max_gap: Share = 0.02
    max_depth: int = Field(default=6, ge=1, le=12)
    min_group_total: int = Field(default=100, ge=1)
    target: Literal["decision", "outcome"] = "decision"
    # 1: more is never worse; -1: less is never worse; 0: free. The rest are inferred.
    monotone: dict[Name, Literal[-1, 0, 1]] = Field(default_factory=dict)
    words: dict[Name, Annotated[str, AfterValidator(_has_place_for_value)]] = Field(
        default_factory=dict
    )

"""The tables for what else a lender records of a decision: its model's part, and any measure."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from fftree.config.codes import Code
from fftree.config.section import Name, Section

PRICE = "price"  # the name of the measure that `columns.price` declares


class Model(Section):
    """The lender's own model. Each key stands alone."""

    score: Name | None = None
    higher_is_better: bool = True
    version: Name | None = None
    recommendation: Name | None = None
    approve: tuple[Code, ...] = ()  # the recommendation's other values recommend denial

    @model_validator(mode="after")
    def _names_approval(self) -> Self:
        if bool(self.recommendation) != bool(self.approve):
            raise ValueError(
                'give recommendation and approve together, as in approve = ["approve"]'
            )
        return self


class Measure(Section):
    """A number, a yes or no, or a wait in days, to be compared between groups."""

    column: Name | None = None  # by default the measure's name
    yes: tuple[Code, ...] = ()
    days_from: Name | None = None
    among: Literal["approved", "denied", "decided"] = "approved"
    worse: Literal["higher", "lower"] = "higher"
    unit: str = Field(default="", max_length=40)
    threshold: float | None = Field(default=None, gt=0)  # in that unit; for `yes`, a share
    controls: tuple[Name, ...] | None = None  # by default `columns.controls`

    @property
    def stored_column(self) -> str:
        """The name under which the warehouse has it, once `column` is filled in."""
        return self.column or f"{self.days_from} (days to the decision)"

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.days_from and (self.column or self.yes):
            raise ValueError("days_from takes the place of column and yes. Keep one of them")
        if self.yes and (self.threshold or 0) >= 1:
            raise ValueError("with yes, the threshold is a share under 1: 0.05 is five points")
        return self


class Adjustment(Section):
    """How the regressions behind adjusted results hold applicants alike."""

    # A control with bands enters as a flag for each band, and not as a slope.
    bands: dict[Name, Annotated[tuple[float, ...], Field(min_length=1, max_length=50)]] = Field(
        default_factory=dict
    )
    hold_other_attributes: bool = True

    @field_validator("bands")
    @classmethod
    def _bands_rise(cls, bands: dict[str, tuple[float, ...]]) -> dict[str, tuple[float, ...]]:
        if any(low >= high for edges in bands.values() for low, high in pairwise(edges)):
            raise ValueError("bands must rise, as in score = [620, 680, 740]")
        return bands

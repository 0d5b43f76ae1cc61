"""A challenger score against the lender's decisions, on the same applicants."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fftree.periods import Span
from fftree.results.explanation import GROUP_EFFECTS, PERFORMANCE, estimate
from fftree.results.failure import FailedStep
from fftree.results.schema import COUNT, FIGURE, SETTING, Schema

_RATE = Schema(approval_rate=FIGURE, rate_shift=SETTING)  # the shift is from today's rate
# A row per cut-off. "Swapped" applicants are those whom the lender decided the other way.
CUTOFFS = Schema(
    **_RATE,
    cutoff=SETTING,  # the last score approved, to three digits
    gains=COUNT,  # swapped in
    loses=COUNT,  # swapped out
    **PERFORMANCE,
    **estimate("swapped_in_bad_rate"),
    swapped_in_bad_rate_people=COUNT,
    **estimate("swapped_out_bad_rate"),
    swapped_out_bad_rate_people=COUNT,
    **estimate("lender_auc"),  # of model.score
    **estimate("auc_change"),  # paired, among the loans that have both scores
)
CUTOFF_GROUPS = Schema(**_RATE, **GROUP_EFFECTS)


@dataclass(frozen=True)
class ChallengerTrial:
    challenger: str
    span: Span
    higher_is_better: bool
    people: int  # those with a score
    cutoffs: pd.DataFrame  # CUTOFFS, the strictest first
    cutoff_groups: pd.DataFrame  # CUTOFF_GROUPS
    widens: bool  # at today's approval rate, some group clearly falls further behind
    narrows: bool
    summary: str
    notes: tuple[str, ...]

    @property
    def groups(self) -> pd.DataFrame:
        """Each group at today's approval rate."""
        return self.cutoff_groups[self.cutoff_groups["rate_shift"] == 0].reset_index(drop=True)

    @property
    def performance(self) -> pd.Series:
        """The row of `cutoffs` at today's approval rate."""
        return self.cutoffs[self.cutoffs["rate_shift"] == 0].iloc[0]


@dataclass(frozen=True)
class ChallengerReport(ChallengerTrial):
    """A trial that has been published. Its tables hold every value, and the page's are screened."""

    page: Path
    failures: tuple[FailedStep, ...]

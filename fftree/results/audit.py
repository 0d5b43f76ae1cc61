"""What an audit adds to a report, and what it leaves on disk."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fftree.periods import Span
from fftree.results.explanation import Explanation
from fftree.results.measurement import Measurement
from fftree.results.publication import Publication
from fftree.results.schema import COUNT, FIGURE, INTERVAL, LABEL, PEOPLE, WHO, Schema

# Where each group's gap is worst. Found on half of the rows; the figures are the other half's.
SUBGROUPS = Schema(
    **WHO,
    rule=LABEL,
    **dict.fromkeys(("people", "reference_people"), PEOPLE),
    **dict.fromkeys(("approval_rate", "reference_rate", "gap"), FIGURE),
    **INTERVAL,
    gap_elsewhere=FIGURE,
    is_confirmed=LABEL,  # worse than elsewhere, beyond chance
)
FILE_REVIEW_SIZES = Schema(**WHO, people=PEOPLE, pairs=COUNT)  # the people are those denied


@dataclass(frozen=True)
class Audit:
    """An audit's scope and its own results. It holds no ids."""

    span: Span
    where: dict[str, tuple[str, ...]]  # column or attribute: the values kept
    baseline: Span | None  # the one asked for; Explanation.comparison has the one that was used
    subgroups: pd.DataFrame  # SUBGROUPS
    file_review: pd.DataFrame  # FILE_REVIEW_SIZES
    reasons: dict[str, str]  # why "subgroups" or "file_review" could not be done


@dataclass(frozen=True)
class AuditRun:
    """A finished audit."""

    audit: Audit
    measurement: Measurement
    explanation: Explanation
    publication: Publication
    bundle: Path  # the folder that `fftree reproduce` takes; outside reports/
    file_review: Path | None  # the CSV of paired applicants, with their ids; outside reports/


@dataclass(frozen=True)
class Reproduction:
    """A past run, done again from its recorded configuration and from what was known then."""

    matches: bool
    compared: dict[str, int]  # table: rows compared
    differences: tuple[str, ...]  # a sentence each; none when it matches
    notes: tuple[str, ...]  # what is not as it was, such as a library's version
    summary: str

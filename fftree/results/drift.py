"""How the current period's applications differ from the baseline's."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from fftree.periods import Span
from fftree.results.schema import BASELINE_PEOPLE, FIGURE, LABEL, PEOPLE, SENTENCE, Schema

DRIFT = Schema(
    kind=LABEL,  # "feature", "decision" or "group_mix"
    column=LABEL,  # the feature, the decision's column or the attribute
    attribute=LABEL,  # this and the group are "" for all applicants
    group=LABEL,
    n_baseline=BASELINE_PEOPLE,  # after sampling
    n_current=PEOPLE,
    psi=FIGURE,  # population stability index; NaN where the status has none
    p_value=FIGURE,  # allowing for the number of comparisons
    status=LABEL,  # "drift", "no_drift", "too_few" or "not_measurable"
    note=SENTENCE,  # the largest move, categories that came or went, or why it was not measured
)


@dataclass(frozen=True)
class PageColumn:
    """A column as Evidently shows it: rows per label, and the verdict from the full histograms."""

    name: str
    baseline: dict[str, int]
    current: dict[str, int]
    psi: float
    is_drifted: bool


@dataclass(frozen=True)
class DriftPage:
    """Evidently's page, or the reason why there is none."""

    html: str | None
    reason: str = ""


@dataclass(frozen=True)
class Drift:
    """Drift among all applicants and within each group."""

    current: Span
    baseline: Span | None
    threshold: float  # the PSI from which a shift is large enough to count
    table: pd.DataFrame  # DRIFT, the drifted rows first; empty without a baseline
    summary: str  # one sentence, ready to print
    # Evidently draws in another process while the other steps run; this waits for it.
    page: Callable[[], DriftPage]

"""How the current period's applications differ from the baseline's."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from fftree.periods import Span
from fftree.results.schema import (
    BASELINE_PEOPLE,
    ESTIMATE,
    FIGURE,
    LABEL,
    P_VALUE,
    PEOPLE,
    SENTENCE,
    Schema,
)

_HISTOGRAM = Schema(
    kind=LABEL,  # "feature", "decision" or "group_mix"
    column=LABEL,  # the feature, the decision's column or the attribute
    attribute=LABEL,  # this and the group are "" for all applicants
    group=LABEL,
    n_baseline=BASELINE_PEOPLE,  # after sampling
    n_current=PEOPLE,
)
DRIFT = Schema(
    **_HISTOGRAM,
    psi=ESTIMATE,  # population stability index; NaN where the status has none
    p_value=P_VALUE,  # allowing for the number of comparisons
    status=LABEL,  # "drift", "no_drift", "too_few" or "not_measurable"
    note=SENTENCE,  # the largest move, categories that came or went, or why it was not measured
)
# The bins of what has drifted, in order, each with its share of the baseline and of the period.
DRIFT_SHARES = Schema(**_HISTOGRAM, bin=LABEL, baseline=FIGURE, current=FIGURE)


@dataclass(frozen=True)
class PageColumn:
    """A column as Evidently shows it: percent by label, with the full histograms' verdict."""

    name: str
    baseline: dict[str, int]
    current: dict[str, int]
    psi: float
    is_drifted: bool


@dataclass(frozen=True)
class PageContent:
    """All that Evidently's page shows. `title` and `paragraphs` stand above its table."""

    title: str
    paragraphs: list[str]
    columns: list[PageColumn]
    threshold: float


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
    shares: pd.DataFrame  # DRIFT_SHARES
    summary: str  # one sentence, ready to print
    # Evidently draws in another process while the other steps run; this waits for it.
    page: Callable[[], DriftPage]

"""Everything that one run has worked out."""

from dataclasses import dataclass

import pandas as pd

from fftree.results.audit import Audit
from fftree.results.drift import Drift
from fftree.results.explanation import Explanation
from fftree.results.failure import FailedStep
from fftree.results.loading import Quality
from fftree.results.measurement import Measurement


@dataclass(frozen=True)
class Analysis:
    measurement: Measurement
    explanation: Explanation | None  # None where its step is among `failures`
    drift: Drift | None  # likewise, and in a reproduction
    audit: Audit | None
    pairs: pd.DataFrame | None  # an audit's file-review list, which describes applicants
    quality: Quality
    failures: tuple[FailedStep, ...]

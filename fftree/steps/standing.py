"""The part of explaining that says why the gaps in approval rates are there at all."""

import numpy as np
import pandas as pd

from fftree.explain.standing import divide_gaps, standing_gaps
from fftree.jobs import Job
from fftree.metrics.daily import DailyCounts
from fftree.periods import Span, trailing_year
from fftree.steps.context import RunContext

_MOST_ROWS = 50_000  # at this size, a factor's part is right to about a fifth of a point


def standing(context: RunContext, daily: DailyCounts) -> pd.DataFrame:
    """For the span that the verdict rests on. An audit divides the gap among the controls too."""
    scope, history = context.scope, context.history
    span = scope.span
    if not scope.is_audit:
        span = Span(max(trailing_year(history.newest).first, span.first), span.last)
    arguments = {"references": history.references}
    jobs = {
        "features": Job(
            divide_gaps,
            (span,),
            ("features", "groups"),
            _MOST_ROWS,
            arguments | {"basis": "features"},
        )
    }
    if scope.is_audit and context.config.columns.controls:
        jobs["controls"] = Job(
            divide_gaps, (span,), ("controls", "groups"), None, arguments | {"basis": "controls"}
        )
    parts = dict(zip(jobs, context.each(list(jobs.values())), strict=True))
    first, stop = (np.array([night]) for night in daily.index.within(span))
    return standing_gaps(parts, [attribute.over(first, stop) for attribute in daily.attributes])

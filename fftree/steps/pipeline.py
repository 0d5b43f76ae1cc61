"""The steps between loading and publishing, in their one order, for every kind of run."""

from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits

from fftree.results.analysis import Analysis
from fftree.results.drift import Drift
from fftree.results.explanation import Explanation
from fftree.results.measurement import Measurement
from fftree.steps.audit_search import search
from fftree.steps.context import RunContext
from fftree.steps.drift import find_drift
from fftree.steps.explain import explain
from fftree.steps.measure import measure


def analyse(
    context: RunContext,
    measurement: Measurement | None = None,
    explanation: Explanation | None = None,
    drift: Drift | None = None,
) -> Analysis:
    """Take each step whose result is not passed in."""
    # Drift goes first, since Evidently then draws beside the other steps. It is in no table.
    if drift is None and not context.scope.is_reproduction:
        drift = find_drift(context)
    with threadpool_limits(1, user_api="blas"), ThreadPoolExecutor(1) as pool:
        searching = search(context, pool) if context.scope.is_audit else None
        measurement = measurement or measure(context)
        explanation = explanation or explain(context, measurement.findings)
        audit, pairs = searching.result() if searching else (None, None)
    return Analysis(measurement, explanation, drift, audit, pairs, context.history.quality())

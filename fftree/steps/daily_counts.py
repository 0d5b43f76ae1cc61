"""Reads a history's counts by night and group."""

import numpy as np

from fftree.jobs import Job
from fftree.metrics.daily import DailyCounts, label_attribute, probability_attribute
from fftree.metrics.registry import Registry
from fftree.metrics.row_summary import daily_sums
from fftree.metrics.windows import pieces
from fftree.stats.days import DayIndex, as_days
from fftree.steps.context import RunContext
from fftree.warehouse import History


def daily_counts(context: RunContext, history: History, registry: Registry) -> DailyCounts:
    config, totals, counts = context.config, history.daily_totals(), history.daily_counts()
    is_dated = history.has_days and config.columns.date is not None
    index = DayIndex(as_days(totals["day"]), history.has_days, is_dated)
    decided = (totals["approved"] + totals["denied"]).to_numpy(np.float64)
    ignored = totals["ignored"].to_numpy(np.float64)

    # The warehouse's daily table cannot hold attributes that are given as probabilities.
    of_decided, of_ignored = [], []
    if config.probability_columns:
        jobs = [Job(daily_sums, (span,), ("groups",)) for span in pieces(index, decided)]
        of_decided = context.each(jobs)
        if ignored.any():
            of_ignored = [daily_sums(config, history.rows(history.span, ("groups",), ignored=True))]
    attributes = [
        probability_attribute(registry, index, name, reference, of_decided, of_ignored)
        if config.sensitive[name].probabilities
        else label_attribute(registry, index, name, reference, counts[counts["attribute"] == name])
        for name, reference in history.references.items()
    ]
    return DailyCounts(index, decided, ignored, attributes)

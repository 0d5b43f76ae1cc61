"""Outcomes arrive late, so their 12 months end at the newest decision that has matured."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from fftree.metrics.inputs import Look, MetricInputs, Window
from fftree.metrics.registry import OUTCOME_METRICS
from fftree.metrics.window_stats import WindowStats
from fftree.periods import Span


def matured_looks(record: MetricInputs, looks: Sequence[Look]) -> list[Look]:
    """The looks that bring new outcomes. A later one would only lose the oldest."""
    if record.matured is None:
        return []
    end = record.matured + 1
    by_stop = {min(year.stop, end): (year, month) for year, month in looks if month.first < end}
    return [
        (year._replace(stop=stop), month._replace(stop=stop))
        for stop, (year, month) in by_stop.items()
    ]


def with_outcomes(
    record: MetricInputs, evidence: list[WindowStats], matured: Window
) -> list[WindowStats]:
    """`evidence`, which is of one stretch, with the outcomes of `matured` in place of its own."""
    return [
        replace(
            own,
            rates={
                rate: (earlier if rate in OUTCOME_METRICS else own).rates[rate]
                for rate in own.rates
            },
        )
        for own, earlier in zip(evidence, record.evidence([matured]), strict=True)
    ]


def dated(table: pd.DataFrame, span: Span, outcome_span: Span | None) -> pd.DataFrame:
    """A table of metrics over `span`, with the first and last day behind each row."""
    is_outcome = table["metric"].isin(OUTCOME_METRICS)
    days = {
        name: pd.Series(str(own), table.index, "str").mask(is_outcome, str(matured))
        for name, own, matured in zip(
            ("period", "last_day"), span, outcome_span or span, strict=True
        )
    }
    return table.assign(**days)

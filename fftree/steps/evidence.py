"""The part of measuring that breaks each open finding down by segment, over its own days."""

from dataclasses import replace
from datetime import date
from functools import cache

import pandas as pd

from fftree.metrics.inputs import MetricInputs
from fftree.metrics.segments import segment_table
from fftree.periods import Span
from fftree.results.measurement import FINDING_SEGMENTS
from fftree.steps.windows import RunWindows


def finding_segments(
    findings: pd.DataFrame, inputs: MetricInputs, windows: RunWindows
) -> pd.DataFrame:
    """Whole months are summarised already, so a finding costs no more than its first and last."""

    @cache
    def over(span: Span) -> pd.DataFrame:
        window = windows.planner.by_months(*inputs.daily.index.within(span))
        lacking = tuple(block for block in window.blocks if block not in inputs.summaries)
        more = windows.summaries([window._replace(blocks=lacking, fitted=())])
        own = replace(inputs, summaries={**inputs.summaries, **more})
        return segment_table(own, window, str(span.first))

    registry, tables = inputs.registry, []
    is_broken_down = (findings["state"] == "open") & (findings["measured_first"] != "")
    is_broken_down &= findings["segment_column"] == ""
    for finding in findings[is_broken_down].to_dict("records") if inputs.segment_names else ():
        days = (date.fromisoformat(finding[end]) for end in ("measured_first", "measured_last"))
        table, mean = over(Span(*days)), registry[finding["metric"]].mean
        is_own = table["metric"].isin([name for name in registry if registry[name].mean is mean])
        for name in ("attribute", "group", "reference"):
            is_own &= table[name] == finding[name]
        tables.append(table[is_own].assign(id=finding["id"], last_day=finding["measured_last"]))
    return FINDING_SEGMENTS.joined(tables)

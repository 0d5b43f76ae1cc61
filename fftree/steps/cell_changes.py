"""How many of the applications that changed belong to each cell."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from fftree.config import MonitorConfig
from fftree.metrics.row_summary import segment_codes
from fftree.periods import Span, period_of
from fftree.report.cells import CELL, TRAILING, ids
from fftree.results.measurement import Measurement
from fftree.rows import Rows
from fftree.stats.arrays import Flags, Floats, Indices
from fftree.warehouse.changes import Changes

COUNTERS = ["own", "of_reference", "of_anyone"]
_ANYONE = {"attribute": "", "group": ""}


def changed(surplus: Floats) -> float:
    """Where some came and others went, the larger of the two numbers."""
    return float(max(surplus.clip(min=0).sum(), -surplus.clip(max=0).sum()))


def cell_changes(
    config: MonitorConfig, changes: Changes, measurement: Measurement, cells: pd.DataFrame
) -> pd.DataFrame:
    """The COUNTERS of `cells`: the changes in its group, its reference group and all groups."""
    if not len(changes.rows):
        return pd.DataFrame(0.0, cells.index, COUNTERS)
    counts = pd.concat(_by_cell(config, changes, measurement))
    asked = cells, cells.assign(group=cells["reference"]), cells.assign(**_ANYONE)
    columns = [counts.reindex(ids(each[CELL]), fill_value=0).to_numpy() for each in asked]
    return pd.DataFrame(dict(zip(COUNTERS, columns, strict=True)), cells.index)


def _by_cell(
    config: MonitorConfig, changes: Changes, measurement: Measurement
) -> Iterator["pd.Series[float]"]:
    rows = changes.rows
    at, days = pd.factorize(rows.day)
    firsts = [period_of(day, config.period).first.isoformat() for day in pd.to_datetime(days).date]
    places, periods = pd.factorize(np.array(firsts))
    whole = {"period": TRAILING, "segment_column": "", "segment": ""}
    windows: list[tuple[Indices, pd.DataFrame]] = [
        (places[at], pd.DataFrame(whole | {"period": periods})),
        (np.zeros(len(rows), np.intp), pd.DataFrame([whole])),
    ]
    for column in config.columns.segments:
        codes, names = segment_codes(rows.segments[column])
        windows.append((codes, pd.DataFrame(whole | {"segment_column": column, "segment": names})))

    members = [rows.membership(name, "") for name in config.sensitive]
    weights = sparse.vstack([*(each.weights() for each in members), np.ones((1, len(rows)))])
    groups = [
        {"attribute": name, "group": group}
        for name, each in zip(config.sensitive, members, strict=True)
        for group in each.groups
    ]
    who = pd.DataFrame([*groups, _ANYONE])
    for awaits_outcomes, surplus, span in (
        (False, changes.decisions, measurement.trailing_span),
        (True, changes.outcomes, measurement.outcome_span),
    ):
        if span is None:
            continue
        for codes, labels in windows:
            is_trailing = labels["period"].iloc[0] == TRAILING
            counted = surplus * _is_in(rows, span) if is_trailing else surplus
            sides = (
                weights @ sparse.csr_array((side.clip(min=0), (np.arange(len(rows)), codes)))
                for side in (counted, -counted)
            )
            people = np.maximum(*(side.toarray() for side in sides))
            cells = who.merge(labels, how="cross").assign(awaits_outcomes=awaits_outcomes)
            yield pd.Series(people.ravel(), ids(cells[CELL]))


def _is_in(rows: Rows, span: Span) -> Flags:
    return (rows.day >= np.datetime64(span.first)) & (rows.day <= np.datetime64(span.last))

"""A cell is one group's people in one period, in the trailing months, or in a segment over those.

All the figures about a cell are restated together, so that they agree with one another. Outcomes
come in months after decisions do, and so have cells of their own.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fftree.metrics.registry import APPROVAL, Registry
from fftree.results.measurement import Measurement

TRAILING = ""  # in place of a period
CELL = ["period", "segment_column", "segment", "attribute", "group", "awaits_outcomes"]

Ids = NDArray[np.uint64]


def ids(table: pd.DataFrame) -> Ids:
    """A number for each row, the same for the same labels on any night."""
    return np.asarray(pd.util.hash_pandas_object(table, index=False), np.uint64)


def cell_of(table: pd.DataFrame, registry: Registry, period: str | None = TRAILING) -> pd.DataFrame:
    """The columns of CELL for each row. With None, its period is its own."""
    places = ["segment_column", "segment"]
    labels = table[["period", "attribute", "group"] if period is None else ["attribute", "group"]]
    labels = labels.assign(**{name: table[name] if "segment" in table else "" for name in places})
    of_outcomes = [name for name, metric in registry.items() if metric.mean.awaits_outcomes]
    awaits = table["metric"].isin(of_outcomes) if "metric" in table else False
    return labels.assign(period=labels.get("period", period), awaits_outcomes=awaits)[CELL]


def open_gaps(findings: pd.DataFrame) -> "pd.Series[bool]":
    return (findings["state"] == "open") & (findings["kind"] != "data")


def cell_sizes(exact: Measurement, registry: Registry) -> pd.DataFrame:
    """By id, each cell with its reference group, the people in both, and if it has a finding."""
    found = []
    for table, period in (
        (exact.metrics, None),
        (exact.trailing, TRAILING),
        (exact.segments, TRAILING),
    ):
        cells = cell_of(table, registry, period).join(table[["reference", "n", "reference_n"]])
        is_counted = cells["awaits_outcomes"] | (table["metric"] == APPROVAL.name)
        found.append(cells[is_counted].sort_values("n", ascending=False, kind="stable"))
    # A finding in a segment may be about several groups as one, which no table has.
    gaps = exact.findings[open_gaps(exact.findings)]
    of_findings = cell_of(gaps, registry)
    found.append(of_findings.join(gaps[["reference", "n", "reference_n"]]))
    cells = pd.concat(found).astype({"n": float, "reference_n": float, "awaits_outcomes": bool})
    cells = cells.set_axis(pd.Index(ids(cells[CELL])))
    # A reference group's finding compares it with some other group.
    is_apart = cells["group"] != cells["reference"]
    others = cells.loc[is_apart, "reference"].groupby(level=0).first()
    cells = cells[~cells.index.duplicated()].sort_values("period", kind="stable")
    return cells.assign(
        reference=others.reindex(cells.index).fillna(cells["reference"]),
        reference_n=cells["reference_n"].where(cells["group"] != cells["reference"]),
        has_finding=cells.index.isin(ids(of_findings)),
    )

"""Counts of each column's values, for all applicants and for each group."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fftree.config import MonitorConfig
from fftree.drift.bins import SharedBins, bin_column, bin_labels
from fftree.jobs import StoredArray
from fftree.rows import Rows

_DECISIONS = pd.Index(["denied", "approved"])


@dataclass(frozen=True)
class Histogram:
    """One column in one population. `attribute` and `group` are "" for all applicants."""

    kind: str
    column: str
    attribute: str
    group: str
    labels: list[str]
    is_ordered: bool
    edges: tuple[float, ...]
    baseline: StoredArray
    current: StoredArray


def count_histograms(config: MonitorConfig, baseline: Rows, current: Rows) -> list[Histogram]:
    groups = {
        attribute: bin_labels(baseline.groups[attribute], current.groups[attribute])
        for attribute in baseline.groups.columns
    }
    before, now = baseline.features, current.features
    columns = [("feature", name, bin_column(before[name], now[name])) for name in before.columns]
    decisions = bin_column(_decisions(baseline), _decisions(current))
    columns.append(("decision", config.decision.column, decisions))
    mixes = [("group_mix", attribute, binned) for attribute, binned in groups.items()]
    everyone = SharedBins([""], np.zeros(len(baseline), int), np.zeros(len(current), int), False)
    return [
        *_within("", everyone, [*columns, *mixes]),
        *(found for name, binned in groups.items() for found in _within(name, binned, columns)),
    ]


def _decisions(rows: Rows) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(rows.approved.astype(int), _DECISIONS))


def _within(
    attribute: str, groups: SharedBins, columns: list[tuple[str, str, SharedBins]]
) -> Iterator[Histogram]:
    for kind, name, column in columns:
        shape = len(groups.labels), len(column.labels)
        baseline = _cross(groups.baseline, column.baseline, shape)
        current = _cross(groups.current, column.current, shape)
        for group, before, now in zip(groups.labels, baseline, current, strict=True):
            if before.any() or now.any():
                yield Histogram(
                    kind=kind,
                    column=name,
                    attribute=attribute,
                    group=group,
                    labels=column.labels,
                    is_ordered=column.is_ordered,
                    edges=column.edges,
                    baseline=before,
                    current=now,
                )


def _cross(
    groups: NDArray[np.intp], bins: NDArray[np.intp], shape: tuple[int, int]
) -> NDArray[np.intp]:
    return np.bincount(groups * shape[1] + bins, minlength=shape[0] * shape[1]).reshape(shape)

"""Evidently's drift report. Only `worker`'s process imports this."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from evidently import DataDefinition, Dataset, Report
from evidently.legacy.calculations.stattests.registry import StatTest, register_stattest
from evidently.legacy.core import ColumnType
from evidently.presets import DataDriftPreset

from fftree.results.drift import PageColumn

_TEST = StatTest("fftree", "PSI and exact test", allowed_feature_types=[ColumnType.Categorical])


def draw(columns: list[PageColumn], threshold: float) -> str:
    # Evidently's own tests would judge the rounded sample by size or by significance alone, and
    # so disagree with the main report. The test it is given reads the full histograms' verdicts.
    verdicts = {column.name: (column.psi, column.is_drifted) for column in columns}
    register_stattest(_TEST, lambda baseline, *_: verdicts[baseline.name])
    any_one_column = math.floor(1000 / len(columns)) / 1000
    preset = DataDriftPreset(method=_TEST.name, threshold=threshold, drift_share=any_one_column)
    run = Report([preset]).run(
        _dataset({column.name: column.current for column in columns}),
        _dataset({column.name: column.baseline for column in columns}),
    )
    return str(run.get_html_str(as_iframe=False))


def _dataset(columns: Mapping[str, Mapping[str, int]]) -> Dataset:
    """Shorter columns are padded with empty values, which Evidently leaves out."""
    sample = {
        name: pd.Series(np.repeat(np.array(list(rows), dtype=object), list(rows.values())))
        for name, rows in columns.items()
    }
    definition = DataDefinition(categorical_columns=list(columns))
    return Dataset.from_pandas(pd.DataFrame(sample), data_definition=definition)

"""Reads a caller's table of applications as the monitor reads a snapshot, and decides on it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from fftree.config import MonitorConfig
from fftree.config.codes import column_key, fold, label_key
from fftree.errors import DataError
from fftree.explain.policy import Policy, Step
from fftree.sources.numbers import band_values, bare, decimal_marks, parse
from fftree.stats.arrays import Flags, Floats
from fftree.tree import Condition
from fftree.wording import listing


def decide(config: MonitorConfig, policy: Policy, applications: pd.DataFrame) -> Flags:
    if not isinstance(applications, pd.DataFrame):
        raise TypeError("Pass a pandas DataFrame with a column for each feature.")
    conditions, names = list(_conditions(policy)), policy.features
    given = {column_key(str(name)): column for name, column in applications.items()}
    if lacking := sorted(name for name in names if column_key(name) not in given):
        raise DataError(f"The applications have no column {listing(map(repr, lacking), 'or')}.")
    features = pd.DataFrame(index=range(len(applications)))
    for name in names:
        column = given[column_key(name)]
        if name in policy.directions:
            features[name] = read_numbers(config, name, column)
        else:
            listed = [
                x for each in conditions if each.feature == name for x in each.categories or ()
            ]
            features[name] = _read_labels(config, name, column, list(map(str, listed)))
    return policy.approves(features)


def read_numbers(config: MonitorConfig, name: str, column: pd.Series) -> Floats:
    """Numbers as people write them, and bands. Other text and `columns.missing` are NaN."""
    codes, distinct = pd.factorize(column)
    if pd.api.types.is_numeric_dtype(distinct):
        numbers = distinct.to_numpy(np.float64)
    else:
        cells = pa.array(distinct.astype("str"), pa.string())
        mark = config.source.decimal or decimal_marks({name: cells}, ".")[name] or "."
        numbers = parse(bare(cells), mark)
        is_text = np.isnan(numbers)
        numbers[is_text] = band_values(map(fold, distinct[is_text]))
    if missing := _missing(config, name):
        numbers = np.where([fold(value) in missing for value in distinct], np.nan, numbers)
    return np.append(numbers, np.nan)[codes]


def _read_labels(
    config: MonitorConfig, name: str, column: pd.Series, known: list[str]
) -> pd.Categorical:
    """Codes become their labels, and labels are spelled as the policy has them."""
    labels, spelled = config.columns.labels_of(name), {fold(label): label for label in known}
    missing = {"", *_missing(config, name)}
    codes, distinct = pd.factorize(column)
    keys = [fold(labels.get(key, key)) for key in map(label_key, distinct)]
    found = [None if key in missing else spelled.get(key, key) for key in keys]
    return pd.Categorical(np.array([*found, None], object)[codes])


def _missing(config: MonitorConfig, name: str) -> set[str]:
    lists = config.columns.missing.items()
    return {
        fold(x) for other, codes in lists if column_key(other) == column_key(name) for x in codes
    }


def _conditions(policy: Policy) -> Iterator[Condition]:
    yield from (condition for rule in policy.knock_outs for condition in rule.conditions)
    yield from (term.condition for term in policy.scorecard if isinstance(term, Step))
    nodes = policy.tree.nodes_ if policy.tree else ()
    yield from (node.condition for node in nodes if node.condition)

"""The estimates for pandas."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fftree.config.data import RACES, SEXES
from fftree.demographics import bayes


def estimate_race(
    surname: pd.Series, zip: pd.Series, first_name: pd.Series | None = None
) -> pd.DataFrame:
    """Each person's probability of each group: by BISG, or with `first_name` by BIFSG.

    The columns are White, Black, Hispanic, Asian, Native and Multiple, and the index is the
    input's. A row is NaN where the surname or the ZIP code is not in the Census tables.
    """
    given = {"surname": surname, "zip": zip}
    return _frame(
        bayes.race, RACES, given | ({} if first_name is None else {"first_name": first_name})
    )


def estimate_sex(first_name: pd.Series) -> pd.DataFrame:
    """Each person's probability of Female and Male; NaN where the name is not in the table."""
    return _frame(bayes.sex, SEXES, {"first_name": first_name})


def _frame(
    method: Callable[..., bayes.GroupEstimate], groups: tuple[str, ...], given: dict[str, Any]
) -> pd.DataFrame:
    columns = [pd.Series(values) for values in given.values()]
    index = columns[0].index
    if not all(column.index.equals(index) for column in columns):
        raise ValueError(
            f"{', '.join(given)} must describe the same people in the same order, but their "
            "indexes differ. Take them from one DataFrame."
        )
    shares = method(*map(_cells, columns)).probabilities.astype(np.float64)
    shares /= (shares @ np.ones(len(groups)))[:, None]  # Single precision leaves 1e-7 over.
    return pd.DataFrame(shares, index, list(groups), copy=False)


def _cells(column: pd.Series) -> pa.Array:
    cells = pa.array(column if column.dtype.kind in "iuf" else column.astype("str"))
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells

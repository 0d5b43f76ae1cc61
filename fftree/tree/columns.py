"""Users' tables as columns of numbers or of categories."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import combinations
from numbers import Real
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray
from scipy.sparse import issparse
from sklearn.utils import check_array

from fftree.tree.runtime import Array

ColumnValues: TypeAlias = ExtensionArray | Array
Value: TypeAlias = str | int | float | bool

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_TIMES = {"date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period"}
_NUMERAL = re.compile(r"[-+$€£\s]*[.,]?\d[\d.,]*([eE][-+]?\d+)?[%\s]*")
# Text with up to this many distinct numerals is taken for codes. A judgement: it leaves HMDA's
# debt-to-income, which has 14 numbers among its bands, as categories.
_MAX_CODES = 20


@dataclass(frozen=True)
class Feature:
    """A column as the tree knows it.

    A category's code is its position. Any other value gets the next code, and a missing value
    the one after that.
    """

    name: str
    categories: tuple[Value, ...] | None = None
    has_missing: bool = False
    placeholders: tuple[str, ...] = ()  # Words, such as "Exempt", that stand for a missing number.

    @cached_property
    def by_folded(self) -> dict[str, Value]:
        """Each category under its folded spelling, unless two categories share that."""
        counts = Counter(map(_fold, self.categories or ()))
        return {_fold(one): one for one in self.categories or () if counts[_fold(one)] == 1}

    def respell(self, values: Sequence[Value]) -> list[Value]:
        """The values, with training's spelling where only letter case or padding differs."""
        return [self.by_folded.get(_fold(value), value) for value in values]

    def codes_of(self, values: Sequence[Value]) -> Array:
        """The code of each value, and then of a missing one, to index with `factorize`'s codes."""
        known = self.categories or ()
        codes = [len(known) if at is None else at for at in positions(self.respell(values), known)]
        return np.array([*codes, len(known) + 1], dtype=np.uint8)


def _fold(value: Value) -> str:
    return str(value).strip(" ").lower()  # As SQL's LOWER(TRIM(value)), which `to_sql` writes.


class InputTable:
    """Named columns of one length, read without copying."""

    def __init__(self, data: Any) -> None:
        if not isinstance(data, pd.DataFrame) and hasattr(data, "to_pandas"):
            data = data.to_pandas()
        self.is_named = isinstance(data, pd.DataFrame)
        data = data if self.is_named else _as_matrix(data)
        if 0 in data.shape:
            raise ValueError(f"The table is empty (shape={data.shape}). Pass rows and columns.")
        self._labels = data.columns.tolist() if self.is_named else []
        self.names = list(map(str, self._labels)) or [f"x{at}" for at in range(data.shape[1])]
        if len(set(self.names)) < len(self.names):
            repeated = Counter(self.names).most_common(1)[0][0]
            raise ValueError(f"Several columns are named {repeated!r}. Rename or drop one.")
        self._data, self.n_rows = data, len(data)
        self._keep: Array | None = None

    def keep_only(self, keep: Array) -> None:
        """Leave the unmarked rows out of every column from now on."""
        self._keep, self.n_rows = keep, int(keep.sum())

    @property
    def titles(self) -> set[str]:
        """The names that a user gave. Numbered columns name nothing."""
        return {label for label in self._labels if isinstance(label, str)}

    def column(self, index: int) -> ColumnValues:
        # The public ways build a Series, which triples the time to predict a thousand rows.
        # This one is private to pandas, whose version pyproject.toml caps.
        data = self._data
        column: ColumnValues = data._get_column_array(index) if self.is_named else data[:, index]
        return column if self._keep is None else column[self._keep]


def _as_matrix(data: Any) -> Any:
    if type(data) is np.ndarray and data.ndim == 2 and data.size and data.dtype.kind == "f":
        return data
    if isinstance(data, list | tuple):  # NumPy would turn numbers beside text into text.
        data = np.array(data, dtype=object)
    elif issparse(data):
        data = data.toarray()
    return check_array(data, dtype=None, ensure_all_finite=False)


def check_aligned(**inputs: Any) -> None:
    """Refuse pandas inputs whose indexes show that their rows do not match by position."""
    indexes = [
        (name, part.index)
        for name, data in inputs.items()
        for part in (data.values() if isinstance(data, Mapping) else [data])
        if isinstance(part, pd.DataFrame | pd.Series)
    ]
    for (name, one), (other_name, other) in combinations(indexes, 2):
        if len(one) != len(other) or one.equals(other):
            continue
        one, other = one.to_flat_index(), other.to_flat_index()
        is_shared = one.isin(other)
        # An ascending index may be mere row numbers, left by reset_index or a transformer, so it
        # conflicts only with its own labels in another order.
        is_numbered = one.is_monotonic_increasing or other.is_monotonic_increasing
        if (is_shared.all() and other.isin(one).all()) if is_numbered else is_shared.any():
            raise ValueError(
                f"The indexes of {name} and {other_name} put the same rows in different places, "
                "and rows are matched by position. Align them, as in y.loc[X.index], or call "
                "reset_index(drop=True) on each if their positions do match."
            )


def holds_numbers(column: ColumnValues, name: str) -> bool:
    """Whether a column is split at thresholds rather than into sets."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    if column.dtype.kind in "iuf":
        return True
    if isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_decimal(column.dtype.pyarrow_dtype):
        return True
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind in _TIMES or kind == "complex" or column.dtype.kind in "mM":
        raise ValueError(
            f"Column {name!r} holds {column.dtype} values that are neither real numbers nor "
            "categories. Turn it into a number, such as an age in days, or drop it."
        )
    if kind.startswith("mixed") or kind == "integer-na":
        present = [value for value in column if not _is_missing(value, name)]
        return all(isinstance(v, Real | Decimal) and not isinstance(v, bool) for v in present)
    return kind in _NUMBERS


def _is_missing(value: Any, name: str) -> bool:
    if isinstance(value, dict | list | set | np.ndarray):
        raise TypeError(
            f"Column {name!r} holds a {type(value).__name__}, but each argument must be a string, "
            "a boolean or a number. Flatten the column or drop it."
        )
    return bool(pd.isna(value))


def is_ranked(column: ColumnValues, values: Sequence[Value]) -> bool:
    """Whether a column's categories have an order: a declared one, or False before True."""
    if isinstance(column, pd.Categorical) and column.ordered:
        return True
    return all(isinstance(value, bool) for value in values)


def find_placeholders(
    column: ColumnValues, values: Sequence[Value], name: str, must_be_numbers: bool
) -> tuple[str, ...] | None:
    """The words among a text column's distinct values if it is one of numbers, or else None."""
    if not must_be_numbers and (len(values) <= _MAX_CODES or isinstance(column, pd.Categorical)):
        return None
    texts = [str(value) for value in values]
    numerals = list(filter(_NUMERAL.fullmatch, texts))
    # "1,200" and ">60" are not missing values: `numbers` refuses them.
    words = tuple(sorted(text for text in texts if not re.search(r"\d", text)))
    if not must_be_numbers:
        is_padded = any(re.match(r"\s*0\d", text) for text in numerals)  # As ZIP codes are.
        return None if is_padded or len(numerals) <= max(_MAX_CODES, len(texts) / 2) else words
    if len(numerals) < max(len(texts) - len(words), len(words), 1):
        raise ValueError(
            f"monotonic_cst gives {name!r} a direction, but its values have no order. Make it "
            "numbers or an ordered pandas Categorical, or give it 0."
        )
    return words


def numbers(column: ColumnValues, feature: Feature) -> Array:
    """A column as NumPy numbers with NaN for missing; plain NumPy columns are not copied."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "iufb":
        return column
    try:
        series = pd.Series(column, copy=False)
        if series.dtype.kind in "mMc":
            raise TypeError(f"its type is {series.dtype}")
        if series.dtype.kind not in "iufb":
            values = series.astype(object)
            is_missing = values.isna() | values.isin(feature.placeholders)
            return np.where(is_missing, np.nan, values).astype(np.float64)
        return series.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"Column {feature.name!r} must hold numbers: {error}. Convert or blank such values, "
            "or fit with the column as a category if they are codes."
        ) from None


def factorize(column: ColumnValues) -> tuple[Array, list[Value]]:
    """Codes (-1 for missing) and the values that they stand for, some perhaps unused."""
    if isinstance(column, pd.Categorical):
        codes, values = column.codes, column.categories.tolist()
    elif column.dtype == np.bool_:
        codes, values = np.asarray(column).view(np.int8), [False, True]
    else:
        codes, uniques = pd.factorize(cast(Array, column))
        values = uniques.tolist()
    plain_values = [plain(value) for value in values]
    # Arrow and masked floats can hold NaN as a value, beside their own missing marker.
    is_nan = [value != value for value in plain_values]
    if any(is_nan):
        codes = np.where(np.array([*is_nan, True])[codes], -1, codes)
    return codes, plain_values


def plain(value: Any) -> Value:
    """A value that JSON can hold, with 1.0 read as 1, since missing values make integers floats."""
    if type(value) is str:
        return value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Decimal):
        value = int(value) if value == value.to_integral() and value.is_finite() else float(value)
    if isinstance(value, float):
        return int(value) if value.is_integer() else str(value) if np.isinf(value) else value
    return value if isinstance(value, str | int) else str(value)


def positions(values: Sequence[Any], known: Sequence[Value]) -> list[int | None]:
    """Where each value is among the known ones. 1, 1.0 and "1" are the same value."""
    lookup: dict[Value, int] = {str(value): at for at, value in enumerate(known)}
    lookup.update({value: at for at, value in enumerate(known)})
    return [lookup.get(value, lookup.get(str(value))) for value in map(plain, values)]


def in_order(values: Sequence[Value]) -> list[Value]:
    """Distinct values in an order that does not depend on the rows'. Numbers come before text."""
    text = {value for value in values if isinstance(value, str)}
    others = {value for value in values if not isinstance(value, str) and str(value) not in text}
    return [*sorted(others), *sorted(text)]

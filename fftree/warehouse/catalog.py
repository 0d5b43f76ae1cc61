"""What each column holds over the whole history: its type, and how its labels are spelled.

Both follow from the set of loaded snapshots, so every period agrees and the load order is moot.
"""

from collections import defaultdict
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from fftree.config.codes import column_key, fold
from fftree.config.data import CROSS, UNKNOWN
from fftree.sources.numbers import NO_VALUE, band_limits, band_values
from fftree.warehouse import values
from fftree.warehouse.database import Database
from fftree.warehouse.string_dictionary import Decoder


class CellCount(NamedTuple):
    kind: str
    spelling: str
    cells: int
    last_day: date | None
    is_kept: bool  # some snapshot that has it is neither withdrawn nor replaced


def _preference(spelling: str) -> tuple[bool, bool, int, str]:
    """Prefer "White" to "white", that to "WHITE", and "1" to "1.0"."""
    return spelling.isupper(), spelling.islower(), len(spelling), spelling


class Catalog:
    def __init__(self, database: Database, known_at: int) -> None:
        self._config = database.config
        self.decode = Decoder(database).decode
        self._stored = set(database.stored_columns())
        self._cells: dict[str, list[CellCount]] = defaultdict(list)
        for row in database.arrow("history/cells", {"known_at": known_at}).to_pylist():
            self._cells[row.pop("column_key")].append(CellCount(**row))
        self._missing = {
            column_key(name): set(map(fold, codes))
            for name, codes in self._config.columns.missing.items()
        }

    def stored(self, forms: list[str]) -> list[str]:
        return [name for name in dict.fromkeys(forms) if name in self._stored]

    def is_numeric(self, column: str) -> bool:
        """Most of its cells are numbers, or bands beside numbers."""
        key, columns = column_key(column), self._config.columns
        if key in columns.coded:
            return False
        if key in map(column_key, columns.numeric):
            return True
        numbers = sum(each.cells for each in self._cells[key] if each.kind == "number")
        texts = self._texts(key)
        others = sum(each.cells for each in self.unreadable(column))
        bands = sum(each.cells for each in texts) - others
        return numbers + bands >= others and numbers >= bands / 20

    def unreadable(self, column: str) -> list[CellCount]:
        """The cells that a numeric column reads as missing although they hold something."""
        texts = self._texts(column_key(column))
        return [each for each in texts if not band_limits(fold(each.spelling))]

    def numbers(self, table: pa.Table, column: str) -> NDArray[np.float64]:
        numbers = values.stored_numbers(table, column)
        missing = self._missing.get(column_key(column), set())
        name = f"text:{column_key(column)}"
        if name in table.column_names and table[name].null_count < len(table):
            index, texts = values.stored_texts(table, column)
            keys = ["" if fold(text) in missing else fold(text) for text in texts]
            numbers = np.where(np.isnan(numbers), band_values([*keys, ""])[index], numbers)
        if codes := values.numbers_among(missing):
            numbers = np.where(np.isin(numbers, codes), np.nan, numbers)
        return numbers

    def labels(self, table: pa.Table, column: str) -> pd.Categorical:
        cells = values.stored_labels(table, column)
        key = column_key(column)
        missing = {"", "na", *self._missing.get(key, ())}
        # Past the limit of tallied spellings, the rows at hand decide.
        at_hand = {fold(text): text for text in sorted(cells.categories, key=_preference)[::-1]}
        spelled = at_hand | self._spellings[key] | self._config.columns.labels_of(column)
        return values.relabelled(
            cells, lambda text: None if fold(text) in missing else spelled[fold(text)]
        )

    def group_label(self, attribute: str, key: str) -> str:
        rules = self._config.sensitive[attribute]
        if not key:
            return UNKNOWN
        if rules.intersection:
            return CROSS.join(map(self.group_label, rules.intersection, key.split(values.PARTS)))
        for label in (*rules.band_labels, *rules.groups):
            if fold(label) == key:
                return label
        return self._spellings[column_key(self._config.attribute_columns[attribute])].get(key, key)

    def known_groups(self, attribute: str) -> set[str]:
        """The keys of the groups that any live snapshot has. Bands are there by definition."""
        rules = self._config.sensitive[attribute]
        spellings = self._spellings[column_key(self._config.attribute_columns[attribute])]
        return {values.group_key(rules, label) for label in rules.band_labels or spellings} - {""}

    def groups(self, table: pa.Table, attribute: str) -> pd.Categorical:
        keys = values.group_keys(self._config, attribute, table)
        return values.relabelled(keys, lambda key: self.group_label(attribute, key))

    @cached_property
    def fingerprint(self) -> Any:
        """What a later snapshot can change about earlier rows. A new category is no such thing."""
        columns = self._config.columns
        kinds = [self.is_numeric(name) for name in (*columns.features, *columns.controls)]
        disputed = []
        for column, cells in list(self._cells.items()):
            variants = defaultdict(set)
            for each in cells:
                variants[fold(each.spelling)].add(each.spelling)
            disputed += [
                (column, self._spellings[column].get(key, key))
                for key, spellings in variants.items()
                if len(spellings) > 1
            ]
        return kinds, sorted(disputed)

    @cached_property
    def _spellings(self) -> dict[str, dict[str, str]]:
        best: dict[str, dict[str, str]] = defaultdict(dict)
        for column, cells in self._cells.items():
            for spelling in sorted(
                (each.spelling for each in cells if each.is_kept), key=_preference
            ):
                best[column].setdefault(fold(spelling), spelling)
        return best

    def _texts(self, key: str) -> list[CellCount]:
        missing = NO_VALUE | self._missing.get(key, set())
        return [
            each
            for each in self._cells[key]
            if each.cells
            and (
                each.kind == "many" or (each.kind == "text" and fold(each.spelling) not in missing)
            )
        ]

"""How a table declares what its columns hold. A column that is not declared is never published."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import Any

import pandas as pd


class Role(Enum):
    """What a column tells of people, and so what the privacy gate does with it."""

    LABEL = auto()  # a name, a date or a flag: published as it is
    SETTING = auto()  # a number that describes no group, such as a threshold or a rank: likewise
    PEOPLE = auto()  # those behind the row: rounded, and the fewest of them decide the row's fate
    BASELINE_PEOPLE = auto()  # the same in the baseline
    COVERED = auto()  # those of them whom a rule covers: if few, the row is withheld but listed
    COUNT = auto()  # any other number of people: rounded, and left empty if it is small
    FIGURE = auto()  # a rate, a share or a gap in one: rounded to the row's decimals
    RATIO = auto()  # likewise, and to two at most, as sentences quote it
    ESTIMATE = auto()  # in a unit of its own, such as a slope: two significant digits
    P_VALUE = auto()  # one significant digit: any more would fingerprint the counts behind it
    SENTENCE = auto()  # words that quote the row's figures: withheld with them


(
    LABEL, SETTING, PEOPLE, BASELINE_PEOPLE, COVERED, COUNT,
    FIGURE, RATIO, ESTIMATE, P_VALUE, SENTENCE,
) = Role  # fmt: skip
COUNTS = (PEOPLE, BASELINE_PEOPLE, COVERED, COUNT)
FIGURES = (FIGURE, RATIO, ESTIMATE, P_VALUE)


class Schema(dict[str, Role]):
    """A table's columns in order, each with its role."""

    def columns(self, *roles: Role) -> list[str]:
        return [name for name, role in self.items() if role in roles]

    def table(self, rows: Iterable[Mapping[Any, Any]] = ()) -> pd.DataFrame:
        return pd.DataFrame(list(rows), columns=list(self))

    def joined(self, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
        return self.select(pd.concat(tables, ignore_index=True)) if tables else self.table()

    def select(self, table: pd.DataFrame) -> pd.DataFrame:
        """The declared columns and no others."""
        return table[list(self)]


WHO = Schema(attribute=LABEL, group=LABEL, reference=LABEL)
INTERVAL = Schema(low=FIGURE, high=FIGURE)  # at 95%

"""Finds the columns that say which application a row is, and when it was decided."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fftree.draft.questions import Draft, Question
from fftree.draft.sample import SampledColumn, mentions, says_only, words

ID = "id|uli|uuid|nr|no|num|number|ref|reference|key"
_TIME = "date|dt|d|day|time|datetime|timestamp|at|on|month|year"
_APPLIED = "application|applied|app|submitted|submission|received"
# What the date may be the date of, the best first.
_EVENTS = (
    "decision|decided|action",
    f"{_APPLIED}|created|issued?|activity|as of",
    "date|timestamp|datetime",
)
_FILLER = f"{_TIME}|loan|hmda|taken|final|of"
_FILLED = 0.95  # with more rows undated, a snapshot is set aside by default
_FORMATS = ("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d")


def holds_dates(column: SampledColumn) -> bool:
    """Many plain numbers would read as years or as a spreadsheet's days, so they need a name."""
    if column.is_numeric and not mentions(column.name, f"{_TIME}|decided"):
        return False
    is_called_one = mentions(column.name, "date|timestamp") and len(column.values) > 0
    return column.days is not None or bool(is_called_one and len(column.values[0]) > 4)


def settle_date(
    draft: Draft, columns: Sequence[SampledColumn], sides: Sequence[NDArray[np.bool_]]
) -> None:
    """A date must be there on each of the `sides`, the approvals and the denials."""
    dated = [c for c in columns if holds_dates(c)]
    usable = [c for c in dated if all(c.is_filled[side].mean() >= _FILLED for side in sides)]
    column = _certain_date(usable)
    if dated and not column:
        text = "Which column is the day of the decision, or else of the application?"
        or_else = "It must be filled on denials too. If none fits, remove this line."
        column = draft.ask_column(("columns", "date"), text, dated, or_else)
    if not column:
        if ("columns", "date") not in draft.settings:
            draft.comments["columns", "features"].append(
                "There is no date column, so rows take the date in their file's name, or else "
                "the day of loading."
            )
        return
    draft.set(("columns",), {"date": column.name})
    if column.days is None or not len(column.days):
        _ask_format(draft, column)
    elif _holds_years(column):
        draft.set((), {"period": "year"})


def start_date(draft: Draft, columns: Sequence[SampledColumn]) -> SampledColumn | None:
    """The one column of days of application, if the draft's date is that of the decision."""
    if not mentions(draft.settings.get(("columns", "date"), ""), _EVENTS[0]):
        return None
    named = [c for c in columns if says_only(c.name, _APPLIED, _FILLER) and holds_dates(c)]
    is_clear = len(named) == 1 and named[0].days is not None and len(named[0].days)
    return named[0] if is_clear and not _holds_years(named[0]) else None


def _certain_date(columns: Sequence[SampledColumn]) -> SampledColumn | None:
    for event in _EVENTS:
        named = [c for c in columns if mentions(c.name, event)]
        if named := [c for c in named if not _holds_years(c)] or named:
            plain = [c for c in named if says_only(c.name, event, _FILLER)]
            return plain[0] if len(plain) == 1 else None
    return None


def _holds_years(column: SampledColumn) -> bool:
    return column.is_numeric and column.numbers.max() < 10_000


def _ask_format(draft: Draft, column: SampledColumn) -> None:
    example = column.values[0]
    mark = next((letter for letter in example if letter in "/-."), "")
    formats = [each.replace("/", mark) for each in _FORMATS]
    fitting = [each for each in formats if _fits(column, each)]
    text = f"How does {column.name} write its dates, such as {example}?"
    if answer := draft.ask(("source", "date_format"), Question(text, fitting)):
        draft.set(("source",), {"date_format": fitting[answer[0]]})


def _fits(column: SampledColumn, pattern: str) -> bool:
    days = pd.Series(column.values).str.split().str[0]
    read = pd.to_datetime(days, format=pattern, errors="coerce")
    return bool(read.dt.year.between(1900, 2100).mean() >= _FILLED)


def settle_id(draft: Draft, columns: Sequence[SampledColumn]) -> None:
    """A later row replaces an earlier one with its id, so a customer's id or a row's is none."""
    named = [
        column
        for column in columns
        if says_only(column.name, ID, "application|app|loan|case|request")
        and column.is_filled.mean() >= _FILLED
        and len(column.values) > len(column.cells) / 4
        and not _is_row_number(column)
    ]
    column = next((c for c in named if len(c.values) == len(c.cells)), None)
    if named and not column:
        text = "Which column identifies an application? Of rows that share an id, only one counts."
        or_else = "These repeat or have gaps. If every row should count, remove this line."
        column = draft.ask_column(("columns", "id"), text, named, or_else)
    if column:
        draft.set(("columns",), {"id": column.name})
        draft.comments["columns", "id"].append("A later row with the same id replaces this one.")
        for other in columns:
            is_named = says_only(other.name, "updated|changed|modified", f"{_TIME}|last")
            if is_named and other.days is not None:
                draft.set(("columns",), {"updated_at": other.name})


def _is_row_number(column: SampledColumn) -> bool:
    """Whether it counts from 0 or 1, as it would again in the next file."""
    return column.is_numeric and column.numbers.min() in (0, 1)


def holds_ids(column: SampledColumn) -> bool:
    """By its name's last word, or by whole numbers that never repeat as amounts would."""
    if mentions(column.name, "id|uuid") or mentions(words(column.name).rpartition(" ")[2], ID):
        return True
    numbers = column.numbers.dropna()
    if len(numbers) < 2 or not numbers.is_unique or (numbers % 1 != 0).any():
        return False
    # n amounts drawn from a range of r have about n² / 2r pairs alike.
    is_dense = len(numbers) ** 2 > 2 * 7 * (numbers.max() - numbers.min())
    is_fixed_width = numbers.min() >= 1e6 and len(set(map(len, column.values))) == 1
    return bool(is_dense or is_fixed_width or numbers.is_monotonic_increasing)

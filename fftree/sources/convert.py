"""Turns a snapshot's table into the rows that the warehouse stores, and checks it on the way."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fftree.config.codes import PLACEHOLDERS, Code, column_key, fold, is_empty
from fftree.errors import DataError
from fftree.sources import hashing, numbers
from fftree.sources.cells import CellReader, Labels
from fftree.sources.cutoff import Cutoff
from fftree.sources.dates import FIRST_DAY, DateReader
from fftree.sources.derived import Deriver
from fftree.sources.filler import Filler
from fftree.sources.plan import ColumnPlan
from fftree.sources.table import EXACT_BELOW, Batch, SourceTable, as_text

MAX_GROUPS = 100
MAX_GROUP_LENGTH = 200
MAX_ID_BYTES = 200
_NO_IDS = pa.array([*PLACEHOLDERS, *map(str.upper, PLACEHOLDERS), "NaN", "None"])
# Why a row is kept aside. The keys are stored; a row gets the last one that applies.
REASONS = {
    "ragged": "more or fewer fields than the header",
    "no_decision": "no decision",
    "date_range": f"a date before {FIRST_DAY.year} or in the future",
    "no_date": "no readable date",
    "no_update_time": "an unreadable time of update",
    "no_id": "no id",
}
EXCLUDED = "excluded"  # stored in a reason's place, though nothing is wrong with the row
_REASON = {reason: np.int8(code) for code, reason in enumerate(REASONS)}


def unlisted(table: str, value: str, lists: Mapping[str, tuple[Code, ...]]) -> str:
    shown = ", ".join(f"{table}.{name} = {list(codes)}" for name, codes in lists.items())
    return f"the {table} {value}, which is in none of {shown}. Add it to one of these lists."


@dataclass
class RowTally:
    """What a snapshot held. Complete once all its rows are read."""

    rows: int = 0  # of every kind
    excluded: int = 0
    rejected: int = 0
    ignored: int = 0
    first_rejection: tuple[int, str] | None = None  # its line and reason
    days: set[date] = field(default_factory=set)
    last_update: date | None = None
    next_due: date | None = None  # the earliest date that was rejected for lying in the future


class Conversion:
    """One pass over one snapshot. `day` dates the rows where no column does."""

    def __init__(self, table: SourceTable, plan: ColumnPlan, day: date) -> None:
        self._table, self._plan, self._config, self._day = table, plan, plan.config, day
        self.positions = plan.locate(table.header)
        source = plan.config.source
        self._roles = {
            role: self.positions[column_key(name)]
            for role, name in plan.roles.items()
            if column_key(name) in self.positions
        }
        self._dates = {
            role: DateReader(plan.roles[role], source, partial(self._column, self._roles[role]))
            for role in ("date", "updated_at")
            if role in self._roles
        }
        scale = 100 if source.percent == "fraction" else 1
        self._deriver = Deriver(plan.config, self.positions, self._column)
        derived = self._deriver.keys
        self.readers = {
            key: CellReader(key, column, scale, "." if key in derived else source.decimal)
            for key, column in plan.stored.items()
            if (key in self.positions or key in derived) and not self.is_outcomes
        }
        self._header, self._cutoff = list(table.header), None
        if plan.config.decision.cutoff is not None and not self.is_outcomes:
            # The sides are a column past the file's last, since the scores may be stored too.
            self._cutoff = Cutoff(plan.config, table, self._roles["decision"], scale)
            self._roles["decision"] = len(self._header)
            self._header.append(plan.roles["decision"])
        self.layout = table.layout
        self.tally = RowTally()

    @property
    def is_outcomes(self) -> bool:
        return "decision" not in self._roles

    @property
    def has_days(self) -> bool:
        return "date" not in self._dates or self._dates["date"].has_days

    def tables(self) -> Iterator[pa.Table]:
        """The rows to store. A snapshot that fits one batch fails before it yields any."""
        held: list[pa.Table] = []
        filler = self._filler()
        for batch in self._table.batches(sorted(self.positions.values())):
            if self._cutoff:
                batch.cells[self._roles["decision"]] = self._cutoff.sides(batch)
            if len((batch := filler.without(batch)).lines):
                yield from held
                held = []
            if (is_excluded := self._is_excluded(batch)).any():
                lines, batch = batch.lines[is_excluded], batch.only(~is_excluded)
                self.tally.rows += len(lines)
                self.tally.excluded += len(lines)
                marks = pa.DictionaryArray.from_arrays(np.zeros(len(lines), np.int8), [EXCLUDED])
                held.append(_without_cells(lines, marks))
            if len(batch.lines):
                held.append(self._convert(batch))
                self._refuse_doubtful_groups()
            if batch.ragged:
                lines = np.array(batch.ragged, np.int64)
                reasons = np.full(len(lines), _REASON["ragged"])
                held.append(_without_cells(lines, self._reject(reasons, lines)))
        self._refuse_too_many_rejected()
        for reader in self.readers.values():
            reader.tally.update(("lookalike", key) for key in reader.lookalikes())
        yield from held

    def _is_excluded(self, batch: Batch) -> NDArray[np.bool_]:
        is_excluded = np.zeros(len(batch.lines), bool)
        if self.is_outcomes:
            return is_excluded
        if self._plan.excluded:
            decisions = Labels.of(batch.cells[self._roles["decision"]])
            is_excluded |= decisions.where(self._plan.excluded.__contains__)
        for key, choices in self._plan.where.items():
            is_excluded |= ~Labels.of(batch.cells[self.positions[key]]).where(choices.__contains__)
        return is_excluded

    def _column(self, position: int) -> Iterator[pa.Array]:
        return (as_text(batch.cells[position]) for batch in self._table.batches([position]))

    def _filler(self) -> Filler:
        outcome = self._config.outcome
        lists = outcome.lists if outcome and self.is_outcomes else self._config.decision_lists
        return Filler(
            self._header,
            coded=self._roles["outcome" if self.is_outcomes else "decision"],
            codes={fold(code) for codes in lists.values() for code in codes},
            date=self._roles.get("date"),
            groups=[
                self.positions[key]
                for key, reader in self.readers.items()
                if reader.column.is_sensitive and not reader.column.needs_numbers
            ],
        )

    def _convert(self, batch: Batch) -> pa.Table:
        cells = {role: batch.cells[position] for role, position in self._roles.items()}
        size = len(batch.lines)
        stored: dict[str, pa.Array] = {"line": pa.array(batch.lines)}
        reasons = np.full(size, -1, np.int8)
        content = np.zeros(size, np.uint64)
        days = np.full(size, self._day, "datetime64[D]")
        if not self.is_outcomes:
            lists = {**self._config.decision_lists, "excluded": self._config.decision.excluded}
            decisions = self._codes("decision", cells["decision"], lists, batch)
            stored["decision"] = decisions.spread(list(decisions.keys))
            content += decisions.hashes("decision")
            if not any("" in map(fold, codes) for codes in lists.values()):
                reasons[decisions.where("".__eq__)] = _REASON["no_decision"]
            if "date" in cells:
                days = self._days(cells["date"], decisions, reasons)
                content += hashing.of_numbers("day", days.view(np.int64).astype(np.float64))
        if "outcome" in cells and (outcome := self._config.outcome):
            outcomes = self._codes("outcome", cells["outcome"], outcome.lists, batch)
            stored["outcome"] = outcomes.spread([key or None for key in outcomes.keys])
            if "id" not in cells:  # With an id, the outcome has a history of its own.
                content += outcomes.hashes("outcome")
        if "updated_at" in cells:
            stored["updated_at"] = self._update_times(cells["updated_at"], reasons)
        if "id" in cells:
            stored["id"] = _ids(cells["id"], batch.lines)
            reasons[stored["id"].is_null().to_numpy(zero_copy_only=False)] = _REASON["no_id"]
        if not self.is_outcomes:
            days = np.where(reasons < 0, days, np.datetime64("NaT"))
            self.tally.ignored += int(np.count_nonzero(self._is_ignored(decisions) & (reasons < 0)))
            stored["day"] = pa.array(days, pa.date32(), from_pandas=True)
            self.tally.days.update(pc.unique(stored["day"]).drop_null().to_pylist())
        self._settle_decimal_marks(batch)
        inputs = {key: batch.cells[position] for key, position in self.positions.items()}
        inputs |= self._deriver.columns(batch, days)
        for key, reader in self.readers.items():
            columns, hashes = reader.read(inputs[key], days.view(np.int64))
            stored |= columns
            content += hashes
        self._refuse_improbable(stored)
        stored["content"] = pa.array(hashing.mix(content))
        stored["key"] = (
            pa.array(hashing.of_ids(stored["id"])) if "id" in cells else stored["content"]
        )
        stored["rejected"] = self._reject(reasons, batch.lines)
        return pa.table({name: cells for name, cells in stored.items() if cells.null_count < size})

    def _codes(
        self, role: str, cells: pa.Array, lists: Mapping[str, tuple[Code, ...]], batch: Batch
    ) -> Labels:
        labels = Labels.of(cells)
        listed = {"", *(fold(code) for codes in lists.values() for code in codes)}
        if len(rows := np.flatnonzero(labels.where(lambda key: key not in listed))):
            texts = list(
                dict.fromkeys(labels.texts[n] or "" for n in np.unique(labels.index[rows]))
            )
            # A column with many or long values is not the decision, and may be an applicant's data.
            is_code = len(texts) <= 10 and max(map(len, texts)) <= 80
            shown = f"{texts[0]!r}" if is_code else f"column holding {len(texts):,} values"
            others = f" (also {', '.join(map(repr, texts[1:]))})" if is_code and texts[1:] else ""
            problem = unlisted(role, shown + others, lists)
            if self._cutoff and role == "decision":
                problem = unlisted(role, shown + others, {"ignored": lists["ignored"]})
                problem += " Or correct it, if it is a score to set against decision.cutoff."
            raise DataError(f"line {batch.lines[rows[0]]} has {problem}")
        return labels

    def _days(
        self, cells: pa.Array, decisions: Labels, reasons: NDArray[np.int8]
    ) -> NDArray[np.datetime64]:
        days, _ = self._dates["date"].read(cells)
        reasons[(days < np.datetime64(FIRST_DAY)) | self._is_future(days)] = _REASON["date_range"]
        if (is_undated := np.isnat(days)).any():
            # An application that is still pending has no date of decision, and that is no fault.
            is_pending = self._is_ignored(decisions) & Labels.of(cells).where(is_empty)
            reasons[is_undated & ~is_pending] = _REASON["no_date"]
        return days

    def _is_future(self, days: NDArray[np.datetime64]) -> NDArray[np.bool_]:
        tomorrow = date.today() + timedelta(days=1)  # which is already today further east
        if (is_future := days > np.datetime64(tomorrow)).any():
            first = min(days[is_future].min(), np.datetime64(self.tally.next_due or date.max))
            self.tally.next_due = first.item()
        return is_future

    def _is_ignored(self, decisions: Labels) -> NDArray[np.bool_]:
        return decisions.where(set(map(fold, self._config.decision.ignored)).__contains__)

    def _update_times(self, cells: pa.Array, reasons: NDArray[np.int8]) -> pa.Array:
        days, instants = self._dates["updated_at"].read(cells)
        reasons[self._is_future(days)] = _REASON["date_range"]
        if (is_missing := np.isnat(instants)).any():
            rows = np.flatnonzero(is_missing)
            reasons[rows[~Labels.of(cells.take(rows)).where(is_empty)]] = _REASON["no_update_time"]
        if len(known := days[~is_missing & (reasons < 0)]):
            self.tally.last_update = max(known.max().item(), self.tally.last_update or date.min)
        # A row that was never updated comes before all that were.
        return pa.array(np.where(is_missing, np.datetime64(0, "us"), instants))

    def _settle_decimal_marks(self, batch: Batch) -> None:
        """Done on the first batch, and again only while no number has shown its mark."""
        columns = {
            key: cells
            for key, reader in self.readers.items()
            if reader.mark is None
            and (reader.column.needs_numbers or reader.column.is_sensitive)
            and pa.types.is_string((cells := batch.cells[self.positions[key]]).type)
        }
        for key, mark in numbers.decimal_marks(columns, self.layout.usual_mark).items():
            self.readers[key].mark = mark

    def _reject(self, reasons: NDArray[np.int8], lines: NDArray[np.int64]) -> pa.Array:
        rows = np.flatnonzero(reasons >= 0)
        self.tally.rows += len(reasons)
        self.tally.rejected += len(rows)
        if len(rows) and not self.tally.first_rejection:
            self.tally.first_rejection = (int(lines[rows[0]]), list(REASONS)[reasons[rows[0]]])
        return pa.DictionaryArray.from_arrays(reasons, pa.array(list(REASONS)), mask=reasons < 0)

    def _refuse_too_many_rejected(self) -> None:
        tally, share = self.tally, self._config.source.max_rejected_share
        rows = tally.rows - tally.excluded
        allowed = max(share * rows, 1 if share and rows > 1 else 0)
        if tally.first_rejection and tally.rejected > allowed:
            line, reason = tally.first_rejection
            is_date = reason in ("no_date", "date_range", "no_update_time")
            fix = ' set source.date_format (such as "%d/%m/%y" or "%y%m%d"),' if is_date else ""
            raise DataError(
                f"{tally.rejected:,} of its {rows:,} rows cannot be used; the first is "
                f"line {line}, with {REASONS[reason]}. Correct them,{fix} or raise "
                f"source.max_rejected_share from {share:g}."
            )

    def _refuse_doubtful_groups(self) -> None:
        for name, column in self._config.attribute_columns.items():
            reader, attribute = self.readers.get(column_key(column)), self._config.sensitive[name]
            if not reader or attribute.bands:
                continue
            if not attribute.groups:
                refuse_too_many_groups(name, len({fold(text) for _, text in reader.tally} - {""}))
            if max((len(text) for _, text in reader.tally), default=0) > MAX_GROUP_LENGTH:
                raise DataError(
                    f"a group in column {column!r} is past the limit of {MAX_GROUP_LENGTH} "
                    "characters. Correct it."
                )
            listed = set(map(fold, chain(attribute.unknown, *attribute.groups.values())))
            if reader.lookalikes().keys() - listed:
                raise DataError(
                    f"column {column!r} has groups that differ only in how the same number is "
                    "written, as 1 and 01 do. Give them names in the file; or, if they are one "
                    f"group, list that number under sensitive.{name}.groups."
                )

    def _refuse_improbable(self, stored: Mapping[str, pa.Array]) -> None:
        for name in self._config.probability_columns:
            if column_key(name) in self._deriver.keys:
                continue
            if (cells := stored.get(f"number:{column_key(name)}")) is not None:
                is_outside = pc.or_(pc.less(cells, 0), pc.greater(cells, 1.001))
                if is_outside.true_count > max(
                    len(cells) * self._config.source.max_rejected_share, 1
                ):
                    raise DataError(
                        f"column {name!r} holds probabilities outside 0 to 1. Export them as "
                        'fractions, or set source.percent = "fraction" if they have a % sign.'
                    )


def refuse_too_many_groups(attribute: str, count: int) -> None:
    if count > MAX_GROUPS:
        raise DataError(
            f"sensitive.{attribute} has more than the limit of {MAX_GROUPS} groups. "
            "Join its values with `bands` or `groups`."
        )


def _without_cells(lines: NDArray[np.int64], reasons: pa.Array) -> pa.Table:
    hashes = dict.fromkeys(("key", "content"), np.zeros(len(lines), np.uint64))
    return pa.table({"line": lines, "rejected": reasons, **hashes})


def _ids(cells: pa.Array, lines: NDArray[np.int64]) -> pa.Array:
    ids = pc.utf8_trim_whitespace(as_text(cells))
    if (pc.max(pc.binary_length(ids)).as_py() or 0) > MAX_ID_BYTES:
        raise DataError(f"an id is past the limit of {MAX_ID_BYTES} bytes. Check columns.id.")
    is_rounded = pa.array([], pa.bool_())
    if pa.types.is_floating(cells.type):
        limit = EXACT_BELOW if pa.types.is_float64(cells.type) else 2.0**24
        is_rounded = pc.greater_equal(pc.abs(cells), limit)
    elif pc.match_substring(ids, ".").true_count:
        is_rounded = pc.match_substring_regex(ids, r"^\d\.\d+[eE]\+\d+$")
        ids = pc.replace_substring_regex(ids, r"^(\d+)\.0+$", r"\1")
    if is_rounded.true_count:
        raise DataError(
            f"the id on line {lines[pc.index(is_rounded, True).as_py()]} was rounded, as a "
            "spreadsheet does to a number of over 15 digits. Export the ids as text."
        )
    is_blank = pc.is_in(ids, _NO_IDS)
    return pc.if_else(is_blank, None, ids) if is_blank.true_count else ids

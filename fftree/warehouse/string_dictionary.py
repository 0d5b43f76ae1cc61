"""Labels are stored as codes, which DuckDB writes and reads several times as fast as text."""

import pyarrow as pa
import pyarrow.compute as pc

from fftree.warehouse.database import Database

# Only this many codes are used again, so a column of unique values cannot slow later loads.
_COMMON = 10_000


class Encoder:
    def __init__(self, database: Database) -> None:
        self._database = database
        known = database.arrow("staging/common_spellings", {"count": _COMMON}).to_pydict()
        self._codes = dict(zip(known["spelling"], known["code"], strict=True))
        self._next = max(known["code"], default=-1) + 1

    def encode(self, table: pa.Table) -> pa.Table:
        """`table` with codes in its text columns, which come dictionary-encoded."""
        first = self._next
        fresh: list[str] = []
        for position, name in enumerate(table.column_names):
            if name.startswith("text:"):
                cells = table[name].unify_dictionaries().combine_chunks()
                codes = [self._code(text, fresh) for text in cells.dictionary.to_pylist()]
                table = table.set_column(
                    position, name, pa.array(codes, pa.int64()).take(cells.indices)
                )
        if fresh:
            rows = pa.table({"code": range(first, self._next), "spelling": fresh})
            self._database.arrow("staging/add_spellings", frames={"fresh": rows})
        return table

    def _code(self, text: str, fresh: list[str]) -> int:
        if (code := self._codes.get(text)) is None:
            code, self._next = self._next, self._next + 1
            fresh.append(text)
            if len(self._codes) < 10 * _COMMON:
                self._codes[text] = code
        return int(code)


class Decoder:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._texts: dict[int, str] = {}

    def decode(self, table: pa.Table) -> pa.Table:
        """`table` with its text columns as dictionary-encoded text again."""
        columns = {
            name: pc.dictionary_encode(table[name].combine_chunks())
            for name in table.column_names
            if name.startswith("text:")
        }
        codes = {name: cells.dictionary.to_pylist() for name, cells in columns.items()}
        if wanted := {code for each in codes.values() for code in each if code not in self._texts}:
            frames = {"wanted": pa.table({"code": list(wanted)})}
            found = self._database.arrow("history/spellings", frames=frames).to_pydict()
            self._texts.update(zip(found["code"], found["spelling"], strict=True))
        for name, cells in columns.items():
            texts = pa.array([self._texts[code] for code in codes[name]], pa.string())
            decoded = pa.DictionaryArray.from_arrays(cells.indices, texts, safe=False)
            table = table.set_column(table.column_names.index(name), name, decoded)
        return table

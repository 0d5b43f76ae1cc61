"""Random histories end as a naive replay does, or else the load is refused by name.

Set FFTREE_SEEDS to play more of them.
"""

import os
import random
from collections import Counter
from typing import NamedTuple

import pandas as pd
import pytest
from servers import run_sql
from warehouse.lender import HEADER, Lender

SEEDS = range(int(os.environ.get("FFTREE_SEEDS", 1)))
NIGHTS = 7
OUTCOME = {"column": "bad", "good": [0], "bad": [1], "matures_after_days": 0, "covers_denied": True}


class Row(NamedTuple):
    id: str
    day: int
    status: str
    race: str
    income: int
    bad: str

    @property
    def cells(self):
        return [self.id, f"2025-01-{self.day:02}", *map(str, self[2:])]


class Book:
    """The lender's own table. Few values differ, so many rows are identical but for the id."""

    def __init__(self, rng):
        self.rng, self.rows, self.ids = rng, {}, map("A{}".format, range(10**6))
        self.add(60, range(1, 6))

    def add(self, count, days):
        for _ in range(count):
            self.write(next(self.ids), self.rng.choice(days))

    def write(self, id, day):
        choice = self.rng.choice
        status = choice(["yes", "yes", "yes", "no", "no", "gone", "bought"])
        cells = choice(["White", "Black"]), choice([1, 2]), choice(["", "", "0", "1"])
        self.rows[id] = Row(id, day, status, *cells)

    def next_night(self, today):
        rng, luck = self.rng, self.rng.random()
        if luck < 0.1:
            return
        self.add(rng.randrange(6), [today])
        self.add(rng.randrange(3), range(1, today))  # late
        for id in rng.sample(list(self.rows), len(self.rows) // 2 if luck > 0.9 else 3):
            self.write(id, rng.choice([self.rows[id].day, rng.randrange(1, today)]))
        for id in rng.sample(list(self.rows), len(self.rows) // 3 if 0.8 < luck < 0.9 else 2):
            del self.rows[id]


def replay(snapshots, has_ids, is_full):
    """The rows that count after applying `snapshots` one by one."""
    standing, outcomes = [], {}
    for snapshot in snapshots:
        rows = [row for row in snapshot if row.status != "bought"]
        days, ids = [row.day for row in rows], {row.id for row in rows}
        covered = range(min(days), max(days) + 1) if is_full and rows else ()
        standing = [
            row for row in standing if row.day not in covered and not (has_ids and row.id in ids)
        ]
        standing += rows
        outcomes |= {row.id: row.bad for row in rows if row.bad}
    return Counter(
        row._replace(bad=outcomes.get(row.id, "")) if has_ids else row._replace(id="")
        for row in standing
        if row.status != "gone"
    )


def warehouse(lender, **options):
    rows = Counter(
        Row(
            row.get("id", ""),
            row["day"].day,
            "yes" if row["approved"] else "no",
            row["groups:race"],
            int(row["features:income"]),
            "" if pd.isna(row["outcome"]) else str(1 - int(row["outcome"])),
        )
        for row in lender.rows(**options).to_dict("records")
    )
    by_group = Counter((row.race, row.status) for row in rows.elements())
    counts = {race: (by_group[race, "yes"], by_group[race, "no"]) for race, _ in by_group}
    assert lender.counts(**options) == counts
    return rows


def new_lender(folder, id, **source):
    columns, decision = {"id": id}, {"excluded": ["bought"]}
    return Lender(folder, source=source, columns=columns, decision=decision, outcome=OUTCOME)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("id", "mode"), [("id", None), ("id", "full"), (None, "full")])
def test_files(tmp_path, seed, id, mode):
    rng = random.Random(f"{seed}{id}{mode}")
    book, lender = Book(rng), new_lender(tmp_path, id, mode=mode)
    versions, waiting, past = {}, {}, {}  # The first holds each name's loaded versions.
    for night in range(1, NIGHTS + 1):
        book.next_night(5 + night)
        first = rng.choice([1, 1, 1, 2, 4 + night]) if night > 1 else 1
        is_redelivery = night > 2 and rng.random() < 0.15
        name = rng.choice(list(versions)) if is_redelivery else f"2025-02-{night:02}.csv"
        rows = [row for row in book.rows.values() if row.day >= first]
        # An income of its own keeps a file from having the bytes of another.
        waiting[name] = [
            *rng.sample(rows, len(rows)),
            Row(f"N{night}", 5, "no", "White", night, ""),
        ]
        due = [name for name in waiting if night in (1, NIGHTS) or rng.random() < 0.7]
        for name in due:
            lines = [",".join(row.cells) for row in waiting[name]]
            lender.write(name, *lines, header=f"{HEADER},bad")
        arrived = {name: waiting.pop(name) for name in due}
        while failures := lender.ingest().failures:
            name = failures[0].snapshot
            assert f"fftree confirm monitor.toml {name}" in failures[0].cause
            if rng.random() < 0.6:
                lender.confirm(name)
            else:
                lender.withdraw(name)
                del arrived[name]
        for name, rows in arrived.items():
            versions.setdefault(name, []).append(rows)
            lender.path(name).unlink()
        if arrived and night > 1 and rng.random() < 0.25:
            name = rng.choice(list(arrived))
            lender.withdraw(name)
            versions[name].pop()
        newest = [versions[name][-1] for name in sorted(versions) if versions[name]]
        expected = past[lender.ingest().known_at] = replay(newest, id, mode)
        assert warehouse(lender) == expected
    for known_at in rng.sample(list(past), 2):
        assert warehouse(lender, known_at=known_at) == past[known_at]


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("id", ["id", None])
def test_postgres(tmp_path, postgres, monkeypatch, seed, id):
    monkeypatch.setenv("FFTREE_DATABASE_URL", postgres)
    rng = random.Random(f"{seed}{id}")
    book, lender = Book(rng), new_lender(tmp_path, id, path=None, query="select * from loans")
    past = {}
    for night in range(1, NIGHTS + 1):
        book.next_night(5 + night)
        values = ", ".join(str(tuple(row.cells)) for row in book.rows.values())
        run_sql(postgres, "drop table if exists loans")
        run_sql(
            postgres,
            f"""create table loans as select id, day::date, status, race, income::int, bad
            from (values {values}) as book ({HEADER}, bad)""",
        )
        if night > 1 and rng.random() < 0.3:
            lender.withdraw("query")
        ingest = lender.ingest()
        if ingest.failures:
            assert "fftree confirm monitor.toml query" in ingest.failures[0].cause
            ingest = lender.confirm("query")
        expected = past[ingest.known_at] = replay([book.rows.values()], id, is_full=False)
        assert warehouse(lender) == expected
    for known_at in rng.sample(list(past), 2):
        assert warehouse(lender, known_at=known_at) == past[known_at]

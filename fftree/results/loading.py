"""What loading did, what the warehouse holds, and what a load would do."""

from dataclasses import dataclass, field

import pandas as pd

from fftree.results.schema import COUNT, FIGURE, LABEL, PEOPLE, Schema

# What can become of a row. Each is a column of `Quality.snapshots`, and they add up to its `rows`.
ROW_FATES = ("decided", "ignored", "excluded", "rejected", "superseded", "updates")
# One row per estimated attribute, about approved and denied applications.
MATCH_COUNTS = Schema(
    attribute=LABEL,
    method=LABEL,  # "BISG", "BIFSG" or "first name"
    people=PEOPLE,
    matched_share=FIGURE,
    unmatched=COUNT,  # they have no estimate, and are the group Unknown
    no_name=COUNT,  # of those: the surname, or for sex the first name, is in no table
    no_area=COUNT,  # of those: the surname is, but the ZIP code is not
    without_first_name=COUNT,  # matched, but by BISG, since the first name is in no table
)


@dataclass(frozen=True)
class Failure:
    """A snapshot that was set aside whole."""

    snapshot: str
    cause: str  # names the snapshot, the cause and the fix; holds no id or applicant's value


@dataclass(frozen=True)
class Ingest:
    """One load of everything pending. Rows are those of the `loaded` snapshots."""

    loaded: tuple[str, ...]  # snapshots read now: new, changed or reread for a new column
    unchanged: int  # snapshots that needed no work
    failures: tuple[Failure, ...]  # every snapshot now set aside, also from earlier nights
    rows: int  # decided + ignored + excluded + rejected + updates
    decided: int
    ignored: int
    excluded: int  # by decision.excluded or source.where
    rejected: int
    updates: int  # rows of files that hold only ids and outcomes
    known_at: int  # the warehouse's change number after this load
    summary: str  # one sentence, ready to print


@dataclass(frozen=True)
class Quality:
    """The account of every row that a history rests on.

    `snapshots`: one row per snapshot, oldest first.
        name, sha256, bytes, loaded_at (UTC)
        state       "loaded", "set_aside", "withdrawn" or "replaced" (whole, by a newer one)
        cause       why it was set aside, or that it was withdrawn or confirmed; else ""
        first_day, last_day   of its decisions, NaT without any
        rows        decided + ignored + excluded + rejected + superseded + updates
        decided, ignored      rows that count now
        excluded    rows that decision.excluded or source.where leave out
        rejected    rows kept aside, with a reason
        superseded  rows that a newer version, a repeat or a withdrawal took out of the count
        updates     rows that only report an outcome
        A row that several extracts repeat is superseded in all but the newest.

    `rejected`: reason (in words), rows.
    `rejected_by_group`: attribute, group, rows. These are counts of people.
    `unreadable`: column, cells, last_day. Cells of a numeric column that held no number and were
        read as missing; last_day is the newest decision that had one.
    `strays`: the same for numbers that cannot be true, such as a price of 9999.
    `stray_dates`: snapshot, line, day. Rows dated far from all others, as by a mistyped year.
    `unavailable`: column, first_day, last_day, rows. A configured column that these rows were
        loaded without, and whose source is gone or lacks it. Whatever needs the column is
        not measurable on those days; its values read as missing, its groups as "Unknown".
    """

    snapshots: pd.DataFrame
    rejected: pd.DataFrame
    rejected_by_group: pd.DataFrame
    unreadable: pd.DataFrame
    strays: pd.DataFrame
    stray_dates: pd.DataFrame
    unavailable: pd.DataFrame
    failures: tuple[Failure, ...]  # the snapshots in state "set_aside": decisions are missing
    # Decisions that count although the newest extract leaves them out, as source.mode is unset.
    omitted: int = 0
    unused: frozenset[str] = frozenset()  # the optional measures that no snapshot has
    matches: pd.DataFrame = field(default_factory=MATCH_COUNTS.table)


@dataclass(frozen=True)
class Check:
    """What a load would do, found without writing to the workspace."""

    lines: tuple[str, ...]  # the whole account, ready to print: warnings and failures included
    warnings: tuple[str, ...]
    failures: tuple[Failure, ...]  # snapshots that would be set aside: exit with status 1

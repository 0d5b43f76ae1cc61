"""Decides which of the source's files need reading, without opening those that are unchanged."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

import pyarrow as pa

from fftree.errors import DataError
from fftree.sources.dates import date_in_name
from fftree.sources.files import File
from fftree.sources.formats import reading_faults
from fftree.sources.plan import ColumnPlan
from fftree.warehouse.database import Database
from fftree.warehouse.version_resolution import Snapshot, mode_of


@dataclass(frozen=True)
class Pending:
    file: File
    sha256: str
    named_day: date | None
    previous: Snapshot | None = None  # the kept snapshot of the same name
    is_reread: bool = False  # `previous` has the same bytes, but its reading is outdated
    is_pull: bool = False
    is_confirmed: bool = False  # someone has accepted the decisions that it costs

    @property
    def is_exempt(self) -> bool:
        """From the guard against loss, which a snapshot passes only once."""
        return self.is_confirmed or self.is_reread


@dataclass(frozen=True)
class SetAside:
    name: str
    sha256: str
    bytes: int
    cause: str

    @classmethod
    def of(cls, file: File, sha256: str, cause: object) -> "SetAside":
        return cls(file.name, sha256, file.size, f"{file.name}: {cause}")


@dataclass
class Survey:
    pending: list[Pending] = field(default_factory=list)
    failures: list[SetAside] = field(default_factory=list)
    unchanged: int = 0
    stale: list[str] = field(default_factory=list)  # names whose remembered hash no longer holds
    fresh: list[tuple[str, str, str]] = field(default_factory=list)  # name, stamp and hash

    def remember(self, database: Database) -> None:
        if self.stale or self.fresh:
            fresh = {
                name: pa.array([row[n] for row in self.fresh], pa.string())
                for n, name in enumerate(("name", "stamp", "sha256"))
            }
            stale = {"name": pa.array(self.stale, pa.string())}
            database.arrow(
                "staging/remember_files",
                frames={"stale": pa.table(stale), "fresh": pa.table(fresh)},
            )


def survey(
    database: Database,
    plan: ColumnPlan,
    files: list[File],
    known: Sequence[Snapshot],
    is_pull: bool,
) -> Survey:
    found, signature, today = Survey(), plan.signature, date.today()
    hashes = _hashes(database, files, found)
    newest = {each["name"]: each for each in known}
    kept = {each["name"]: each for each in known if each["is_kept"]}
    by_hash: dict[str, list[Snapshot]] = defaultdict(list)
    for each in known:
        by_hash[each["sha256"]].append(each)
    reread: set[int] = set()
    for file in files:
        if (sha256 := hashes.get(file.name)) is None:
            continue
        last = newest.get(file.name)
        is_same = last and last["sha256"] == sha256 and not _is_outdated(last, signature)
        # A pull gives today's rows, so it loads even if it equals an older or a withdrawn one.
        if is_pull and not (last and is_same and last["is_live"] and last["named_day"] == today):
            found.pending.append(Pending(file, sha256, today, is_pull=True))
            continue
        if is_same:
            found.unchanged += 1
            continue
        day = date_in_name(file.name)
        copies = [
            each
            for each in by_hash[sha256]
            if each["is_withdrawn"]
            or each is last
            or (each["name"] != file.name and not _is_restatement(plan, day, each["named_day"]))
        ]
        # Through a copy, a snapshot can be read again even if its own file has moved.
        outdated = [
            each
            for each in copies
            if each["is_live"] and _is_outdated(each, signature) and each["snapshot"] not in reread
            and (each["name"] == file.name or hashes.get(each["name"]) != sha256)
        ]  # fmt: skip
        if outdated:
            previous = outdated[-1]
            reread.add(previous["snapshot"])
            found.pending.append(
                Pending(file, sha256, previous["named_day"], previous, is_reread=True)
            )
        elif copies:
            found.unchanged += 1
        else:
            found.pending.append(Pending(file, sha256, day, kept.get(file.name)))
            queued = {"name": file.name, "named_day": day, "is_live": False, "is_withdrawn": False}
            by_hash[sha256].append(queued)
    return found


def _is_outdated(snapshot: Snapshot, signature: str) -> bool:
    """Whether reading it again would give other rows: by new settings, or as their day has come."""
    return snapshot["reading"] != signature or (snapshot["due_on"] or date.max) <= date.today()


def _is_restatement(plan: ColumnPlan, day: date | None, other_day: date | None) -> bool:
    """Whether the same bytes under another date are a new snapshot, and not a mere copy."""
    columns = plan.config.columns
    can_matter = bool(columns.id) or not columns.date or mode_of(plan.config) == "full"
    return can_matter and None not in (day, other_day) and day != other_day


def _hashes(database: Database, files: list[File], found: Survey) -> dict[str, str]:
    remembered = {row["name"]: row for row in database.arrow("staging/files").to_pylist()}
    hashes = {}
    for file in files:
        if file.stamp and remembered.get(file.name, {}).get("stamp") == file.stamp:
            hashes[file.name] = remembered.pop(file.name)["sha256"]
            continue
        try:
            with reading_faults():
                hashes[file.name] = file.sha256()
        except DataError as error:
            found.failures.append(SetAside.of(file, "", error))
        else:
            if file.stamp:
                found.fresh.append((file.name, file.stamp, hashes[file.name]))
    found.stale = list(remembered)
    return hashes

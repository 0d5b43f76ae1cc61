"""Whether new snapshots can stand beside the others without counting anything twice or amiss."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from fftree.config.codes import fold
from fftree.warehouse.database import Database
from fftree.warehouse.pending import Pending
from fftree.warehouse.version_resolution import Refusal, Snapshot, mode_of

_MODES = (
    'Set columns.id; or set source.mode to "full" if an extract replaces the days it covers, '
    'or to "increment" if every file holds other applications.'
)


def join_lineages(
    database: Database, loaded: Mapping[int, Pending], known: Sequence[Snapshot]
) -> None:
    """Let a changed file replace its earlier self, where it corrects or extends that.

    Otherwise the name is only being used again, for another night's rows, and both count.
    """
    config, mode = database.config, mode_of(database.config)
    pairs = {
        number: each.previous["snapshot"]
        for number, each in loaded.items()
        if each.previous and not each.is_reread
    }
    replacing = {number for number in pairs if loaded[number].named_day and not config.source.query}
    in_doubt = {number: pairs[number] for number in pairs.keys() - replacing}
    if in_doubt and config.columns.date and (mode == "full" or not config.columns.id):
        narrower = database.arrow("checks/uncovered_days", frames=_frames(in_doubt))["later"]
        # A file of outcomes covers no days, and so replaces nothing.
        dated = {each["snapshot"] for each in known if each["last_day"]}
        alike = set(in_doubt) if mode == "full" else _recurring(database, in_doubt)
        shifted = alike.intersection(narrower.to_pylist())
        replacing |= {number for number in alike - shifted if pairs[number] in dated}
        if shifted and mode != "full":
            cause = f"it repeats most rows of its earlier version, but not all its days. {_MODES}"
            raise Refusal(dict.fromkeys(shifted, cause))
    elif in_doubt and not config.columns.id and mode != "increment":
        replacing |= set(in_doubt) if mode == "full" else _recurring(database, in_doubt)
    if replacing:
        database.arrow("staging/join_lineages", frames=_frames({n: pairs[n] for n in replacing}))


def absorb(database: Database, live: pa.Table, change: int) -> bool:
    """Retire each extract that the next one repeats or updates in full. False if none could be."""
    if not database.config.columns.date:
        return False  # The earliest extract to list an application gives it its day.
    extracts = live.filter(pc.and_(live["has_ids"], live["last_day"].is_valid()))
    extracts = extracts.sort_by([("order_day", "ascending"), ("run", "ascending")])
    is_new = pc.equal(extracts["run"], change)
    pairs = {
        later["snapshot"]: earlier["snapshot"]
        for earlier, later in pairwise(
            extracts[max(pc.index(is_new, True).as_py() - 1, 0) :].to_pylist()
        )
        if later["run"] == change
        and (earlier["run"] < change or _are_dated_apart(earlier, later))
        and later["first_day"] <= earlier["first_day"]
        and later["last_day"] >= earlier["last_day"]
        and later["reported_on"] >= earlier["reported_on"]
    }
    is_full = mode_of(database.config) == "full"
    if pairs and is_full:
        for number in database.arrow("checks/uncovered_days", frames=_frames(pairs))[
            "later"
        ].to_pylist():
            del pairs[number]
    if pairs:
        database.arrow("staging/absorb", {"change": change, "is_full": is_full}, _frames(pairs))
    return bool(pairs)


def _are_dated_apart(one: Snapshot, other: Snapshot) -> bool:
    days = one["named_day"], other["named_day"]
    return None not in days and days[0] != days[1]


def refuse_double_counts(database: Database, live: pa.Table, change: int) -> None:
    config, mode = database.config, mode_of(database.config)
    if mode == "increment" or all(live["has_ids"].to_pylist()):
        return
    causes = {}
    for row in database.arrow(
        "checks/overlaps", {"change": change, "is_full": mode == "full"}
    ).to_pylist():
        fix = "Give the files different dates in their names." if mode == "full" else _MODES
        causes[row["snapshot"]] = (
            f"it covers {row['day']}, as {row['other']} does, so its rows could be counted twice. "
            f"{fix}"
        )
    if not config.columns.date and not config.columns.id:
        # Without dates in the rows, only the rows themselves can show an overlap.
        dated = live.select(["last_day", "snapshot", "name", "run"]).drop_null()
        ordered = dated.sort_by("last_day").to_pylist()
        pairs = {b["snapshot"]: a for a, b in pairwise(ordered) if b["run"] == change}
        for number in _recurring(database, {n: each["snapshot"] for n, each in pairs.items()}):
            causes[number] = (
                f"it repeats most rows of {pairs[number]['name']}. Set columns.id or columns.date, "
                'or set source.mode to "increment" if these are other applications.'
            )
    if causes:
        raise Refusal(causes)


def refuse_misreadings(database: Database, loaded: Mapping[int, Pending], change: int) -> None:
    """Refuse where a guess about how files are written would set equal values apart."""
    shares: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    labels: dict[tuple[str, str], list[tuple[str, int, bool]]] = defaultdict(list)
    for row in database.arrow("checks/doubtful_cells", {"change": change}).to_pylist():
        if row["spelling"]:
            outline = re.sub(r"[^\x00-\x7f]+", "?", row["spelling"]).lower()
            entry = (fold(row["spelling"]), row["snapshot"], row["is_encoding_guessed"])
            labels[row["column_key"], outline].append(entry)
        else:
            shares[row["column_key"]][row["kind"]].add(row["snapshot"])
    causes: dict[int, str] = {}
    for column, kinds in shares.items():
        if len(kinds) > 1 and database.config.source.percent is None:
            cause = (
                f"column {column!r} has shares both with a % sign and as fractions. Set "
                'source.percent to "fraction" if 45% is 0.45, or to "points" if it is 45.'
            )
            causes |= dict.fromkeys(kinds["percent"] & loaded.keys() or kinds["fraction"], cause)
    for (column, _), entries in labels.items():
        guessed = {snapshot for _, snapshot, is_guessed in entries if is_guessed}
        if guessed and len({key for key, _, _ in entries}) > 1:
            cause = (
                f"labels in column {column!r} differ only in accented letters, and not every file "
                'is UTF-8. Set source.encoding, such as "cp1252" or "cp1250".'
            )
            causes |= dict.fromkeys(
                guessed & loaded.keys() or {entry[1] for entry in entries}, cause
            )
    if causes := {number: cause for number, cause in causes.items() if number in loaded}:
        raise Refusal(causes)


def _frames(pairs: Mapping[int, int]) -> dict[str, pa.Table]:
    later, earlier = (pa.array(list(side), pa.int32()) for side in (pairs, pairs.values()))
    return {"pairs": pa.table({"later": later, "earlier": earlier})}


def _recurring(database: Database, pairs: Mapping[int, int]) -> set[int]:
    """The later snapshots that hold at least half of the earlier one's rows."""
    shares = database.arrow("checks/recurrence", frames=_frames(pairs)).to_pylist()
    return {row["later"] for row in shares if row["share"] >= 0.5}

"""How new snapshots relate to the others: which they replace, and which they would count twice."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fftree.config.codes import column_key
from fftree.sources.convert import MAX_GROUPS
from fftree.sources.dates import date_in_name
from fftree.warehouse import values
from fftree.warehouse.database import Database
from fftree.warehouse.pending import Pending
from fftree.warehouse.shared_rows import is_ordered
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
    replacing = {number for number in pairs if loaded[number].named_day}
    # A date in a folder's name alone does not tie a file such as latest.csv to one night.
    in_folders = {
        number: pairs[number]
        for number in replacing
        if not date_in_name(PurePosixPath(loaded[number].file.name).name)
    }
    if in_folders:
        replacing -= set(_on_pairs(database, "checks/sequels", in_folders)["later"].to_pylist())
    undated = {number: pairs[number] for number in pairs.keys() - replacing}
    if undated and config.columns.date and (mode == "full" or not config.columns.id):
        # A file of outcomes covers no days, and so replaces nothing.
        dated = {each["snapshot"] for each in known if each["last_day"]}
        recurring = set(undated) if mode == "full" else _recurring(database, undated)
        narrower = recurring & _leaving_out_days(database, undated)
        replacing |= {number for number in recurring - narrower if pairs[number] in dated}
        if narrower and mode != "full":
            cause = f"it repeats most rows of its earlier version, but not all its days. {_MODES}"
            raise Refusal(dict.fromkeys(narrower, cause))
    elif undated and not config.columns.id and mode != "increment":
        replacing |= set(undated) if mode == "full" else _recurring(database, undated)
    if replacing:
        _on_pairs(database, "staging/join_lineages", {n: pairs[n] for n in replacing})


def absorb(database: Database, live: pa.Table, change: int) -> None:
    """Retire each extract that the next one repeats or updates in full."""
    if not database.config.columns.date:
        return  # The earliest extract to list an application gives it its day.
    is_full = mode_of(database.config) == "full"
    extracts = live.filter(live["last_day"].is_valid())
    extracts = extracts.sort_by([("order_day", "ascending"), ("run", "ascending")])
    is_new = pc.equal(extracts["run"], change)
    pairs = {
        later["snapshot"]: earlier["snapshot"]
        for earlier, later in pairwise(
            extracts[max(pc.index(is_new, True).as_py() - 1, 0) :].to_pylist()
        )
        if later["run"] == change
        and is_ordered(earlier, later)
        and (
            (earlier["has_ids"] and later["has_ids"])
            or (is_full and earlier["chain"] == later["chain"])
        )
        and later["first_day"] <= earlier["first_day"]
        and later["last_day"] >= earlier["last_day"]
        and later["reported_on"] >= earlier["reported_on"]
    }
    for number in _leaving_out_days(database, pairs) if pairs and is_full else ():
        del pairs[number]
    if pairs:
        _on_pairs(database, "staging/absorb", pairs, change=change, is_full=is_full)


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


def refuse_mixed_shares(database: Database, loaded: Collection[int], change: int) -> None:
    """Refuse where equal shares would be read as different numbers, such as 45% and 0.45."""
    if database.config.source.percent:
        return
    for row in database.arrow("checks/share_forms", {"change": change}).to_pylist():
        for snapshots in row["with_sign"], row["as_fraction"]:
            if new := set(snapshots).intersection(loaded):
                cause = (
                    f"column {row['column_key']!r} has shares both with a % sign and as fractions. "
                    'Set source.percent to "fraction" if 45% is 0.45, or to "points" if it is 45.'
                )
                raise Refusal(dict.fromkeys(new, cause))


def refuse_surplus_groups(database: Database, loaded: Collection[int], change: int) -> None:
    """Refuse the snapshot whose labels take an attribute past the limit of groups."""
    config = database.config
    columns = {name: column_key(column) for name, column in config.attribute_columns.items()}
    parameters = {"change": change, "columns": list(columns.values())}
    labels = database.arrow("checks/first_labels", parameters).to_pylist()
    for attribute, column in columns.items():
        rules, groups = config.sensitive[attribute], set()
        for label in labels:
            if label["column_key"] == column and not rules.bands:
                groups.add(values.group_key(rules, label["spelling"]))
                if len(groups - {""}) > MAX_GROUPS and label["snapshot"] in loaded:
                    cause = (
                        f"with it, sensitive.{attribute} has more than the limit of {MAX_GROUPS} "
                        "groups. Correct its labels, or join them with `bands` or `groups`."
                    )
                    raise Refusal({label["snapshot"]: cause})


def _on_pairs(database: Database, name: str, pairs: Mapping[int, int], **more: Any) -> pa.Table:
    """Run a statement on pairs of snapshots, given as the earlier one by the later."""
    sides = {"later": list(pairs), "earlier": list(pairs.values())}
    table = pa.table({side: pa.array(numbers, pa.int32()) for side, numbers in sides.items()})
    return database.arrow(name, sides | more, {"pairs": table})


def _leaving_out_days(database: Database, pairs: Mapping[int, int]) -> set[int]:
    """The later snapshots that leave out a day that the earlier one covers."""
    return set(_on_pairs(database, "checks/uncovered_days", pairs)["later"].to_pylist())


def _recurring(database: Database, pairs: Mapping[int, int]) -> set[int]:
    """The later snapshots that hold at least half of the earlier one's rows."""
    shares = _on_pairs(database, "checks/recurrence", pairs).to_pylist()
    return {row["later"] for row in shares if row["share"] >= 0.5}

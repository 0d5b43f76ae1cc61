"""Stores only what an extract changed: the rows that it repeats are shared with the one before.

Snapshots that share rows form a chain. Each still has all its rows, as `rows_of` gives them, so
sharing changes the cost of a history and not its meaning.
"""

from fftree.warehouse.database import Database
from fftree.warehouse.version_resolution import Snapshot, mode_of

_FEEDS = 20  # chains to try, newest first: enough for an extract a night from each of 20 systems
_LEAST_OVERLAP = 0.5  # below it, most of a chain's rows would end and a new chain costs as little


def share_repeated_rows(database: Database, first: int) -> None:
    """Join each snapshot from number `first` on to the chain whose last one it repeats."""
    if not database.config.columns.date:
        return  # Each file gives its rows a day of its own.
    # Identical rows without ids are different applications, unless one extract replaces the other.
    are_repeats = bool(database.config.columns.id) or mode_of(database.config) == "full"
    chains: dict[int, Snapshot] = {}  # the last snapshot of each, the newest last
    for later in database.arrow("staging/sketches", {"first": first, "count": _FEEDS}).to_pylist():
        later["sketch"] = set(later["sketch"])
        overlaps = {
            chain: _overlap(earlier["sketch"], later["sketch"])
            for chain, earlier in list(chains.items())[-_FEEDS:][::-1]
            if later["snapshot"] >= first
            and (are_repeats or earlier["lineage"] == later["lineage"])
            and _can_follow(earlier, later)
        }
        chain = later["chain"]
        if max(overlaps.values(), default=0) >= _LEAST_OVERLAP:
            chain = max(overlaps, key=overlaps.__getitem__)
            link = {"previous": chains.pop(chain)["snapshot"], "snapshot": later["snapshot"]}
            database.arrow("staging/extend_chain", {"chain": chain, **link})
        chains[chain] = later


def is_ordered(earlier: Snapshot, later: Snapshot) -> bool:
    """Whether `later` is known to be newer. Files of one run need different dates for that."""
    has_dates = None not in (earlier["named_day"], later["named_day"])
    is_after = (earlier["order_day"], earlier["run"]) < (later["order_day"], later["run"])
    return is_after and (earlier["run"] != later["run"] or has_dates)


def _can_follow(earlier: Snapshot, later: Snapshot) -> bool:
    is_alike = all(earlier[key] == later[key] for key in ("reading", "is_outcomes"))
    return is_alike and is_ordered(earlier, later)


def _overlap(one: set[int], other: set[int]) -> float:
    """The Jaccard index of two snapshots' keys, from their lowest ones (Broder 1997)."""
    if one.isdisjoint(other):
        return 0
    lowest = sorted(one | other)[: max(len(one), len(other))]
    return len((one & other).intersection(lowest)) / len(lowest)

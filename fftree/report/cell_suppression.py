"""Cell suppression: which cells of a table of people to withhold.

A cell with 1 to 10 people is withheld. So is one more in every line of cells whose total would
give it away (complementary suppression), which may in turn call for one more in a crossing line,
and so on until no small cell can be solved for.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from fftree.privacy import SMALL_CELL, coarse
from fftree.stats.arrays import Flags


def is_small(people: ArrayLike) -> Flags:
    count = np.asarray(people, dtype=float)
    return (count > 0) & (count < SMALL_CELL)


def has_small(counts: ArrayLike) -> Flags:
    """For each row of a table of counts, whether any of them is small."""
    return np.asarray(is_small(counts).any(axis=1))


def lines_by(frame: pd.DataFrame, *keys: str) -> NDArray[np.intp]:
    """A number for each row, shared by the rows that agree in `keys` and so add up to a total."""
    if not keys:
        return np.zeros(len(frame), np.intp)
    return np.asarray(frame.groupby(list(keys), sort=False, dropna=False).ngroup(), np.intp)


def suppress(
    withheld: Flags,
    people: ArrayLike,
    lines: Sequence[NDArray[np.intp]],
    *,
    rate: ArrayLike = np.nan,
    cost: ArrayLike = 0,
    tables: NDArray[np.intp] | None = None,
    exact: Sequence[NDArray[np.intp]] = (),
) -> Flags:
    """`withheld`, and as few more cells as keep the totals of `lines` from revealing any.

    Each of `lines` gives every cell's line, or -1 where it is in none. A further cell is the one
    of least `cost`, then with the fewest people. `rate` is the share that the cells report.
    Where lines cross, `tables` says which cells to check against all `exact` lines at once:
    those that leave no rest. A combination of the others would be a false equation.
    """
    count = np.nan_to_num(np.asarray(people, dtype=float))
    events = count * np.asarray(rate, dtype=float)
    cheapest_first = np.lexsort((count, np.broadcast_to(cost, count.shape)))
    secret, withheld = withheld, withheld.copy()
    while True:
        before = withheld.sum()
        for line in lines:
            can_help = _is_revealing(line, withheld, count, events) & ~withheld & (count > 0)
            candidates = cheapest_first[can_help[cheapest_first]]
            _, first_of_line = np.unique(line[candidates], return_index=True)
            withheld[candidates[first_of_line]] = True
        if withheld.sum() == before and tables is not None:
            usable = cheapest_first[count[cheapest_first] > 0]
            for places in pd.Series(usable).groupby(tables[usable]).indices.values():
                cells = usable[places]
                if secret[cells].any():
                    crossing = [line[cells] for line in exact]
                    withheld[cells] |= _complementary_cell(crossing, withheld[cells], secret[cells])
        if withheld.sum() == before:
            return withheld


def _complementary_cell(lines: Sequence[NDArray[np.intp]], withheld: Flags, secret: Flags) -> Flags:
    """If totals in combination give a secret cell away: the first shown cell that this takes."""
    sums = np.vstack([line == np.unique(line[line >= 0])[:, None] for line in lines]).astype(float)
    # Row i: the combination of totals that comes closest to isolating the i-th withheld cell.
    combinations = np.linalg.pinv(sums[:, withheld], rtol=1e-9) @ sums
    is_solved = np.isclose(combinations[:, withheld].diagonal(), 1) & secret[withheld]
    is_used = ~np.isclose(combinations[is_solved][:1], 0, atol=1e-6).all(axis=0) & ~withheld
    return np.asarray(is_used & (is_used.cumsum() == 1))


def _is_revealing(
    line: NDArray[np.intp], withheld: Flags, count: NDArray[np.float64], events: NDArray[np.float64]
) -> Flags:
    """For each cell: whether its line's total, less the cells shown, gives a withheld one away."""
    slot = line + 1

    def in_line(values: ArrayLike) -> NDArray[np.float64]:
        return np.bincount(slot, np.where(withheld & (count > 0), values, 0))[slot].astype(float)

    cells, people, hits = in_line(1), in_line(count), in_line(events)
    # A few people who all fared alike, or one person in each cell, are told apart by their sum.
    is_alike = np.isclose(hits, 0) | np.isclose(hits, people) | (people == cells)
    return np.asarray((line >= 0) & ((cells == 1) | (is_small(people) & is_alike)))


def rounded_counts(people: ArrayLike) -> NDArray[np.float64]:
    """Coarse counts, and NaN for small ones."""
    count = np.asarray(people, dtype=float)
    return np.where(is_small(np.abs(count)), np.nan, coarse(count))

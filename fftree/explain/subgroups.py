"""Searches half of the rows for where each group's gap is worst, and checks on the other half.

A subgroup scores z = (gap outside − gap inside) / √(sum of their variances). Since the half that
checks has played no part in the search, Bonferroni's correction need count only those checked.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fftree.config import MonitorConfig
from fftree.explain.conditions import ConditionWords
from fftree.explain.groups import GroupWeights, tenth
from fftree.results.audit import SUBGROUPS
from fftree.results.explanation import Unavailable
from fftree.rows import Rows
from fftree.stats.arrays import Flags, Floats, Indices, ignore_fp_errors
from fftree.stats.binning import BINS, MISSING_BIN, BinnedTable
from fftree.stats.cuts import Box, Cut, Ranges, covered, round_cutoff
from fftree.stats.estimates import MIN_GROUP, Counts, Difference

_FEWEST_IN_GROUP = 4 * MIN_GROUP  # inside and outside a subgroup, in both halves
# By judgement; they decide what is checked, and not what is confirmed.
_MOST_PER_GROUP = 3
_LEAST_Z = 3.5
_SECOND_CUT_Z = 2  # what a second condition must add
_SAME_PEOPLE = 0.5  # Jaccard's overlap


class _Subgroup(NamedTuple):
    z: float
    box: Box


def worst_subgroups(
    config: MonitorConfig, rows: Rows, references: Mapping[str, str]
) -> pd.DataFrame | Unavailable:
    """A subgroup is one or two conditions on features or segments."""
    segments = rows.segments.drop(columns=list(config.columns.features), errors="ignore")
    columns = pd.concat([rows.features, segments], axis="columns")
    table, members = BinnedTable(columns), GroupWeights.of(rows, references)
    if not members.compared(_FEWEST_IN_GROUP):
        return Unavailable(
            f"A search needs {_FEWEST_IN_GROUP} decisions or more in a group and in its reference."
        )
    words = ConditionWords(columns, config.surrogate.words)
    is_searched = tenth(rows) < 5
    found = []
    for place in members.compared(_FEWEST_IN_GROUP):
        own, other = members.weight(place), members.weight(members.references[place])
        layers = [own * rows.approved, own, other * rows.approved, other]
        for box in _search(table, layers, is_searched & (own + other > 0)):
            is_in = covered(box, table.values)
            inside, outside = (
                Counts(*(np.asarray(layer @ (side & ~is_searched)) for layer in layers))
                for side in (is_in, ~is_in)
            )
            if min(inside.n, inside.other_n, outside.n, outside.other_n) < MIN_GROUP:
                continue
            low, high = Difference(inside).interval()
            figures = {
                "people": inside.n,
                "reference_people": inside.other_n,
                "approval_rate": inside.hits / inside.n,
                "reference_rate": inside.other_hits / inside.other_n,
                "gap": Difference(inside).value,
                "low": low,
                "high": high,
                "gap_elsewhere": Difference(outside).value,
                "z": _worse_inside(inside, outside),
            }
            found.append(
                members.groups[place]._asdict()
                | {"rule": words.box(table, box)}
                | {name: round(float(value), 9) for name, value in figures.items()}
            )
    if not found:
        return SUBGROUPS.table()
    checked = pd.DataFrame(found)
    checked["is_confirmed"] = (checked["z"] > ndtri(1 - 0.05 / len(found))) & (checked["high"] < 0)
    checked = checked.sort_values(["is_confirmed", "gap"], ascending=[False, True])
    return SUBGROUPS.select(checked).reset_index(drop=True)


def _search(table: BinnedTable, layers: list[Floats], is_searched: Flags) -> Iterator[Box]:
    whole = np.array([layer @ is_searched for layer in layers])
    taken: list[Flags] = []
    for z, box in _best(table, layers, whole, (), is_searched)[:_MOST_PER_GROUP]:
        narrower = _best(table, layers, whole, box, is_searched)
        box = narrower[0].box if narrower and narrower[0].z >= z + _SECOND_CUT_Z else box
        is_in = covered(box, table.values)
        if all((is_in & known).sum() < _SAME_PEOPLE * (is_in | known).sum() for known in taken):
            taken.append(is_in)
            yield box


def _best(
    table: BinnedTable, layers: list[Floats], whole: Floats, box: Box, is_searched: Flags
) -> list[_Subgroup]:
    """Each column's best further cut of `box`, best first."""
    rows = np.flatnonzero(is_searched & covered(box, table.values))
    ranges = Ranges(table, np.tile(np.arange(BINS, dtype=np.float64), (len(table.columns), 1)))
    inside = Counts(*map(ranges.sums, table.histogram(layers, rows)))
    outside = Counts(*(whole[:, None, None] - inside))
    is_allowed = np.min([inside.n, inside.other_n, outside.n, outside.other_n], axis=0) >= MIN_GROUP
    is_allowed &= ranges.is_simple
    is_allowed[[cut.column for cut in box]] = False
    scores = np.where(
        is_allowed & (Difference(inside).value < 0), _worse_inside(inside, outside), 0
    )
    return sorted(
        (
            _Subgroup(own.max(), (*box, _cut(table, column, ranges.bins(column, own.argmax()))))
            for column, own in enumerate(scores)
            if own.max() >= _LEAST_Z
        ),
        key=lambda subgroup: -subgroup.z,
    )


def _cut(table: BinnedTable, place: int, bins: Indices) -> Cut:
    column = table.columns[place]
    if bins[0] == MISSING_BIN:
        return Cut(place, bins=(), missing=True)
    if column.categories is not None:
        return Cut(place, bins=(int(bins[0]),))
    is_upper = bool(bins[0] > 0)
    below = bins[0] - 1 if is_upper else bins[-1]
    if np.isinf(column.edges[below + 1]):
        return Cut(place)  # every value that is given
    # The roundest number between the two bins' typical values.
    edge = round_cutoff(column.typical[below : below + 2], np.zeros(1), upper_tail=is_upper)
    return Cut(place, low=edge) if is_upper else Cut(place, high=edge)


@ignore_fp_errors
def _worse_inside(inside: Counts, outside: Counts) -> Floats:
    """By how many standard errors the gap inside lies below both that outside and the overall one.

    The gap outside can mislead by itself, where it pools unlike applicants.
    """
    whole = Counts(*(one + other for one, other in zip(inside, outside, strict=True)))
    gap, own = Difference(inside).value, Difference(inside).variance()
    against_outside = (Difference(outside).value - gap) / np.sqrt(
        own + Difference(outside).variance()
    )
    nested = np.maximum(own - Difference(whole).variance(), own / 4)
    return np.asarray(
        np.minimum(against_outside, (Difference(whole).value - gap) / np.sqrt(nested))
    )

"""Searches half of the rows for where each group's gap is worst, and checks on the other half."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fftree.config import MonitorConfig
from fftree.explain.conditions import Wording
from fftree.explain.groups import Members, gap_variance, tenth
from fftree.metrics.registry import MIN_GROUP
from fftree.rows import Rows
from fftree.stats.binning import BINS, MISSING_BIN, Table
from fftree.stats.cuts import Box, Cut, covered, round_cutoff
from fftree.stats.estimates import Counts, Difference, Flags, Floats, ignore_fp_errors

SUBGROUP_COLUMNS = [
    *("attribute", "group", "reference", "rule", "people", "reference_people", "approval_rate"),
    *("reference_rate", "gap", "low", "high", "gap_elsewhere", "is_confirmed"),
]
FEWEST_IN_GROUP = 4 * MIN_GROUP  # inside and outside a subgroup, in both halves
_MOST_PER_GROUP = 3
_LEAST_Z = 3.5  # on the searched half, for a subgroup to be worth a check
_SECOND_CUT_Z = 2  # what a second condition must add
_SAME_PEOPLE = 0.5

# The sets of bins that a cut may take: each lower tail, each upper tail, and each single bin.
_LOWER = np.tril(np.ones((MISSING_BIN, BINS)))
_SETS = np.vstack([_LOWER, np.r_[np.ones(MISSING_BIN), 0] - _LOWER, np.eye(BINS)])
_IS_SINGLE = np.arange(len(_SETS)) >= 2 * MISSING_BIN


class _Subgroup(NamedTuple):
    z: float
    box: Box


def worst_subgroups(
    config: MonitorConfig, rows: Rows, references: Mapping[str, str]
) -> list[dict[str, Any]] | None:
    """The rows of `Audit.subgroups`, or None where no group is large enough to search.

    A subgroup is one or two conditions on features or segments.
    """
    segments = rows.segments.drop(columns=list(config.columns.features), errors="ignore")
    columns = pd.concat([rows.features, segments], axis="columns")
    table, members = Table(columns), Members.of(config, rows, references)
    if not members.compared(FEWEST_IN_GROUP):
        return None
    wording = Wording(columns, config.surrogate.words)
    is_searched = tenth(rows) < 5
    found: list[dict[str, Any]] = []
    for place in members.compared(FEWEST_IN_GROUP):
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
                | {"rule": wording.box(table, box)}
                | {name: round(float(value), 9) for name, value in figures.items()}
            )
    for subgroup in found:
        is_worse = subgroup.pop("z") > ndtri(1 - 0.05 / len(found))
        subgroup["is_confirmed"] = bool(is_worse and subgroup["high"] < 0)
    return sorted(found, key=lambda subgroup: (not subgroup["is_confirmed"], subgroup["gap"]))


def _search(table: Table, layers: list[Floats], is_searched: Flags) -> Iterator[Box]:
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
    table: Table, layers: list[Floats], whole: Floats, box: Box, is_searched: Flags
) -> list[_Subgroup]:
    """Each column's best further cut of `box`, best first."""
    rows = np.flatnonzero(is_searched & covered(box, table.values))
    inside = Counts(*(table.histogram(layers, rows) @ _SETS.T))
    outside = Counts(*(whole[:, None, None] - inside))
    is_allowed = np.min([inside.n, inside.other_n, outside.n, outside.other_n], axis=0) >= MIN_GROUP
    is_allowed[:, :-1] &= table.is_numeric[:, None] != _IS_SINGLE[:-1]
    is_allowed[[cut.column for cut in box]] = False
    scores = np.where(
        is_allowed & (Difference(inside).value < 0), _worse_inside(inside, outside), 0
    )
    return sorted(
        (
            _Subgroup(own.max(), (*box, _cut(table, column, int(own.argmax()))))
            for column, own in enumerate(scores)
            if own.max() >= _LEAST_Z
        ),
        key=lambda subgroup: -subgroup.z,
    )


def _cut(table: Table, place: int, pick: int) -> Cut:
    if pick == len(_SETS) - 1:
        return Cut(place, bins=(), missing=True)
    if _IS_SINGLE[pick]:
        return Cut(place, bins=(pick - 2 * MISSING_BIN,))
    is_upper, last = divmod(pick, MISSING_BIN)
    column = table.columns[place]
    if np.isinf(column.edges[last + 1]):
        return Cut(place)  # every value that is given
    # The roundest number between the two bins' typical values.
    around = column.typical[last : last + 2]
    edge = round_cutoff(around, np.zeros(1), upper_tail=bool(is_upper))
    return Cut(place, low=edge) if is_upper else Cut(place, high=edge)


@ignore_fp_errors
def _worse_inside(inside: Counts, outside: Counts) -> Floats:
    """By how many standard errors the gap inside lies below both that outside and the overall one.

    The gap outside can mislead by itself, where it pools unlike applicants.
    """
    whole = Counts(*(one + other for one, other in zip(inside, outside, strict=True)))
    gap, own = Difference(inside).value, gap_variance(inside)
    against_outside = (Difference(outside).value - gap) / np.sqrt(own + gap_variance(outside))
    nested = np.maximum(own - gap_variance(whole), own / 4)
    return np.asarray(
        np.minimum(against_outside, (Difference(whole).value - gap) / np.sqrt(nested))
    )

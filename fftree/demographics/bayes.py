"""Bayesian Improved Surname Geocoding (Elliott et al., 2009), and with first names (BIFSG):

    P(race | surname, area, first name)
        ∝ P(race | surname) × P(area | race) × P(first name | race)

It takes the three to be independent within a race. Sex is P(sex | first name).
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fftree.config.data import MATCHES
from fftree.demographics.tables import NO_ROW, table

_FULL, _WITHOUT_FIRST_NAME, _NO_NAME, _NO_AREA = map(np.int8, range(len(MATCHES)))


class GroupEstimate(NamedTuple):
    probabilities: NDArray[np.float32]  # people by groups; NaN for those without an estimate
    matches: NDArray[np.int8]  # positions in MATCHES


def race(surnames: pa.Array, zips: pa.Array, first_names: pa.Array | None = None) -> GroupEstimate:
    by_surname, by_area = table("surnames"), table("areas")
    rows = by_surname.rows_of_surnames(surnames)
    joint = by_surname.shares.take(rows, axis=0)
    joint *= by_area.shares.take(by_area.rows_of_zips(zips), axis=0)
    totals = _totals(joint)
    matches = np.where(totals > 0, _FULL, np.where(rows == NO_ROW, _NO_NAME, _NO_AREA))
    if first_names is not None:
        by_first = table("first_names")
        refined = by_first.shares.take(by_first.rows_of_first_names(first_names), axis=0)
        refined *= joint
        refined_totals = _totals(refined)
        # A first name that is not listed, or that no possible race has, says nothing.
        silent = np.flatnonzero(~(refined_totals > 0) & (totals > 0))
        refined[silent], refined_totals[silent] = joint[silent], totals[silent]
        matches[silent] = _WITHOUT_FIRST_NAME
        joint, totals = refined, refined_totals
    with np.errstate(invalid="ignore"):
        joint /= totals[:, None]
    return GroupEstimate(joint, matches)


def sex(first_names: pa.Array) -> GroupEstimate:
    by_name = table("sexes")
    rows = by_name.rows_of_first_names(first_names)
    matches = np.where(rows == NO_ROW, _NO_NAME, _FULL)
    return GroupEstimate(by_name.shares.take(rows, axis=0), matches)


def _totals(shares: NDArray[np.float32]) -> NDArray[np.float32]:
    """Row sums, added in one order on every machine, since stored values follow from them."""
    totals = shares[:, 0].copy()
    for column in shares.T[1:]:
        totals += column
    return totals

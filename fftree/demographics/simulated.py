"""Gives simulated applicants names, ZIP codes and birth dates. They describe no real person."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fftree.config.data import RACES, SEXES
from fftree.demographics.tables import NO_ROW, table

_RARE_SURNAMES = 0.1  # the share of the 2010 Census whose surname is too rare to be listed


def with_identities(book: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """`simulate`'s rows with `first_name`, `last_name`, `zip` and `date_of_birth`.

    Each is drawn from the tables by the row's race and sex, and independently of the others, just
    as the estimates assume. Some names are in no table, as in a real book.
    """
    rng = np.random.default_rng(seed)
    surnames, areas = table("surnames"), table("areas")
    by_surname = surnames.shares[:-1] * surnames.people[:, None]
    race = pd.Index(RACES).get_indexer(pd.Index(book["race"].astype("str")))
    nation = by_surname.sum(axis=0, dtype=np.float64)
    race = np.where(race < 0, rng.choice(len(RACES), len(book), p=nation / nation.sum()), race)
    sex = pd.Index(SEXES).get_indexer(pd.Index(book["sex"].astype("str"))).clip(0)

    last = surnames.keys.take(_draw(by_surname, race, rng))
    rare = pc.binary_join_element_wise(last, "QX", "")
    first = table("sexes").keys.take(_draw(_first_name_weights(), race * len(SEXES) + sex, rng))
    zips = pc.cast(areas.keys, pa.string()).take(_draw(areas.shares[:-1], race, rng))
    drawn = {
        "first_name": pc.ascii_title(first),
        "last_name": pc.ascii_title(pc.if_else(rng.random(len(book)) < _RARE_SURNAMES, rare, last)),
        "zip": pc.ascii_lpad(zips, 5, "0"),
    }
    # Two days from either birthday, since years of 365.25 days are up to a day off.
    days_old = (book["age"].to_numpy() * 365.25).astype(int) + rng.integers(2, 364, len(book))
    return book.assign(
        **{name: pd.array(cells, "str") for name, cells in drawn.items()},
        date_of_birth=book["decided_at"] - pd.to_timedelta(days_old, "D"),
    )


def _first_name_weights() -> NDArray[np.float32]:
    """For each name of the table of sexes: P(name | race) × P(sex | name), by race and then sex."""
    by_sex, by_race = table("sexes"), table("first_names")
    rows = by_race.rows_of_first_names(by_sex.keys)
    births = np.where(rows == NO_ROW, by_sex.people, 0)
    unlisted = np.outer(births / births.sum(), 1 - by_race.shares[:-1].sum(axis=0))
    shares = np.where((rows == NO_ROW)[:, None], unlisted, by_race.shares[rows])
    return np.asarray(shares[:, :, None] * by_sex.shares[:-1, None, :]).reshape(len(rows), -1)


def _draw(
    weights: NDArray[np.floating], columns: NDArray[np.intp], rng: np.random.Generator
) -> NDArray[np.intp]:
    """For each person a row of `weights`, by the weights in that person's column."""
    rows = np.zeros(len(columns), np.intp)
    for column in np.unique(columns):
        chances, is_here = weights[:, column].astype(np.float64), columns == column
        rows[is_here] = rng.choice(len(chances), is_here.sum(), p=chances / chances.sum())
    return rows

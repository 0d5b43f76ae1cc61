"""Builds the tables in data/ from the public files that its README names.

Usage: python -m fftree.demographics.build FOLDER
"""

import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fftree.config.data import RACES, SEXES

_PERCENTS = ["pctwhite", "pctblack", "pcthispanic", "pctapi", "pctaian", "pct2prace"]
_ADULTS = ["white", "black", "hispanic", "api", "aian", "mult"]


def surnames(path: Path) -> pa.Table:
    """P(race | surname). Suppressed cells get equal shares of what the others leave of 1."""
    source = _read(path).query("name != 'ALL OTHER NAMES'")
    shares = source[_PERCENTS].replace("(S)", None).astype(float) / 100
    each = (1 - shares.sum(axis=1)).clip(lower=0) / shares.isna().sum(axis=1)
    return _table(source["name"], shares.mask(shares.isna(), each, axis=0), RACES, source["count"])


def areas(path: Path) -> pa.Table:
    """P(area | race)."""
    source = _read(path)
    adults = source[_ADULTS].astype(float)
    return _table(source["zcta"].astype("int32"), adults / adults.sum(), RACES)


def first_names(path: Path) -> pa.Table:
    """P(first name | race). What a race's column leaves of 1 are the names that are not listed."""
    source = _read(path)
    people = source[_PERCENTS].astype(float).mul(source["obs"].astype(int), axis=0)
    is_name = source["firstname"] != "ALL OTHER FIRST NAMES"
    return _table(source["firstname"][is_name], (people / people.sum())[is_name], RACES)


def sexes(path: Path) -> pa.Table:
    """P(sex | first name)."""
    source = _read(path)
    births = source[["count_female", "count_male"]].astype(int)
    total = births.sum(axis=1)
    return _table(source["first_name"].str.upper(), births.div(total, axis=0), SEXES, total)


def _read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)  # NULL and NAN are names


def _table(
    keys: pd.Series, shares: pd.DataFrame, groups: tuple[str, ...], people: pd.Series | None = None
) -> pa.Table:
    columns = {"key": keys.tolist()}
    columns |= zip(groups, shares.to_numpy("float32").T, strict=True)
    if people is not None:
        columns["people"] = pa.array(people.astype("int32"))
    return pa.table(columns)


def build(folder: Path) -> dict[str, pa.Table]:
    return {
        "surnames": surnames(folder / "census_surnames_2010.csv.gz"),
        "areas": areas(folder / "zcta_adults_2020.csv.gz"),
        "first_names": first_names(folder / "tzioumis_first_names.csv.gz"),
        "sexes": sexes(folder / "ssa_first_names_1930_2008.csv.gz"),
    }


if __name__ == "__main__":
    for name, table in build(Path(sys.argv[1])).items():
        target = Path(__file__).with_name("data") / f"{name}.parquet"
        repeating = [*RACES, *SEXES] if name == "surnames" else False
        pq.write_table(
            table, target, compression="zstd", compression_level=19, use_dictionary=repeating
        )

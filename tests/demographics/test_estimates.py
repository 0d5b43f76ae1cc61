"""The estimates agree with the CFPB's own output, however names and ZIP codes are written."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from benchmarks.demographics import gaps, stored
from fftree.config.data import RACES
from fftree.demographics import bayes, build, estimate_race, estimate_sex
from fftree.demographics.packing import pack, unpack
from fftree.demographics.simulated import with_identities
from fftree.demographics.tables import CensusTable, table
from fftree.simulate import simulate

CFPB_GROUPS = ["white", "black", "hispanic", "api", "aian", "mult_other"]


def race(surname, zip="10001", first_name=None):
    cells = [pd.Series([each]) for each in (surname, zip, first_name) if each is not None]
    return estimate_race(*cells).iloc[0]


def test_known_values():
    assert race("Garcia", "10001")["Hispanic"] == pytest.approx(0.9294, abs=5e-5)
    assert race("Washington", "27514")["Black"] == pytest.approx(0.8463, abs=5e-5)
    assert race("Smith", "02903")["White"] == pytest.approx(0.7334, abs=5e-5)


def test_the_cfpbs_test_output(shared_data, monkeypatch):
    """It gives the probabilities of each surname and area, but neither's name."""
    people = pd.read_csv(shared_data / "census" / "cfpb_test_proxied_final.csv")
    name, area, expected = (
        people[[f"{prefix}_pr_{group}" for group in CFPB_GROUPS]].to_numpy()
        for prefix in ("name", "zip18_geo", "zip18")
    )
    path = shared_data / "census" / "zcta_adults_2010.csv.gz"
    adults = pd.read_csv(path, index_col="zcta")[
        ["white", "black", "hispanic", "api", "aian", "mult"]
    ]
    by_area = adults.div(adults.sum(axis=1), axis=0).to_numpy()
    zips = adults.index[[np.nanargmin(np.abs(by_area - each) @ np.ones(6)) for each in area]]
    names = table("surnames").keys[: len(people)]
    surnames = CensusTable.of(pa.table({"key": names, **dict(zip(RACES, name.T, strict=True))}))
    tables = {"surnames": surnames, "areas": CensusTable.of(build.areas(path))}
    monkeypatch.setattr(bayes, "table", tables.get)
    found = estimate_race(names.to_pandas(), pd.Series(zips))
    assert found.shape == (100, 6)
    np.testing.assert_allclose(found, expected, atol=3.1e-5, rtol=0, equal_nan=False)


def test_the_shipped_tables_are_what_the_script_builds(shared_data):
    for name, built in build.build(shared_data / "census").items():
        assert CensusTable.of(built).keys == table(name).keys
        np.testing.assert_allclose(CensusTable.of(built).shares, table(name).shares, rtol=1e-6)


def test_a_first_name_multiplies_by_its_share_of_each_race(shared_data):
    names = pd.read_csv(shared_data / "census" / "tzioumis_first_names.csv.gz", index_col=0)
    columns = ["pctwhite", "pctblack", "pcthispanic", "pctapi", "pctaian", "pct2prace"]
    people = names[columns].mul(names["obs"], axis=0)
    joint = race("Smith") * (people.loc["TYRONE"] / people.sum()).to_numpy()
    np.testing.assert_allclose(
        race("Smith", first_name="Tyrone J."), joint / joint.sum(), atol=1e-6
    )
    for unlisted in ("Zzyzx", ""):
        assert race("Smith", first_name=unlisted).equals(race("Smith"))


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        (" smith, Jr.\u00a0", "SMITH"),
        ("J Smith III, Ph.D.", "SMITH"),
        ("O’Brien", "OBRIEN"),
        ("o brien", "OBRIEN"),
        ("De La Cruz", "DELACRUZ"),
        ("Muñoz", "MUNOZ"),
        ("Nguye\u0302\u0303n", "NGUYEN"),
        ("Sørensen2", "SORENSEN"),
        ("Garcia-Smith", "GARCIA"),
        ("Zzyzx – Smith", "SMITH"),
        (True, "TRUE"),
        ("Null", "NULL"),
        ("nan", "NAN"),
    ],
)
def test_surnames_as_people_write_them(written, plain):
    assert race(written).equals(race(plain)) and race(plain).sum() == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize(
    "zip", [2903, 2903.0, "2903", " 02903-1234", "029031234", 29031234, "2903.0"]
)
def test_zip_codes_as_people_write_them(zip):
    assert race("Smith", zip).equals(race("Smith", "02903"))


def test_without_a_match_there_is_no_estimate():
    people = pd.DataFrame(
        {
            "surname": ["Zzyzx", None, "", "李", "Lee", "Lee", "Lee", "Lee", "Lee"],
            "zip": [*["10001"] * 4, "00000", None, "SW1A 1AA", "9" * 30, "10001"],
        },
        index=list("abcdefghi"),
    )
    found = estimate_race(people["surname"].astype("category"), people["zip"])
    assert list(found) == list(RACES) and list(found.dropna(how="all").index) == ["i"]
    assert estimate_race(people["surname"][:0], people["zip"][:0]).shape == (0, 6)
    with pytest.raises(ValueError, match="indexes differ"):
        estimate_race(people["surname"], people["zip"][::-1])


def test_sex():
    found = estimate_sex(pd.Series(["mary ann", "José Luis", "Casey", "Zzyzx", None]))
    assert found["Female"][0] > 0.99 and found["Male"][1] > 0.99 and 0.3 < found["Male"][2] < 0.7
    assert found.isna().all(axis=1).tolist() == [False, False, False, True, True]


def test_what_is_stored_is_near_the_estimate_and_adds_up():
    shares = np.random.default_rng(0).dirichlet(np.full(6, 0.3), 1000).astype(np.float32)
    kept = unpack(pack(np.vstack([shares, np.full(6, np.nan, np.float32)])), 6).T
    assert np.abs(kept[:-1] - shares).max() < 0.07 and not kept[-1].any()
    np.testing.assert_allclose(kept[:-1].sum(axis=1), 1, atol=1e-12)
    # Warehouses hold such numbers, so their meaning must not change.
    assert unpack(np.array([9 + 12 * 16.0]), 2).ravel().tolist() == [0.36, 0.64]


def test_intervals_cover_the_true_gap():
    books, size = 60, 3000
    people = with_identities(simulate(days=200, per_day=1000))[: books * size]
    chance = np.where(people["race"] == "Black", 0.6, 0.8)
    approved = np.random.default_rng(0).random(len(people)) < chance
    packed = stored(people, ["last_name", "zip", "first_name"])
    parts = zip(np.split(packed, books), np.split(approved, books), strict=True)
    value, low, high = np.array([gaps(*part, [1, 0], 6)[0] for part in parts]).T
    assert np.mean((low < -0.2) & (high > -0.2)) >= 0.9
    assert value.mean() == pytest.approx(-0.2, abs=0.02)

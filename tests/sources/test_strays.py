"""Stray values move nothing, real tails stay, and distinct labels stay distinct."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from warehouse.lender import HEADER, Lender, applications

from fftree.errors import DataError
from fftree.warehouse import catalog, open_warehouse
from fftree.warehouse.catalog import Catalog
from fftree.warehouse.strays import Fences, stray_days


def loans(count=600):
    rng = np.random.default_rng(1)
    return applications(count).assign(
        score=rng.normal(700, 50, count).clip(300, 850).round(),
        apr=rng.normal(9, 1.5, count).round(2),
        age=rng.integers(18, 90, count),
        status="yes",
    )


def loaded(folder, frame, **columns):
    columns = {"features": ["income", "score"], "price": "apr", **columns}
    age = {"age": {"bands": [25, 62], "reference": "25-61"}}
    lender = Lender(folder, columns=columns, sensitive=age)
    frame.to_csv(lender.path("a.csv"), index=False)
    lender.ingest()
    return lender


def stray_cells(lender):
    with open_warehouse(lender.config) as warehouse:
        table = Catalog(warehouse, warehouse.state["last_change"]).stray_cells()
    return dict(zip(table["column"], table["cells"], strict=True))


@pytest.mark.parametrize("sample", [20_000, 300])
def test_strays_are_read_as_empty_cells_and_counted(tmp_path, monkeypatch, sample):
    monkeypatch.setattr(catalog, "_SAMPLE", sample)
    strays = {
        "apr": [9999, 99.99, -1, 650],
        "score": [9999] * 100 + [999, 0, 7200],
        "age": [-1, 0, 999],
        "income": [1e308, -1e308] * 20,
    }
    dirty, blank = (loans().astype(dict.fromkeys(strays, float)) for _ in range(2))
    for name, cells in strays.items():
        dirty.loc[: len(cells) - 1, name] = cells
        blank.loc[: len(cells) - 1, name] = np.nan
    dirty.loc[50, "apr"] = blank.loc[50, "apr"] = 0  # an offer, and no code
    lender, clean = loaded(tmp_path / "dirty", dirty), loaded(tmp_path / "blank", blank)
    assert lender.everything() == clean.everything()
    assert stray_cells(lender) == {name: len(cells) for name, cells in strays.items()}
    assert stray_cells(clean) == {}


def test_a_stated_range_replaces_the_inferred_one(tmp_path):
    frame = loans()
    frame.loc[:1, ["score", "apr"]] = [[72, 650], [860, 9]]
    lender = loaded(tmp_path, frame, ranges={"score": [300, 850], "apr": [0, 700]})
    assert stray_cells(lender) == {"score": 2}


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.lognormal(11, 1.5, 5000).round(),
        lambda rng: ((1 + rng.pareto(0.8, 5000)) * 1000).round(),
        lambda rng: rng.standard_t(2, 5000).round(1),
        lambda rng: rng.integers(1, 100, 5000),
        lambda rng: rng.choice([-1, 0, 1, 2, 3, 4, 200], 5000),
        lambda rng: rng.choice([0, 1], 5000) * rng.uniform(900, 1500, 5000),
        lambda rng: np.append(rng.uniform(1000, 1500, 4800), rng.uniform(2e5, 9e5, 200)),
    ],
    ids=["lognormal", "pareto", "signed", "percentile", "grades", "half-zero", "two-products"],
)
def test_real_values_stay(draw):
    for seed in range(5):
        values = draw(np.random.default_rng(seed)).astype(float)
        assert not Fences.of(values, may_zero_be_a_code=True).are_strays(values).any()


@pytest.mark.parametrize(
    ("bulk", "others", "are_strays"),
    [
        ("D", {"2028-06-01": 1, "2015-03-01": 2, "2030-01-01": 1}, True),
        ("D", {"2026-03-01": 50}, False),  # the feed is back
        ("D", {"2026-01-20": 1}, False),
        ("YS", {"2026-01-01": 1}, False),
    ],
)
def test_a_few_rows_far_from_all_other_days_are_strays(bulk, others, are_strays):
    rows = pd.Series(500, pd.date_range("2022-01-01", "2025-12-31", freq=bulk))
    rows = pd.concat([rows, pd.Series(others).rename(pd.Timestamp)]).sort_index()
    found = rows.index[stray_days(rows.index.to_numpy(), rows.to_numpy())]
    assert list(found.strftime("%F")) == (sorted(others) if are_strays else [])


def test_the_rows_of_a_stray_day_are_named(tmp_path):
    frame = loans()
    frame.loc[7, "day"] = pd.Timestamp("2026-01-01")
    with open_warehouse(loaded(tmp_path, frame).config) as warehouse:
        named = Catalog(warehouse, warehouse.state["last_change"]).lines_on
        assert named([date(2026, 1, 1)]).to_numpy().tolist() == [["a.csv", 9, frame["day"][7]]]
        assert named([]).empty


def test_segments_that_look_alike_stay_apart(tmp_path):
    lender = Lender(tmp_path, columns={"segments": ["branch"]})
    branches = ["NA", "1.1", "1.10", "1", "01", "7", "7.0", "."]
    rows = [f"{n},2025-01-05,yes,White,1,{each}" for n, each in enumerate(branches)]
    lender.load("a.csv", *rows, header=HEADER + ",branch")
    lender.load("b.csv", "8,2025-01-06,yes,White,1,007", header=HEADER + ",branch")
    assert list(lender.column("segments:branch").values()) == [*branches[:6], "7", None, "7"]
    assert lender.column("segments:branch", where={"branch": ["1.10"]}) == {"2": "1.10"}


def test_groups_that_look_alike_are_refused_until_they_are_listed(tmp_path):
    lender = Lender(tmp_path)
    rows = [f"{n},2025-01-05,yes,{each},1" for n, each in enumerate(["White", "1", "01", "."])]
    with pytest.raises(DataError, match=r"sensitive\.race\.groups"):
        lender.load("a.csv", *rows)
    lender.change(sensitive={"race": {"groups": {"Asian": [1]}}}).ingest()
    assert lender.counts() == {"Asian": (2, 0), "Unknown": (1, 0), "White": (1, 0)}


def test_an_open_band_falls_in_the_band_that_follows_its_end(tmp_path):
    lender = Lender(tmp_path, sensitive={"age": {"bands": [25, 75], "reference": "25-74"}})
    rows = [f"{n},2025-01-05,yes,White,1,{age}" for n, age in enumerate([">74", "74+", "<25"])]
    lender.load("a.csv", *rows, header=HEADER + ",age")
    assert list(lender.column("groups:age").values()) == ["75+", "Unknown", "<25"]

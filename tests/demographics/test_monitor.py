"""A lender with names and no race gets a report, and none of the names is kept."""

import json
import re
import tomllib
from datetime import date

import duckdb
import pandas as pd
import pytest
from warehouse.lender import Lender

from fftree import Monitor
from fftree.config import parse_config
from fftree.demographics import estimate_race
from fftree.demographics.simulated import with_identities
from fftree.draft import write_draft
from fftree.simulate import Penalty, simulate
from fftree.steps.cautions import cautions

HEADER = "id,day,status,income,first,last,zip,born"
ESTIMATED = {
    "race": {"surname": "last", "zip": "zip", "first_name": "first"},
    "sex": {"first_name": "first", "reference": "Male"},
    "age": {"birth_date": "born", "bands": [25, 62], "reference": "25-61"},
}


def lender_of(folder, people, **changes):
    """`people` are the last four cells of each row."""
    lender = Lender(folder, sensitive=ESTIMATED, **changes)
    lines = [f"{n:02},2025-03-10,yes,1,{cells}" for n, cells in enumerate(people)]
    assert not lender.load("a.csv", *lines, header=HEADER).failures
    return lender


@pytest.mark.parametrize(
    ("dates", "source"),
    [
        (["1963-03-10", "1963-03-11", "2000-03-11", "1940-01-15"], {}),
        (["03/10/63", "03/11/63", "03/11/00", "01/15/40"], {}),
        (["10.03.1963", "11.03.1963", "11.03.2000", "15.01.1940"], {"date_format": "%Y-%m-%d"}),
        (["23080", "23081", "36596", "14625"], {}),
        (["1963-03-10T00:00Z", "1963-03-11T00:00Z", "2000-03-11T00:00Z", "1940-01-15T00:00Z"],
         {"timezone": "America/Chicago"}),
    ],
)  # fmt: skip
def test_age_is_that_on_the_day_of_the_decision(tmp_path, dates, source):
    people = [f"Ann,Lee,10001,{born}" for born in (*dates, "", "1900-01-01", "2055-01-01")]
    ages = lender_of(tmp_path, people, source=source).column("groups:age")
    assert list(ages.values()) == ["62+", "25-61", "<25", "62+", *["Unknown"] * 3]


def test_a_row_is_estimated_whole_or_not_at_all_and_counted(tmp_path):
    people = [
        "Maria,Garcia,10001",
        "Zzyzx,Null,2903",
        "Ann,Zzyzx,10001",
        "Ann,Test,10001",
        "Ann,Lee,0",
    ]
    lender = lender_of(
        tmp_path, [f"{each}," for each in people], columns={"missing": {"last": ["test"]}}
    )
    assert list(lender.column("probabilities:race:Unknown").values()) == [0, 0, 1, 1, 1]
    exact = estimate_race(*(pd.Series([each]) for each in ("Garcia", "10001", "Maria")))
    kept = lender.column("probabilities:race:Hispanic")["00"]
    assert kept == pytest.approx(exact["Hispanic"][0], abs=0.02) and kept != exact["Hispanic"][0]
    for options in ({}, {"where": {"income": ["1"]}}):
        matches = lender.quality(**options).matches.set_index("attribute")
        counts = ["people", "unmatched", "no_name", "no_area", "without_first_name"]
        assert matches[counts].to_numpy().tolist() == [[5, 3, 2, 1, 1], [5, 1, 1, 0, 0]]
    assert parse_config(lender.config.model_dump(mode="json"), tmp_path) == lender.config


def test_few_matches_are_warned_of(tmp_path):
    told = " ".join(lender_of(tmp_path, ["Ann,Lee,SW1A,"] * 12).view(cautions))
    assert "sensitive.race.zip" in told and "sensitive.sex" not in told


def test_people_of_like_estimates_are_stored_alike(tmp_path):
    """So neither a stored value nor a hash can be looked up to tell them apart."""
    people = ["Jose,Garcia,78521,1980-04-01", "Juan,Hernandez,78040,1981-02-27"]
    lender = lender_of(tmp_path, people, columns={"id": None})
    with duckdb.connect(lender.config.workspace / "warehouse.duckdb") as database:
        assert len(database.sql("select distinct * exclude (row_id) from versions").fetchall()) == 1


def test_from_an_export_with_names_to_a_report_that_has_none(tmp_path):
    start = date(2025, 1, 1)
    book = with_identities(simulate(start, 60, 60, events=[Penalty(start, "Hispanic", 0.5)]))
    export = book.drop(columns=["race", "sex", "age"]).astype({"date_of_birth": "str"})
    export.loc[::200, "decided_at"] = None  # rejected rows
    export.loc[1::200, "date_of_birth"] += " or so"
    export.to_csv(path := tmp_path / "export-2025-03-01.csv", index=False)
    path.write_text(path.read_text() + "A1,Wojciechowski,77449,1961-07-23\n")
    write_draft(path, tmp_path / "monitor.toml")
    drafted = tomllib.loads((tmp_path / "monitor.toml").read_text())["sensitive"]
    assert drafted["race"] == {
        "surname": "last_name", "zip": "zip", "first_name": "first_name", "reference": "White"
    }  # fmt: skip
    assert drafted["age"]["birth_date"] == "date_of_birth" and "first_name" in drafted["sex"]

    monitor = Monitor.from_toml(tmp_path / "monitor.toml")
    monitor.ingest()
    audit = monitor.audit(start, date(2025, 3, 1))
    findings = audit.measurement.findings
    assert set(findings["group"][findings["kind"] == "level"]) == {"Hispanic"}
    page = (audit.publication.folder / "index.html").read_text()
    assert re.search(r"\(BIFSG\)\.\s+Of about [\d,]+ decisions, (89|90|91)% matched", page)

    texts = [(tmp_path / "monitor.toml").read_text()]
    for file in monitor.config.workspace.rglob("*"):
        if file.suffix in (".csv", ".json", ".html"):
            texts.append(file.read_text())
    with duckdb.connect(monitor.config.workspace / "warehouse.duckdb") as database:
        for (name,) in database.sql("show tables").fetchall():
            texts.append(json.dumps(database.table(name).fetchall(), default=str))
    words = set(re.findall(r"(?<![\w.])[\w-]+", " ".join(texts).lower()))
    # Long names and ZIP codes with a leading zero cannot be the page's own words or amounts.
    private = {name.lower() for name in (*book["last_name"], *book["first_name"]) if len(name) > 8}
    private |= {zip for zip in book["zip"] if zip[0] == "0"} | {"wojciechowski", "1961-07-23"}
    private |= set(book["date_of_birth"].astype("str"))
    assert len(private) > 3000 and sorted(private & words) == []

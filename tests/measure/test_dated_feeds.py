"""Data findings on three public files of real, dated decisions."""

import pandas as pd
import pytest


@pytest.fixture
def data_findings(shared_data, loaded):
    def find(name, last, decision, favourable, attribute, reference, not_features):
        frame = pd.read_csv(shared_data / "dated" / name, dtype=str, keep_default_na=False)
        frame = frame[frame["date"] <= last].drop(columns=["row_id", *not_features])
        monitor = loaded(
            frame.assign(
                **{decision: (frame[decision] == favourable).map({True: "y", False: "n"})}
            ),
            columns={
                "date": "date",
                "features": list(frame.columns.drop(["date", decision, attribute])),
            },
            decision={"column": decision, "approved": ["y"], "denied": ["n"]},
            sensitive={"race": {"column": attribute, "reference": reference}},
        )
        return monitor.measure().findings.query("kind == 'data'")

    return find


@pytest.mark.slow
def test_kivas_countries_that_come_and_go_are_a_habit(data_findings):
    after = ["kiva_id", "funded_amount", "lender_count"]
    found = data_findings(
        "kiva_2014_2017.csv.gz", "2017-05-31", "status", "funded", "gender", "female", after
    )
    assert max(found["first_seen"].str[:4].value_counts(), default=0) <= 2
    assert "open" not in set(found["state"])


@pytest.mark.slow
def test_new_yorks_recoding_is_one_finding(data_findings):
    after = ["searched", "arstmade", "sumissue", "contrabn", "pf_hcuff"]
    found = data_findings(
        "nyc_sqf_2014_2016.csv.gz", "2015-03-31", "frisked", "N", "race", "White", after
    )
    (finding,) = found[found["since"].between("2014-06-01", "2014-11-30")].itertuples()
    assert (finding.since, finding.first_seen) == ("2014-07-01", "2014-07-01")
    assert "2014-10-01" <= finding.resolved_on <= "2014-10-14"
    assert "21 columns" in finding.summary  # the 22nd, pf_hcuff, follows the decision


@pytest.mark.slow
def test_new_orleans_week_of_collapse_is_found(data_findings):
    found = data_findings(
        "new_orleans_2011_2018.csv.gz", "2012-12-31", "arrested", "0", "race", "white", ["sex"]
    )
    (finding,) = found.query("metric == 'volume'").itertuples()
    assert (finding.first_seen, finding.state) == ("2012-08-29", "resolved")

"""Withholding in a period's metrics, checked by solving for the withheld cells."""

from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import null_space

from fftree.config import parse_config
from fftree.metrics.registry import Registry
from fftree.periods import Span
from fftree.report.cell_suppression import rounded_counts
from fftree.report.cells import MetricCells

SENSITIVE = {
    "race": {"reference": "White"},
    "sex": {"reference": "Male"},
    "both": {"intersection": ["race", "sex"]},
}
CONFIG = parse_config(
    {
        "name": "loans",
        "source": {"path": "*.csv"},
        "columns": {"features": ["score"]},
        "decision": {"column": "status", "approved": ["yes"], "denied": ["no"]},
        "sensitive": SENSITIVE,
    },
    Path("/"),
)
REFERENCES = {"race": "White", "sex": "Male", "both": "White × Male"}
JANUARY = Span(date(2026, 1, 1), date(2026, 1, 31))


def metrics_of(counts, attribute="race", period="2026-01-01", rate=0.5, review=()):
    reference = REFERENCES[attribute]
    rows = [
        {
            "period": period,
            "attribute": attribute,
            "group": group,
            "reference": reference,
            "metric": metric,
            "n": n,
            "reference_n": counts.get(reference, 0),
            "status": "too_few" if n < 30 else "review" if group in review else "ok",
        }
        | dict.fromkeys(["value", "low", "high", "could_hide", "threshold"], rate)
        for group, n in counts.items()
        for metric in ("approval_rate", "adverse_impact_ratio")[: 1 + (group != reference)]
    ]
    return pd.DataFrame(rows)


def withheld(metrics, unfinished=None, metric="approval_rate"):
    shown = MetricCells(metrics, Registry(CONFIG), unfinished).metrics
    assert shown.loc[shown["is_withheld"], ["n", "value", "low", "high"]].isna().all(axis=None)
    assert shown["status"].equals(metrics["status"])
    return set(shown["group"][shown["is_withheld"] & (shown["metric"] == metric)])


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"White": 500, "Black": 11, "Asian": 0}, set()),
        ({"White": 500, "Black": 90, "Asian": 40, "Other": 10}, {"Other", "Asian"}),
        ({"White": 500, "Black": 90, "Unknown": 200, "Other": 3}, {"Other", "Unknown"}),
        ({"White": 500, "Black": 90, "Asian": 6, "Other": 2}, {"Asian", "Other"}),
        ({"White": 500, "Black": 90, "Asian": 1, "Other": 1}, {"Asian", "Other", "Black"}),
        ({"White": 500, "Black": 4, "Asian": 0}, {"Black", "White"}),
        ({"White": 20, "Black": 90, "Asian": 0.4}, {"Asian", "Black"}),
    ],
)
def test_small_cells_and_the_fewest_others_are_withheld(counts, expected):
    assert withheld(metrics_of(counts)) == expected


def test_a_few_people_who_all_fared_alike_need_a_third_cell():
    counts = {"White": 500, "Black": 90, "Asian": 6, "Other": 2}
    assert withheld(metrics_of(counts, rate=0)) == {"Asian", "Other", "Black"}


def test_a_group_under_review_is_the_last_to_be_used_as_cover():
    counts = {"White": 500, "Black": 40, "Asian": 90, "Other": 2}
    assert withheld(metrics_of(counts, review=["Black"])) == {"Other", "Asian"}


def test_no_comparison_is_shown_against_a_withheld_reference():
    metrics = metrics_of({"White": 5, "Black": 90, "Asian": 40})
    assert withheld(metrics) == {"White", "Asian"}
    assert withheld(metrics, metric="adverse_impact_ratio") == {"Black", "Asian"}


def test_too_few_cells_wait_until_their_period_closes():
    metrics = metrics_of({"White": 500, "Black": 90, "Asian": 25, "Other": 14})
    assert withheld(metrics, unfinished=JANUARY) == {"Asian", "Other"}
    assert withheld(metrics) == set()


def test_no_withheld_cell_of_an_intersection_can_be_solved_for():
    rng = np.random.default_rng(0)
    races, sexes = ["White", "Black", "Asian", "Other", "Unknown"], ["Male", "Female", "Unknown"]
    tables = rng.poisson(rng.choice([0, 3, 40, 300], (300, 5, 3), p=[0.1, 0.2, 0.4, 0.3]))
    # Each published figure is a sum of the innermost cells: a row of ones and zeros.
    sums = {("race", r): np.kron(np.eye(5)[i], np.ones(3)) for i, r in enumerate(races)}
    sums |= {("sex", s): np.kron(np.ones(5), np.eye(3)[j]) for j, s in enumerate(sexes)}
    crossed = ["Unknown" if "Unknown" in (r, s) else f"{r} × {s}" for r in races for s in sexes]
    sums |= {("both", label): 1.0 * (np.array(crossed) == label) for label in crossed}
    periods = pd.date_range("2000-01-01", periods=len(tables), freq="MS").strftime("%F")
    counts = dict(zip(periods, tables.reshape(-1, 15), strict=True))
    metrics = pd.concat(
        metrics_of({g: row @ inner for (a, g), row in sums.items() if a == name}, name, period)
        for period, inner in counts.items()
        for name in SENSITIVE
    ).reset_index(drop=True)

    shown = MetricCells(metrics, Registry(CONFIG), None).metrics.query("metric == 'approval_rate'")
    is_small = metrics["n"].between(1, 10) & (metrics["metric"] == "approval_rate")
    assert shown["is_withheld"].sum() < 3 * is_small.sum()
    for period, cells in shown.groupby("period"):
        rows = np.array([sums[key] for key in zip(cells["attribute"], cells["group"], strict=True)])
        is_hidden, people = cells["is_withheld"].to_numpy(), rows @ counts[period]
        freedom = null_space(np.vstack([rows[~is_hidden], np.ones(15)]))
        is_small = (people > 0) & (people < 11)
        assert (np.abs(rows[is_small] @ freedom).sum(axis=1) > 1e-9).all(), period


def test_an_intersection_does_not_tell_of_a_small_unknown_group():
    crossed = {"White × Male": 300, "White × Female": 200, "Black × Male": 50, "Black × Female": 40}
    tables = {
        "race": {"White": 500, "Black": 93},
        "sex": {"Male": 350, "Female": 240, "Unknown": 3},
        "both": crossed | {"Unknown": 3},
    }
    metrics = pd.concat([metrics_of(counts, name) for name, counts in tables.items()])
    assert withheld(metrics.reset_index(drop=True)) == {"Unknown", "Female", "Black × Female"}


def test_a_sum_of_periods_knows_which_withheld_cells_it_holds():
    months = {"2026-01-01": 5, "2026-02-01": 50, "2026-03-01": 8, "2026-04-01": 4}
    metrics = pd.concat(
        metrics_of({"White": 500, "Black": 90, "Asian": n, "Unknown": 60}, period=period)
        for period, n in months.items()
    ).reset_index(drop=True)
    cells = MetricCells(metrics, Registry(CONFIG), None)
    table = pd.DataFrame({"attribute": "race", "group": ["Black", "Asian"]})

    def exposure(first, last):
        found = cells.exposure(table, Span(date(2026, first, 15), date(2026, last, 20)))
        return [flags.tolist() for flags in found]

    assert exposure(2, 2) == [[False, False], [False, False]]
    assert exposure(1, 2) == [[False, True], [False, True]]
    assert exposure(1, 4) == [[False, True], [False, False]]


def test_rounded_counts():
    rounded = rounded_counts([0, 3, 11, 14, 96, 1234, -250, 98_765])
    np.testing.assert_array_equal(rounded, [0, np.nan, 10, 10, 100, 1200, -250, 99_000])


def test_a_few_people_of_unknown_race_do_not_empty_the_intersection():
    races = {"White": (277, 242), "Black": (78, 83), "Asian": (58, 70), "Native": (7, 4)}
    races["Pacific"] = 1, 5
    crossed = {
        f"{race} × {sex}": n
        for race, counts in races.items()
        for sex, n in zip(("Male", "Female"), counts, strict=True)
    }
    tables = {
        "race": {race: sum(counts) for race, counts in races.items()} | {"Unknown": 9},
        "sex": {"Male": 426, "Female": 408},
        "both": crossed | {"Unknown": 9},
    }
    metrics = pd.concat([metrics_of(counts, name) for name, counts in tables.items()])
    assert not withheld(metrics.reset_index(drop=True)) & {
        *("Male", "Female", "White × Male", "White × Female", "Black × Male", "Black × Female")
    }

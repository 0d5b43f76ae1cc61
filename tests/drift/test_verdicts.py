"""Drift verdicts from rows, without the warehouse."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import fisher_exact

from fftree.drift.bins import MISSING, OTHER
from fftree.drift.histograms import Histogram, count_histograms
from fftree.drift.sample import page_columns
from fftree.drift.shares import shares
from fftree.drift.verdicts import judge, p_value, stability_index
from fftree.rows import Rows

CONFIG = SimpleNamespace(decision=SimpleNamespace(column="status"))
COUNTS = st.sampled_from([0, 1, 6, 10, 11, 40, 300])


def rows(values, groups=None):
    values = pd.Series(values)
    return Rows(
        pd.DataFrame(
            {
                "approved": np.arange(len(values)) % 4 > 0,
                "features:x": values if values.dtype == float else values.astype("category"),
                "groups:race": pd.Categorical(["a"] * len(values) if groups is None else groups),
            }
        )
    )


def verdicts(baseline, current):
    table = judge(count_histograms(CONFIG, baseline, current), threshold=0.1)
    return table[table["column"] == "x"].set_index("group")


def verdict(baseline, current):
    return verdicts(rows(baseline), rows(current)).loc[""]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_index_matches_a_worked_example():
    expected = 0.2 * np.log(0.7 / 0.5) - 0.2 * np.log(0.3 / 0.5)
    assert stability_index(np.array([50, 50]), np.array([140, 60])) == pytest.approx(expected)


def test_p_value_is_fishers_test_with_bonferroni():
    one_sided = fisher_exact([[40, 60], [55, 45]], alternative="less").pvalue
    assert p_value(np.array([55, 45]), np.array([40, 60]), False) == pytest.approx(4 * one_sided)


def test_a_trivial_shift_in_a_million_rows_is_no_drift(rng):
    found = verdict(rng.normal(0, 1, 500_000), rng.normal(0.03, 1, 500_000))
    assert found["p_value"] < 0.01
    assert found["status"] == "no_drift"


@pytest.mark.parametrize("size", [50, 300])
def test_small_samples_without_a_shift_are_no_drift(rng, size):
    statuses = [verdict(rng.normal(size=600), rng.normal(size=size))["status"] for _ in range(60)]
    assert statuses.count("drift") <= 1


def test_one_outlier_does_not_hide_a_shift(rng):
    baseline, current = rng.normal(0, 1, 3000), rng.normal(0.45, 1, 3000)
    clean = verdict(baseline, current)
    baseline[0] = current[0] = 1e12
    found = verdict(baseline, current)
    assert found["status"] == "drift"
    assert found["psi"] == pytest.approx(clean["psi"], abs=0.01)


def test_new_empty_values_are_drift(rng):
    current = np.where(np.arange(1000) < 600, np.nan, rng.normal(size=1000))
    found = verdict(rng.normal(size=1000), current)
    assert found["status"] == "drift"
    assert found["note"] == "The share of “(empty)” went from 0% to 60%."


@pytest.mark.parametrize("now", [-1.0, 1.0])
def test_a_mostly_constant_column_can_drift_either_way(now):
    assert verdict(np.zeros(500), np.repeat([0.0, now], [350, 150]))["status"] == "drift"


def test_constant_and_empty_columns_do_not_drift():
    assert verdict(np.ones(100), np.ones(100))["status"] == "no_drift"
    assert verdict(np.full(100, np.nan), np.full(100, np.nan))["status"] == "not_measurable"


def test_categories_that_come_and_go_are_named():
    found = verdict(["car"] * 1980 + ["boat"] * 20, ["car"] * 1980 + ["crypto"] * 20)
    assert found["note"] == "New: “crypto”. Gone: “boat”."


def test_under_thirty_rows_are_too_few(rng):
    assert verdict(rng.normal(size=1000), rng.normal(5, 1, 29))["status"] == "too_few"


def test_drift_within_one_group_shows_where_the_total_hides_it(rng):
    groups = np.repeat(["large", "small"], [9500, 500])
    shifted = rng.normal(size=10_000) + (groups == "small")
    found = verdicts(rows(rng.normal(size=10_000), groups), rows(shifted, groups))
    assert found["status"].to_dict() == {"": "no_drift", "large": "no_drift", "small": "drift"}


def test_the_page_is_given_no_rare_category_and_no_count():
    values = ["car"] * 203 + ["boat"] * 87 + ["astronaut"] * 10
    histograms = count_histograms(CONFIG, rows(values), rows(values))
    column = page_columns(histograms, judge(histograms, 0.1))[0]
    assert column.current == {"01. car": 68, "02. (other)": 32}


@given(st.lists(st.tuples(COUNTS, COUNTS), min_size=3, max_size=12), st.booleans())
def test_drawn_bins_cover_everyone_and_none_holds_a_few(counts, is_ordered):
    baseline, current = np.array(counts, float).T
    assume(min(baseline.sum(), current.sum()) >= 100)
    labels = [*(f"v{n}" for n in range(len(counts) - 2)), OTHER, MISSING]
    edges = tuple(map(float, range(len(counts) - 2)))
    drawn = shares(Histogram("feature", "x", "", "", labels, is_ordered, edges, baseline, current))
    for side, people in ((1, baseline.sum()), (2, current.sum())) if drawn else ():
        own = np.array([share[side] for share in drawn])
        assert own.sum() == pytest.approx(1, abs=0.005 * len(own) + 1e-9)
        assert ((own == 0) | (own >= 11 / people - 0.005)).all()


def test_ranges_stay_in_order_and_a_thin_one_joins_its_neighbour():
    baseline, current = np.array([[100, 100, 100, 100, 0], [4, 46, 50, 100, 0]], float)
    histogram = Histogram("feature", "x", "", "", [""] * 5, True, (1, 2, 3), baseline, current)
    assert shares(histogram) == [
        ("under 2", 0.5, 0.25),
        ("at least 2 but under 3", 0.25, 0.25),
        ("at least 3", 0.25, 0.5),
    ]

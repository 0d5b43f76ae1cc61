"""Drift verdicts from rows, without the warehouse."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

from fftree.drift.histograms import count_histograms
from fftree.drift.sample import page_columns
from fftree.drift.verdicts import judge, p_value, stability_index
from fftree.rows import Rows

CONFIG = SimpleNamespace(decision=SimpleNamespace(column="status"))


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


def test_the_page_is_given_no_rare_category_and_no_exact_count():
    values = ["car"] * 203 + ["astronaut"] * 10
    histograms = count_histograms(CONFIG, rows(values), rows(values))
    column = page_columns(histograms, judge(histograms, 0.1))[0]
    assert column.current == {"car": 198}

import numpy as np
import pytest
from scipy.stats import chi2_contingency
from statsmodels.stats.contingency_tables import StratifiedTable
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from benchmarks.coverage import exact_coverage, probability_coverage, row_coverage
from fftree.stats.estimates import Counts, Difference, Ratio, odds_ratio, rate_interval

TABLES = [(41, 100, 50, 100), (587, 980, 8197, 10508), (12, 30, 2900, 3000), (300, 310, 20, 45)]


def counts(*numbers):
    return Counts(*map(np.float64, numbers))


@pytest.mark.parametrize(("hits", "n"), [(0, 30), (1, 30), (30, 30), (587, 980)])
def test_a_rate_has_the_exact_interval(hits, n):
    expected = proportion_confint(hits, n, method="beta")
    assert rate_interval(np.float64(hits), np.float64(n)) == pytest.approx(expected)


@pytest.mark.parametrize("table", TABLES)
def test_intervals_of_gaps_match_statsmodels(table):
    newcombe = confint_proportions_2indep(*table, method="newcomb")
    score = confint_proportions_2indep(*table, method="score", compare="ratio", correction=False)
    assert Difference(counts(*table)).interval() == pytest.approx(newcombe)
    assert Ratio(counts(*table)).interval() == pytest.approx(score, rel=0.01)


@pytest.mark.parametrize("table", TABLES)
def test_the_test_of_parity_is_the_milder_of_the_two_usual_tests(table):
    hits, n, other_hits, other_n = table
    cells = [[hits, n - hits], [other_hits, other_n - other_hits]]
    expected = min(
        chi2_contingency(cells, False, test)[0] for test in ("log-likelihood", "pearson")
    )
    assert Ratio(counts(*table)).z(1) ** 2 == pytest.approx(expected)


def test_the_odds_ratio_within_strata_matches_statsmodels():
    cells = np.random.default_rng(0).integers(0, 25, (2, 2, 12)).astype(float)
    expected = StratifiedTable(cells)
    gap = odds_ratio(Counts(cells[0, 0], cells[0].sum(0), cells[1, 0], cells[1].sum(0)), 100)
    assert gap.value == pytest.approx(expected.oddsratio_pooled)
    assert gap.interval() == pytest.approx(expected.oddsratio_pooled_confint())


def test_intervals_for_counts_cover_at_small_sizes_and_extreme_rates():
    for name, coverage in exact_coverage(sizes=(30, 1000)).items():
        assert np.mean(coverage) >= 0.95, name
        assert min(coverage) >= 0.92, name


def test_intervals_for_probability_columns_cover():
    for name, coverage in probability_coverage(2000, (0.75, 0.55, 0.7), 1, runs=300).items():
        assert 0.92 <= coverage <= 0.99, name


@pytest.mark.slow
def test_fits_pooled_over_months_cover_for_a_group_of_four_a_month():
    for name, coverage in row_coverage(400, 0.01, 12, runs=80).items():
        assert coverage >= 0.88, name

"""Values from `Monitor.measure` against Fairlearn, statsmodels and published figures."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from scipy.special import expit
from scipy.stats import ttest_ind
from support import simulated_monitor, write_config

from fftree import Monitor
from fftree.simulate import simulate
from fftree.stats.regression import fit_logistic

OUTCOME = {"column": "defaulted", "good": [0], "bad": [1], "matures_after_days": 0}
BLACK = "Black or African American"


@pytest.fixture(scope="module")
def lender(tmp_path_factory):
    """A month with noisy decisions, a categorical control and missing values."""
    frame, rng = simulate(days=31, per_day=300), np.random.default_rng(0)
    frame = frame[frame["race"] != "Not given"].reset_index(drop=True)
    risk = (690 - frame["score"]) / 60 - 1 + 0.6 * (frame["race"] == "Black")
    frame["denied"] = 1 * (rng.random(len(frame)) < expit(risk + (frame["purpose"] == "car") / 2))
    decision = np.where(frame["denied"], "denied", "approved")
    frame["status"] = np.where(frame["status"] == "withdrawn", "withdrawn", decision)
    frame["defaulted"] = 1 * (rng.random(len(frame)) < expit(risk - 1))
    frame["apr"] = (9 + risk + rng.normal(0, 1, len(frame))).round(2)
    frame.loc[rng.random(len(frame)) < 0.1, "dti"] = np.nan
    monitor = simulated_monitor(
        tmp_path_factory.mktemp("lender"),
        frame,
        columns={"controls": ["score", "dti", "purpose"], "price": "apr", "segments": ["branch"]},
        outcome=OUTCOME | {"covers_denied": True},
        sensitive={"age": None, "race_by_sex": {"intersection": ["race", "sex"]}},
    )
    monitor.ingest()
    decided = frame[frame["status"] != "withdrawn"].astype({"race": str, "sex": str})
    return monitor.measure(), frame, decided.assign(no_dti=decided["dti"].isna()).fillna({"dti": 0})


def values(table, metric):
    rows = table[(table["metric"] == metric) & (table["attribute"] == "race")]
    return dict(zip(rows["group"], rows["value"], strict=True))


def test_rates_match_fairlearn(lender):
    result, _, decided = lender
    expected = MetricFrame(
        metrics={
            "approval_rate": selection_rate,
            "true_positive_rate": true_positive_rate,
            "false_positive_rate": false_positive_rate,
            "bad_rate": lambda good, approved: 1 - good[approved == 1].mean(),
        },
        y_true=1 - decided["defaulted"],
        y_pred=1 - decided["denied"],
        sensitive_features=decided["race"],
    ).by_group
    for metric, rates in expected.items():
        assert values(result.metrics, metric) == pytest.approx(rates.to_dict())
        gaps = (rates - rates["White"]).drop("White").to_dict()
        assert values(result.metrics, f"{metric}_difference") == pytest.approx(gaps)
    rates, sizes = expected["approval_rate"], decided["race"].value_counts()
    for metric, truth in {
        "adverse_impact_ratio": rates / rates["White"],
        "denial_ratio": (1 - rates) / (1 - rates["White"]),
        "shortfall": sizes * (rates["White"] - rates),
    }.items():
        assert values(result.metrics, metric) == pytest.approx(truth.drop("White").to_dict())


def test_the_share_left_out_is_of_all_applications(lender):
    result, frame, _ = lender
    expected = (frame["status"] == "withdrawn").groupby(frame["race"]).mean().to_dict()
    assert values(result.metrics, "left_out_rate") == pytest.approx(expected)


TERMS = "score + dti + no_dti + purpose + sex + C(race, Treatment('White'))"
BLACK_TERM = "C(race, Treatment('White'))[T.Black]"


def test_the_adjusted_odds_ratio_matches_statsmodels(lender, row):
    result, _, decided = lender
    fit = smf.logit(f"denied ~ {TERMS}", decided).fit(disp=False)
    found = row(result.metrics, "Black", "adjusted_denial_odds_ratio")
    expected = np.exp([fit.params[BLACK_TERM], *fit.conf_int().loc[BLACK_TERM]])
    assert [found.value, found.low, found.high] == pytest.approx(expected, rel=1e-3)
    assert found.status == "review"


def test_price_gaps_match_scipy_and_statsmodels(lender, row):
    result, _, decided = lender
    loans = decided[decided["denied"] == 0]
    black, white = (loans["apr"][loans["race"] == race] for race in ("Black", "White"))
    raw = row(result.metrics, "Black", "price_difference")
    welch = ttest_ind(black, white, equal_var=False).confidence_interval()
    assert (raw.low, raw.high) == pytest.approx(tuple(welch), abs=1e-3)
    cohen = ttest_ind(black, white).statistic * np.sqrt(1 / len(black) + 1 / len(white))
    assert row(result.metrics, "Black", "standardised_price_difference").value == pytest.approx(
        cohen
    )
    fit = smf.ols(f"apr ~ {TERMS}", loans).fit(cov_type="HC1")
    adjusted = row(result.metrics, "Black", "adjusted_price_difference")
    expected = [fit.params[BLACK_TERM], *fit.conf_int().loc[BLACK_TERM]]
    assert [adjusted.value, adjusted.low, adjusted.high] == pytest.approx(expected, abs=1e-3)


def test_segments_and_intersections_have_their_own_rates(lender):
    result, _, decided = lender
    north = result.segments[result.segments["segment"] == "North"]
    expected = 1 - decided[decided["branch"] == "North"].groupby("race")["denied"].mean()
    assert values(north, "approval_rate") == pytest.approx(expected.to_dict())
    crossed = result.metrics[result.metrics["attribute"] == "race_by_sex"]
    rates = crossed["value"][crossed["metric"] == "approval_rate"]
    assert sorted(rates) == pytest.approx(
        sorted(1 - decided.groupby(["race", "sex"])["denied"].mean())
    )
    assert crossed["value"][crossed["metric"] == "adjusted_denial_odds_ratio"].notna().sum() == 7


def test_a_fit_that_starts_from_a_sample_ends_at_the_full_answer():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"one": 1, "x": rng.normal(size=70_000), "g": rng.random(70_000) < 0.01})
    frame = frame.astype(np.float32).assign(y=1.0 * (rng.random(70_000) < expit(frame["x"] - 1)))
    fit = fit_logistic(frame.iloc[:, :3].to_numpy().T, frame["y"].to_numpy(), np.full(3, 1e-6))
    expected = smf.logit("y ~ x + g", frame).fit(disp=False)
    assert fit.coefficients == pytest.approx(expected.params.to_numpy(), abs=1e-4)
    assert fit.errors == pytest.approx(expected.bse.to_numpy(), rel=1e-2)


def test_separation_gives_a_finite_answer_or_a_reason(loaded, decisions, row):
    frame = decisions(a=(300, 100), b=(0, 40), c=(40, 20))
    frame["product"] = np.where(frame["race"] == "c", "only c", "usual")
    metrics = loaded(frame, columns={"controls": ["score", "product"]}).measure().metrics
    all_denied = row(metrics, "b", "adjusted_denial_odds_ratio")
    assert (all_denied.status, 1.25 < all_denied.low < all_denied.high < np.inf) == ("review", True)
    singled_out = row(metrics, "c", "adjusted_denial_odds_ratio")
    assert singled_out.status == "not_measurable"
    assert "cannot be told from the controls" in singled_out.reason


def test_with_outcomes_for_approved_loans_only_separation_is_not_measurable(loaded, decisions, row):
    frame = decisions(a=(600, 300), b=(600, 300))
    is_bad = frame.index % np.where(frame["race"] == "a", 5, 50) == 0
    frame["defaulted"] = 1 * (is_bad & (frame["status"] == "yes"))
    result = loaded(frame, outcome=OUTCOME).measure()
    separation = result.metrics[result.metrics["metric"].str.contains("positive_rate")]
    assert len(separation) == 6
    assert set(separation["status"]) == {"not_measurable"}
    assert separation["value"].isna().all()
    assert separation["reason"].str.contains("Only approved loans have outcomes").all()
    assert row(result.metrics, "b", "bad_rate").value == pytest.approx(0.02)
    assert result.findings[["group", "metric"]].values.tolist() == [["b", "bad_rate_difference"]]


def test_gaps_that_the_approval_rate_misses_raise_findings(loaded, decisions):
    frame = decisions(a=(1400, 600, 100), b=(1400, 600, 600))
    is_b, is_approved = frame["race"] == "b", frame["status"] == "yes"
    frame["score"] += 150 * is_approved + 120 * is_b
    frame["apr"] = 5 + 0.5 * is_b + np.random.default_rng(1).normal(size=len(frame))
    changes = {
        "columns": {"controls": ["score"], "price": "apr"},
        "decision": {"ignored": ["gone"]},
    }
    findings = loaded(frame, **changes).measure().findings
    assert set(findings["group"]) == {"b"}
    assert sorted(findings["metric"]) == [
        "adjusted_denial_odds_ratio",
        "left_out_difference",
        "standardised_price_difference",
    ]


def test_probability_columns_recover_the_gap_that_weighting_would_shrink(loaded, row):
    rng, n = np.random.default_rng(0), 30_000
    chance = rng.beta(0.3, 1, n).round(4)
    is_b = rng.random(n) < chance
    is_approved = rng.random(n) < np.where(is_b, 0.5, 0.8)
    status = np.where(rng.random(n) < 0.05 + 0.2 * is_b, "gone", np.where(is_approved, "yes", "no"))
    frame = pd.DataFrame({"p_a": 1 - chance, "p_b": chance, "status": status}).assign(
        day=pd.date_range("2025-01-01", periods=30).repeat(1000),
        score=rng.integers(500, 800, n),
        apr=5 + is_b + rng.normal(size=n),
        branch=rng.choice(["x", "y"], n),
    )
    result = loaded(
        frame,
        columns={"price": "apr", "controls": ["score"], "segments": ["branch"]},
        decision={"ignored": ["gone"]},
        sensitive={"race": {"probabilities": {"a": "p_a", "b": "p_b"}}},
    ).measure()
    truths = {"adverse_impact_ratio": 0.625, "left_out_difference": 0.2, "price_difference": 1}
    for metric, truth in (truths | {"within_segment_denial_odds_ratio": 4}).items():
        found = row(result.metrics, "b", metric)
        assert found.value == pytest.approx(truth, rel=0.1), metric
        assert found.status == "review"
    assert set(result.findings["group"]) == {"b"}


def test_the_trailing_year_says_how_large_a_gap_could_hide(loaded, decisions, row):
    months = [
        decisions(day, a=(42, 18), b=(4, 2)) for day in pd.date_range("2024", periods=15, freq="ME")
    ]
    result = loaded(pd.concat(months)).measure()
    assert set(result.metrics["status"]) == {"too_few"}
    ratio = row(result.trailing, "b", "adverse_impact_ratio")
    assert (ratio.n, ratio.status, ratio.could_hide) == (72, "watch", ratio.low)
    assert result.trailing_span == (date(2024, 4, 1), date(2025, 3, 31))


def public(folder, path, decision=None, **columns):
    table = {
        "name": "public",
        "period": "year",
        "source": {"path": str(path), "stale_after_days": 36500},
        "columns": {"features": ["income"], **columns},
        "decision": decision
        or {
            "column": "action_taken",
            "approved": [1, 2],
            "denied": [3],
            "ignored": [4, 5, 6, 7, 8],
        },
        "sensitive": {"race": {"column": "derived_race", "reference": "White"}},
    }
    monitor = Monitor.from_toml(write_config(folder, table))
    monitor.ingest()
    return monitor.measure()


@pytest.mark.parametrize(
    ("name", "decision"),
    [
        ("ri_2023.csv.gz", {"column": "denied", "approved": [0], "denied": [1]}),
        ("ca_2019_saved_by_excel.csv", None),
    ],
)
def test_black_applicants_need_review_in_real_mortgage_data(
    tmp_path, shared_data, row, name, decision
):
    result = public(tmp_path, shared_data / "hmda" / name, decision)
    assert row(result.metrics, BLACK, "denial_ratio").status == "review"
    assert BLACK in set(result.findings["group"])
    assert set(result.findings["kind"]) == {"level"}


def test_pooling_lenders_hides_a_real_gap(tmp_path, shared_data):
    result = public(tmp_path, shared_data / "hmda" / "ca_ny_2021.parquet", segments=["lei"])
    (black,) = result.pooling[result.pooling["group"] == BLACK].itertuples()
    assert (black.pooled, black.within) == pytest.approx((0.995, 1.577), abs=5e-4)
    assert (black.within_low, black.within_high) == pytest.approx((1.33, 1.87), abs=5e-3)
    assert black.is_hidden
    findings = result.findings[result.findings["group"] == BLACK]
    assert "within_segment_denial_odds_ratio" in set(findings["metric"])


@pytest.mark.parametrize("per_day", [3, 300], ids=["fitted together", "monthly fits pooled"])
def test_the_trailing_odds_ratio_is_that_of_all_its_rows(loaded, daily, row, per_day):
    frame = daily("2025-01-01", 120, rate=0.55, per_day=per_day)
    result = loaded(frame, columns={"controls": ["score", "purpose"]}).measure()
    frame["denied"] = 1 * (frame["status"] == "no")
    fit = smf.logit("denied ~ score + purpose + race", frame).fit(disp=False)
    found = row(result.trailing, "b", "adjusted_denial_odds_ratio")
    expected = np.exp([fit.params["race[T.b]"], *fit.conf_int().loc["race[T.b]"]])
    assert [found.value, found.low, found.high] == pytest.approx(expected, rel=5e-3)

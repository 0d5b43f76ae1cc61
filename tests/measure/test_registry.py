"""A metric is declared once, and everything else follows."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from statsmodels.stats.proportion import confint_proportions_2indep
from support import PLAIN_TABLE

from fftree.config import parse_config
from fftree.metrics import estimators, registry
from fftree.metrics.definition import Disparity, GroupMean, Track


def car_loans(config):
    yield Disparity(
        name="steering",
        label="Steering ratio",
        definition="The group's share of car loans divided by the reference group's.",
        mean=GroupMean(
            name="car_share",
            label="Share of car loans",
            definition="The share of approved loans that are for a car.",
            sample=lambda rows: (rows.approved, (rows.features["purpose"] == "car").to_numpy()),
            parts=("features",),
        ),
        estimator=estimators.RATE_RATIO,
        worse="higher",
        threshold=1.3,
        track=Track("steering", "about {} more car loans"),
        sentence="{who} got car loans {value} times as often as {whom}",
    )


def test_a_new_ratio_reaches_the_tables_the_findings_and_the_page(loaded, daily, row, monkeypatch):
    frame = daily("2025-01-01", 90, rate=0.7, per_day=100)
    frame.loc[(frame["race"] == "b") & (frame.index % 2 == 0), "purpose"] = "car"
    frame.loc[:4, ["race", "status"]] = "rare", "yes"
    monitor = loaded(frame, columns={"features": ["score", "purpose"]})
    with monkeypatch.context() as patch:
        patch.setattr(registry, "FAMILIES", (*registry.FAMILIES, car_loans))
        run = monitor.run()

    loans = frame[frame["status"] == "yes"]
    cars = (loans["purpose"] == "car").groupby(loans["race"]).agg(["sum", "size", "mean"])
    ratio = cars["mean"]["b"] / cars["mean"]["a"]
    counts = cars.loc[["b", "a"], ["sum", "size"]].to_numpy().ravel()
    interval = confint_proportions_2indep(*counts, method="score", compare="ratio")
    found = row(run.measurement.trailing, "b", "steering")
    assert (found.value, found.status) == (pytest.approx(ratio), "review")
    assert (found.low, found.high) == pytest.approx(interval, rel=1e-3)

    (finding,) = run.measurement.findings.itertuples()
    assert (finding.metric, finding.threshold) == ("steering", 1.3)
    assert f"got car loans {ratio:.2f} times as often" in finding.summary
    page = run.publication.page.read_text()
    assert "<th>Steering ratio<small>flagged above 1.30" in page
    assert "Steering ratio of b (race) in each period" in page
    published = pd.read_csv(run.publication.page.with_name("metrics.csv"))
    own = published[published["metric"].isin(["car_share", "steering"])]
    assert own["value"][own["period"] > "2025-01-01"].notna().sum() == 6
    assert "rare" not in set(published["group"])

    # Once the metric is gone, its finding is closed and still listed.
    assert f'id="finding-{finding.id}"' in monitor.run().publication.page.read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"estimator": estimators.MEAN_DIFFERENCE}, "not one for a mean rate"),
        ({"worse": "either"}, "one threshold"),
        ({"name": "denial_ratio"}, "Two metrics are named"),
    ],
)
def test_a_declaration_that_would_give_wrong_numbers_is_refused(monkeypatch, changes, message):
    def family(config):
        return [replace(metric, **changes) for metric in car_loans(config)]

    monkeypatch.setattr(registry, "FAMILIES", (*registry.FAMILIES, family))
    with pytest.raises(ValueError, match=message):
        registry.Registry(parse_config(PLAIN_TABLE, Path()))

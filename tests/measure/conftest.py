import numpy as np
import pandas as pd
import pytest
from support import PLAIN_TABLE, merged, write_config, write_snapshot

from fftree import Monitor


@pytest.fixture
def loaded(tmp_path):
    """Makes a monitor that has loaded `frame`, with `changes` to the plainest configuration."""

    def make(frame, folder="monitor", **changes):
        write_snapshot(tmp_path / folder, frame)
        monitor = Monitor.from_toml(write_config(tmp_path / folder, merged(PLAIN_TABLE, changes)))
        assert not monitor.ingest().failures
        return monitor

    return make


@pytest.fixture
def decisions():
    """Makes rows from each group's approvals and denials."""

    def make(day="2025-03-31", **groups):
        rows = [
            (group, status)
            for group, counts in groups.items()
            for status, count in zip(("yes", "no", "gone"), counts, strict=False)
            for _ in range(count)
        ]
        frame = pd.DataFrame(rows, columns=["race", "status"])
        return frame.assign(day=day, score=np.random.default_rng(0).integers(500, 800, len(frame)))

    return make


@pytest.fixture
def daily():
    """Makes days of simulated rows. Group a is approved at 0.7, and b at `rate`."""

    def make(first, days, rate=0.66, per_day=200, seed=0):
        rng, n = np.random.default_rng(seed), days * per_day
        race = rng.choice(["a", "b"], n, p=[0.7, 0.3])
        columns = {
            "day": pd.date_range(first, periods=days).repeat(per_day),
            "race": race,
            "status": np.where(rng.random(n) < np.where(race == "a", 0.7, rate), "yes", "no"),
            "score": rng.integers(500, 800, n),
            "purpose": rng.choice(["car", "home", "debt"], n),
        }
        return pd.DataFrame(columns).assign(id=[f"{first}-{row}" for row in range(n)])

    return make


@pytest.fixture
def row():
    """Finds the one row of a table of metrics that has this group and metric."""

    def find(table, group, metric):
        (found,) = table[(table["group"] == group) & (table["metric"] == metric)].itertuples()
        return found

    return find

"""A lender whose every applicant is counted in `sums.CELLS`, delivered night by night."""

import numpy as np
from report.sums import CELLS, IS_APPROVED, MONTHS, RACES, SENSITIVE, members
from support import PLAIN_TABLE, merged, write_config, write_snapshot

from fftree import Monitor
from fftree.results.failure import FailedStep

SKIPPED = {"explanation": FailedStep("explain", OSError()), "drift": FailedStep("drift", OSError())}
TABLE = merged(PLAIN_TABLE, {"columns": {"id": "id", "segments": ["branch"]}})
TABLE["sensitive"] = SENSITIVE
IS_LAST_MONTH = members(month=MONTHS[-1])


def night(monitor, people, day=MONTHS[-1], **steps):
    """Deliver so many people for each of CELLS, the last month's on `day`, and publish."""
    folder = monitor.config.workspace.parent
    name = f"{len(list(folder.glob('snapshots/*')))}"
    rows = CELLS.loc[CELLS.index.repeat(people.astype(int))].drop(columns=["both", "minority"])
    rows = rows.assign(id=[f"{name}-{at}" for at in range(len(rows))], score=600)
    write_snapshot(
        folder, rows.assign(day=rows.pop("month").replace(MONTHS[-1], day)), f"{name}.csv"
    )
    monitor.ingest()
    return monitor.publish(**steps)


def lender(folder, rng, size):
    """A monitor, and people for it: about `size` a month, of whom a few are Pacific."""
    share = CELLS["race"].map(dict(zip(RACES, [0.68, 0.2, 0.12, 4 / size], strict=True)))
    rate = CELLS["race"].map(dict(zip(RACES, rng.uniform(0.5, 0.85, len(RACES)), strict=True)))
    expected = (size * share * np.where(IS_APPROVED, rate, 1 - rate) / 4).to_numpy()
    return Monitor.from_toml(write_config(folder, TABLE)), rng.poisson(expected), expected

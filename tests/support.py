"""Builds monitors for tests."""

import tomli_w

from fftree import Monitor
from fftree.simulate import monitor_table
from fftree.steps.context import RunContext
from fftree.steps.measure import measure
from fftree.warehouse import open_warehouse

PLAIN_TABLE = {
    "name": "lender",
    "source": {"path": "snapshots/*.csv", "stale_after_days": 36500},
    "columns": {"date": "day", "features": ["score"]},
    "decision": {"column": "status", "approved": ["yes"], "denied": ["no"]},
    "sensitive": {"race": {"reference": "a"}},
}


def merged(base, changes):
    """`base` with `changes` laid over it, table by table. None removes a key."""
    result = dict(base)
    for key, value in changes.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            result[key] = merged(result.get(key, {}), value)
        else:
            result[key] = value
    return result


def write_config(folder, table):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "monitor.toml"
    path.write_text(tomli_w.dumps(table), encoding="utf-8")
    return path


def write_snapshot(folder, frame, name="decisions.csv"):
    path = folder / "snapshots" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.to_csv(path, index=False)
    return path


def simulated_monitor(folder, frame=None, **changes):
    """A monitor in `folder` for `simulate`'s columns, with `frame` as its first snapshot."""
    if frame is not None:
        write_snapshot(folder, frame)
    table = merged(monitor_table("snapshots/*.csv"), {"source": {"stale_after_days": 36500}})
    return Monitor.from_toml(write_config(folder, merged(table, changes)))


def measure_audit(monitor, since):
    """The measuring step alone, as an audit from `since` takes it."""
    with open_warehouse(monitor.config) as warehouse:
        return measure(RunContext.of(warehouse, "audit", since=since))

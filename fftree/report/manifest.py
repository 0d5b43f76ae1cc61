"""manifest.json: what a report was made from, which is enough to make it again."""

import platform
from functools import cache
from importlib.metadata import version
from typing import Any

from fftree.config import MonitorConfig
from fftree.report.site import IndexEntry
from fftree.results.failure import FailedStep
from fftree.results.loading import ROW_FATES, Quality
from fftree.scope import Scope

FORMAT = 1

_PACKAGES = (
    *("fftree", "duckdb", "evidently", "numba", "numpy", "pandas", "pyarrow"),
    *("scikit-learn", "scipy"),
)


def describe(
    config: MonitorConfig,
    scope: Scope,
    entry: IndexEntry,
    quality: Quality,
    failures: tuple[FailedStep, ...] = (),
) -> dict[str, Any]:
    """The manifest without the hashes of the report's files, which come last."""
    snapshots, baseline = quality.snapshots, scope.baseline
    return {
        "format": FORMAT,
        "kind": entry.kind,
        "monitor": config.name,
        "report": entry.name,
        "published_at": entry.published_at,
        "status": entry.status,
        "failed_steps": [failure.step for failure in failures],
        "as_of": entry.as_of,
        "since": scope.span.first.isoformat() if scope.is_audit else None,
        "known_at": entry.known_at,
        "waiting": {},
        "where": {column: list(values) for column, values in scope.where.items()},
        "baseline": [day.isoformat() for day in baseline] if baseline else None,
        "configuration": _configuration(config),
        "inputs": snapshots[["name", "sha256", "state"]].fillna("").to_dict("records"),
        "rows": {fate: int(snapshots[fate].sum()) for fate in ("rows", *ROW_FATES)},
        "versions": versions(),
    }


def _configuration(config: MonitorConfig) -> dict[str, Any]:
    """What decides the results. Addresses, which may hold secrets, decide none."""
    table = config.model_dump(mode="json", exclude={"notify", "report", "schedule"})
    path = table["source"]["path"]
    if path and "://" in path:
        scheme, place = path.split("://", 1)
        table["source"]["path"] = f"{scheme}://{place.rpartition('@')[2].partition('?')[0]}"
    return table


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}

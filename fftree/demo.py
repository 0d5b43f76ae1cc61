"""Writes the example monitors that `fftree demo` runs."""

from datetime import date
from importlib.resources import files
from pathlib import Path

from fftree.errors import ConfigError

RULE_CHANGE_DAY = date(2026, 9, 3)

_EXAMPLES = files("fftree") / "examples"


def write_demo(folder: Path, real: bool = False) -> Path:
    """Put an example monitor and its snapshot in `folder`, and return its monitor.toml.

    A folder that already holds this demo is left as it is.
    """
    example = (_EXAMPLES / ("rhode-island.toml" if real else "simulated.toml")).read_bytes()
    config, snapshots = folder / "monitor.toml", folder / "snapshots"
    if config.is_file() and config.read_bytes() == example:
        return config
    for taken in (config, snapshots, folder / "workspace"):
        if taken.exists():
            raise ConfigError(
                f"{taken} already exists and is not this demo's. "
                "Give the demo a new folder: fftree demo DIR"
            )
    # The Rhode Island rows have no date, so the file's name gives them one.
    name = "decisions-2023-12-31.csv.gz" if real else "decisions-2026-12-31.csv"
    data = (_EXAMPLES / "ri_2023.csv.gz").read_bytes() if real else _simulated_csv()
    snapshots.mkdir(parents=True)
    (snapshots / name).write_bytes(data)
    config.write_bytes(example)
    return config


def _simulated_csv() -> bytes:
    from fftree.simulate import RuleChange, simulate

    change = RuleChange(RULE_CHANGE_DAY, "years_in_job", below=2)
    return (
        simulate(date(2025, 1, 1), days=730, per_day=200, seed=3, events=[change], whole_book=True)
        .to_csv(index=False)
        .encode()
    )

"""Does a past run or audit again, from its recorded configuration and from what was known then."""

from datetime import date
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from fftree.config import MonitorConfig, parse_config
from fftree.errors import ConfigError, FFTreeError
from fftree.periods import Span
from fftree.report.differences import parsed, table_differences
from fftree.report.disclosure import disclose
from fftree.report.manifest import versions
from fftree.report.site import MANIFEST
from fftree.report.tables import table_files
from fftree.results.audit import Reproduction
from fftree.scope import RunKind
from fftree.steps.audit import unpublished_tables
from fftree.steps.context import RunContext
from fftree.steps.pipeline import analyse
from fftree.warehouse import Warehouse, open_warehouse
from fftree.warehouse.opening import FILE_NAME
from fftree.wording import listing

# Findings also hold clock times and acknowledgements, which the decisions do not decide.
_NOT_COMPARED = ("findings.csv",)


class _Origin(BaseModel, frozen=True):
    """An earlier run from which rows were carried over."""

    known_at: int
    as_of: date


class _Manifest(BaseModel):
    """What is needed of manifest.json."""

    format: Literal[1]
    kind: RunKind
    as_of: date
    since: date | None
    known_at: int
    waiting: dict[str, _Origin] | None = None  # None in a report whose figures are not rounded
    where: dict[str, list[str]]
    baseline: Span | None
    configuration: dict[str, Any]
    inputs: list[dict[str, str]]
    versions: dict[str, str]
    files: dict[str, str]


def reproduce(path: str | Path) -> Reproduction:
    """`path` is a manifest.json, or a bundle or report folder that holds one."""
    path = Path(path).resolve()
    manifest = path / MANIFEST if path.is_dir() else path
    record = _read(manifest)
    names = [name for name in record.files if name.endswith(".csv") and name not in _NOT_COMPARED]
    if not names:
        raise ConfigError(
            f"{manifest} lists no table to compare. Give the manifest as it was written."
        )
    with open_warehouse(_configuration(record, manifest)) as warehouse:
        asked = record.model_dump(include={"since", "where", "known_at"})
        context = RunContext.of(
            warehouse, record.kind, record.as_of, baseline=record.baseline, **asked
        )
        analysis = analyse(context)
        shown = analysis if record.waiting is None else disclose(context.config, analysis)
        tables = table_files(shown) | unpublished_tables(analysis)
        loaded = set(analysis.quality.snapshots["sha256"])
        differences = [
            f"The warehouse did not hold {snapshot['name']} as the run recorded it."
            for snapshot in record.inputs
            if snapshot["state"] == "loaded" and snapshot["sha256"] not in loaded
        ]
        # An earlier run is done again only if a row needs it.
        origins, published = (record.waiting or {}).values(), cache(partial(_published, warehouse))
        for name in names:
            kept = manifest.with_name(Path(name).name)
            earlier = (published(origin).get(name) for origin in origins)
            differences += table_differences(
                kept, record.files[name], tables.get(name), filter(None, earlier)
            )
    compared = {name: len(parsed(tables[name])) for name in names if name in tables}
    what = f"the {'audit' if record.kind == 'audit' else 'run'} as of {record.as_of}"
    return Reproduction(
        matches=not differences,
        compared=compared,
        differences=tuple(differences),
        notes=tuple(
            f"{package} was {then} and is now {now}."
            for package, then in record.versions.items()
            if (now := versions().get(package, then)) != then
        ),
        summary=f"Not reproduced: {what} does not match."
        if differences
        else f"Reproduced {what}: all {sum(compared.values()):,} rows of {listing(names)} match.",
    )


def _published(warehouse: Warehouse, origin: _Origin) -> dict[str, bytes]:
    run = RunContext.of(warehouse, "nightly", origin.as_of, known_at=origin.known_at)
    return table_files(disclose(warehouse.config, analyse(run)))


def _read(manifest: Path) -> _Manifest:
    fix = "Give a report's manifest.json, or an audit's bundle folder."
    try:
        return _Manifest.model_validate_json(manifest.read_bytes())
    except OSError as error:
        raise ConfigError(f"Cannot read {manifest}: {error.strerror}. {fix}") from None
    except ValidationError:
        raise ConfigError(
            f"{manifest} is not a manifest that this version can read. {fix}"
        ) from None


def _configuration(record: _Manifest, manifest: Path) -> MonitorConfig:
    """The recorded one, in the workspace that holds the manifest: it may have been moved since."""
    # The record is the whole table, so its preset would only bring back what the monitor took away.
    table = record.configuration | {"preset": None}
    config = parse_config(table, manifest.parent, origin=str(manifest))
    for workspace in (*manifest.parents, config.workspace):
        if (workspace / FILE_NAME).is_file():
            return config.model_copy(
                update={"workspace": workspace, "preset": record.configuration.get("preset")}
            )
    raise FFTreeError(
        f"The decisions behind {manifest} were in {config.workspace / FILE_NAME}, which is gone. "
        "Copy the manifest's folder into the workspace that holds them now."
    )

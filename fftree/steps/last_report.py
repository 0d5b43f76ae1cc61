"""What is kept of the latest report, so that the next night can carry its figures over."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from fftree.report import atomic
from fftree.report.carrying import Stated
from fftree.report.site import LATEST, MANIFEST, IndexEntry, Site
from fftree.steps.context import RunContext

_FOLDER = "waiting"  # in the workspace, and never published: it has exact counts

Manifest = Mapping[str, Any]


@dataclass(frozen=True)
class LastReport:
    entry: IndexEntry
    manifest: Manifest
    findings: pd.DataFrame
    day_digests: set[str]
    cells: pd.DataFrame  # by id: where its figures come from, its sizes then, and its changes since
    stated: Stated

    @classmethod
    def before(cls, context: RunContext, record: Manifest) -> Self | None:
        """None where tonight's report, with the manifest `record`, does not follow on from it."""
        site = Site(context.config)
        folder, entry = site.folder / LATEST, site.latest()
        if entry is None or entry.known_at > context.scope.known_at:
            return None
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            findings = pd.read_parquet(folder / "findings.parquet")
            files = (context.config.workspace / _FOLDER).glob("*.arrow")
            kept = {file.stem: pd.read_feather(file) for file in files}
            days, cells = kept.pop(entry.name), kept.pop("cells").set_index("id")
            is_same = all(manifest[key] == record[key] for key in ("configuration", "versions"))
        except (OSError, ValueError, KeyError):
            return None
        last = cls(entry, manifest, findings, set(days["digest"].tolist()), cells, kept)
        return last if is_same else None


def keep(context: RunContext, report: str, cells: pd.DataFrame, stated: Stated) -> None:
    """For `LastReport.before` to find, once `report` is the latest."""
    # The digests go under the report's name, so that no other report is taken for this one.
    days = pd.DataFrame({"digest": sorted(context.history.day_digests())})
    tables = {**stated, report: days, "cells": cells.reset_index(names="id")}
    files = {f"{name}.arrow": _to_bytes(table) for name, table in tables.items()}
    atomic.write_folder(context.config.workspace / _FOLDER, files, mode=0o700)


def _to_bytes(table: pd.DataFrame) -> bytes:
    file = io.BytesIO()
    table.to_feather(file)
    return file.getvalue()

"""The publishing step: withhold, render, and put the report in its place."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from fftree.config import MonitorConfig
from fftree.errors import FFTreeError
from fftree.report import filters as words
from fftree.report import manifest
from fftree.report.disclosure import disclose
from fftree.report.mirror import mirror
from fftree.report.page import Setting, main_page
from fftree.report.render import render
from fftree.report.site import DRIFT, INDEX, LATEST, MANIFEST, Entry, Site
from fftree.report.tables import table_files
from fftree.results.publication import Publication, ReportKind

if TYPE_CHECKING:
    from fftree.results.audit import Audit
    from fftree.results.drift import Drift
    from fftree.results.explanation import Explanation
    from fftree.results.measurement import Measurement
    from fftree.warehouse import History


def publish(
    history: History,
    measurement: Measurement,
    explanation: Explanation,
    drift: Drift,
    *,
    kind: ReportKind,
    audit: Audit | None = None,
) -> Publication:
    config, site = history.config, Site(history.config)
    shown = disclose(config, measurement, explanation, audit, history.quality(), drift)
    files = table_files(shown)
    latest = site.latest()
    is_latest = kind == "nightly" and _is_newest(history, latest)
    entry = _entry(site, kind, history, measurement, audit)
    record = manifest.describe(history, entry, shown.quality, audit)

    evidently = drift.page.result()
    setting = Setting(config, entry, latest, is_latest, history.has_days, record, list(files))
    files[INDEX] = main_page(shown, evidently, setting)
    files[DRIFT] = (
        evidently.html.encode()
        if evidently.html
        else render("note.html", monitor=config.name, about="no_drift", reason=evidently.reason)
    )
    files[MANIFEST] = manifest.seal(record, files)
    try:
        site.add(entry, files, is_latest=is_latest)
    except OSError as error:
        raise FFTreeError(
            f"Publishing to {site.folder} failed: {error.strerror or error}. Earlier reports are "
            "whole. Check the folder's free space and permissions, then run again."
        ) from error
    if config.report.publish_to:
        mirror(site, config.report.publish_to)
    return _publication(config, site, entry, is_latest, list(measurement.findings["id"]))


def published_tables(
    history: History,
    measurement: Measurement,
    explanation: Explanation,
    audit: Audit | None = None,
) -> dict[str, bytes]:
    """The CSV and Parquet files that `publish` would write, by name."""
    return table_files(disclose(history.config, measurement, explanation, audit, history.quality()))


def publish_failure(config: MonitorConfig, cause: str) -> None:
    """Say on the latest report and on the index that a run failed, until one succeeds."""
    site = Site(config)
    if site.latest():
        site.mark_failed(datetime.now(UTC).isoformat(), cause)
        if config.report.publish_to:
            mirror(site, config.report.publish_to)


def _is_newest(history: History, latest: Entry | None) -> bool:
    """Whether a nightly report takes the place of the latest one.

    A look at the past does not. A run on all that is loaded does, also where its date is the
    earlier one, as it is after a snapshot with later decisions has been withdrawn.
    """
    return latest is None or history.is_current or history.as_of.isoformat() >= latest.as_of


def _entry(
    site: Site, kind: ReportKind, history: History, measurement: Measurement, audit: Audit | None
) -> Entry:
    as_of, findings = history.as_of.isoformat(), measurement.findings
    last = words.day(history.as_of) if history.has_days else history.as_of.year
    scope = f"Decisions up to {last}"
    if audit:
        filters = (f"{column} is {' or '.join(values)}" for column, values in audit.where.items())
        scope = f"Decisions of {words.span_name(audit.span, history.has_days)}"
        scope += f" where {' and '.join(filters)}" if audit.where else ""
    now = datetime.now(UTC)
    return Entry(
        name=site.free_name(kind, as_of, now),
        kind=kind,
        as_of=as_of,
        known_at=history.known_at,
        published_at=now.isoformat(timespec="microseconds"),
        scope=scope,
        status=measurement.verdict.status,
        label=measurement.verdict.label,
        headline=measurement.verdict.headline,
        open_findings=sorted(findings.loc[findings["state"] == "open", "id"]),
    )


def _publication(
    config: MonitorConfig, site: Site, entry: Entry, is_latest: bool, finding_ids: list[str]
) -> Publication:
    folder = site.folder / entry.name
    place = f"{LATEST if is_latest else entry.name}/{INDEX}"
    link = f"{(config.report.base_url or site.folder.absolute().as_uri()).rstrip('/')}/{place}"
    return Publication(
        kind=entry.kind,
        folder=folder,
        page=site.folder / place,
        manifest=folder / MANIFEST,
        index=site.folder / INDEX,
        is_latest=is_latest,
        link=link,
        finding_links={id_: f"{link}#finding-{id_}" for id_ in finding_ids},
        copied_to=config.report.publish_to,
    )

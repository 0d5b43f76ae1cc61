"""The publishing step: withhold, render, and put the report in its place."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime

import pandas as pd

from fftree.config import MonitorConfig
from fftree.errors import FFTreeError
from fftree.report import manifest
from fftree.report.disclosure import disclose
from fftree.report.mirror import mirror
from fftree.report.page import PageFacts, main_page
from fftree.report.render import render
from fftree.report.site import DRIFT, INDEX, LATEST, MANIFEST, IndexEntry, Site, seal
from fftree.report.tables import table_files
from fftree.results.analysis import Analysis
from fftree.results.drift import DriftPage
from fftree.results.failure import FailedStep
from fftree.results.measurement import Measurement
from fftree.results.publication import Publication
from fftree.scope import Scope
from fftree.steps.context import RunContext
from fftree.steps.last_report import LastReport
from fftree.steps.optional import attempt
from fftree.steps.waiting import Restatement
from fftree.wording import day_name, span_name


def publish(context: RunContext, analysis: Analysis) -> Publication:
    config, scope, has_days = context.config, context.scope, context.history.has_days
    measurement, site = analysis.measurement, Site(config)
    evidently = attempt("drift_page", lambda: _drift_page(analysis))
    if isinstance(evidently, FailedStep):
        analysis = replace(analysis, failures=(*analysis.failures, evidently))
        evidently = DriftPage(None, evidently.sentence)
    shown, failures, latest = disclose(config, analysis), analysis.failures, site.latest()
    is_latest = _is_newest(scope, latest)
    entry = _entry(site, context, measurement)
    record = manifest.describe(config, scope, entry, shown.quality, failures)
    last = LastReport.before(context, record) if scope.records else None
    restatement = Restatement(context, analysis, shown, record, last)
    is_waiting = restatement.stands()
    with writing_to(site):
        if last and is_waiting:
            site.mark_waiting(entry.published_at)
            entry = last.entry
            sentences = _sentences(last.findings, last.stated.get("finding_causes"))
        else:
            if scope.records:
                record["waiting"] = restatement.origins()
                shown = restatement.carried()
            causes = shown.explanation.finding_causes if shown.explanation else None
            files, sentences = table_files(shown), _sentences(shown.measurement.findings, causes)
            facts = PageFacts(config, entry, latest, is_latest, has_days, record, list(files))
            files |= {INDEX: main_page(shown, evidently, facts), DRIFT: _page_of(evidently, config)}
            site.add(entry, files | {MANIFEST: seal(record, files)}, is_latest=is_latest)
            if scope.records:
                restatement.keep()
    failures += copy_site(config, site)
    published = _publication(config, site, entry, is_latest, sentences, failures)
    return replace(published, is_waiting=is_waiting)


@contextmanager
def writing_to(site: Site) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FFTreeError(
            f"Publishing to {site.folder} failed: {error.strerror or error}. Earlier reports are "
            "whole. Check the folder's free space and permissions, then run again."
        ) from error


def copy_site(config: MonitorConfig, site: Site) -> tuple[FailedStep, ...]:
    """To `report.publish_to`, if that is set. The report stands even where this fails."""
    address = config.report.publish_to
    failure = attempt("copy", lambda: mirror(site, address)) if address else None
    return (failure,) if failure else ()


def publish_failure(config: MonitorConfig, cause: str) -> None:
    """Say on the latest report and on the index that a run failed, until one succeeds."""
    site = Site(config)
    if site.latest():
        site.mark_failed(datetime.now(UTC).isoformat(), cause)
        if config.report.publish_to:
            mirror(site, config.report.publish_to)


def _drift_page(analysis: Analysis) -> DriftPage:
    if analysis.drift is None:
        return DriftPage(None, "Looking for drift failed.")
    page = analysis.drift.page()
    # Where there was nothing to draw, the reason is the summary.
    if page.html is None and page.reason != analysis.drift.summary:
        raise FFTreeError(page.reason)
    return page


def _page_of(evidently: DriftPage, config: MonitorConfig) -> bytes:
    if evidently.html:
        return evidently.html.encode()
    return render("note.html", monitor=config.name, about="no_drift", reason=evidently.reason)


def _is_newest(scope: Scope, latest: IndexEntry | None) -> bool:
    """Whether a report takes the place of the latest one.

    A look at the past does not. A nightly run on all that is loaded does, also where its date is
    the earlier one, as it is after a snapshot with later decisions has been withdrawn.
    """
    is_no_older = latest is None or scope.span.last.isoformat() >= latest.as_of
    return scope.records or (scope.kind == "nightly" and is_no_older)


def _entry(site: Site, context: RunContext, measurement: Measurement) -> IndexEntry:
    scope, has_days = context.scope, context.history.has_days
    is_dated = context.config.columns.date is not None
    as_of, findings, now = scope.span.last.isoformat(), measurement.findings, datetime.now(UTC)
    covers = f"{'Decisions' if is_dated else 'Files'} up to {day_name(scope.span.last, has_days)}"
    if scope.is_audit:
        filters = (f"{column} is {' or '.join(values)}" for column, values in scope.where.items())
        covers = f"Decisions of {span_name(measurement.overall_span, has_days, is_dated)}"
        covers += f" where {' and '.join(filters)}" if scope.where else ""
    return IndexEntry(
        name=site.free_name(scope.kind, as_of, now),
        kind=scope.kind,
        as_of=as_of,
        known_at=scope.known_at,
        published_at=now.isoformat(timespec="microseconds"),
        scope=covers,
        status=measurement.verdict.status,
        label=measurement.verdict.label,
        headline=measurement.verdict.headline,
        open_findings=sorted(findings.loc[findings["state"] == "open", "id"]),
        has_days=has_days,
    )


def _sentences(findings: pd.DataFrame, causes: pd.DataFrame | None) -> dict[str, str]:
    """Each finding's summary, followed by its cause if it is open and has one."""
    why = {} if causes is None else causes.set_index("id")["sentence"].to_dict()
    return {
        id_: f"{summary} {why[id_]}" if state == "open" and id_ in why else summary
        for id_, state, summary in findings[["id", "state", "summary"]].itertuples(index=False)
    }


def _publication(
    config: MonitorConfig,
    site: Site,
    entry: IndexEntry,
    is_latest: bool,
    sentences: dict[str, str],
    failures: tuple[FailedStep, ...],
) -> Publication:
    folder = site.folder / entry.name
    place = f"{LATEST if is_latest else entry.name}/{INDEX}"
    # `base_url` serves the copy, which then holds an older report.
    is_copy_stale = any(failure.step == "copy" for failure in failures)
    base_url = None if is_copy_stale else config.report.base_url
    link = f"{(base_url or site.folder.absolute().as_uri()).rstrip('/')}/{place}"
    return Publication(
        kind=entry.kind,
        folder=folder,
        page=site.folder / place,
        manifest=folder / MANIFEST,
        index=site.folder / INDEX,
        is_latest=is_latest,
        link=link,
        finding_links={id_: f"{link}#finding-{id_}" for id_ in sentences},
        finding_sentences=sentences,
        copied_to=None if is_copy_stale else config.report.publish_to,
        failures=failures,
    )

"""Publishes an audit, with a bundle from which to reproduce it."""

import json

from fftree.privacy import SMALL_CELL
from fftree.report.atomic import write_file, write_folder
from fftree.report.site import MANIFEST, seal
from fftree.report.tables import to_csv
from fftree.results.analysis import Analysis
from fftree.results.audit import AuditRun
from fftree.steps.context import RunContext
from fftree.steps.pipeline import analyse
from fftree.steps.publish import publish

_FILE_REVIEW = "file-review.csv"


def audit(context: RunContext) -> AuditRun:
    """Publish the report, and keep the bundle and the file-review list in audits/."""
    analysis = analyse(context)
    assert analysis.audit and analysis.explanation
    publication, tables = publish(context, analysis), unpublished_tables(analysis)
    folder = context.config.workspace / "audits" / publication.folder.name
    folder.mkdir(parents=True, exist_ok=True)
    # The list describes applicants, so the bundle can be handed over without it.
    files = {name: table for name, table in tables.items() if name != _FILE_REVIEW}
    files |= {path.name: path.read_bytes() for path in publication.folder.glob("*.csv")}
    record = json.loads(publication.manifest.read_bytes()) | {"files": {}}
    write_folder(folder / "bundle", files | {MANIFEST: seal(record, files | tables)})
    if _FILE_REVIEW in tables:
        write_file(folder / _FILE_REVIEW, tables[_FILE_REVIEW])
    return AuditRun(
        audit=analysis.audit,
        measurement=analysis.measurement,
        explanation=analysis.explanation,
        publication=publication,
        bundle=folder / "bundle",
        file_review=folder / _FILE_REVIEW if _FILE_REVIEW in tables else None,
    )


def unpublished_tables(analysis: Analysis) -> dict[str, bytes]:
    """The tables that an audit keeps beside its report, by name."""
    if analysis.audit is None:
        return {}
    tables = {"subgroups.csv": analysis.audit.subgroups}
    if analysis.explanation and analysis.explanation.alternatives:
        tables["alternatives.csv"] = analysis.explanation.alternatives.frontier
    if examination := analysis.measurement.examination:
        # The coefficient of a category with a few people would give their decisions away.
        terms = examination.coefficients
        tables["regressions.csv"] = examination.regressions
        tables["coefficients.csv"] = terms[~(terms["people"] < SMALL_CELL)]
    if analysis.pairs is not None and not analysis.pairs.empty:
        tables[_FILE_REVIEW] = analysis.pairs
    return {name: to_csv(table) for name, table in tables.items()}

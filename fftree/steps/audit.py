"""The audit step: any dates, filters and baseline, with a bundle from which to reproduce it."""

import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date

import pandas as pd
from threadpoolctl import threadpool_limits

from fftree.errors import ConfigError
from fftree.explain.file_review import pair_files
from fftree.explain.subgroups import FEWEST_IN_GROUP, SUBGROUP_COLUMNS, worst_subgroups
from fftree.periods import ONE_DAY, Span, period_of, year_before
from fftree.report.atomic import write_file, write_folder
from fftree.report.manifest import seal
from fftree.report.site import MANIFEST
from fftree.report.tables import to_csv
from fftree.results.audit import Audit, AuditRun
from fftree.results.explanation import Explanation
from fftree.results.measurement import Measurement
from fftree.steps.drift import drift
from fftree.steps.explain import explain
from fftree.steps.measure import measure
from fftree.steps.publish import publish
from fftree.warehouse import History, Warehouse

FILE_REVIEW = "file-review.csv"
_MOST_ROWS = 200_000


@dataclass(frozen=True)
class Scope:
    """What an audit looks at. `history` is the span alone; `wider` reaches the baseline too."""

    span: Span
    baseline: Span
    history: History
    wider: History

    @classmethod
    def of(
        cls,
        warehouse: Warehouse,
        span: Span,
        where: Mapping[str, Sequence[str]],
        baseline: Span | None,
        known_at: int | None = None,
    ) -> "Scope":
        config = warehouse.config
        if config.columns.id in where:
            raise ConfigError(
                f"An audit cannot filter on {config.columns.id}: its report would publish an id. "
                "Filter on a feature, an attribute, a segment or a column in columns.keep."
            )
        if baseline and baseline.first <= span.last and span.first <= baseline.last:
            raise ConfigError(
                f"The baseline, {baseline.first} to {baseline.last}, shares days with the audit, "
                f"{span.first} to {span.last}. Give a baseline that lies before or after it."
            )
        history = warehouse.history(span.last, since=span.first, where=where, known_at=known_at)
        last = max(span.last, baseline.last) if baseline else span.last
        # With a first day, however early, a history may read stored results but writes none.
        wider = warehouse.history(last, since=date.min, where=where, known_at=known_at)
        days = wider.daily_totals().query("approved + denied > 0")["day"]
        if baseline and not days.between(str(baseline.first), str(baseline.last)).any():
            raise ConfigError(
                f"The baseline, {baseline.first} to {baseline.last}, holds no decision that the "
                f"audit covers. Those run from {days.min():%Y-%m-%d} to {days.max():%Y-%m-%d}."
            )
        year = year_before(period_of(span.first, config.period).first, config.period)
        first, last = baseline or (year.first, span.first - ONE_DAY)
        return cls(span, Span(min(max(first, days.min().date()), last), last), history, wider)


@dataclass(frozen=True)
class Examined:
    audit: Audit
    measurement: Measurement
    explanation: Explanation
    tables: dict[str, bytes]  # those that the report does not publish


def audit(
    warehouse: Warehouse,
    span: Span,
    where: Mapping[str, Sequence[str]],
    baseline: Span | None = None,
) -> AuditRun:
    """Publish an audit's report, and keep its bundle and file-review list in audits/."""
    scope = Scope.of(warehouse, span, where, baseline)
    drifted = drift(scope.wider, scope.baseline, span)
    found = examine(scope, baseline)
    publication = publish(
        scope.history,
        found.measurement,
        found.explanation,
        drifted,
        kind="audit",
        audit=found.audit,
    )

    folder = warehouse.config.workspace / "audits" / publication.folder.name
    folder.mkdir(parents=True, exist_ok=True)
    # The list describes applicants, so the bundle can be handed over without it.
    files = {name: table for name, table in found.tables.items() if name != FILE_REVIEW}
    files |= {path.name: path.read_bytes() for path in publication.folder.glob("*.csv")}
    record = json.loads(publication.manifest.read_bytes()) | {"files": {}}
    write_folder(folder / "bundle", files | {MANIFEST: seal(record, files | found.tables)})
    has_pairs = FILE_REVIEW in found.tables
    if has_pairs:
        write_file(folder / FILE_REVIEW, found.tables[FILE_REVIEW])
    return AuditRun(
        audit=found.audit,
        measurement=found.measurement,
        explanation=found.explanation,
        publication=publication,
        bundle=folder / "bundle",
        file_review=folder / FILE_REVIEW if has_pairs else None,
    )


def examine(scope: Scope, baseline: Span | None) -> Examined:
    """Every number of an audit. It writes nothing."""
    history = scope.history
    config, references = history.config, history.references
    rows = history.rows(
        scope.span, ("features", "controls", "groups", "segments", "id"), _MOST_ROWS
    )
    with threadpool_limits(1, user_api="blas"), ThreadPoolExecutor(1) as pool:
        searching = pool.submit(worst_subgroups, config, rows, references)
        pairing = pool.submit(pair_files, config, rows, references)
        measurement = measure(history)
        explanation = explain(scope.wider, measurement.findings, baseline, audited=scope.span)
        subgroups, (pairs, sizes) = searching.result(), pairing.result()

    reasons = {}
    if subgroups is None:
        reasons["subgroups"] = (
            f"A search needs {FEWEST_IN_GROUP} decisions or more in a group and in its reference."
        )
    if pairs.empty:
        reasons["file_review"] = (
            "No denied applicant has a similar approved one in the reference group."
        )
    result = Audit(
        span=scope.span,
        where={column: tuple(values) for column, values in (history.where or {}).items()},
        baseline=baseline,
        subgroups=pd.DataFrame(subgroups or [], columns=SUBGROUP_COLUMNS),
        file_review=sizes,
        reasons=reasons,
    )
    tables = {"subgroups.csv": to_csv(result.subgroups)}
    if explanation.alternatives:
        tables["alternatives.csv"] = to_csv(explanation.alternatives.frontier)
    if not pairs.empty:
        tables[FILE_REVIEW] = to_csv(pairs)
    return Examined(result, measurement, explanation, tables)

"""Measures a history: its metrics, findings and verdict. Only a current nightly run is recorded."""

from collections.abc import Iterator
from datetime import UTC, date, datetime
from difflib import get_close_matches

import pandas as pd

from fftree.errors import ConfigError
from fftree.findings import feed
from fftree.findings.columns import attribute_findings, column_findings
from fftree.findings.finding import Finding
from fftree.findings.ledger import Run, findings_table, reconcile
from fftree.findings.profile import PROFILE_PARTS, PROFILE_ROWS, line_up, profile
from fftree.findings.replay import gap_findings
from fftree.findings.verdict import VerdictInputs, mended_gaps, verdict
from fftree.jobs import Job
from fftree.metrics.inputs import MetricInputs
from fftree.metrics.maturity import dated, with_outcomes
from fftree.metrics.row_summary import Summary, summarise, summary_parts
from fftree.metrics.segments import pooling_table, segment_table
from fftree.metrics.table import metric_table
from fftree.metrics.windows import Plan
from fftree.periods import Span, period_of
from fftree.results.loading import Quality
from fftree.results.measurement import Freshness, Measurement
from fftree.stats.days import DayIndex, trailing_span
from fftree.steps.tallies import Tallies
from fftree.warehouse import History, Warehouse
from fftree.warehouse.findings import add_acknowledgement, read_ledger, write_ledger


def measure(history: History, *, is_audit: bool | None = None) -> Measurement:
    """A history other than a nightly one is measured as an audit, unless `is_audit` says not."""
    config, tallies, quality = history.config, Tallies.read(history), history.quality()
    is_audit = not history.is_nightly if is_audit is None else is_audit
    nights, deliveries = tallies.nights, _deliveries(quality)
    # The figures end where the data does, however late a date was asked for.
    last = min(history.as_of, max([history.newest, *deliveries]))
    last = history.newest if history.is_current else last
    # A filter's newest decision says nothing about the feed.
    fresh = _freshness(history, nights, last if history.where else history.newest, deliveries)
    covered = Span(history.span.first, last if history.has_days else period_of(last, "year").last)

    periods = [period_of(span.first, config.period) for span in history.periods()]
    is_partial = [_is_partial(history, period, covered, is_audit) for period in periods]
    trailing = _year_to(history, covered.last)
    overall = covered if is_audit else trailing

    plan = Plan(nights, tallies.decided, needs_fits=bool(config.columns.controls))
    looks = plan.looks(is_month_over=is_audit or last == period_of(last, "month").last)
    period_stretches = [plan.period(period) for period in periods]
    stretches = [plan.stretch(*nights.within(span)) for span in (trailing, overall)]
    record = MetricInputs(config, nights, tallies.attributes, _summaries(history, plan))

    labels = [period.first.isoformat() for period in periods]
    metrics = metric_table(config, record.evidence(period_stretches), labels, is_partial)
    evidence = record.evidence(stretches[:1])
    outcome_span = None
    if record.matured is not None:
        outcome_span = _year_to(history, nights.date(record.matured))
        evidence = with_outcomes(record, evidence, plan.year_to(record.matured))
    trailing_table = dated(metric_table(config, evidence, [""], [False]), trailing, outcome_span)
    overall_table = trailing_table
    if is_audit:
        evidence = record.evidence(stretches[1:])
        outcome_span = outcome_span and Span(overall.first, outcome_span.last)
        overall_table = dated(metric_table(config, evidence, [""], [False]), overall, outcome_span)
    segments = segment_table(record, evidence, str(overall.first), is_partial=False)
    pooling = pooling_table(record, evidence)

    found = [
        *gap_findings(record, looks if record.summaries else ()),
        *_data_findings(history, tallies, plan),
        *feed.present_findings(fresh, quality.failures),
    ]
    findings = _record(history, found, is_audit)
    period = period_of(history.newest, config.period)
    is_unfinished = _is_partial(history, period, covered, is_audit=False)
    grounds = VerdictInputs(
        config=config,
        overall=overall_table,
        span=overall,
        outcome_span=outcome_span,
        latest=metrics[metrics["period"] == period.first.isoformat()],
        period=period,
        is_partial=is_unfinished,
        segments=segments,
        pooling=pooling,
        findings=findings,
        freshness=fresh,
        mended=mended_gaps(found, overall, outcome_span),
        quality=quality,
        is_audit=is_audit,
    )
    return Measurement(
        as_of=history.as_of,
        period=period,
        is_partial=is_unfinished,
        metrics=metrics,
        trailing=trailing_table,
        trailing_span=trailing,
        whole=overall_table if is_audit else None,
        overall_span=overall,
        outcome_span=outcome_span,
        segments=segments,
        pooling=pooling,
        findings=findings,
        freshness=fresh,
        verdict=verdict(grounds),
    )


def acknowledge(warehouse: Warehouse, finding_id: str, by: str, note: str) -> None:
    """Record who has seen an open finding. It lapses if the gap worsens."""
    if not by.strip():
        raise ConfigError("An acknowledgement needs the name of the person who gives it.")
    ledger = {entry.id: entry.finding for entry in read_ledger(warehouse)}
    if finding_id not in ledger:
        nearest = get_close_matches(finding_id, ledger, n=1)
        hint = f"Did you mean {nearest[0]}?" if nearest else "Use an id from the latest report."
        raise ConfigError(f"No finding has the id {finding_id!r}. {hint}")
    if resolved_on := ledger[finding_id].resolved_on:
        raise ConfigError(
            f"Finding {finding_id} was resolved on {resolved_on}. Only an open one can be "
            "acknowledged: use an id from the latest report."
        )
    add_acknowledgement(warehouse, finding_id, by.strip(), _clock(), note)


def _year_to(history: History, last: date) -> Span:
    """The trailing 12 months, or as much of them as the history has."""
    year = trailing_span(last if history.has_days else period_of(last, "year").last)
    return Span(max(year.first, history.span.first), year.last)


def _is_partial(history: History, period: Span, covered: Span, is_audit: bool) -> bool:
    is_cut = is_audit and period.first < covered.first
    return history.has_days and (is_cut or covered.last < period.last)


def _deliveries(quality: Quality) -> list[date]:
    """The newest decision's day in each loaded snapshot."""
    loaded = quality.snapshots[quality.snapshots["state"] == "loaded"]
    return list(pd.to_datetime(loaded["last_day"]).dropna().dt.date)


def _freshness(
    history: History, nights: DayIndex, newest: date, deliveries: list[date]
) -> Freshness:
    allowed = history.config.source.stale_after_days
    if allowed is None:
        so_far = [day for day in deliveries if day <= history.as_of]
        allowed = feed.usual_allowance(
            nights, so_far, period_of(newest, history.config.period).days
        )
    checked_on = max(date.today(), history.as_of) if history.is_current else history.as_of
    newest = newest if history.has_days else period_of(newest, "year").last
    return feed.freshness(newest, checked_on, allowed)


def _summaries(history: History, plan: Plan) -> dict[Span, Summary]:
    parts = summary_parts(history.config)
    if not parts:
        return {}
    arguments = {"references": dict(history.references)}
    jobs = [
        Job(f"fairness {role}", summarise, (span,), parts, arguments=arguments)
        for span, role in plan.wanted.items()
    ]
    return dict(zip(plan.wanted, history.results(jobs), strict=True))


def _data_findings(history: History, tallies: Tallies, plan: Plan) -> Iterator[Finding]:
    nights, volume = tallies.nights, tallies.decided + tallies.ignored
    # A filter can leave days empty and categories out with nothing amiss.
    if not history.where:
        yield from feed.missing_days(nights, volume)
        yield from feed.volume_jumps(nights, volume)
    for attribute in tallies.attributes:
        if not history.config.sensitive[attribute.name].intersection:
            yield from attribute_findings(nights, attribute)
    jobs = [Job("profile", profile, (span,), PROFILE_PARTS, PROFILE_ROWS) for span in plan.pieces()]
    for column in line_up(history.results(jobs), nights) if jobs else ():
        # One lender's file rightly has one value in a column of lenders.
        should_vary = column.name not in history.config.columns.segments and not history.where
        yield from column_findings(nights, column, should_vary)


def _record(history: History, found: list[Finding], is_audit: bool) -> pd.DataFrame:
    ledger = [] if is_audit else read_ledger(history.warehouse)
    run = None
    if history.is_current:
        run = Run(f"{history.known_at} {history.as_of} {date.today()}", _clock(), history.as_of)
    entries = reconcile(found, ledger, run)
    if run:
        write_ledger(history.warehouse, entries)
    return findings_table(entries, run, history.references)


def _clock() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")

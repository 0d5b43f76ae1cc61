"""The part of measuring that tests every night's decisions against the lender's usual rules.

The history is cut into watches of up to a quarter, each with a model of the year before it. After
an alarm the old rules are no guide, so the next baseline starts where the change did.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import pandas as pd

from fftree.explain.rule_effects import REFIT_DAYS, assess_departure
from fftree.explain.usual_rules import LEAST_BASELINE, first_departure
from fftree.findings.finding import Finding
from fftree.findings.rules import changes_table, may_be_season, rule_findings, with_rules
from fftree.jobs import Job, Result
from fftree.metrics.registry import Registry
from fftree.periods import ONE_DAY, Span
from fftree.results.early_warning import DetectedChange
from fftree.stats.days import DayIndex
from fftree.steps.context import RunContext

# All by judgement; benchmarks/early_warning.py measures their effect.
_BUDGET_SHARE = 0.1  # of the false alarms. Most of those then harm no group, and raise nothing
_LONGEST_WATCH, _SETTLING, _YEAR = timedelta(91), timedelta(28), timedelta(365)
_BASELINE_ROWS = 20_000  # a larger lender's own rates show a change within days as it is


@dataclass(frozen=True)
class _Alarm:
    baseline: Span
    share: float
    night: date
    quiet: date


def early_warnings(
    context: RunContext, registry: Registry, index: DayIndex, gaps: Sequence[Finding]
) -> tuple[list[Finding], pd.DataFrame]:
    """`gaps` joined with the `rule` findings; and every change that was found, harmful or not."""
    changes, rules = list[DetectedChange](), list[tuple[str, Finding]]()
    start, newest = context.history.span.first, context.history.newest

    def judged(alarm: _Alarm, last: date) -> tuple[list[DetectedChange], list[tuple[str, Finding]]]:
        is_seasonal = may_be_season(alarm.night, changes, gaps, start)
        if (change := _assess(context, alarm, last, is_seasonal)) is None:
            return [], []
        found = rule_findings(registry, change, alarm.baseline)
        return [change], [(change.feature, each) for each in found]

    for alarm in _alarms(context) if index.is_dated else ():
        settled = min(alarm.night + timedelta(REFIT_DAYS[-1]), newest)
        change, own = judged(alarm, settled)
        # Once its figures are settled, a change is followed only while a finding waits for its end.
        joined = with_rules(registry, gaps, rules + own)
        if settled < newest and any(each in joined and not each.resolved_on for _, each in own):
            change, own = judged(alarm, newest)
        changes += change
        rules += own
    return with_rules(registry, gaps, rules), changes_table(changes)


def _alarms(context: RunContext) -> Iterator[_Alarm]:
    history = context.history
    alarms = _BUDGET_SHARE * context.config.thresholds.false_alarms_per_year
    floor = history.span.first
    first = floor + _SETTLING
    while first <= history.newest:
        baseline = Span(max(floor, first - _YEAR), first - ONE_DAY)
        watch = Span(first, first + min(timedelta(baseline.days), _LONGEST_WATCH) - ONE_DAY)
        first, rows = watch.last + ONE_DAY, history.count(baseline)
        if rows < LEAST_BASELINE or not history.count(watch):
            continue
        share = min(_BASELINE_ROWS / rows, 1)
        job = _job(context, first_departure, baseline, watch, share, alarms_per_year=alarms)
        if found := context.each([job])[0]:
            night, quiet = found
            # The change may be older than its first signs, and must not be part of the baseline.
            margin = min(_SETTLING, (quiet - baseline.first) / 3)
            before = Span(baseline.first, quiet - margin)
            if history.count(before) < LEAST_BASELINE / 2:  # as just after a long pause
                before = Span(baseline.first, quiet)
            yield _Alarm(before, share, night, quiet)
            floor, first = night, night + _SETTLING


def _assess(
    context: RunContext, alarm: _Alarm, last: date, is_seasonal: bool
) -> DetectedChange | None:
    job = _job(
        context,
        assess_departure,
        alarm.baseline,
        Span(alarm.baseline.last + ONE_DAY, last),
        alarm.share,
        references=context.history.references,
        alarm=str(alarm.night),
        quiet=str(alarm.quiet),
        least_fall=context.config.thresholds.adverse_impact_ratio_change,
        may_be_season=is_seasonal,
    )
    return context.each([job])[0]


def _job(
    context: RunContext,
    compute: Callable[..., Result],
    baseline: Span,
    recent: Span,
    share: float,
    **arguments: Any,
) -> Job[Result]:
    """It reads a few more rows than `share` of them, and keeps those by their keys."""
    most = max(map(context.history.count, (baseline, recent)))
    limit = None if share == 1 else round(1.1 * share * most) + 100
    spans = baseline, Span(recent.first, min(recent.last, context.history.newest))
    return Job(compute, spans, ("features", "groups", "model"), limit, arguments | {"share": share})

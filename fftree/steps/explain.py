"""The explain step: retrains the surrogates, and says why gaps moved and what could be done."""

from collections.abc import Callable, Hashable
from datetime import date, timedelta
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from fftree.explain import assembly
from fftree.explain.alternatives import carry_over, find_alternatives
from fftree.explain.attribution import Split, rule_changes
from fftree.explain.comparison import compare
from fftree.explain.faithful import describe_lender
from fftree.explain.groups import Group
from fftree.explain.spans import Totals
from fftree.explain.trees import retrain
from fftree.jobs import Job
from fftree.metrics.registry import METRICS
from fftree.periods import Span, period_of, year_before
from fftree.results.explanation import CarriedOver, Comparison, Explanation
from fftree.rows import Part
from fftree.steps.tallies import Tallies
from fftree.warehouse import History

LATEST_PERIODS = 36
_AUDITED_PERIODS = 12  # beside the audit's span as a whole, which is what its report shows
# The most rows read from a span: for each of many periods, and for what is reported in detail.
ROWS_PER_PERIOD = 25_000
ROWS_IN_DETAIL = 100_000


def explain(
    history: History,
    findings: pd.DataFrame,
    baseline: Span | None = None,
    every_period_in: Span | None = None,
    audited: Span | None = None,
) -> Explanation:
    """Explain the newest period, or an `audited` span as a whole.

    `baseline` takes the place of the year before. Causes and trees cover the latest periods and
    those that touch `every_period_in`; an audit's cover its own.
    """
    changes = findings[findings["kind"] == "change"].to_dict("records")
    plan = _Plan(history, baseline, every_period_in, audited, changes)
    # The jobs already fill the cores, and their matrices are too small to share out.
    with threadpool_limits(1, user_api="blas"):
        stored = dict(zip(plan.jobs, history.results(list(plan.jobs.values())), strict=True))
        carried_over = _carried_over(plan, stored)

    lender, found = stored["lender"], stored["alternatives"]
    fair, comparison = assembly.fair_of(found), _comparison(plan, stored)
    reasons = {
        "comparison": comparison if isinstance(comparison, str) else "",
        "faithful": assembly.why_not_faithful(lender),
        "fair": fair.get("reason", ""),
        "alternatives": found.get("reason", ""),
        "carried_over": carried_over if isinstance(carried_over, str) else "",
        "proxies": lender.get("reason", ""),
    }
    lender_span, fair_span = plan.jobs["lender"].spans[0], plan.jobs["alternatives"].spans[0]
    fits = [
        assembly.fit_row(plan.label(period), **stored["trees", period])
        for period in plan.periods
        if ("trees", period) in stored
    ]
    fits.append(assembly.fit_row(plan.label(plan.current), lender, fair))
    return Explanation(
        period=plan.current,
        causes=_causes(plan, stored),
        finding_causes=pd.DataFrame(
            [_finding_cause(plan, stored, finding) for finding in changes],
            columns=assembly.FINDING_CAUSE_COLUMNS,
        ),
        comparison=None if isinstance(comparison, str) else comparison,
        faithful=None if reasons["faithful"] else assembly.surrogate(lender, lender_span),
        ranked_rules=pd.DataFrame(
            {} if reasons["faithful"] else lender["ranked_rules"],
            columns=assembly.RANKED_RULE_COLUMNS,
        ),
        fair=None if reasons["fair"] else assembly.surrogate(fair, fair_span),
        alternatives=None
        if reasons["alternatives"]
        else assembly.alternatives(history.config, found, fair_span),
        carried_over=None if isinstance(carried_over, str) else carried_over,
        proxies=pd.DataFrame(lender.get("proxies", []), columns=assembly.PROXY_COLUMNS),
        fits=pd.DataFrame(fits, columns=assembly.FIT_COLUMNS),
        reasons={part: reason for part, reason in reasons.items() if reason},
    )


class _Plan:
    """The jobs that an explanation needs, the longest first."""

    def __init__(
        self,
        history: History,
        baseline: Span | None,
        wanted: Span | None,
        audited: Span | None,
        changes: list[dict[Hashable, Any]],
    ) -> None:
        self.history, self.config = history, history.config
        tallies = Tallies.read(history)
        self.totals = totals = Totals(self.config, tallies.nights, tallies.attributes)
        self._baseline = baseline
        self.jobs: dict[Hashable, Job] = {}
        periods = [period for period in history.periods() if totals.decided(period)]
        self.current = audited or periods[-1]
        if audited:
            clipped = (_overlap(period, audited) for period in periods)
            self.periods = [span for span in clipped if span and totals.decided(span)]
            self.periods = self.periods[-_AUDITED_PERIODS:]
        else:
            earlier = [p for p in periods[:-LATEST_PERIODS] if wanted and _overlap(p, wanted)]
            self.periods = earlier + periods[-LATEST_PERIODS:]

        # An audit's trees learn from its own dates only.
        lender_span = audited or totals.faithful_span(self.current)
        is_by_decision = self.config.surrogate.target == "decision"
        fair_span = audited if audited and is_by_decision else totals.fair_span(self.current)
        spans = [span for span in (fair_span, totals.matured_span(self.current)) if span]
        self.jobs["alternatives"] = self.job(find_alternatives, *spans, limit=ROWS_IN_DETAIL)
        self.jobs["lender"] = self.job(describe_lender, lender_span, limit=ROWS_IN_DETAIL)
        for finding in changes:
            self._add_finding(finding)
        for span in dict.fromkeys([self.current, *self.periods]):
            if before := self.baseline_of(span):
                limit = ROWS_IN_DETAIL if span == audited else ROWS_PER_PERIOD
                self.jobs["causes", span] = self.job(compare, before, span, limit=limit)

        self.previous: Span | None = None
        for period in [] if audited else self.periods[:-1]:
            spans = list(dict.fromkeys([totals.faithful_span(period), totals.fair_span(period)]))
            # Trailing spans of different periods can start on the same day.
            self.jobs["trees", period] = self.job(retrain, *spans, name=self.label(period))
            self.previous = period
        before = self.baseline_of(audited) if audited and is_by_decision else None
        if before:
            self.jobs["trees", before] = self.job(retrain, before)
            self.previous = before

    def job(
        self,
        compute: Callable[..., Any],
        *spans: Span,
        limit: int = ROWS_PER_PERIOD,
        name: str = "",
        **arguments: Any,
    ) -> Job:
        parts: tuple[Part, ...] = ("features", "groups")
        if self.config.outcome and compute in (find_alternatives, retrain):
            parts += ("outcome",)
        arguments["references"] = dict(self.history.references)
        return Job(f"{compute.__name__} {name}".strip(), compute, spans, parts, limit, arguments)

    def _add_finding(self, finding: dict[Hashable, Any]) -> None:
        """Compare a finding's first year with the baseline that it keeps."""
        if METRICS[finding["metric"]].family != "decisions" or not finding["baseline_first"]:
            return
        since, *baseline = (
            date.fromisoformat(finding[name])
            for name in ("since", "baseline_first", "baseline_last")
        )
        ends = [self.history.as_of, since + timedelta(days=364)]
        if until := finding["until"]:
            ends.append(date.fromisoformat(until))
        spans = Span(*baseline), Span(since, max(min(ends), since))
        self.jobs["finding", finding["id"]] = self.job(
            compare, *spans, limit=ROWS_IN_DETAIL, name=finding["id"]
        )

    def baseline_of(self, span: Span) -> Span | None:
        kind = self.config.period
        if self._baseline:
            return self.totals.trimmed(self._baseline)
        year = year_before(period_of(span.first, kind).first, kind)
        if span == self.current:  # an audit may start in the middle of a period
            year = Span(year.first, span.first - timedelta(days=1))
        return self.totals.trimmed(year)

    def label(self, span: Span) -> str:
        return period_of(span.first, self.config.period).first.isoformat()

    def splits(
        self, stored: dict[Hashable, Any], key: Hashable, only: Group | None = None
    ) -> list[Split]:
        if key not in self.jobs:
            return []
        baseline, current = self.jobs[key].spans
        return [Split.of(gap, stored[key]) for gap in self.totals.changes(baseline, current, only)]


def _overlap(one: Span, other: Span) -> Span | None:
    first, last = max(one.first, other.first), min(one.last, other.last)
    return Span(first, last) if first <= last else None


def _causes(plan: _Plan, stored: dict[Hashable, Any]) -> pd.DataFrame:
    rows = [
        {"period": plan.label(period)} | row
        for period in plan.periods
        for split in plan.splits(stored, ("causes", period))
        for row in split.causes()
    ]
    return pd.DataFrame(rows, columns=assembly.CAUSE_COLUMNS)


def _comparison(plan: _Plan, stored: dict[Hashable, Any]) -> Comparison | str:
    key = "causes", plan.current
    if key not in stored:
        return "There are no decisions in the baseline to compare with."
    if "reason" in stored[key]:
        return str(stored[key]["reason"])
    baseline, current = plan.jobs[key].spans
    splits = [split for split in plan.splits(stored, key) if Group(*split.gap[:3]).is_compared]
    rows = plan.totals.decided(baseline), plan.totals.decided(current)
    return Comparison(
        baseline=baseline,
        current=current,
        rule_changes=rule_changes(stored[key], plan.totals.people(current), rows),
        gaps=assembly.gap_table(splits),
        waterfall=pd.DataFrame(
            [bar for split in splits for bar in split.bars()], columns=assembly.WATERFALL_COLUMNS
        ),
    )


def _finding_cause(
    plan: _Plan, stored: dict[Hashable, Any], finding: dict[Hashable, Any]
) -> dict[str, Any]:
    row = {"id": finding["id"], "cause": "", "feature": ""}
    group = Group(finding["attribute"], finding["group"], finding["reference"])
    key = "finding", finding["id"]
    if key not in stored:
        return row | {"sentence": "No clear cause: causes are traced for approval gaps only."}
    if not (splits := plan.splits(stored, key, group)):
        return row | {"sentence": "No clear cause: the decisions behind it are no longer loaded."}
    [split] = splits
    since = date.fromisoformat(finding["since"])
    row |= {"change": split.gap.change, "sentence": split.sentence(since, plan.history.has_days)}
    return row | (split.main._asdict() if split.main else {})


def _carried_over(plan: _Plan, stored: dict[Hashable, Any]) -> CarriedOver | str:
    key = "trees", plan.previous
    if key not in stored or "reason" in (then := stored[key]["fair"]):
        return "There is no earlier fair tree to try on these applicants."
    job = plan.job(
        carry_over, plan.current, limit=ROWS_IN_DETAIL, tree=then["tree"], limited=then["limited"]
    )
    [now] = plan.history.results([job])
    return now.get("reason") or assembly.carried_over(now, then, plan.jobs[key].spans[-1])

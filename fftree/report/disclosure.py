"""The one gate between results and published files. Pages and tables see only what it returns.

A table passes with the columns that its schema declares and no others, and each is treated as its
role says. Each period's metrics are exact or withheld (cells.py). Every other figure about a group
is a sum or a part of those, so it is rounded wherever subtraction could bring a withheld cell back,
and withheld where the group is too small for rounding to hide anyone. Tables that pass gain the
columns `is_withheld` and `is_rounded`; a count that is NaN in a row not withheld is under 11.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fftree.config import MonitorConfig
from fftree.metrics.registry import Registry
from fftree.periods import Span, period_of
from fftree.report.cell_suppression import has_small, is_small, lines_by, rounded_counts, suppress
from fftree.report.cells import ROUNDING_HIDES_FROM, MetricCells, blank
from fftree.results import explanation as explained
from fftree.results.analysis import Analysis
from fftree.results.audit import FILE_REVIEW_SIZES, SUBGROUPS
from fftree.results.drift import DRIFT
from fftree.results.explanation import Comparison, Explanation, Surrogate, SurrogateNode
from fftree.results.measurement import FINDINGS, METRICS, OVERALL, POOLING, SEGMENTS, Measurement
from fftree.results.schema import (
    BASELINE_PEOPLE,
    COUNTS,
    COVERED,
    FIGURE,
    FIGURES,
    PEOPLE,
    SENTENCE,
    Schema,
)
from fftree.scope import Scope
from fftree.stats.arrays import Flags

Spans = Span | Sequence[Span]  # for all rows of a table, or for each


def disclose(config: MonitorConfig, scope: Scope, analysis: Analysis) -> Analysis:
    measurement, audit, drift = analysis.measurement, analysis.audit, analysis.drift
    unfinished = measurement.period if measurement.is_partial else None
    gate = _Gate(
        scope, MetricCells(METRICS.select(measurement.metrics), Registry(config), unfinished)
    )
    if audit:
        audit = replace(
            audit,
            subgroups=gate.groups(SUBGROUPS, audit.subgroups, audit.span),
            file_review=gate.groups(FILE_REVIEW_SIZES, audit.file_review, audit.span),
        )
    if drift and drift.baseline:
        drift = replace(drift, table=gate.groups(DRIFT, drift.table, drift.current, drift.baseline))
    rejected = analysis.quality.rejected_by_group[["attribute", "group", "rows"]]
    hidden = suppress(
        is_small(rejected["rows"]), rejected["rows"], [lines_by(rejected, "attribute")]
    )
    return Analysis(
        measurement=gate.measurement(measurement),
        explanation=gate.explanation(analysis.explanation) if analysis.explanation else None,
        drift=drift,
        audit=audit,
        pairs=None,
        quality=replace(analysis.quality, rejected_by_group=blank(rejected, hidden, ["rows"])),
        failures=analysis.failures,
    )


@dataclass(frozen=True)
class _Gate:
    scope: Scope
    cells: MetricCells

    def measurement(self, given: Measurement) -> Measurement:
        overall = self._summed(OVERALL.select(given.overall))
        return replace(
            given,
            metrics=self.cells.metrics,
            # An audit's report has no use for the trailing months beside its own span.
            trailing=overall if given.whole is None else overall.iloc[:0],
            whole=None if given.whole is None else overall,
            segments=self._segments(SEGMENTS.select(given.segments), overall),
            pooling=self.groups(POOLING, given.pooling, given.overall_span),
            findings=_findings(FINDINGS.select(given.findings), self.cells.registry),
        )

    def _summed(self, table: pd.DataFrame) -> pd.DataFrame:
        days = zip(table["period"], table["last_day"], strict=True)
        spans = [Span(*map(date.fromisoformat, each)) for each in days]
        holds, reveals = self.cells.exposure(table, spans)
        is_near_cut, is_cut_small = self.cells.partial_period_cells(table, spans)
        people = self.cells.people_behind(table)
        withheld = has_small(people) | ((reveals | is_cut_small) & _is_few(people))
        return self.cells.blanked(self.cells.coarsened(table, holds | is_near_cut), withheld)

    def _segments(self, table: pd.DataFrame, overall: pd.DataFrame) -> pd.DataFrame:
        """A group's segments add up to its overall figure, so they are no finer than that is."""
        keys = ["attribute", "group", "metric"]
        flags = overall.set_index(keys)[["is_withheld", "is_rounded"]]
        inherited = table[keys].join(flags, on=keys)
        must, rounded = (inherited[name].eq(True).to_numpy() for name in flags)
        withheld = self.cells.find_withheld(table, ["segment_column", "segment"], must, "segment")
        return self.cells.blanked(self.cells.coarsened(table, rounded), withheld)

    def groups(
        self, schema: Schema, table: pd.DataFrame, span: Spans, baseline: Spans = ()
    ) -> pd.DataFrame:
        """A table with a row per group, about some of its people in `span` and in `baseline`."""
        table = schema.select(table)
        withheld = has_small(table[schema.columns(PEOPLE, BASELINE_PEOPLE, COVERED)])
        if "node" in schema:
            # A group's shares of a tree's leaves add up to all of it.
            withheld = suppress(withheld, table["people"], [lines_by(table, "attribute", "group")])
        rounded = np.zeros(len(table), bool)
        for days, role in ((span, PEOPLE), (baseline, BASELINE_PEOPLE)):
            if days:
                holds, reveals = self.cells.exposure(table, days)
                withheld |= reveals & _is_few(table[schema.columns(role)])
                rounded |= holds
        return _screen(schema, table, withheld, rounded)

    def explanation(self, given: Explanation) -> Explanation:
        span = given.faithful.span if given.faithful else given.period
        alternatives, carried = given.alternatives, given.carried_over
        if alternatives:
            alternatives = replace(
                alternatives,
                frontier=_screen(explained.FRONTIER, alternatives.frontier),
                groups=self.groups(
                    explained.ALTERNATIVE_GROUPS, alternatives.groups, alternatives.span
                ),
                candidate=self._tree(alternatives.candidate),
            )
        if carried:
            groups = self.groups(explained.CARRIED_GROUPS, carried.groups, span)
            carried = replace(carried, groups=groups)
        return replace(
            given,
            causes=self._causes(given.causes),
            finding_causes=_screen(explained.FINDING_CAUSES, given.finding_causes),
            comparison=self._comparison(given.comparison) if given.comparison else None,
            faithful=self._tree(given.faithful),
            ranked_rules=self.groups(explained.RANKED_RULES, given.ranked_rules, span),
            fair=self._tree(given.fair),
            alternatives=alternatives,
            carried_over=carried,
            proxies=self.groups(explained.PROXIES, given.proxies, span),
            fits=_screen(explained.FITS, given.fits),
        )

    def _causes(self, causes: pd.DataFrame) -> pd.DataFrame:
        codes, firsts = pd.factorize(causes["period"])
        periods = [period_of(date.fromisoformat(first), self.scope.period) for first in firsts]
        baselines = [self.scope.baseline_of(period) for period in periods]
        spans = [periods[code] for code in codes]
        table = self.groups(explained.CAUSES, causes, spans, [baselines[code] for code in codes])
        # The causes add up to the change in a gap, so they go wherever that gap is withheld.
        withheld = table["is_withheld"].to_numpy() | self.cells.exposure(causes, spans)[0]
        return blank(table, withheld, explained.CAUSES.columns(FIGURE))

    def _comparison(self, given: Comparison) -> Comparison:
        keys = ["attribute", "group"]
        gaps = self.groups(explained.GAP_CHANGES, given.gaps, given.current, given.baseline)
        flags = given.waterfall[keys].join(gaps.set_index(keys), on=keys)
        withheld, rounded = (
            flags[name].ne(False).to_numpy() for name in ("is_withheld", "is_rounded")
        )
        waterfall = _screen(explained.WATERFALL, given.waterfall, withheld, rounded)
        changes = tuple(
            replace(rule, groups=self.groups(explained.RULE_GROUPS, rule.groups, given.current))
            for rule in given.rule_changes
            if not is_small([rule.people, rule.baseline_people]).any()
        )
        return replace(given, gaps=gaps, waterfall=waterfall, rule_changes=changes)

    def _tree(self, tree: Surrogate | None) -> Surrogate | None:
        """Leaves alone keep figures, and rounded counts: a parent's would give a child's away."""
        if tree is None:
            return None
        leaves = [node.id for node in tree.nodes if not node.children]
        in_leaves = tree.node_groups[tree.node_groups["node"].isin(leaves)]
        return replace(
            tree,
            nodes=tuple(_node(node) for node in tree.nodes),
            node_groups=self.groups(explained.NODE_GROUPS, in_leaves, tree.span),
            groups=self.groups(explained.TREE_GROUPS, tree.groups, tree.span),
            tree_json="",
        )


def _node(node: SurrogateNode) -> SurrogateNode:
    if node.children or is_small(node.people):
        return replace(node, people=0, approval_rate=np.nan)
    return replace(node, people=int(rounded_counts(node.people)))


def _is_few(counts: ArrayLike) -> Flags:
    return np.asarray((np.asarray(counts, float) < ROUNDING_HIDES_FROM).any(axis=1))


def _screen(
    schema: Schema,
    table: pd.DataFrame,
    withheld: Flags | bool = False,
    rounded: Flags | bool = False,
) -> pd.DataFrame:
    """Round every count, round the figures of the rows marked so, and empty the withheld rows."""
    changed = {name: np.where(withheld, "", table[name]) for name in schema.columns(SENTENCE)}
    for name in schema.columns(*FIGURES, *COUNTS):
        values = table[name].to_numpy(float)
        is_figure = schema[name] in FIGURES
        shown = np.where(rounded, values.round(2), values) if is_figure else rounded_counts(values)
        changed[name] = np.where(withheld, np.nan, shown)
    return schema.select(table).assign(**changed, is_withheld=withheld, is_rounded=rounded)


def _findings(findings: pd.DataFrame, registry: Registry) -> pd.DataFrame:
    """A finding's days cut across periods, so its figures are only as fine as its summary's."""
    is_ratio = findings["metric"].isin(
        [k for k, metric in registry.items() if metric.unit == "ratio"]
    )
    changed = {name: rounded_counts(findings[name]) for name in FINDINGS.columns(*COUNTS)}
    is_few = has_small(findings[FINDINGS.columns(PEOPLE)])
    for name in FINDINGS.columns(FIGURE):
        values = findings[name].to_numpy(float)
        changed[name] = np.where(
            is_few, np.nan, np.where(is_ratio, values.round(2), values.round(3))
        )
    return findings.assign(**changed)

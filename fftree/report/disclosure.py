"""The one gate between results and published files. Pages and tables see only what it returns.

Each period's metrics are exact or withheld (cells.py). Every other figure about a group is a sum
or a part of those, so it is rounded wherever subtraction could bring a withheld cell back, and
withheld where the group is too small for rounding to hide anyone. Tables that pass the gate gain
the columns `is_withheld` and `is_rounded`; a count that is NaN in a row not withheld is under 11.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fftree.config import MonitorConfig
from fftree.metrics.registry import METRICS
from fftree.periods import Span, period_of, year_before
from fftree.report.cell_suppression import Mask, about, has_small, is_small, lines_by, protect
from fftree.report.cells import (
    ROUNDING_HIDES_FROM,
    Cells,
    blank,
    blank_metrics,
    coarsen,
    find_withheld,
    people_behind,
)
from fftree.results.audit import Audit
from fftree.results.drift import Drift
from fftree.results.explanation import Comparison, Explanation, Node, Surrogate
from fftree.results.loading import Quality
from fftree.results.measurement import Measurement

Days = Span | Sequence[Span]  # for all rows of a table, or for each

# Columns that count people, in tables other than those of metrics.
_NOW = ("people", "reference_people", "n", "reference_n", "n_current")
_BEFORE = ("baseline_people", "baseline_reference_people", "n_baseline")
_PARTS = ("gains", "loses", "covered", "flipped", "leaf_people", "pairs", "people_then")
_NOT_FIGURES = ["node", "rank", "alternative", "threshold"]


@dataclass(frozen=True)
class Disclosed:
    measurement: Measurement
    explanation: Explanation
    audit: Audit | None
    quality: Quality
    drift: Drift | None


def disclose(
    config: MonitorConfig,
    measurement: Measurement,
    explanation: Explanation,
    audit: Audit | None,
    quality: Quality,
    drift: Drift | None = None,
) -> Disclosed:
    unfinished = measurement.period if measurement.is_partial else None
    gate = _Gate(config, Cells(measurement.metrics, config, unfinished))
    if audit:
        audit = replace(
            audit,
            subgroups=gate.groups(audit.subgroups, audit.span),
            file_review=gate.groups(audit.file_review, audit.span),
        )
    if drift and drift.baseline:
        table = gate.groups(drift.table, drift.current, drift.baseline)
        drift = replace(
            drift, table=table.assign(note=table["note"].mask(table["is_withheld"], ""))
        )
    rejected = quality.rejected_by_group
    hidden = protect(
        is_small(rejected["rows"]), rejected["rows"], [lines_by(rejected, "attribute")]
    )
    return Disclosed(
        gate.measurement(measurement),
        gate.explanation(explanation, audit),
        audit,
        replace(quality, rejected_by_group=blank(rejected, hidden, ["rows"])),
        drift,
    )


@dataclass(frozen=True)
class _Gate:
    config: MonitorConfig
    cells: Cells

    def measurement(self, given: Measurement) -> Measurement:
        overall = self._summed(given.overall)
        return replace(
            given,
            metrics=self.cells.metrics,
            # An audit's report has no use for the trailing months beside its own span.
            trailing=overall if given.whole is None else overall.iloc[:0],
            whole=None if given.whole is None else overall,
            segments=self._segments(given.segments, overall),
            pooling=self.groups(given.pooling, given.overall_span),
            findings=_findings(given.findings),
        )

    def _summed(self, table: pd.DataFrame) -> pd.DataFrame:
        days = zip(table["period"], table["last_day"], strict=True)
        spans = [Span(*map(date.fromisoformat, each)) for each in days]
        holds, reveals = self.cells.exposure(table, spans)
        is_near_sliver, has_sliver = self.cells.slivers(table, spans)
        people = people_behind(table)
        withheld = has_small(people) | ((reveals | has_sliver) & _is_few(people))
        return blank_metrics(coarsen(table, holds | is_near_sliver), withheld)

    def _segments(self, table: pd.DataFrame, overall: pd.DataFrame) -> pd.DataFrame:
        """A group's segments add up to its overall figure, so they are no finer than that is."""
        keys = ["attribute", "group", "metric"]
        flags = overall.set_index(keys)[["is_withheld", "is_rounded"]]
        inherited = table[keys].join(flags, on=keys)
        must = inherited["is_withheld"].eq(True).to_numpy()
        withheld = find_withheld(table, self.config, ["segment_column", "segment"], must, "segment")
        rounded = inherited["is_rounded"].eq(True).to_numpy()
        return blank_metrics(coarsen(table, rounded), withheld)

    def groups(self, table: pd.DataFrame, span: Days, baseline: Days = ()) -> pd.DataFrame:
        """A table with a row per group, about some of its people in `span` and in `baseline`."""
        withheld = has_small(table.filter([*_NOW, *_BEFORE, "covered", "leaf_people"]))
        if "node" in table:
            # A group's shares of a tree's leaves add up to all of it.
            withheld = protect(withheld, table["people"], [lines_by(table, "attribute", "group")])
        rounded = np.zeros(len(table), bool)
        for days, counts in ((span, _NOW), (baseline, _BEFORE)):
            if days:
                holds, reveals = self.cells.exposure(table, days)
                withheld |= reveals & _is_few(table.filter(counts))
                rounded |= holds
        return _screen(table, withheld, rounded)

    def explanation(self, given: Explanation, audit: Audit | None) -> Explanation:
        span = given.faithful.span if given.faithful else given.period
        alternatives, carried = given.alternatives, given.carried_over
        if alternatives:
            alternatives = replace(
                alternatives,
                frontier=_frontier(alternatives.frontier),
                groups=self.groups(alternatives.groups, alternatives.span),
                candidate=self._tree(alternatives.candidate),
            )
        return replace(
            given,
            causes=self._causes(given.causes, audit.baseline if audit else None),
            comparison=self._comparison(given.comparison) if given.comparison else None,
            faithful=self._tree(given.faithful),
            ranked_rules=self.groups(given.ranked_rules, span),
            fair=self._tree(given.fair),
            alternatives=alternatives,
            carried_over=carried and replace(carried, groups=self.groups(carried.groups, span)),
            proxies=self.groups(given.proxies, span),
        )

    def _causes(self, causes: pd.DataFrame, baseline: Span | None) -> pd.DataFrame:
        kind = self.config.period
        codes, firsts = pd.factorize(causes["period"])
        periods = [period_of(date.fromisoformat(first), kind) for first in firsts]
        baselines = [baseline or year_before(period.first, kind) for period in periods]
        spans = [periods[code] for code in codes]
        table = self.groups(causes, spans, [baselines[code] for code in codes])
        # The causes add up to the change in a gap, so they go wherever that gap is withheld.
        withheld = table["is_withheld"].to_numpy() | self.cells.exposure(causes, spans)[0]
        return blank(table, withheld, ["contribution", "low", "high"])

    def _comparison(self, given: Comparison) -> Comparison:
        keys = ["attribute", "group"]
        gaps = self.groups(given.gaps, given.current, given.baseline)
        gaps["summary"] = gaps["summary"].mask(gaps["is_withheld"], "")
        flags = given.waterfall[keys].join(gaps.set_index(keys), on=keys)
        waterfall = _screen(
            given.waterfall,
            flags["is_withheld"].ne(False).to_numpy(),
            flags["is_rounded"].ne(False).to_numpy(),
        )
        changes = tuple(
            replace(change, groups=self.groups(change.groups, given.current))
            for change in given.rule_changes
            if not is_small([change.people, change.baseline_people]).any()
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
            node_groups=self.groups(in_leaves, tree.span),
            groups=self.groups(tree.groups, tree.span),
            tree_json="",
        )


def _node(node: Node) -> Node:
    if node.children or is_small(node.people):
        return replace(node, people=0, approval_rate=np.nan)
    return replace(node, people=int(about(node.people)))


def _is_few(counts: ArrayLike) -> Mask:
    return np.asarray((np.asarray(counts, float) < ROUNDING_HIDES_FROM).any(axis=1))


def _screen(table: pd.DataFrame, withheld: Mask, rounded: Mask) -> pd.DataFrame:
    """Round every count, round the figures of the rows marked so, and empty the withheld rows."""
    changed = {}
    for name in table.select_dtypes("number").columns.difference(_NOT_FIGURES):
        values = table[name].to_numpy(float)
        is_count = name in (*_NOW, *_BEFORE, *_PARTS)
        coarse = about(values) if is_count else np.where(rounded, values.round(2), values)
        changed[name] = np.where(withheld, np.nan, coarse)
    return table.assign(**changed, is_withheld=withheld, is_rounded=rounded)


def _frontier(frontier: pd.DataFrame) -> pd.DataFrame:
    changed = {name: about(frontier[name]) for name in ("gains", "loses")}
    for rate in ("bad_rate", "lender_bad_rate"):
        changed[rate] = np.where(is_small(frontier[f"{rate}_people"]), np.nan, frontier[rate])
    return frontier.assign(**changed)


def _findings(findings: pd.DataFrame) -> pd.DataFrame:
    """A finding's days cut across periods, so its figures are only as fine as its summary's."""
    is_ratio = findings["metric"].isin([k for k, m in METRICS.items() if m.unit == "ratio"])
    changed = {name: about(findings[name]) for name in ("n", "affected")}
    for name in ("value", "low", "high", "baseline_value"):
        values = findings[name].to_numpy(float)
        coarse = np.where(is_ratio, values.round(2), values.round(3))
        changed[name] = np.where(is_small(findings["n"]), np.nan, coarse)
    return findings.assign(**changed)

"""The views of an explanation: waterfalls, trees and the frontier of alternatives."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import pandas as pd

from fftree.report.charts import Row, Scale
from fftree.report.comparisons import Key, rows_by, rows_of
from fftree.results.explanation import Alternatives, Comparison, Surrogate, SurrogateNode

_MOST_WATERFALLS = 20
_MOST_GAP_COLUMNS = 3


def by_group(table: pd.DataFrame, worst_first: Sequence[Key]) -> list[Row]:
    """The rows that may be shown of a table with a row per group."""
    rows = rows_by(table[~table["is_withheld"]], "attribute", "group")
    return [rows[key][0] for key in worst_first if key in rows]


@dataclass(frozen=True)
class Waterfall:
    gap: Row
    bars: list[Row]
    scale: Scale


def waterfalls(comparison: Comparison | None, worst_first: Sequence[Key]) -> list[Waterfall]:
    """Groups whose change has a clear cause come first."""
    if comparison is None:
        return []
    gaps = rows_by(comparison.gaps[~comparison.gaps["is_withheld"]], "attribute", "group")
    bars = rows_by(comparison.waterfall, "attribute", "group")
    keys = [key for key in worst_first if key in gaps and key in bars]
    keys.sort(key=lambda key: not gaps[key][0].main_cause)
    return [
        Waterfall(
            gaps[key][0],
            bars[key],
            Scale.around([0, *(end for bar in bars[key] for end in (bar.start, bar.end))]),
        )
        for key in keys[:_MOST_WATERFALLS]
    ]


@dataclass(frozen=True)
class Drawing:
    """A tree with a column of gaps for each of the groups that matter most."""

    tree: Surrogate
    columns: list[Key]
    gaps: dict[tuple[int, str, str], Row]  # by leaf, attribute and group

    @property
    def leaves(self) -> list[SurrogateNode]:
        return [node for node in self.tree.nodes if not node.children]

    def children(self, node: SurrogateNode) -> list[SurrogateNode]:
        return [self.tree.nodes[child] for child in node.children]

    @cached_property
    def checked_groups(self) -> dict[str, int]:
        """A number for each group that splits were checked for, the most often checked first."""
        times = Counter(group for node in self.tree.nodes for group in node.checked_for)
        return {group: number for number, (group, _) in enumerate(times.most_common(), 1)}

    def checks(self, node: SurrogateNode) -> str:
        """The numbers of the groups that a node's split was checked for, such as "1–5, 8"."""
        numbers = enumerate(sorted(self.checked_groups[group] for group in node.checked_for))
        runs = ([n for _, n in run] for _, run in groupby(numbers, lambda pair: pair[1] - pair[0]))
        return ", ".join(f"{run[0]}–{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def drawing(tree: Surrogate | None, worst_first: Sequence[Key]) -> Drawing | None:
    if tree is None:
        return None
    gaps = {(row.node, row.attribute, row.group): row for row in rows_of(tree.node_groups)}
    shown = {(row.attribute, row.group) for row in gaps.values() if row.gap == row.gap}
    return Drawing(tree, [key for key in worst_first if key in shown][:_MOST_GAP_COLUMNS], gaps)


@dataclass(frozen=True)
class Frontier:
    """Each alternative's agreement with the lender against its widest gap."""

    rows: list[Row]
    across: Scale
    up: Scale


def frontier(alternatives: Alternatives | None) -> Frontier | None:
    rows = rows_of(alternatives.frontier) if alternatives else []
    if not rows:
        return None
    gaps = [0, abs(rows[0].lender_worst_gap), *(abs(row.worst_gap) for row in rows)]
    return Frontier(rows, Scale.around(gaps), Scale.around(row.agreement for row in rows))

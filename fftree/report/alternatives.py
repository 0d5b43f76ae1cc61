"""The views of other ways to decide: their effect on each group, and the alternatives tried."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from fftree.report.charts import Row, Scale
from fftree.report.comparisons import rows_of
from fftree.report.explanations import drawing
from fftree.results.explanation import Alternatives, Explanation, FairPolicy


@dataclass(frozen=True)
class Effects:
    """A screened table of GROUP_EFFECTS."""

    compared: list[Row]  # the furthest behind first
    references: list[Row]
    withheld: list[Row]
    scale: Scale

    def of(self, row: Row) -> Row | None:
        """The same group's row in this table."""
        key = row.attribute, row.group
        return next((each for each in self.compared if (each.attribute, each.group) == key), None)


def effects(table: pd.DataFrame) -> Effects:
    shown = table[~table["is_withheld"]].sort_values("gap", kind="stable")
    is_reference = shown["group"] == shown["reference"]
    compared = shown[~is_reference]
    return Effects(
        rows_of(compared),
        rows_of(shown[is_reference]),
        rows_of(table[table["is_withheld"]]),
        Scale.around([0, *compared["gap"], *compared["lender_gap"]]),
    )


def at_stake(found: Effects, most: int) -> list[Row]:
    """The groups that the lender approves least often, the small ones last."""
    behind = [row for row in found.compared if row.lender_gap < 0]
    return sorted(behind, key=lambda row: (row.decimals < 2, row.lender_gap))[:most]


def alternative_views(explanation: Explanation) -> dict[str, Any]:
    def tree(policy: FairPolicy) -> Any:
        """With no columns of gaps, which would be the lender's and not the policy's."""
        return drawing(policy, ()) if policy.nodes else None

    return {
        "candidate": explanation.candidate,
        "tried": _tried(explanation.alternatives) if explanation.alternatives else [],
        "effects_of": effects,
        "at_stake": at_stake,
        "tree_of": tree,
    }


def _tried(alternatives: Alternatives) -> list[tuple[Row, Effects]]:
    groups = alternatives.groups
    return [
        (row, effects(groups[groups["alternative"] == row.alternative]))
        for row in rows_of(alternatives.frontier)
    ]

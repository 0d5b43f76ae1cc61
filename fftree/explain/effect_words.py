"""Sentences about a table of GROUP_EFFECTS. They quote only the digits that the page shows."""

from typing import Any

import pandas as pd
from scipy.special import ndtri

from fftree.privacy import FIGURES_FROM, decimals, rounded, tens
from fftree.stats.estimates import Z_95
from fftree.wording import applicants

Row = Any


def quotable(groups: pd.DataFrame) -> list[Row]:
    """The rows that the page has figures for, references aside; the furthest behind first."""
    fewest = groups[["people", "reference_people"]].min(axis=1)
    table = groups.assign(decimals=decimals(fewest), shown=rounded(groups["gap"], decimals(fewest)))
    table = table[(fewest >= FIGURES_FROM) & (groups["group"] != groups["reference"])]
    return list(table.dropna(subset="gap").sort_values(["shown", "gap"]).itertuples())


def critical_z(rows: list[Row]) -> float:
    """At 5% for all the groups together, by Bonferroni's correction."""
    return float(-ndtri(0.025 / max(len(rows), 1)))


def who(row: Row) -> str:
    return applicants(row.attribute, row.group)


def size(difference: float, places: int) -> str:
    number = f"{abs(100 * float(rounded(difference, places))):.{max(places - 2, 0)}f}"
    return f"{'about ' * (places == 1)}{number} point{'s' * (number != '1')}"


def _position(gap: float, places: int) -> str:
    if rounded(gap, places) == 0:
        return "about level"
    return f"{size(gap, places)} {'behind' if gap < 0 else 'ahead'}"


def movement(row: Row) -> str:
    """Such as "Black applicants go from 19 points behind to 1 point behind"."""
    before, after = (_position(gap, row.decimals) for gap in (row.lender_gap, row.gap))
    return (
        f"{who(row)} stay {after}" if before == after else f"{who(row)} go from {before} to {after}"
    )


def worst_off(rows: list[Row], told: list[Row]) -> str:
    """The widest gap against any group, where `told` are those that the sentence has named."""
    if not rows or min(row.gap for row in rows) >= 0:
        return "no group is left behind its reference"
    # Groups have different digits, so the page's worst and the true worst may differ.
    untold = [row for row in (rows[0], min(rows, key=lambda row: row.gap)) if row not in told]
    if not untold:
        return "no other group is left further behind"
    worst = untold[0]
    before, after = (_position(gap, worst.decimals) for gap in (worst.lender_gap, worst.gap))
    # The worst of several small groups is far behind by chance alone.
    is_chance = -worst.gap < critical_z(rows) * (worst.high - worst.gap) / Z_95
    doubt = f", which among about {tens(worst.people):,.0f} people may be chance" * is_chance
    return f"the widest gap left is for {who(worst)}, {after} ({before} today){doubt}"


def risk(figures: dict[str, float], covers_denied: bool) -> str:
    """A sentence on PERFORMANCE, or none where there are too few loans."""
    if pd.isna(figures.get("bad_rate_change")):
        return ""
    which = "applicants that it would approve" if covers_denied else "matured loans that it keeps"
    low, high = (f"{100 * figures[f'bad_rate_change_{end}']:+.1f}" for end in ("low", "high"))
    interval = f"{low} to {high}".replace("-", "−")
    return (
        f"Of the {which}, {figures['bad_rate']:.1%} went bad, against the lender's "
        f"{figures['lender_bad_rate']:.1%}: a change of {interval} points (95% interval)."
    )


def unknown_risk(covers_denied: bool) -> str:
    if covers_denied:
        return (
            "Bad rates rest on the outcomes reported for denied applicants, which may be inferred."
        )
    return (
        "Only booked loans have outcomes, so bad rates and AUCs cover only those whom the lender "
        "approved too. That flatters any alternative, and the newly approved are an unknown risk."
    )

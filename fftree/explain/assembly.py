"""Builds the results about trees that the report reads from what the jobs stored."""

import math
from typing import Any

import pandas as pd

from fftree.config import MonitorConfig
from fftree.explain.alternatives import Alternative, AlternativeSearch
from fftree.explain.nodes import TreeDescription
from fftree.explain.trees import PeriodTrees, TreeScores
from fftree.periods import Span
from fftree.results.explanation import (
    ALTERNATIVE_GROUPS,
    FRONTIER,
    Alternatives,
    CarriedOver,
    Surrogate,
    Unavailable,
)
from fftree.wording import points

_REVIEW_ONLY = (
    "A candidate is a starting point for review, not a policy to put in use: nothing keeps a tree "
    "from approving a weaker file over a stronger one, so read its rules."
)


def why_not_faithful(scores: TreeScores | Unavailable) -> str:
    if isinstance(scores, Unavailable):
        return scores.reason
    if scores.explains:
        return ""
    return (
        "The features say too little about the decisions for a tree to explain them. On "
        f"applications it did not learn from, it agrees with {scores.agreement:.0%} of them, "
        f"and always guessing the commoner decision agrees with {scores.guess_agreement:.0%}."
    )


def surrogate(scores: TreeScores, tree: TreeDescription | None, span: Span) -> Surrogate:
    assert tree is not None
    return Surrogate(
        span=span,
        nodes=tree.nodes,
        trained_on=scores.trained_on,
        people=scores.people,
        agreement=scores.agreement,
        guess_agreement=scores.guess_agreement,
        approval_rate=scores.approval_rate,
        lender_approval_rate=scores.lender_approval_rate,
        node_groups=tree.node_groups,
        groups=scores.groups,
        tree_json=scores.tree_json,
    )


def fair_tree(search: AlternativeSearch | Unavailable) -> Alternative | Unavailable:
    """The frontier's tree at `surrogate.max_gap`."""
    if isinstance(search, Unavailable):
        return search
    none = Unavailable("No tree was found within surrogate.max_gap at the lender's approval rate.")
    return next((each for each in search.frontier if each.is_fair), none)


def fit_row(period: str, trees: PeriodTrees) -> dict[str, Any]:
    """A row of FITS."""
    faithful, fair = trees.faithful, trees.fair
    row = vars(faithful) | {"period": period, "reason": why_not_faithful(faithful)}
    if isinstance(fair, Unavailable):
        return row | {"reason": row["reason"] or fair.reason}
    gaps = {"fair_worst_gap": fair.worst("gap"), "lender_worst_gap": fair.worst("lender_gap")}
    return row | gaps | {"fair_agreement": fair.agreement}


def alternatives(config: MonitorConfig, search: AlternativeSearch, span: Span) -> Alternatives:
    rows, groups = [], []
    for number, each in enumerate(search.frontier, 1):
        worst = {
            f"{whose}worst_{figure}": each.scores.worst(whose + figure)
            for whose in ("", "lender_")
            for figure in ("gap", "ratio")
        }
        rows.append({"alternative": number} | vars(each) | vars(each.scores) | worst)
        groups.append(each.scores.groups.assign(alternative=number))
    chosen = next((each for each in search.frontier if each.is_candidate), None)
    if config.outcome and config.outcome.covers_denied:
        risk = (
            "Bad rates rest on the outcomes reported for denied applicants, which may be inferred."
        )
    else:
        risk = (
            "The risk of applicants whom a tree would newly approve is unknown: they got no loan, "
            "so bad rates cover only those whom the lender approved too."
        )
    return Alternatives(
        span=span,
        target=config.surrogate.target,
        frontier=FRONTIER.table(rows),
        groups=ALTERNATIVE_GROUPS.select(pd.concat(groups, ignore_index=True)),
        candidate=surrogate(chosen.scores, chosen.tree, span) if chosen else None,
        summary=_candidate_summary(config, chosen, search.frontier[0])
        if chosen
        else f"No alternative is put forward: {search.why_none}.",
        caution=f"{risk} {_REVIEW_ONLY}",
    )


def _candidate_summary(config: MonitorConfig, chosen: Alternative, loosest: Alternative) -> str:
    tree = chosen.scores
    summary = (
        f"On applications it did not learn from, a tree of {tree.leaves} rules {_approves(tree)} "
        f"{_widest(tree)} It agrees with {tree.agreement:.0%} of the {config.surrogate.target}s"
    )
    if chosen is not loosest and math.isnan(loosest.max_gap):
        agreement = loosest.scores.agreement
        summary += f"; with no limit on its gaps, such a tree agrees with {agreement:.0%}"
    if not tree.worst("gap") > tree.worst("lender_gap") / 2:
        summary += ". It does not halve the gap here, as it did where it was chosen"
    return f"{summary}."


def carried_over(now: TreeScores, then: TreeScores, span: Span) -> CarriedOver:
    summary = f"On these applicants, the earlier fair tree {_approves(now)}"
    if math.isnan(now.worst("gap") + then.worst("gap")):
        summary += " There are too few of them to tell whether its fairness lasts."
    else:
        summary += f" {_widest(now)} In its own period it was {points(min(then.worst('gap'), 0))}."
    earlier = then.groups[["attribute", "group", "gap", "people"]]
    groups = now.groups.merge(earlier, "left", on=["attribute", "group"], suffixes=("", "_then"))
    rates = now.approval_rate, now.lender_approval_rate
    return CarriedOver(span, now.people, now.agreement, *rates, groups, summary)


def _approves(tree: TreeScores) -> str:
    return (
        f"approves {tree.approval_rate:.1%}, against the lender's {tree.lender_approval_rate:.1%}."
    )


def _widest(tree: TreeScores) -> str:
    own, lenders = (points(min(tree.worst(name), 0)) for name in ("gap", "lender_gap"))
    return f"Its widest gap is {own}, against the lender's {lenders}."

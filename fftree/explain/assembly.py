"""Builds the results that the report reads from what the jobs stored."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from fftree.config import MonitorConfig
from fftree.explain.attribution import Split
from fftree.explain.conditions import points
from fftree.periods import Span
from fftree.results.explanation import Alternatives, CarriedOver, Node, Surrogate
from fftree.stats.estimates import Z_95

Stored = Mapping[str, Any]

_WHO = ["attribute", "group", "reference"]
_PEOPLE = ["people", "baseline_people", "reference_people", "baseline_reference_people"]
_SHARE = ["attribute", "group", "cause", "feature"]
_ESTIMATE = ["contribution", "low", "high"]
_TREE_FIGURES = ["people", "agreement", "approval_rate", "lender_approval_rate"]
CAUSE_COLUMNS = ["period", *_SHARE, *_ESTIMATE, *_PEOPLE]
WATERFALL_COLUMNS = [*_SHARE, "label", *_ESTIMATE, "start", "end"]
FINDING_CAUSE_COLUMNS = ["id", "cause", "feature", "contribution", "change", "sentence"]
GAP_COLUMNS = [
    *(*_WHO, *_PEOPLE, "gap_before", "gap_after", "change", "low", "high"),
    *("main_cause", "main_feature", "summary"),
]
RANKED_RULE_COLUMNS = [
    *(*_WHO, "rank", "node", "rule", "approval_rate", "leaf_people", "people", "reference_people"),
    *("share", "reference_share", "contribution", "share_of_gap"),
]
PROXY_COLUMNS = [
    *(
        *_WHO,
        "feature",
        "second_feature",
        "reveals",
        "drives",
        "people",
        "reference_people",
        "words",
    ),
]
FIT_COLUMNS = [
    *("period", "people", "agreement", "guess_agreement", "leaves", "fair_agreement"),
    *("fair_worst_gap", "lender_worst_gap", "reason"),
]
_FRONTIER_COLUMNS = [
    *("max_gap", "leaves", *_TREE_FIGURES, "worst_gap", "worst_ratio", "lender_worst_gap"),
    *("lender_worst_ratio", "gains", "loses", "bad_rate", "bad_rate_people", "lender_bad_rate"),
    *("lender_bad_rate_people", "has_proxy_rule", "is_candidate", "without"),
    "unfounded_splits",
]
_REVIEW_ONLY = (
    "A candidate is a starting point for review, not a policy to put in use: nothing keeps a tree "
    "from approving a weaker file over a stronger one, so read its rules."
)


def why_not_faithful(stored: Stored) -> str:
    if "reason" in stored:
        return str(stored["reason"])
    if stored["fits"]:
        return ""
    return (
        "The features say too little about the decisions for a tree to explain them. On "
        f"applications it did not learn from, it agrees with {stored['agreement']:.0%} of them, "
        f"and always guessing the commoner decision agrees with {stored['guess_agreement']:.0%}."
    )


def surrogate(stored: Stored, span: Span) -> Surrogate:
    nodes = (
        Node(**{key: tuple(x) if isinstance(x, list) else x for key, x in node.items()})  # type: ignore[arg-type]
        for node in stored["nodes"]
    )
    return Surrogate(
        span=span,
        nodes=tuple(nodes),
        node_groups=pd.DataFrame(stored["node_groups"]),
        groups=pd.DataFrame(stored["groups"]),
        tree_json=stored["tree"],
        **{name: stored[name] for name in (*_TREE_FIGURES, "trained_on", "guess_agreement")},
    )


def fair_of(found: Stored) -> Stored:
    """The frontier's tree at `surrogate.max_gap`."""
    if "reason" in found:
        return found
    missing = {
        "reason": "No tree was found within surrogate.max_gap at the lender's approval rate."
    }
    return next((tree for tree in found["frontier"] if tree["is_fair"]), missing)


def fit_row(period: str, faithful: Stored, fair: Stored) -> dict[str, Any]:
    return (
        {"period": period, "reason": why_not_faithful(faithful) or fair.get("reason", "")}
        | {name: faithful.get(name, math.nan) for name in FIT_COLUMNS[1:5]}
        | {f"fair_{name}": fair.get(name, math.nan) for name in ("agreement", "worst_gap")}
        | {"lender_worst_gap": fair.get("lender_worst_gap", math.nan)}
    )


def alternatives(config: MonitorConfig, found: Stored, span: Span) -> Alternatives:
    trees = found["frontier"]
    frontier = pd.DataFrame(trees, columns=_FRONTIER_COLUMNS)
    frontier.insert(0, "alternative", frontier.index + 1)
    groups = [
        pd.DataFrame({"alternative": number, **tree["groups"]})
        for number, tree in enumerate(trees, 1)
    ]
    chosen = next((tree for tree in trees if tree["is_candidate"]), None)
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
        frontier=frontier,
        groups=pd.concat(groups, ignore_index=True),
        candidate=surrogate(chosen, span) if chosen else None,
        summary=_candidate_summary(config, chosen, trees[0])
        if chosen
        else f"No alternative is put forward: {found['why_none']}.",
        caution=f"{risk} {_REVIEW_ONLY}",
    )


def _candidate_summary(config: MonitorConfig, tree: Stored, loosest: Stored) -> str:
    summary = (
        f"On applications it did not learn from, a tree of {tree['leaves']} rules approves "
        f"{tree['approval_rate']:.1%}, against the lender's {tree['lender_approval_rate']:.1%}. "
        f"{_widest(tree)} It agrees with {tree['agreement']:.0%} of the {config.surrogate.target}s"
    )
    if tree is not loosest and math.isnan(loosest["max_gap"]):
        summary += (
            f"; with no limit on its gaps, such a tree agrees with {loosest['agreement']:.0%}"
        )
    if not tree["worst_gap"] > tree["lender_worst_gap"] / 2:
        summary += ". It does not halve the gap here, as it did where it was chosen"
    return f"{summary}."


def _widest(tree: Stored) -> str:
    own, lenders = (points(min(tree[name], 0)) for name in ("worst_gap", "lender_worst_gap"))
    return f"Its widest gap is {own}, against the lender's {lenders}."


def carried_over(now: Stored, then: Stored, span: Span) -> CarriedOver:
    earlier = pd.DataFrame(then["groups"])[["attribute", "group", "gap", "people"]]
    summary = (
        f"On these applicants, the earlier fair tree approves {now['approval_rate']:.1%}, "
        f"against the lender's {now['lender_approval_rate']:.1%}."
    )
    if math.isnan(now["worst_gap"] + then["worst_gap"]):
        summary += " There are too few of them to tell whether its fairness lasts."
    else:
        summary += f" {_widest(now)} In its own period it was {points(min(then['worst_gap'], 0))}."
    groups = pd.DataFrame(now["groups"]).merge(
        earlier, "left", on=["attribute", "group"], suffixes=("", "_then")
    )
    figures = {name: now[name] for name in _TREE_FIGURES}
    return CarriedOver(span=span, groups=groups, summary=summary, **figures)


def gap_table(splits: Sequence[Split]) -> pd.DataFrame:
    rows = [
        split.gap._asdict()
        | {"change": split.gap.change, "summary": split.sentence()}
        | {"low": split.gap.change - Z_95 * split.gap.error}
        | {"high": split.gap.change + Z_95 * split.gap.error}
        | {f"main_{name}": getattr(split.main, name, "") for name in ("cause", "feature")}
        for split in splits
    ]
    return pd.DataFrame(rows, columns=GAP_COLUMNS)

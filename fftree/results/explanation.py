"""Why gaps are what they are, why they moved, and what could be done instead.

Rates, gaps and shares run from 0 to 1, and a gap is the group's approval rate minus the
reference's. NaN stands for a value that does not exist. Counts of people are expected counts, so
fractions, for an attribute given as probabilities. A tree's figures come from held-out rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from fftree.periods import Span
from fftree.results.schema import (
    BASELINE_PEOPLE,
    COUNT,
    COVERED,
    FIGURE,
    INTERVAL,
    LABEL,
    PEOPLE,
    RATIO,
    SENTENCE,
    SETTING,
    WHO,
    Schema,
)
from fftree.stats.arrays import Flags

Cause = Literal["mix", "rules", "model", "overrides", "unexplained"]
RuleKind = Literal["added", "removed", "moved", "unchanged"]


def estimate(name: str) -> Schema:
    """A figure with the ends of its 95% interval."""
    return Schema(dict.fromkeys((name, f"{name}_low", f"{name}_high"), FIGURE))


_BOTH_GROUPS = Schema(people=PEOPLE, reference_people=PEOPLE)
_BOTH_SPANS = Schema(
    people=PEOPLE,
    baseline_people=BASELINE_PEOPLE,
    reference_people=PEOPLE,
    baseline_reference_people=BASELINE_PEOPLE,
)
_SHARES = Schema(share=FIGURE, reference_share=FIGURE)  # of each group, who reach the node
_CAUSE = Schema(attribute=LABEL, group=LABEL, cause=LABEL, feature=LABEL)  # "" for no one feature

CAUSES = Schema(period=LABEL, **_CAUSE, contribution=FIGURE, **INTERVAL, **_BOTH_SPANS)
# A row per `change` finding. The sentence is always there, and safe to publish and send.
FINDING_CAUSES = Schema(
    id=LABEL, cause=LABEL, feature=LABEL, contribution=FIGURE, change=FIGURE, sentence=LABEL
)
GAP_CHANGES = Schema(
    **WHO,
    **_BOTH_SPANS,
    **dict.fromkeys(("gap_before", "gap_after", "change"), FIGURE),
    **INTERVAL,
    main_cause=LABEL,  # "" where none is clear
    main_feature=LABEL,
    summary=SENTENCE,
)
# Each group's bars in drawing order, from gap_before to gap_after, with the small ones joined.
WATERFALL = Schema(**_CAUSE, label=LABEL, contribution=FIGURE, **INTERVAL, start=FIGURE, end=FIGURE)
RULE_GROUPS = Schema(
    attribute=LABEL,
    group=LABEL,
    people=PEOPLE,
    covered=COVERED,
    flipped=COUNT,
    flipped_share=FIGURE,
)
# The approval rate and the gap are the lender's, inside the node.
NODE_GROUPS = Schema(
    node=SETTING, **WHO, **_BOTH_GROUPS, approval_rate=FIGURE, gap=FIGURE, **_SHARES
)
# What other decisions on the same applicants do to each group. `low` and `high` are the gap's.
GROUP_EFFECTS = Schema(
    **WHO,
    **_BOTH_GROUPS,
    lender_rate=FIGURE,
    lender_gap=FIGURE,
    lender_ratio=RATIO,
    rate=FIGURE,
    gap=FIGURE,
    **INTERVAL,
    ratio=RATIO,
    **estimate("change"),  # gap − lender_gap, with a paired interval
    gains=COUNT,  # newly approved
    loses=COUNT,
)
# Among the applicants whose outcome is known.
PERFORMANCE = Schema(
    **estimate("bad_rate"),
    bad_rate_people=COUNT,
    **estimate("lender_bad_rate"),
    lender_bad_rate_people=COUNT,
    **estimate("bad_rate_change"),  # with a paired interval
    **estimate("auc"),
)
ALTERNATIVE_GROUPS = Schema(alternative=SETTING, **GROUP_EFFECTS)
CARRIED_GROUPS = Schema(**GROUP_EFFECTS, gap_then=FIGURE, people_then=COUNT)
RANKED_RULES = Schema(
    **WHO,
    rank=SETTING,
    node=SETTING,
    rule=LABEL,
    approval_rate=FIGURE,
    leaf_people=COVERED,
    people=COVERED,  # this and the next are in the leaf
    reference_people=COVERED,
    all_people=PEOPLE,
    all_reference_people=PEOPLE,
    **_SHARES,
    contribution=FIGURE,
    share_of_gap=FIGURE,  # NaN where the gap itself may be chance
)
PROXIES = Schema(
    **WHO,
    feature=LABEL,
    second_feature=LABEL,  # "" for a single one
    reveals=FIGURE,  # this and the next are areas under the ROC curve, where 0.5 is nothing
    drives=FIGURE,
    **_BOTH_GROUPS,
    words=LABEL,
)
FRONTIER = Schema(
    alternative=SETTING,  # from 1
    kind=LABEL,  # "today", "edit" or "tree"
    change=LABEL,
    max_gap=SETTING,  # NaN for no limit
    leaves=SETTING,  # its rules of every kind
    people=SETTING,  # all held-out rows, of whatever group
    **dict.fromkeys(("agreement", "approval_rate", "lender_approval_rate"), FIGURE),
    # Among the groups that are large enough to limit:
    **dict.fromkeys(("worst_gap", "worst_ratio", "lender_worst_gap", "lender_worst_ratio"), FIGURE),
    gains=COUNT,
    loses=COUNT,
    **PERFORMANCE,
    has_proxy_rule=LABEL,
    is_candidate=LABEL,
    why_not=LABEL,
    without=LABEL,  # features kept from it
    unfounded_splits=SETTING,  # those that favour a side which the lender does not
)
FITS = Schema(
    period=LABEL,
    people=SETTING,
    **dict.fromkeys(("agreement", "guess_agreement"), FIGURE),
    leaves=SETTING,
    **dict.fromkeys(("fair_agreement", "fair_worst_gap", "lender_worst_gap"), FIGURE),
    reason=LABEL,
)


@dataclass(frozen=True)
class Unavailable:
    """Takes the place of a result that could not be had."""

    reason: str  # a sentence for the reader


@dataclass(frozen=True)
class SurrogateNode:
    id: int  # its place in Surrogate.nodes; the root is 0 and parents come before children
    parent: int | None
    children: tuple[int, ...]  # two, or none for a leaf
    depth: int
    condition: str  # what leads here from the parent, such as "score under 620"; "" for the root
    rule: str  # all conditions from the root, merged and joined by "and"
    approves: bool  # the tree's decision if it stopped here
    people: int
    approval_rate: float  # the lender's, among those people
    checked_for: tuple[str, ...]  # fair tree: the "attribute: group"s its split was held to δ for
    proxy_for: tuple[str, ...]  # the "attribute: group"s that its split nearly separates


@dataclass(frozen=True)
class Surrogate:
    """A tree fitted to the lender's decisions, and how it does on rows that it has not seen."""

    span: Span  # the days it learned from: more than the period where that alone is too small
    nodes: tuple[SurrogateNode, ...]
    trained_on: int
    people: int
    agreement: float  # with the target
    guess_agreement: float  # that of always guessing the commoner decision
    approval_rate: float  # the faithful tree's is the mean of its leaves' rates, not of their votes
    lender_approval_rate: float
    node_groups: pd.DataFrame  # NODE_GROUPS
    groups: pd.DataFrame  # GROUP_EFFECTS
    tree_json: str  # for FFTreeClassifier.from_json; not for publishing, it holds small counts


@dataclass(frozen=True)
class PolicyWords:
    knock_outs: tuple[str, ...]  # each follows "deny applicants with"
    dropped: tuple[str, ...]  # the lender's knock-outs that it does without
    scorecard: tuple[tuple[str, float], ...]  # conditions and their points
    least_points: str  # the total that an approval needs, such as "at least −60"
    directions: dict[str, int]  # by feature. 1: more is never worse; -1: less is; 0: free


@dataclass(frozen=True)
class FairPolicy(Surrogate):
    """Knock-outs, then a scorecard or a tree for those who pass. `nodes` are that tree's."""

    change: str  # from today's rules, such as "Drop the rule that ..., and raise the cut-off ..."
    rules: PolicyWords
    decide: Callable[[pd.DataFrame], Flags] = field(repr=False, compare=False)

    def predict(self, applications: pd.DataFrame) -> Flags:
        """True for each application that it approves. Cells are read as a snapshot's are."""
        return self.decide(applications)


@dataclass(frozen=True)
class InferredRule:
    """A rule of the lender's, as its decisions show it, in the baseline and in the period."""

    kind: RuleKind
    features: tuple[str, ...]  # none where the standard moved for everyone
    words: str  # a whole sentence
    before: float  # a moved cut-off's old place, else NaN
    after: float
    people: int  # the period's applicants whom it covers; for a cut-off, those between its places
    baseline_people: int
    rate_before: float  # approval rate among those covered
    rate_after: float
    flipped: float  # estimated decisions changed in the period; negative for newly denied
    groups: pd.DataFrame  # RULE_GROUPS


@dataclass(frozen=True)
class Comparison:
    """The reported period against its baseline."""

    baseline: Span
    current: Span
    rule_changes: tuple[InferredRule, ...]  # changes first, largest first; then unchanged rules
    gaps: pd.DataFrame  # GAP_CHANGES
    waterfall: pd.DataFrame  # WATERFALL


@dataclass(frozen=True)
class Alternatives:
    """Policies at the lender's approval rate. Their gaps come from rows that chose nothing."""

    span: Span
    target: Literal["decision", "outcome"]
    frontier: pd.DataFrame  # FRONTIER: today's rules, edits to them, then trees, loosest first
    groups: pd.DataFrame  # ALTERNATIVE_GROUPS
    candidate: FairPolicy | None
    summary: str  # what would change and for whom, or why there is no candidate
    caution: str
    outcome_span: Span | None  # the days of the loans behind bad rates and AUCs


@dataclass(frozen=True)
class CarriedOver:
    """The previous period's fair tree, scored on this period's applicants."""

    span: Span  # the days it learned from
    people: int
    agreement: float
    approval_rate: float
    lender_approval_rate: float
    groups: pd.DataFrame  # CARRIED_GROUPS
    summary: str


@dataclass(frozen=True)
class Explanation:
    period: Span  # the days reported on
    causes: pd.DataFrame  # CAUSES, for every period covered
    finding_causes: pd.DataFrame  # FINDING_CAUSES
    comparison: Comparison | None
    faithful: Surrogate | None  # None also where it fits too poorly to explain anything
    ranked_rules: pd.DataFrame  # RANKED_RULES: its leaves by their part in each group's gap
    fair: FairPolicy | None
    alternatives: Alternatives | None
    carried_over: CarriedOver | None
    proxies: pd.DataFrame  # PROXIES, strongest first
    fits: pd.DataFrame  # FITS: both trees in every period covered
    standing: pd.DataFrame  # STANDING_GAPS, for the measurement's `overall_span`
    # Why a part is missing, by its field's name. No proxies and no reason means none was found.
    reasons: dict[str, str]
    finding_comparisons: dict[str, Comparison]  # by id: its own days against its kept baseline

    @property
    def candidate(self) -> FairPolicy | None:
        """The alternative that is put forward; None where none is fit to recommend."""
        return self.alternatives.candidate if self.alternatives else None

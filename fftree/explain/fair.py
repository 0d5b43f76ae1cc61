"""Monotone fair trees for the applicants who pass the lender's knock-outs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter

from fftree.config import MonitorConfig
from fftree.config.data import UNKNOWN
from fftree.explain.edits import RATE_ROOM, Edit, Editor
from fftree.explain.lender_policy import fit_points, infer_directions, infer_policy
from fftree.explain.policy import Policy
from fftree.explain.trees import (
    FIRST_HELD_OUT_TENTH,
    FIRST_VALIDATION_TENTH,
    SMALLEST_LEAF,
    Applicants,
    NoTreeError,
    PolicyScores,
    fit_faithful,
    score,
    score_faithful,
)
from fftree.results.explanation import Unavailable
from fftree.rows import Rows
from fftree.stats.arrays import Flags, Floats
from fftree.stats.estimates import MIN_GROUP
from fftree.tree import FFTreeClassifier, ImpossibleLimitError

POLICY = TypeAdapter(Policy)
# By judgement, on simulated lenders and on public HMDA files.
CLEAR_Z = 2.5
_CULPRIT_SHARE = 1 / 3  # of a gap: with that much in a knock-out, no tree after it could make it up
_ROWS_FOR_EARLIER_RULES = 2500  # enough for a knock-out that covers one applicant in 150
_LIMITED_AS_A_WHOLE = (
    "demographic_parity",
    "equal_opportunity",
    "predictive_equality",
    "equalized_odds",
)


@dataclass(frozen=True)
class PeriodTrees:
    faithful: PolicyScores | Unavailable
    fair: PolicyScores | Unavailable


def clear_gaps(config: MonitorConfig, applicants: Applicants) -> Floats:
    """The lender's gap for each group that it clearly approves less often, and 0 for the rest."""
    members = applicants.members
    gaps, errors = members.gaps(applicants.approved)
    is_compared = np.isin(np.arange(len(gaps)), members.compared())
    is_clear = gaps < -np.maximum(config.surrogate.max_gap, CLEAR_Z * errors)
    return np.where(is_compared & is_clear, gaps, 0)


def limited_groups(config: MonitorConfig, applicants: Applicants) -> list[str]:
    """Those with enough training rows to set a limit for."""
    members = applicants.members.where(applicants.tenth < FIRST_VALIDATION_TENTH)
    rows = np.minimum(members.effective_rows, members.effective_rows[members.references])
    is_enough = rows.round(6) >= config.surrogate.min_group_total
    return [members.groups[at].name for at in members.compared(1) if is_enough[at]]


@dataclass(frozen=True)
class TreeTask:
    """What the fair trees share, whatever their limit."""

    config: MonitorConfig
    base: Edit  # the knock-outs that come before the tree
    train: Applicants  # those who pass them, with the features that a tree may use
    limited: list[str]
    approval_rate: float  # among them, for as many approvals as the lender gives

    @classmethod
    def of(cls, config: MonitorConfig, today: Policy, applicants: Applicants) -> Self:
        train = applicants.tenths(0, FIRST_VALIDATION_TENTH)
        editor = Editor(config, train.features, train.approved)
        edit = _without_culprit(editor, today, train)
        if config.surrogate.target == "outcome":
            edit = replace(edit, policy=_by_risk(edit.policy, train))
            is_taught = not (config.outcome and config.outcome.covers_denied)
        else:
            is_taught = bool(edit.dropped) or not today.scorecard
        if is_taught:
            # From the decisions themselves it would learn a dropped rule again, or only exceptions.
            train = replace(train, target=editor.balanced(edit).policy.approves(train.features))
        policy, passes = edit.policy, edit.policy.passes(train.features)
        graded = {term.feature for term in policy.scorecard} | set(policy.directions)
        names = [name for name in train.features if name in graded - edit.features]
        rate = train.approved.sum() / max(passes.sum(), 1)
        train = train.where(passes)
        if not names or min((1 - rate) * len(train), *_sizes(train.target)) < SMALLEST_LEAF:
            raise NoTreeError(
                "Past the lender's knock-outs, the features leave a tree too little to decide."
            )
        if not (limited := limited_groups(config, train)):
            raise NoTreeError(
                f"No group and its reference both have the {config.surrogate.min_group_total} "
                "training applications past the knock-outs that a limit on their gap needs."
            )
        base = replace(edit, policy=Policy(policy.directions, policy.knock_outs))
        return cls(config, base, replace(train, features=train.features[names]), limited, rate)

    def fit(self, max_gap: float | None, without: Sequence[str] = ()) -> Policy:
        """Without `max_gap`, the tree is under no limit but its directions and approval rate."""
        settings, train = self.config.surrogate, self.train
        limited = [group for group in train.members.groups if group.name in self.limited]
        references = {group.attribute: group.reference for group in limited}
        deltas: dict[str, float | None] = dict.fromkeys(
            settings.criteria, None if max_gap is None else settings.delta
        )
        if not set(deltas) & set(_LIMITED_AS_A_WHOLE):
            deltas["demographic_parity"] = None
        features = train.features.drop(columns=list(without)).reset_index(drop=True)
        directions = self.base.policy.directions
        tree = FFTreeClassifier(
            criteria=list(deltas),
            delta=deltas,
            max_gap={name: max_gap if name in _LIMITED_AS_A_WHOLE else None for name in deltas},
            monotonic_cst={name: directions[name] for name in features if name in directions},
            max_depth=settings.max_depth,
            min_samples_leaf=max(SMALLEST_LEAF, len(train) // 200),
            reference=references,
            exempt_groups=[UNKNOWN],
            min_group_total=settings.min_group_total,
            min_group_size=settings.min_group_total,
            approval_rate=float(self.approval_rate),
            approval_rate_tolerance=max(RATE_ROOM / 2, 8 / len(train)),
            n_jobs=1,
        )
        try:
            tree.fit(features, train.target, sensitive_features=train.members.columns(references))
        except ImpossibleLimitError:
            raise NoTreeError(
                "No tree was found that approves as many applicants as the lender within the "
                "limits. A wider surrogate.max_gap or surrogate.delta allows more trees."
            ) from None
        return Policy.of_tree(tree, directions, self.base.policy.knock_outs)


def _sizes(is_yes: Flags) -> tuple[int, int]:
    return int(is_yes.sum()), int((~is_yes).sum())


def _without_culprit(editor: Editor, today: Policy, train: Applicants) -> Edit:
    """Today's policy, less the knock-out that makes much of a clear gap, if there is one."""
    gaps, members = clear_gaps(editor.config, train), train.members
    passes, shares = today.passes(train.features), {}
    for rule in today.knock_outs:
        if gaps.any() and editor.can_drop(today, rule):
            denied = members.means(today.without(rule).passes(train.features) & ~passes)
            excess = denied - denied[members.references]
            shares[rule] = (excess[gaps < 0] / -gaps[gaps < 0]).max()
    culprit = max(shares, key=lambda rule: shares[rule], default=None)
    is_culprit = culprit is not None and shares[culprit] >= _CULPRIT_SHARE
    return editor.drop(Edit(today), culprit) if culprit and is_culprit else Edit(today)


def _by_risk(policy: Policy, train: Applicants) -> Policy:
    """The policy with a scorecard fitted to good and bad loans in place of its own."""
    loans = train.where(~np.isnan(train.outcome))
    directions = infer_directions(loans.features, loans.outcome == 1, policy.directions)
    if not (scorecard := fit_points(loans.features, loans.outcome == 1, directions)):
        raise NoTreeError(
            "The matured loans are too few, or their features say too little of risk."
        )
    return Policy(directions, policy.knock_outs, scorecard)


def todays_policy(config: MonitorConfig, applicants: Applicants, most: int | None = None) -> Policy:
    """The lender's policy, from at `most` so many of the rows that are not held out."""
    at = np.flatnonzero(applicants.tenth < FIRST_HELD_OUT_TENTH)[:most]
    features, approved = applicants.features.take(at), applicants.approved[at]
    return Editor(config, features, approved).calibrated(infer_policy(config, features, approved))


def retrain(config: MonitorConfig, *spans: Rows, references: Mapping[str, str]) -> PeriodTrees:
    """The job for an earlier period: a faithful tree from the first rows, a fair from the last."""
    faithful: PolicyScores | Unavailable
    applicants = Applicants.of(spans[0], references)
    try:
        faithful = score_faithful(fit_faithful(config, applicants), applicants.held_out)
    except NoTreeError as error:
        faithful = Unavailable(str(error))
    if len(spans) > 1:
        applicants = Applicants.of(spans[-1], references)
    try:
        applicants.require_enough()
        today = todays_policy(config, applicants, _ROWS_FOR_EARLIER_RULES)
        applicants = applicants.for_target(config)
        policy = TreeTask.of(config, today, applicants).fit(config.surrogate.max_gap)
    except NoTreeError as error:
        return PeriodTrees(faithful, Unavailable(str(error)))
    return PeriodTrees(
        faithful, score(policy, applicants.held_out, limited_groups(config, applicants))
    )


def carry_over(
    config: MonitorConfig,
    rows: Rows,
    *,
    references: Mapping[str, str],
    policy: dict[str, Any],
    limited: Sequence[str],
) -> PolicyScores | Unavailable:
    """The job that tries an earlier period's tree on these rows, none of which it has seen."""
    if len(rows) < MIN_GROUP:
        return Unavailable(
            "This period has too few decisions so far to try the last one's tree on."
        )
    return score(POLICY.validate_python(policy), Applicants.of(rows, references), limited)

"""A short frontier of fair trees, and the one among them that is worth a review."""

import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from sklearn.metrics import cohen_kappa_score

from fftree.config import MonitorConfig
from fftree.explain.nodes import (
    TreeDescription,
    describe,
    people_by_node,
    proxy_splits,
    unfounded_splits,
)
from fftree.explain.trees import (
    FIRST_HELD_OUT_TENTH,
    FIRST_VALIDATION_TENTH,
    Applicants,
    NoTreeError,
    TreeScores,
    decisions,
    fit_fair,
    limited_groups,
    score,
)
from fftree.results.explanation import Unavailable
from fftree.rows import Rows
from fftree.stats.arrays import Flags, divide
from fftree.stats.binning import BinnedTable
from fftree.stats.estimates import MIN_GROUP
from fftree.stats.scorecard import fit_scorecard
from fftree.tree import FFTreeClassifier

# Tuned by judgement on the simulator and on random splits of Rhode Island's 2023 decisions.
_LIMITS = (4, 3, 2, 1, 0.5)  # times surrogate.max_gap
_MOST_REGROWN = 2
_CLEAR_Z = 2.5
_CLEAR_CORRELATION_Z, _TIE_BREAK = 4, 2
_RATE_ROOM = 0.01
_AIM = 0.25  # of the lender's gap: room for a halving to survive on new applicants
_POINTS_PER_GAP = 3  # of agreement, given up for each point of gap short of that aim
_PER_UNFOUNDED, _PER_RULE = 0.02, 0.002  # agreement given up for a tree that a reviewer can follow
_LEAST_KAPPA = 0.2  # agreement beyond chance, below which a tree is a lottery and not a policy


@dataclass(frozen=True)
class Alternative:
    """A row of the frontier. Only the trees that the report draws are described."""

    scores: TreeScores
    tree: TreeDescription | None
    max_gap: float
    without: str
    has_proxy_rule: bool
    unfounded_splits: int
    is_candidate: bool
    is_fair: bool  # it is the tree at surrogate.max_gap
    bad_rate: float
    bad_rate_people: int
    lender_bad_rate: float
    lender_bad_rate_people: int


@dataclass(frozen=True)
class AlternativeSearch:
    frontier: list[Alternative]
    why_none: str  # where there is no candidate


@dataclass(frozen=True)
class _Option:
    tree: FFTreeClassifier
    max_gap: float | None
    without: tuple[str, ...]
    proxies: set[str]  # features of splits that nearly separate a group
    unfounded: int


def find_alternatives(
    config: MonitorConfig, rows: Rows, matured: Rows | None = None, *, references: Mapping[str, str]
) -> AlternativeSearch | Unavailable:
    """The job that grows the frontier and chooses its candidate.

    Trees learn from half the rows and the candidate is chosen on a fifth. Every figure comes
    from the rest. `matured` holds loans old enough to have an outcome.
    """
    applicants = Applicants.of(rows, references, config.surrogate.target == "outcome")
    train = applicants.tenths(0, FIRST_VALIDATION_TENTH)
    try:
        applicants.require_enough()
        options = _options(config, train)
    except NoTreeError as error:
        return Unavailable(str(error))
    limited = limited_groups(config, train)
    loans = Applicants.of(matured, references, outcome=True).held_out if matured else None
    choice, why_none = _choose(config, options, applicants, limited)
    frontier = []
    for place, option in enumerate(options):
        is_fair, is_candidate = _is_fair(config, option), place == choice
        frontier.append(
            Alternative(
                score(option.tree, applicants.held_out, limited),
                describe(config, option.tree, applicants) if is_fair or is_candidate else None,
                math.nan if option.max_gap is None else option.max_gap,
                ", ".join(option.without),
                bool(option.proxies),
                option.unfounded,
                is_candidate,
                is_fair,
                *_bad_rate(loans, option.tree),
                *_bad_rate(loans, None),
            )
        )
    return AlternativeSearch(frontier, why_none)


def _options(config: MonitorConfig, train: Applicants) -> list[_Option]:
    """A tree per limit, and one that does without the feature behind the widest gap."""
    limits = [min(factor * config.surrogate.max_gap, 1) for factor in _LIMITS]
    options: list[_Option] = []
    failures = []
    for limit in [None, *dict.fromkeys(limits)]:
        try:
            options += _without_stand_ins(config, train, limit, ())
        except NoTreeError as error:
            failures.append(error)
    if not options:
        raise failures[0]
    culprit = _behind_widest_gap(config, options[0].tree, train)
    if culprit and train.features.shape[1] > 1:
        with suppress(NoTreeError):
            policy = _policy_without(culprit, train)
            options += _without_stand_ins(config, train, limits[0], (culprit,), policy)
    # Limits that bind alike give the same tree. The configured one stands for its twins.
    options.sort(key=lambda option: not _is_fair(config, option))
    distinct = {decisions(option.tree, train).tobytes(): option for option in reversed(options)}
    return sorted(
        distinct.values(),
        key=lambda one: (one.without, -(2 if one.max_gap is None else one.max_gap)),
    )


def _is_fair(config: MonitorConfig, option: _Option) -> bool:
    return option.max_gap == config.surrogate.max_gap and not option.without


def _without_stand_ins(
    config: MonitorConfig,
    train: Applicants,
    limit: float | None,
    without: tuple[str, ...],
    policy: Flags | None = None,
) -> list[_Option]:
    """A tree and, if it leans on stand-ins for a group, one grown again without them."""

    def grown(without: tuple[str, ...]) -> _Option:
        taught = train if policy is None else replace(train, target=policy)
        tree = fit_fair(config, taught, limit, without)
        proxies = {str(tree.nodes_[node].feature) for node in proxy_splits(tree, train)}
        return _Option(tree, limit, without, proxies, unfounded_splits(tree, train))

    first = last = grown(without)
    with suppress(NoTreeError):
        for _ in range(_MOST_REGROWN):
            without += tuple(sorted(last.proxies))
            if last.proxies and len(without) < train.features.shape[1]:
                last = grown(without)
    return [first] if last is first or last.proxies else [first, last]


def _policy_without(feature: str, train: Applicants) -> Flags:
    """Whom the lender would approve if it dropped a feature and tightened the rest to make room.

    Taught the decisions themselves, a tree would make that room with any cut that happens to fit.
    """
    table = BinnedTable(train.features.drop(columns=feature))
    logit = fit_scorecard(table, train.target).logit(table.values)
    # Cut-offs leave most applicants tied. Those furthest from them go first.
    gradients = table.histogram([train.target - train.target.mean()])[0]
    correlations = (gradients * table.slopes).sum(axis=1) / (train.target.std() * table.rows)
    for place in np.flatnonzero(abs(correlations) * math.sqrt(table.rows) > _CLEAR_CORRELATION_Z):
        logit = (
            logit
            + _TIE_BREAK * correlations[place] * table.slopes[place][table.columns[place].bins]
        )
    logit = np.broadcast_to(logit, table.rows)
    return np.asarray(logit >= np.quantile(logit, 1 - train.approved.mean()))


def _behind_widest_gap(config: MonitorConfig, tree: FFTreeClassifier, train: Applicants) -> str:
    """The feature whose splits do most to the group that is furthest behind."""
    members = train.members
    gaps, errors = members.gaps(train.approved)
    behind = min(
        members.compared(config.surrogate.min_group_total), key=lambda at: gaps[at] + errors[at]
    )
    if gaps[behind] > -_CLEAR_Z * errors[behind]:
        return ""
    people = people_by_node(tree, train)
    shares = divide(people, people[:, :1])
    excess = shares[behind] - shares[members.references[behind]]
    effects: defaultdict[str, float] = defaultdict(float)
    for node in tree.nodes_:
        if node.parent is not None:
            parent = tree.nodes_[node.parent]
            effects[str(parent.feature)] += excess[node.id] * (
                node.positive_rate - parent.positive_rate
            )
    return min(effects, key=lambda name: effects[name], default="")


def _choose(
    config: MonitorConfig, options: list[_Option], applicants: Applicants, limited: list[str]
) -> tuple[int | None, str]:
    """The best tree among those that halve every clear gap and open no other."""
    seen = applicants.tenths(0, FIRST_HELD_OUT_TENTH)
    is_validation = seen.tenth >= FIRST_VALIDATION_TENTH
    halves = [(side, seen.members.where(side)) for side in (~is_validation, is_validation)]
    is_limited = np.array([group.name in limited for group in seen.members.groups])
    lender, lender_error = seen.members.gaps(seen.approved)
    clear = np.maximum(config.surrogate.max_gap, _CLEAR_Z * lender_error)
    is_behind = is_limited & (lender < -clear)
    if not is_behind.any():
        return None, "no group large enough to set a limit for is clearly approved less often"
    merits, least_kappa = {}, _LEAST_KAPPA
    for place, option in enumerate(options):
        approves = decisions(option.tree, seen)
        (trained, _), (validated, errors) = (own.gaps(approves[side]) for side, own in halves)
        # Training rows flatter a tree, and the validation rows alone are too few to go by.
        gaps = (trained + validated) / 2
        moved = (approves.astype(np.float64) - seen.approved)[is_validation]
        kappa = cohen_kappa_score(approves[is_validation], seen.target[is_validation])
        least_kappa = max(least_kappa, kappa / 2)
        if (
            not option.proxies
            and kappa >= least_kappa
            and abs(moved.mean()) <= _RATE_ROOM + 2 * moved.std() / math.sqrt(len(moved))
            and (gaps >= np.minimum(lender, 0) - _RATE_ROOM - errors)[is_limited].all()
            and (gaps >= np.minimum(lender / 2, -errors))[is_behind].all()
        ):
            agreement = (approves == seen.target)[is_validation].mean()
            short = np.maximum(_AIM * lender - gaps, 0)[is_behind].max()
            clutter = _PER_UNFOUNDED * option.unfounded + _PER_RULE * option.tree.get_n_leaves()
            merits[place] = agreement - _POINTS_PER_GAP * short - abs(moved.mean()) - clutter
    if not merits:
        return None, (
            "no tree halves the gaps beyond its own training rows while it keeps the approval "
            "rate, follows the applicants' files and uses no stand-in for a group"
        )
    return max(merits, key=lambda place: merits[place]), ""


def _bad_rate(loans: Applicants | None, tree: FFTreeClassifier | None) -> tuple[float, int]:
    """Of the known outcomes that the tree, or else the lender, approves; and their number."""
    if not loans:
        return math.nan, 0
    is_good = loans.target[loans.approved if tree is None else decisions(tree, loans)]
    return 1 - float(is_good.mean()) if len(is_good) >= MIN_GROUP else math.nan, len(is_good)

"""Fits the faithful and the fair tree, and scores them on rows that they have not seen."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fftree.config import MonitorConfig
from fftree.config.data import UNKNOWN
from fftree.explain.groups import GroupWeights, tenth
from fftree.jobs import StoredTable
from fftree.results.explanation import Unavailable
from fftree.rows import Rows
from fftree.stats.arrays import Flags, Floats, divide
from fftree.stats.estimates import MIN_GROUP
from fftree.tree import ConstraintWarning, FFTreeClassifier, ImpossibleLimitError

# Of every ten rows, by key, five train a fair tree, two choose among such trees, and three score.
FIRST_VALIDATION_TENTH = 5
FIRST_HELD_OUT_TENTH = 7
# By judgement: with less, a tree's rules change from one sample to the next.
_FEWEST_ROWS, _SMALLEST_LEAF = 150, 20
_LEAST_SKILL = 0.05  # the share of the decisions' variance that a tree must predict to explain any
_LIMITED_AS_A_WHOLE = (
    "demographic_parity",
    "equal_opportunity",
    "predictive_equality",
    "equalized_odds",
)

# A tree that its limits leave trivial is reported as such, not warned about.
warnings.filterwarnings("ignore", category=ConstraintWarning, module=r"fftree\.")


class NoTreeError(Exception):
    """Why a tree could not be had, in a sentence for the report."""


@dataclass(frozen=True)
class Applicants:
    """Rows with their groups, and what a tree should predict for them."""

    features: pd.DataFrame
    labels: pd.DataFrame  # a group per attribute; where there are probabilities, a drawn one
    members: GroupWeights
    tenth: NDArray[np.uint64]
    approved: Flags
    target: Flags

    @classmethod
    def of(cls, rows: Rows, references: Mapping[str, str], outcome: bool = False) -> Self:
        if outcome:
            rows = rows.where(~np.isnan(rows.outcome))
        target = rows.outcome == 1 if outcome else rows.approved
        members = GroupWeights.of(rows, references)
        uniform = (rows.key >> np.uint64(20) & np.uint64(0xFFFF)) / 0x10000
        labels = {
            name: pd.Categorical.from_codes(each.drawn(uniform), pd.Index(each.groups))
            for name, each in members.attributes.items()
        }
        return cls(rows.features, pd.DataFrame(labels), members, tenth(rows), rows.approved, target)

    def __len__(self) -> int:
        return len(self.target)

    @cached_property
    def held_out(self) -> Self:
        return self.tenths(FIRST_HELD_OUT_TENTH, 10)

    def tenths(self, first: int, stop: int) -> Self:
        is_in = (self.tenth >= first) & (self.tenth < stop)
        at = np.flatnonzero(is_in)
        tables = self.features.take(at), self.labels.take(at), self.members.where(is_in)
        return type(self)(*tables, self.tenth[at], self.approved[at], self.target[at])

    def columns_for(self, tree: FFTreeClassifier) -> pd.DataFrame:
        has_all = len(tree.feature_names_in_) == self.features.shape[1]
        return self.features if has_all else self.features[tree.feature_names_in_]

    def require_enough(self) -> None:
        if len(self) < _FEWEST_ROWS or not len(self.held_out):
            raise NoTreeError(f"A tree needs {_FEWEST_ROWS} applications or more to learn from.")
        if min(self.target.sum(), (~self.target).sum()) < _SMALLEST_LEAF:
            raise NoTreeError(
                "Nearly every application had the same result: there is no rule to find."
            )


@dataclass(frozen=True)
class TreeScores:
    """A tree on held-out rows, with the fields of `Surrogate`."""

    tree_json: str
    leaves: int
    trained_on: int
    people: int
    agreement: float
    guess_agreement: float
    approval_rate: float
    lender_approval_rate: float
    gains: int
    loses: int
    groups: StoredTable
    limited: tuple[str, ...]  # the "attribute: group"s large enough to set a limit for
    explains: bool = True  # it predicts enough of the decisions for its rules to mean something

    def worst(self, column: str) -> float:
        """The lowest gap or ratio among the limited groups."""
        groups = (self.groups[name] for name in ("attribute", "group", "people", column))
        figures = (
            figure
            for attribute, group, people, figure in zip(*groups, strict=True)
            if f"{attribute}: {group}" in self.limited and people >= MIN_GROUP
        )
        return min((x for x in figures if not math.isnan(x)), default=math.nan)


@dataclass(frozen=True)
class PeriodTrees:
    faithful: TreeScores | Unavailable
    fair: TreeScores | Unavailable


def fit_faithful(config: MonitorConfig, applicants: Applicants) -> FFTreeClassifier:
    applicants.require_enough()
    train = applicants.tenths(0, FIRST_HELD_OUT_TENTH)
    tree = FFTreeClassifier(
        delta=None,
        max_depth=config.surrogate.max_depth,
        min_samples_leaf=max(_SMALLEST_LEAF, len(train) // 500),
        ccp_alpha=max(0.002, 8 / len(train)),  # a split must beat chance, and matter
        n_jobs=1,
    )
    return tree.fit(train.features, train.target)


def fit_fair(
    config: MonitorConfig, train: Applicants, max_gap: float | None, without: Sequence[str] = ()
) -> FFTreeClassifier:
    """A tree that approves as many as the lender does; without `max_gap`, under no other limit."""
    settings = config.surrogate
    limited = [train.members.groups[at] for at in train.members.compared(settings.min_group_total)]
    references = {group.attribute: group.reference for group in limited}
    # A draw from probabilities can leave a small reference group empty.
    references = {name: one for name, one in references.items() if one in train.labels[name].array}
    if not references:
        raise NoTreeError(
            f"No group and its reference both have the {settings.min_group_total} training "
            "applications that a limit on their gap needs."
        )
    deltas: dict[str, float | None] = dict.fromkeys(
        settings.criteria, None if max_gap is None else settings.delta
    )
    if not set(deltas) & set(_LIMITED_AS_A_WHOLE):
        deltas["demographic_parity"] = None
    tree = FFTreeClassifier(
        criteria=list(deltas),
        delta=deltas,
        max_gap={name: max_gap if name in _LIMITED_AS_A_WHOLE else None for name in deltas},
        max_depth=settings.max_depth,
        min_samples_leaf=max(_SMALLEST_LEAF, len(train) // 200),
        reference=references,
        exempt_groups=[UNKNOWN],
        min_group_total=settings.min_group_total,
        min_group_size=settings.min_group_total,
        approval_rate=float(train.approved.mean()),
        approval_rate_tolerance=max(0.002, 8 / len(train)),
        n_jobs=1,
    )
    features = train.features.drop(columns=list(without)) if without else train.features
    try:
        return tree.fit(features, train.target, sensitive_features=train.labels[list(references)])
    except ImpossibleLimitError:
        raise NoTreeError(
            "No tree was found that approves as many applicants as the lender within the limits. "
            "A wider surrogate.max_gap or surrogate.delta allows more trees."
        ) from None


def decisions(tree: FFTreeClassifier, applicants: Applicants) -> Flags:
    return np.asarray(tree.predict(applicants.columns_for(tree)), dtype=np.bool_)


def score_faithful(tree: FFTreeClassifier, held_out: Applicants) -> TreeScores:
    """Gaps come from the leaves' rates, since their votes understate them."""
    rates = tree.predict_proba(held_out.features)[:, 1]
    error, spread = np.mean((held_out.target - rates) ** 2), held_out.target.var()
    explains = bool(spread > 0 and error < (1 - _LEAST_SKILL) * spread)
    return replace(score(tree, held_out, (), rates), explains=explains)


def score(
    tree: FFTreeClassifier,
    held_out: Applicants,
    limited: Sequence[str],
    rates: Floats | None = None,
) -> TreeScores:
    members, lender = held_out.members, held_out.approved
    approves = decisions(tree, held_out)
    rates = approves.astype(np.float64) if rates is None else rates
    figures = {"people": members.people}
    for prefix, values in (("lender_", lender), ("", rates)):
        rate = np.clip(members.means(values), 0, 1)
        figures[f"{prefix}rate"] = rate
        figures[f"{prefix}gap"] = rate - rate[members.references]
        figures[f"{prefix}ratio"] = divide(rate, rate[members.references])
    is_gain, is_loss = approves & ~lender, ~approves & lender
    figures |= {"gains": members.totals(is_gain), "loses": members.totals(is_loss)}
    share = float(held_out.target.mean())
    return TreeScores(
        tree_json=tree.to_json(),
        leaves=tree.get_n_leaves(),
        trained_on=tree.nodes_[0].n,
        people=len(held_out),
        agreement=float((approves == held_out.target).mean()),
        guess_agreement=max(share, 1 - share),
        approval_rate=float(rates.mean()),
        lender_approval_rate=float(lender.mean()),
        gains=int(is_gain.sum()),
        loses=int(is_loss.sum()),
        groups=pd.DataFrame(members.groups).join(pd.DataFrame(figures))[members.people > 0],
        limited=tuple(limited),
    )


def limited_groups(config: MonitorConfig, train: Applicants) -> list[str]:
    members = train.members
    return [members.groups[at].name for at in members.compared(config.surrogate.min_group_total)]


def retrain(config: MonitorConfig, *spans: Rows, references: Mapping[str, str]) -> PeriodTrees:
    """The job for an earlier period: a faithful tree from the first rows, a fair from the last."""
    faithful: TreeScores | Unavailable
    applicants = Applicants.of(spans[0], references)
    try:
        faithful = score_faithful(fit_faithful(config, applicants), applicants.held_out)
    except NoTreeError as error:
        faithful = Unavailable(str(error))
    by_outcome = config.surrogate.target == "outcome"
    if len(spans) > 1 or by_outcome:
        applicants = Applicants.of(spans[-1], references, by_outcome)
    try:
        applicants.require_enough()
        train = applicants.tenths(0, FIRST_VALIDATION_TENTH)
        tree = fit_fair(config, train, config.surrogate.max_gap)
    except NoTreeError as error:
        return PeriodTrees(faithful, Unavailable(str(error)))
    return PeriodTrees(faithful, score(tree, applicants.held_out, limited_groups(config, train)))


def carry_over(
    config: MonitorConfig,
    rows: Rows,
    *,
    references: Mapping[str, str],
    tree_json: str,
    limited: Sequence[str],
) -> TreeScores | Unavailable:
    """The job that tries an earlier period's tree on these rows, none of which it has seen."""
    if len(rows) < MIN_GROUP:
        return Unavailable(
            "This period has too few decisions so far to try the last one's tree on."
        )
    return score(FFTreeClassifier.from_json(tree_json), Applicants.of(rows, references), limited)

"""Fits the faithful tree, and scores any policy on rows that it has not seen."""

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
from fftree.explain.effects import area, area_figures, bad_rates, group_effects
from fftree.explain.groups import GroupWeights, tenth
from fftree.explain.policy import Policy
from fftree.jobs import StoredTable
from fftree.rows import Rows
from fftree.stats.arrays import Flags, Floats
from fftree.stats.estimates import MIN_GROUP
from fftree.tree import ConstraintWarning, FFTreeClassifier

# Of every ten rows, by key, five train a fair tree, two choose among such trees, and three score.
FIRST_VALIDATION_TENTH = 5
FIRST_HELD_OUT_TENTH = 7
# By judgement: with less, a tree's rules change from one sample to the next.
_FEWEST_ROWS, SMALLEST_LEAF = 150, 20
_LEAST_SKILL = 0.05  # the share of the decisions' variance that a tree must predict to explain any

# A tree that its limits leave trivial is reported as such, not warned about.
warnings.filterwarnings("ignore", category=ConstraintWarning, module=r"fftree\.")


class NoTreeError(Exception):
    """Why a tree could not be had, in a sentence for the report."""


@dataclass(frozen=True)
class Applicants:
    """Rows with their groups, and what a tree should predict for them."""

    features: pd.DataFrame
    members: GroupWeights
    tenth: NDArray[np.uint64]
    approved: Flags
    outcome: Floats
    target: Flags

    @classmethod
    def of(cls, rows: Rows, references: Mapping[str, str]) -> Self:
        members, approved = GroupWeights.of(rows, references), rows.approved
        outcome = rows.outcome if "outcome" in rows.frame else np.full(len(rows), np.nan)
        return cls(rows.features, members, tenth(rows), approved, outcome, approved)

    def __len__(self) -> int:
        return len(self.target)

    @cached_property
    def held_out(self) -> Self:
        return self.tenths(FIRST_HELD_OUT_TENTH, 10)

    def tenths(self, first: int, stop: int) -> Self:
        return self.where((self.tenth >= first) & (self.tenth < stop))

    def where(self, is_in: Flags) -> Self:
        at = np.flatnonzero(is_in)
        return type(self)(
            self.features.take(at),
            self.members.where(is_in),
            self.tenth[at],
            self.approved[at],
            self.outcome[at],
            self.target[at],
        )

    def for_target(self, config: MonitorConfig) -> Self:
        """The outcome is the target where that is asked for, and denied applicants have one too."""
        if config.surrogate.target == "outcome" and config.outcome and config.outcome.covers_denied:
            return replace(self, target=self.outcome == 1).where(~np.isnan(self.outcome))
        return self

    def columns_for(self, tree: FFTreeClassifier) -> pd.DataFrame:
        has_all = len(tree.feature_names_in_) == self.features.shape[1]
        return self.features if has_all else self.features[tree.feature_names_in_]

    def require_enough(self) -> None:
        if len(self) < _FEWEST_ROWS or not len(self.held_out):
            raise NoTreeError(f"A tree needs {_FEWEST_ROWS} applications or more to learn from.")
        if min(self.target.sum(), (~self.target).sum()) < SMALLEST_LEAF:
            raise NoTreeError(
                "Nearly every application had the same result: there is no rule to find."
            )


@dataclass(frozen=True)
class PolicyScores:
    """A policy on held-out rows, with the fields of `Surrogate`."""

    policy: Policy
    leaves: int  # its rules of every kind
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


def fit_faithful(config: MonitorConfig, applicants: Applicants) -> FFTreeClassifier:
    applicants.require_enough()
    train = applicants.tenths(0, FIRST_HELD_OUT_TENTH)
    tree = FFTreeClassifier(
        delta=None,
        max_depth=config.surrogate.max_depth,
        min_samples_leaf=max(SMALLEST_LEAF, len(train) // 500),
        ccp_alpha=max(0.002, 8 / len(train)),  # a split must beat chance, and matter
        n_jobs=1,
    )
    return tree.fit(train.features, train.target)


def score_faithful(tree: FFTreeClassifier, held_out: Applicants) -> PolicyScores:
    """Gaps come from the leaves' rates, since their votes understate them."""
    rates = tree.predict_proba(held_out.features)[:, 1]
    error, spread = np.mean((held_out.target - rates) ** 2), held_out.target.var()
    explains = bool(spread > 0 and error < (1 - _LEAST_SKILL) * spread)
    return replace(score(Policy.of_tree(tree, {}), held_out, (), rates=rates), explains=explains)


def score(
    policy: Policy,
    held_out: Applicants,
    limited: Sequence[str],
    seen: int = 0,
    rates: Floats | None = None,
) -> PolicyScores:
    """`seen` are the rows behind a policy that has no tree."""
    lender, approves = held_out.approved, policy.approves(held_out.features)
    share = float(held_out.target.mean())
    return PolicyScores(
        policy=policy,
        leaves=policy.n_rules,
        trained_on=policy.tree.nodes_[0].n if policy.tree else seen,
        people=len(held_out),
        agreement=float((approves == held_out.target).mean()),
        guess_agreement=max(share, 1 - share),
        approval_rate=float((approves if rates is None else rates).mean()),
        lender_approval_rate=float(lender.mean()),
        gains=int((approves & ~lender).sum()),
        loses=int((~approves & lender).sum()),
        groups=group_effects(held_out.members, lender, approves, rates),
        limited=tuple(limited),
    )


def performance(policy: Policy, loans: Applicants | None) -> dict[str, float]:
    """PERFORMANCE; nothing where no outcome is known."""
    if not loans:
        return {}
    is_good, features = loans.outcome == 1, loans.features
    ranking = area_figures("auc", area(policy.ranks(features), is_good))
    return bad_rates(is_good, loans.approved, policy.approves(features)) | ranking

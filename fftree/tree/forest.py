"""A forest of FFTrees on shared bins, with limits on the forest's own decisions."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.special import expit
from sklearn.utils import check_random_state

from fftree.tree.base import FairClassifier, Limit, warn
from fftree.tree.binning import bin_table
from fftree.tree.boosting import Booster
from fftree.tree.classifier import FFTreeClassifier
from fftree.tree.columns import ColumnValues, InputTable
from fftree.tree.grower import GrowthParams, TrainingRows, grow, unconstrained
from fftree.tree.predictor import FitSchema, FittedTree, Router, break_ties
from fftree.tree.runtime import Array, Workers
from fftree.tree.search import FitProblem, fit_tree, lagrangian_reward
from fftree.tree.stand_ins import StandIn, as_warning

_HEAD_DEPTH = 6  # Of the tree over the forest's scores. A judgement: a single tree's default.


class FFForestClassifier(FairClassifier):
    """Many FFTrees, each choosing among a random share of the features.

    `delta` holds for every split on the training rows; with `bootstrap`, on its tree's resample.
    Without whole-tree limits, the forest is its trees' average. With them, the trees are boosted,
    and the limits hold for the forest's decisions. A sum of trees within a limit need not be
    within it, so one more small tree, over the forest's scores, makes those decisions.

    Parameters
    ----------
    n_estimators, max_features, bootstrap, random_state : as in scikit-learn's random forest.
    The others are `FFTreeClassifier`'s.
    """

    def __init__(
        self,
        criteria: str | Sequence[str] = ("demographic_parity",),
        *,
        n_estimators: int = 100,
        max_features: float | Literal["sqrt"] | None = 0.5,
        bootstrap: bool = False,
        random_state: Any = None,
        delta: Limit = 0.05,
        max_gap: Limit = None,
        monotonic_cst: Any = None,
        max_depth: int | None = 8,
        min_samples_leaf: int = 20,
        reference: Any = None,
        exempt_groups: Any = None,
        min_group_total: int = 1,
        min_group_size: int = 1,
        min_approval_ratio: float | None = None,
        approval_rate: float | Literal["match"] | None = None,
        approval_rate_tolerance: float = 0.01,
        search_steps: int | None = 6,
        ccp_alpha: float = 0.0,
        pos_label: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _fit(self, problem: FitProblem, table: InputTable, workers: Workers) -> None:
        sample, growth, limits, *_ = problem
        width = int(np.count_nonzero(sample.bins.n_bins))
        n_rows, n_tried = len(sample.rows), self._features_per_node(width)

        def draw(seed: int) -> tuple[TrainingRows, GrowthParams]:
            rows = sample.rows
            if self.bootstrap:
                draws = np.random.default_rng([seed, 1]).integers(n_rows, size=n_rows)
                rows = np.sort(draws.astype(np.uint32))
            own = replace(growth, max_features=n_tried if n_tried < width else None, seed=seed)
            return sample._replace(rows=rows), own

        def grow_one(seed: int) -> FittedTree:
            return FittedTree.from_binned(grow(*draw(seed), Workers()), sample.bins)

        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=self.n_estimators)
        if limits.is_set:
            booster = Booster(sample, lagrangian_reward(problem, workers), len(seeds))
            sharers = workers.given(n_rows * width)
            grown = [booster.add_tree(*draw(seed), sharers) for seed in seeds.tolist()]
            self._trees = [tree for tree, _ in grown]
            self._scores = [booster.start + len(seeds) * steps for _, steps in grown]
        else:
            self._trees = workers.map(grow_one, seeds.tolist())
            self._scores = [tree.probabilities[:, None] for tree in self._trees]
        self._router = Router(self._trees, self._schema.features)
        scores = self._mean_scores([table.column(at) for at in self._router.used], n_rows, workers)
        self._head = _fit_head(scores, problem, workers) if limits.is_set else None
        approved = sample.rows[self._decide(scores)]
        self._approved, self._totals = sample.totals(approved), sample.totals(sample.rows)
        is_constrained = limits.is_set or len(growth.rules.deltas)
        if is_constrained and len(approved) in (0, n_rows) and self._totals[:2].all():
            warn(
                "The forest gives everyone the same decision. Fit an FFTreeClassifier with the "
                "same limits and read its blocked_by_."
            )
        if limits.compares_groups and (stand_ins := self._stand_ins()):
            warn(as_warning(stand_ins))

    def _stand_ins(self) -> tuple[StandIn, ...]:
        found = (one for tree in self._trees for one in tree.stand_ins(self._schema))
        return tuple({one[1:]: one for one in found}.values())

    @property
    def stand_ins_(self) -> tuple[StandIn, ...]:
        """One split for each feature and group that it nearly separates, from any of the trees."""
        self._check_fitted()
        return self._stand_ins()

    def _features_per_node(self, width: int) -> int:
        wanted = self.max_features
        if wanted is None or isinstance(wanted, int | np.integer):
            return int(wanted or width)
        return max(1, int(math.sqrt(width) if wanted == "sqrt" else wanted * width))

    def _mean_scores(self, columns: Sequence[ColumnValues], n_rows: int, workers: Workers) -> Array:
        sums = np.zeros((n_rows, self._scores[0].shape[1]))

        def receive(tree: int, rows: slice, leaves: Array) -> None:
            sums[rows] += self._scores[tree].take(leaves, axis=0)

        self._router.route(columns, n_rows, workers, receive)
        return sums / len(self._trees)

    def _decide(self, scores: Array) -> Array:
        return scores[:, 0] > 0.5 if self._head is None else self._head.predict(scores)

    def _score_rows(self, X: Any) -> Array:
        self._check_fitted()
        table = InputTable(X)
        with Workers(self.n_jobs, 2 * table.n_rows * len(self._trees)) as workers:
            return self._mean_scores(self._columns(table), table.n_rows, workers)

    def predict(self, X: Any) -> Array:
        scores = self._score_rows(X)
        return self._schema.labels(self._decide(scores))

    def predict_proba(self, X: Any) -> Array:
        """The label's probability, even where a limit overruled it."""
        scores = self._score_rows(X)
        rates = scores[:, 0] if self._head is None else expit(scores[:, 0])
        return self._both_probabilities(break_ties(rates, self._decide(scores)))

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the information gain, averaged over the trees that split."""
        self._check_fitted()
        total = np.sum([tree.importances(self.n_features_in_) for tree in self._trees], axis=0)
        return np.asarray(total / (total.sum() or 1.0))

    @cached_property
    def estimators_(self) -> tuple[FFTreeClassifier, ...]:
        """The trees, to read or export. The forest's whole-tree limits are not theirs."""
        self._check_fitted()
        shared = self._fitted_params.keys() & FFTreeClassifier().get_params().keys()
        shared -= {"max_gap", "min_approval_ratio", "approval_rate"}
        params = {name: self._fitted_params[name] for name in shared}
        constraints = tuple(replace(one, max_gap=None) for one in self._schema.constraints)
        schema = self._schema._replace(constraints=constraints)
        return tuple(FFTreeClassifier(**params)._adopt(schema, tree) for tree in self._trees)


def _fit_head(scores: Array, problem: FitProblem, workers: Workers) -> FFTreeClassifier:
    directions = np.full(scores.shape[1], int(problem.sample.bins.is_monotone))
    features, bins = bin_table(InputTable(scores), set(), directions, workers)
    sample = problem.sample._replace(bins=bins)
    growth = replace(unconstrained(problem.growth), max_depth=_HEAD_DEPTH, ccp_alpha=0.0)
    head = fit_tree(problem._replace(sample=sample, growth=growth), workers)
    schema = FitSchema(np.array([False, True]), 1, features, False, (), ())
    return FFTreeClassifier(n_jobs=1)._adopt(schema, head)

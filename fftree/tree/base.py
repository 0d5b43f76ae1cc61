"""What the tree and the forest share: their parameters' meaning, their input and their gaps."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints
from sklearn.utils.validation import check_is_fitted

from fftree.tree.binning import bin_table
from fftree.tree.columns import Column, Feature, Table, check_aligned
from fftree.tree.criteria import Constraint, Gap, read_constraints
from fftree.tree.errors import ConstraintWarning
from fftree.tree.groups import (
    copies_of,
    count_groups,
    exemptions_of,
    read_attributes,
    sensitive_table,
    unnamed,
)
from fftree.tree.grower import Growth, Sample
from fftree.tree.histogram import lay_out
from fftree.tree.limits import Budget
from fftree.tree.predictor import Router
from fftree.tree.runtime import Array, Workers
from fftree.tree.splitting import make_rules
from fftree.tree.targets import read_labels, read_weights

SHARE = Interval(Real, 0, 1, closed="both")
COUNT = Interval(Integral, 1, None, closed="left")

# These treat the two labels alike, so it does not matter which is the positive one.
_SYMMETRIC = {"demographic_parity", "equalized_odds", "sufficiency"}


class Training(NamedTuple):
    table: Table
    keep: Array | None  # The table's rows that are in the sample; None for all.
    sample: Sample
    growth: Growth
    budget: Budget


Limit = float | Mapping[Any, float | None] | None


class FairClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    # Routed by default: a pipeline that dropped the groups would fit with no constraint.
    __metadata_request__fit: ClassVar = {"sensitive_features": True}

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "criteria": [str, "array-like"],
        "delta": [SHARE, Mapping, None],
        "max_gap": [SHARE, Mapping, None],
        "max_depth": [COUNT, None],
        "min_samples_leaf": [COUNT],
        "min_group_size": [COUNT],
        "min_group_total": [COUNT],
        "min_approval_ratio": [SHARE, None],
        "approval_rate": [SHARE, StrOptions({"match"}), None],
        "approval_rate_tolerance": [SHARE],
        "search_steps": [COUNT, None],
        "ccp_alpha": [Interval(Real, 0, None, closed="left")],
        "n_jobs": [Integral, None],
    }

    classes_: Array
    n_features_in_: int
    excluded_features_: tuple[str, ...]
    _features: tuple[Feature, ...]
    _constraints: tuple[Constraint, ...]
    _positive: int  # The positive class's position in `classes_`.
    _is_named: bool
    _approved: Array  # [cell]: the training weight that is predicted positive
    _totals: Array  # [cell]
    _router: Router
    _fitted_params: dict[str, Any]  # As at the last fit, whatever set_params has done since.

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments untouched, as scikit-learn requires."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, sensitive_features: Any = None
    ) -> Self:
        """Fit to two labels. `sensitive_features` has one column for each attribute."""
        # A refit that fails must leave no model, rather than parts of two.
        for name in list(vars(self)):
            if name.endswith("_") and not name.startswith("_"):
                delattr(self, name)
        self._fitted_params = self.get_params(deep=False)
        constraints, owner = self._parameter_constraints, type(self).__name__
        validate_parameter_constraints(constraints, self._fitted_params, owner)
        check_aligned(X=X, y=y, sample_weight=sample_weight, sensitive_features=sensitive_features)
        table = Table(X)
        classes, self._positive, labels = read_labels(y, table.n_rows, self.pos_label)
        weights, keep = read_weights(sample_weight, table.n_rows)
        sensitive = None
        if sensitive_features is not None:
            sensitive = sensitive_table(sensitive_features, table.n_rows)

        n_values = table.n_rows * len(table.names)
        with Workers(self.n_jobs, self._passes() * n_values) as workers:
            readers = workers.given(n_values)
            attributes, groups = read_attributes(
                sensitive, self.reference, self.exempt_groups, self.min_group_total, keep, readers
            )
            self._constraints = read_constraints(
                self.criteria, self.delta, self.max_gap, attributes
            )
            self._check_request(classes)
            if keep is not None:
                labels, groups = labels[keep], [codes[keep] for codes in groups]
            layout, codes = lay_out(labels, attributes, groups, is_weighted=len(weights) > 0)
            del groups
            excluded = copies_of(sensitive, table)
            bins = bin_table(table, excluded, keep, readers)
            sample = Sample(bins, np.arange(len(labels), dtype=np.uint32), layout, codes, weights)
            rules = make_rules(
                self._constraints,
                count_groups(attributes),
                self.min_group_size,
                self.min_samples_leaf,
            )
            budget = Budget(
                self._constraints,
                self.min_approval_ratio,
                self.approval_rate,
                self.approval_rate_tolerance,
            )
            self._features, self._is_named = bins.features, table.is_named
            growth = Growth(rules, self.max_depth, self.ccp_alpha)
            self._fit(Training(table, keep, sample, growth, budget), workers)

        self.excluded_features_ = tuple(table.names[at] for at in sorted(excluded))
        self._set_fitted(classes)
        self._warn_of_idle_constraints()
        return self

    def _passes(self) -> int:
        """What growing costs, in passes over the table. It decides the number of threads."""
        return 3

    def _search_steps(self) -> int:
        """By default, trees with room for 256 leaves between them: shallow ones are cheap."""
        return int(self.search_steps or 256 // 2 ** min(max(self.max_depth or 6, 2), 6))

    def _fit(self, training: Training, workers: Workers) -> None:
        raise NotImplementedError

    def _set_fitted(self, classes: Array) -> None:
        self.classes_, self.n_features_in_ = classes, len(self._features)
        if self._is_named:
            self.feature_names_in_ = np.array([f.name for f in self._features], dtype=object)

    def _check_request(self, classes: Array) -> None:
        has_ratio = self.min_approval_ratio is not None
        if not self._constraints and (has_ratio or self.max_gap is not None):
            raise ValueError(
                "max_gap and min_approval_ratio compare groups. Pass sensitive_features to fit."
            )
        has_rate = isinstance(self.approval_rate, Real)
        if has_rate and len(classes) == 1:
            raise ValueError(f"y has one class only, {classes[0]!r}. Drop approval_rate.")
        one_sided = {constraint.criterion for constraint in self._constraints} - _SYMMETRIC
        if (has_ratio or has_rate or one_sided) and self._is_undirected(classes):
            raise ValueError(
                f"These settings depend on which of {classes.tolist()} is the favourable label. "
                "Name it with pos_label."
            )

    def _is_undirected(self, classes: Array) -> bool:
        """Whether only the alphabet says which label is the favourable one."""
        is_text = isinstance(classes[0], str)
        return is_text and len(classes) == 2 and self._fitted_params["pos_label"] is None

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check is slow to pass.
            check_is_fitted(self)

    def _warn_of_idle_constraints(self) -> None:
        if not self._constraints and self.delta is not None:
            warn("fit got no sensitive_features, so delta limits nothing. Pass them or delta=None.")
        for constraint, gap in zip(self._constraints, self.gaps_, strict=True):
            limits = constraint.delta, constraint.max_gap, self.min_approval_ratio
            if not gap.groups and limits != (None, None, None):
                warn(
                    f"{gap.attribute!r} has no two groups to compare under {gap.criterion}, so "
                    "that limits nothing. Check the column, exempt_groups and min_group_total."
                )

    def _columns(self, table: Table) -> list[Column]:
        """The columns that prediction reads, matched by name where both tables have names."""
        names = self._router.names
        if self._is_named and table.is_named and table.names != names:
            places = {name: at for at, name in enumerate(table.names)}
            absent = [n for n in names if n not in places and n not in self.excluded_features_]
            if absent:
                raise ValueError(f"X lacks the columns {absent}, which fit was given. Add them.")
            return [table.column(places[names[at]]) for at in self._router.used]
        if len(table.names) != len(names):
            raise ValueError(
                f"X has {len(table.names)} features, but {type(self).__name__} is expecting "
                f"{len(names)} features as input."
            )
        return [table.column(at) for at in self._router.used]

    def _labels(self, is_positive: Array) -> Array:
        return np.asarray(self.classes_.take(is_positive == self._positive, mode="clip"))

    def _both_probabilities(self, positive: Array) -> Array:
        pair: Sequence[Array] = (1 - positive, positive)
        return np.stack(pair if self._positive else pair[::-1], axis=1)[:, : len(self.classes_)]

    def measure_gaps(
        self, X: Any, y: Any, sensitive_features: Any, sample_weight: Any = None
    ) -> tuple[Gap, ...]:
        """As `gaps_`, on other rows. Groups that were exempt in training are exempt here."""
        self._check_fitted()
        check_aligned(X=X, y=y, sample_weight=sample_weight, sensitive_features=sensitive_features)
        favourable = self._labels(np.array(True)).item()
        is_approved = self.predict(X) == favourable
        n_rows = len(is_approved)
        labels = np.asarray(y).reshape(-1)
        if len(labels) != n_rows or not set(pd.unique(labels)) <= set(self.classes_):
            raise ValueError(f"y must hold {n_rows} labels from {self.classes_.tolist()}.")
        weights, keep = read_weights(sample_weight, n_rows)
        rows = slice(None) if keep is None else keep
        outcomes = (2 * is_approved + (labels == favourable))[rows]
        table = sensitive_table(sensitive_features, n_rows)
        attributes, groups = read_attributes(table, None, None, 1, keep, Workers())
        names = list(dict.fromkeys(constraint.attribute.name for constraint in self._constraints))
        if not names:
            raise ValueError(
                "fit got no sensitive_features, so there are no gaps. Pass them to it."
            )
        was_unnamed = names == unnamed(len(names))
        if (was_unnamed or not table.titles) and len(names) == len(table.names):
            table.names = names  # Without names on both sides, columns match by position.
        gaps = []
        for constraint in self._constraints:
            name = constraint.attribute.name
            if name not in table.names:
                raise ValueError(f"sensitive_features lacks {name!r}. Add it.")
            at = table.names.index(name)
            exempt = exemptions_of(name, self._fitted_params["exempt_groups"])
            attribute = constraint.attribute.with_groups(attributes[at].groups, exempt)
            counts = np.bincount(
                4 * groups[at][rows] + outcomes,
                weights if len(weights) else None,
                minlength=4 * len(attribute.groups),
            ).reshape(-1, 2, 2)
            here = replace(constraint, attribute=attribute)
            gaps.append(here.measure(counts[:, 1], counts.sum(axis=1), True, constraint.max_gap))
        return tuple(gaps)

    @property
    def gaps_(self) -> tuple[Gap, ...]:
        """The gaps of the decisions on the training rows, for each attribute and criterion."""
        self._check_fitted()
        approved, totals = self._approved.reshape(-1, 2), self._totals.reshape(-1, 2)
        return tuple(c.measure(approved, totals, True, c.max_gap) for c in self._constraints)

    @property
    def approval_rate_(self) -> float:
        """The share of the training weight that is predicted positive."""
        self._check_fitted()
        if self._is_undirected(self.classes_):
            raise AttributeError(
                f"approval_rate_ depends on which of {self.classes_.tolist()} is the favourable "
                "label. Name it with pos_label."
            )
        return float(self._approved[:2].sum() / self._totals[:2].sum())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
        return tags


def warn(message: str) -> None:
    warnings.warn(message, ConstraintWarning, stacklevel=4)

"""What the tree and the forest share: their parameters' meaning, their input and their gaps."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from fftree.tree.binning import bin_table
from fftree.tree.columns import ColumnValues, InputTable, check_aligned
from fftree.tree.criteria import Constraint, Gap, read_constraints
from fftree.tree.errors import ConstraintWarning
from fftree.tree.groups import copies_of, read_attributes, read_groups, read_sensitive, unnamed
from fftree.tree.grower import GrowthParams, TrainingRows
from fftree.tree.histogram import lay_out
from fftree.tree.limits import TreeLimits
from fftree.tree.monotone import read_directions
from fftree.tree.predictor import FitSchema, Router
from fftree.tree.runtime import Array, Workers
from fftree.tree.search import FitProblem
from fftree.tree.splitting import make_rules
from fftree.tree.targets import read_labels, read_weights

_SHARE, _COUNT, _DICT, _NONE = "a number in [0, 1]", "a whole number from 1", "a dict", "None"
_KINDS: dict[str, Callable[[Any], bool]] = {
    _SHARE: lambda x: isinstance(x, Real) and 0 <= float(x) <= 1,
    _COUNT: lambda x: isinstance(x, Integral) and int(x) >= 1,
    _DICT: lambda x: isinstance(x, Mapping),
    _NONE: lambda x: x is None,
    "a number in (0, 1]": lambda x: isinstance(x, Real) and 0 < float(x) <= 1,
    "a number from 0": lambda x: isinstance(x, Real) and 0 <= float(x) < np.inf,
    "a whole number": lambda x: isinstance(x, Integral),
    "a name or a list": lambda x: isinstance(x, Iterable),
    "a list": lambda x: isinstance(x, Iterable) and not isinstance(x, str),
    "a boolean": lambda x: isinstance(x, bool | np.bool_),
    "'match'": lambda x: isinstance(x, str) and x == "match",
    "'sqrt'": lambda x: isinstance(x, str) and x == "sqrt",
}
_ALLOWED = {
    "criteria": ["a name or a list"],
    "delta": [_SHARE, _DICT, _NONE],
    "max_gap": [_SHARE, _DICT, _NONE],
    "monotonic_cst": [_DICT, "a list", _NONE],
    "max_depth": [_COUNT, _NONE],
    "min_samples_leaf": [_COUNT],
    "min_group_size": [_COUNT],
    "min_group_total": [_COUNT],
    "min_approval_ratio": [_SHARE, _NONE],
    "approval_rate": [_SHARE, "'match'", _NONE],
    "approval_rate_tolerance": [_SHARE],
    "search_steps": [_COUNT, _NONE],
    "ccp_alpha": ["a number from 0"],
    "n_jobs": ["a whole number", _NONE],
    "n_estimators": [_COUNT],
    "max_features": [_COUNT, "a number in (0, 1]", "'sqrt'", _NONE],
    "bootstrap": ["a boolean"],
}

# These treat the two labels alike, so it does not matter which is the positive one.
_SYMMETRIC = {"demographic_parity", "equalized_odds", "sufficiency"}

Limit = float | Mapping[Any, float | None] | None


class FairClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    # Routed by default: a pipeline that dropped the groups would fit with no constraint.
    __metadata_request__fit: ClassVar = {"sensitive_features": True}

    classes_: Array
    _schema: FitSchema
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
        for name, value in self._fitted_params.items():
            if (kinds := _ALLOWED.get(name)) and not any(_KINDS[kind](value) for kind in kinds):
                raise ValueError(f"The {name!r} parameter is {value!r}. Use {' or '.join(kinds)}.")
        check_aligned(X=X, y=y, sample_weight=sample_weight, sensitive_features=sensitive_features)
        table = InputTable(X)
        classes, positive, labels = read_labels(y, table.n_rows, self.pos_label)
        weights, keep = read_weights(sample_weight, table.n_rows)
        sensitive = None
        if sensitive_features is not None:
            sensitive = read_sensitive(sensitive_features, table.n_rows)
            if sensitive.has_probabilities and not len(weights):
                weights = np.ones(table.n_rows if keep is None else keep.sum())
        directions = read_directions(self.monotonic_cst, table.names)

        n_values = table.n_rows * len(table.names)
        n_passes = 3 * int(getattr(self, "n_estimators", 1))  # A judgement of what growing costs.
        with Workers(self.n_jobs, n_passes * n_values) as workers:
            readers = workers.given(n_values)
            params = self._fitted_params
            attributes, groups = read_attributes(sensitive, params, keep, weights, readers)
            constraints = read_constraints(self.criteria, self.delta, self.max_gap, attributes)
            self._check_request(classes, constraints, bool(directions.any()))
            excluded = copies_of(sensitive, table)
            if keep is not None:
                table.keep_only(keep)
                labels = labels[keep]
            layout, codes = lay_out(labels, attributes, groups, is_weighted=len(weights) > 0)
            del groups
            features, bins = bin_table(table, excluded, directions, readers)
            names = tuple(table.names[at] for at in sorted(excluded))
            schema = FitSchema(classes, positive, features, table.is_named, names, constraints)
            self._schema, rows = schema, np.arange(len(labels), dtype=np.uint32)
            sample = TrainingRows(bins, rows, layout, codes, weights)
            self._fit(self._problem(sample), table, workers)

        self._set_fitted(schema)
        self._warn_of_idle_constraints()
        return self

    def _problem(self, sample: TrainingRows) -> FitProblem:
        constraints, n_groups = self._schema.constraints, sample.layout.n_cells // 2
        rules = make_rules(constraints, n_groups, self.min_group_size, self.min_samples_leaf)
        growth = GrowthParams(rules, self.max_depth, self.ccp_alpha)
        band = self.approval_rate, self.approval_rate_tolerance
        limits = TreeLimits(constraints, self.min_approval_ratio, *band)
        # By default 256 leaves over all the trees, a figure tuned with search.py's constants.
        steps = int(self.search_steps or 256 // 2 ** min(max(self.max_depth or 6, 2), 6))
        return FitProblem(sample, growth, limits, steps)

    def _fit(self, problem: FitProblem, table: InputTable, workers: Workers) -> None:
        raise NotImplementedError

    def _set_fitted(self, schema: FitSchema) -> None:
        self._schema, self.classes_ = schema, schema.classes
        self.n_features_in_, self.excluded_features_ = len(schema.features), schema.excluded
        if schema.is_named:
            self.feature_names_in_ = np.array([f.name for f in schema.features], dtype=object)

    def _check_request(
        self, classes: Array, constraints: Sequence[Constraint], is_monotone: bool
    ) -> None:
        has_ratio = self.min_approval_ratio is not None
        if not constraints and (has_ratio or self.max_gap is not None):
            raise ValueError(
                "max_gap and min_approval_ratio compare groups. Pass sensitive_features to fit."
            )
        has_rate = isinstance(self.approval_rate, Real)
        if has_rate and len(classes) == 1:
            raise ValueError(f"y has one class only, {classes[0]!r}. Drop approval_rate.")
        one_sided = {constraint.criterion for constraint in constraints} - _SYMMETRIC
        if (has_ratio or has_rate or one_sided or is_monotone) and self._is_undirected(classes):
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
        if not self._schema.constraints and self.delta is not None:
            warn("fit got no sensitive_features, so delta limits nothing. Pass them or delta=None.")
        for constraint, gap in zip(self._schema.constraints, self.gaps_, strict=True):
            limits = constraint.delta, constraint.max_gap, self.min_approval_ratio
            if not gap.groups and limits != (None, None, None):
                warn(
                    f"{gap.attribute!r} has no two groups to compare under {gap.criterion}, so "
                    "that limits nothing. Check the column, exempt_groups and min_group_total."
                )

    def _columns(self, table: InputTable) -> list[ColumnValues]:
        """The columns that prediction reads, matched by name where both tables have names."""
        names = self._router.names
        if self._schema.is_named and table.is_named and table.names != names:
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

    def _both_probabilities(self, positive: Array) -> Array:
        pair = (1 - positive, positive) if self._schema.positive else (positive, 1 - positive)
        return np.stack(pair, axis=1)[:, : len(self.classes_)]

    def measure_gaps(
        self, X: Any, y: Any, sensitive_features: Any, sample_weight: Any = None
    ) -> tuple[Gap, ...]:
        """As `gaps_`, on other rows. Groups that were exempt in training are exempt here."""
        self._check_fitted()
        check_aligned(X=X, y=y, sample_weight=sample_weight, sensitive_features=sensitive_features)
        favourable = self._schema.labels(np.array(True)).item()
        is_approved = self.predict(X) == favourable
        n_rows = len(is_approved)
        labels = np.asarray(y).reshape(-1)
        if len(labels) != n_rows or not set(pd.unique(labels)) <= set(self.classes_):
            raise ValueError(f"y must hold {n_rows} labels from {self.classes_.tolist()}.")
        weights, keep = read_weights(sample_weight, n_rows)
        rows = slice(None) if keep is None else keep
        outcomes = (2 * is_approved + (labels == favourable))[rows]
        columns, titles = read_sensitive(sensitive_features, n_rows)
        names = list(dict.fromkeys(c.attribute.name for c in self._schema.constraints))
        if not names:
            raise ValueError("fit got no sensitive_features, so there are no gaps. Pass some.")
        was_unnamed = names == unnamed(len(names))
        if (was_unnamed or not titles) and len(names) == len(columns):
            # Without names on both sides, columns match by position.
            columns = dict(zip(names, columns.values(), strict=True))
        gaps, exempt = [], self._fitted_params["exempt_groups"]
        for constraint in self._schema.constraints:
            name = constraint.attribute.name
            if name not in columns:
                raise ValueError(f"sensitive_features lacks {name!r}. Add it.")
            groups, _, members = read_groups(columns[name], name, keep, weights)
            attribute = constraint.attribute.with_groups(groups, exempt)
            counts = _tabulate(members, len(groups), outcomes, weights).reshape(-1, 2, 2)
            here = replace(constraint, attribute=attribute)
            gaps.append(here.measure(counts[:, 1], counts.sum(axis=1), True, constraint.max_gap))
        return tuple(gaps)

    @property
    def gaps_(self) -> tuple[Gap, ...]:
        """The gaps of the decisions on the training rows, for each attribute and criterion."""
        self._check_fitted()
        return self._schema.gaps(self._approved, self._totals)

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


def _tabulate(members: Array, n_groups: int, outcomes: Array, weights: Array) -> Array:
    """The weight of each of the four outcomes in each group."""
    amounts = weights if len(weights) else np.ones(len(outcomes))
    if members.ndim == 1:
        return np.bincount(4 * members + outcomes, amounts, minlength=4 * n_groups)
    return np.array([np.bincount(outcomes, amounts * share, minlength=4) for share in members.T])


def warn(message: str) -> None:
    warnings.warn(message, ConstraintWarning, stacklevel=4)

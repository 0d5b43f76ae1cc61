"""A fitted tree as nodes and conditions that people and programs can read."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fftree.tree.columns import Feature, InputTable, Value, factorize, numbers, positions
from fftree.tree.criteria import Gap
from fftree.tree.predictor import FitSchema, FittedTree
from fftree.tree.runtime import Array
from fftree.tree.stand_ins import StandIn


@dataclass(frozen=True)
class Condition:
    """The values of one feature that a rule covers.

    Numbers: `low <= x < high`, with None for an open end. Categories: those listed or, if
    `negated`, all others, unseen ones too. An empty list that is not negated covers no value.
    """

    feature: str
    low: float | None = None
    high: float | None = None
    categories: tuple[Value, ...] | None = None
    negated: bool = False
    missing: bool = False  # Whether missing values are covered.
    # What training saw of the feature, which decides how values are read and worded.
    seen: Feature | None = field(default=None, repr=False, compare=False)

    def matches(self, column: Any) -> Array:
        """Which of a column's values satisfy the condition."""
        column = InputTable(pd.Series(column, copy=False).to_frame()).column(0)
        feature = self.seen or Feature(self.feature)
        if self.categories is not None:
            codes, values = factorize(column)
            places = positions(feature.respell(values), self.categories)
            listed = [(at is not None) != self.negated for at in places]
            return np.asarray(np.array([*listed, self.missing])[codes])
        x = numbers(column, feature).astype(np.float64)
        inside = np.ones(len(x), dtype=np.bool_) if self.low is None else x >= self.low
        if self.high is not None:
            inside &= x < self.high
        return np.where(np.isnan(x), self.missing, inside)

    def __and__(self, other: "Condition") -> "Condition":
        both = replace(self, missing=self.missing and other.missing)
        if self.categories is None and other.categories is None:
            low = max((x for x in (self.low, other.low) if x is not None), default=None)
            high = min((x for x in (self.high, other.high) if x is not None), default=None)
            return replace(both, low=low, high=high)
        if self.categories is None or other.categories is None:  # One is "is missing".
            return replace(both, low=None, high=None, categories=(), negated=False)
        if self.negated and other.negated:
            either = dict.fromkeys(self.categories + other.categories)
            return replace(both, categories=tuple(either))
        listed, test = (other, self) if self.negated else (self, other)
        tested = set(test.categories or ())
        kept = tuple(x for x in listed.categories or () if (x in tested) != test.negated)
        return replace(both, categories=kept, negated=False)

    @property
    def text(self) -> str:
        """The condition in words. Missing values are mentioned if training had any."""
        name = self.feature
        mentions_missing = self.seen is None or self.seen.has_missing
        if self.categories:
            *most, last = map(str, self.categories)
            if self.negated and not self.missing and mentions_missing:
                most, last = [*most, last], "missing"
            listed = f"{', '.join(most)} or {last}" if most else last
            if self.negated:
                return f"{name} is not {listed}"
            words = f"{name} is {listed}"
        elif self.categories is not None and not self.negated:
            return f"{name} is missing"
        elif self.low is not None and self.high is not None:
            words = f"{number(self.low)} <= {name} < {number(self.high)}"
        elif self.low is not None:
            words = f"{name} >= {number(self.low)}"
        elif self.high is not None:
            words = f"{name} < {number(self.high)}"
        else:
            return f"{name} is not missing"
        return f"{words} (or missing)" if self.missing and mentions_missing else words


def number(value: float) -> str:
    """The shortest text that reads back as exactly this number."""
    return repr(float(value)).removesuffix(".0")


@dataclass(frozen=True)
class NodeBuilder:
    """Makes a `Node` of each node in a tree's arrays."""

    tree: FittedTree
    schema: FitSchema
    min_group_size: int

    @cached_property
    def stand_ins(self) -> tuple[StandIn, ...]:
        return self.tree.stand_ins(self.schema)

    def branches(self, node: int) -> tuple[Condition, Condition]:
        tree = self.tree
        feature = self.schema.features[tree.feature[node]]
        left = Condition(feature.name, missing=bool(tree.missing_left[node]), seen=feature)
        right = replace(left, missing=not left.missing)
        if feature.categories is not None:
            listed = tuple(feature.categories[at] for at in np.flatnonzero(tree.members[node]))
            return replace(left, categories=listed), replace(right, categories=listed, negated=True)
        threshold = float(tree.threshold[node])
        if np.isnan(threshold):
            return left, replace(right, categories=())
        return replace(left, high=threshold), replace(right, low=threshold)

    def gaps(self, node: int) -> tuple[Gap, ...]:
        """The gaps of a node's split, whose Ŷ is 1 on the branch with more positives."""
        left = self.tree.left[node]
        if left < 0:
            return ()
        rows = self.tree.counts[node, 0].reshape(-1, 2).sum(axis=1)
        one, other = self.tree.counts[left : left + 2, 1].reshape(2, -1, 2)
        chosen = one if one[0, 1] * other[0, 0] > one[0, 0] * other[0, 1] else other
        return tuple(
            c.measure(chosen, one + other, rows[c.attribute.span] >= self.min_group_size, c.delta)
            for c in self.schema.constraints
        )

    def nodes(self) -> tuple["Node", ...]:
        tree, rates = self.tree, self.tree.positive_rates
        paths: list[tuple[int | None, Condition | None, dict[str, Condition]]] = [(None, None, {})]
        nodes, predictions = [], self.schema.labels(tree.decisions).tolist()
        for at, (parent, condition, merged) in enumerate(paths):
            left = int(tree.left[at])
            if left >= 0:
                for branch in self.branches(at):
                    name = branch.feature
                    joined = merged[name] & branch if name in merged else branch
                    paths.append((at, branch, {**merged, name: joined}))
            threshold = float(tree.threshold[at])
            nodes.append(
                Node(
                    id=at,
                    depth=int(tree.depths[at]),
                    parent=parent,
                    left=left if left >= 0 else None,
                    right=left + 1 if left >= 0 else None,
                    feature=self.schema.features[tree.feature[at]].name if left >= 0 else None,
                    threshold=None if np.isnan(threshold) else threshold,
                    condition=condition,
                    conditions=tuple(merged.values()),
                    n=int(tree.counts[at, 0, :2].sum()),
                    weight=float(tree.counts[at, 1, :2].sum()),
                    positive_rate=float(rates[at]),
                    probability=float(tree.probabilities[at]),
                    prediction=predictions[at],
                    _builder=self,
                )
            )
        return tuple(nodes)


@dataclass(frozen=True)
class Node:
    id: int
    depth: int
    parent: int | None
    left: int | None
    right: int | None
    feature: str | None  # The feature split on here.
    threshold: float | None  # Smaller values go left.
    condition: Condition | None  # What leads here from the parent.
    conditions: tuple[Condition, ...]  # The whole path, merged to one condition a feature.
    n: int
    weight: float
    positive_rate: float
    probability: float  # That rate, pooled where it breaks a monotone constraint.
    prediction: Any
    _builder: NodeBuilder = field(repr=False, compare=False)

    @property
    def is_leaf(self) -> bool:
        return self.left is None

    @property
    def is_overruled(self) -> bool:
        """Whether a constraint made this node predict against most of its training weight."""
        is_positive = bool(self._builder.tree.decisions[self.id])
        return self.positive_rate < 0.5 if is_positive else self.positive_rate > 0.5

    @property
    def text(self) -> str:
        return " and ".join(condition.text for condition in self.conditions) or "everyone"

    @property
    def stands_in_for(self) -> tuple[tuple[str, Value], ...]:
        """Each attribute and group that this node's split nearly separates."""
        found = self._builder.stand_ins
        return tuple((one.attribute, one.group) for one in found if one.node == self.id)

    @cached_property
    def gaps(self) -> tuple[Gap, ...]:
        """The gaps of this node's split, one for each attribute and criterion."""
        return self._builder.gaps(self.id)

    @cached_property
    def groups(self) -> dict[str, dict[Value, tuple[int, int]]]:
        """Negative and positive training rows by attribute and group, perhaps estimated."""
        rows = self._builder.tree.counts[self.id, 0].reshape(-1, 2).round().clip(0).astype(int)
        pairs = [(negative, positive) for negative, positive in rows.tolist()]
        attributes = (constraint.attribute for constraint in self._builder.schema.constraints)
        return {a.name: dict(zip(a.groups, pairs[a.span], strict=True)) for a in attributes}


def depth_first(nodes: Sequence[Node]) -> list[Node]:
    ordered, waiting = [], [nodes[0]]
    while waiting:
        node = waiting.pop()
        ordered.append(node)
        waiting += [nodes[child] for child in (node.right, node.left) if child is not None]
    return ordered

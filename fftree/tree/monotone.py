"""Monotone constraints, as an order on a tree's leaves.

A leaf is a box: a set of bins for each feature. Leaf b is just better than leaf a if one step in
a directed feature leads from some point of a into b. Any improvement is a chain of such steps, so
a tree is monotone on every input exactly when no leaf's value is above that of a better one.
That is looser than scikit-learn's bounds, which also order leaves that no applicant moves between.

Missing values take no step: they are neither better nor worse than a number.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fftree.tree.binning import FeatureBins
from fftree.tree.runtime import ZERO, Array, helper, kernel
from fftree.tree.splitting import ABSENT, LEFT, RIGHT

WORDS = 4  # A set of bins is 256 bits.
NO_PAIRS = np.empty((0, 2), dtype=np.int64)


def read_directions(monotonic_cst: Any, names: list[str]) -> Array:
    """1, -1 or 0 for each column."""
    if monotonic_cst is None:
        return np.zeros(len(names), dtype=np.int64)
    if isinstance(monotonic_cst, pd.Series) and monotonic_cst.index.dtype.kind != "i":
        monotonic_cst = monotonic_cst.to_dict()
    if isinstance(monotonic_cst, Mapping):
        by_name = {str(name): value for name, value in monotonic_cst.items()}
        if unknown := sorted(by_name.keys() - set(names)):
            raise ValueError(f"monotonic_cst names {unknown}, but X has the columns {names[:50]}.")
        monotonic_cst = [by_name.get(name, 0) for name in names]
    values = list(monotonic_cst)
    if len(values) != len(names):
        raise ValueError(
            f"monotonic_cst has {len(values)} values, but X has {len(names)} columns. Give one for "
            "each column, or a dict by name."
        )
    for name, value in zip(names, values, strict=True):
        if np.ndim(value) or value not in (-1, 0, 1):
            raise ValueError(f"monotonic_cst is {value!r} for {name!r}. Use 1, -1 or 0.")
    return np.array(values, dtype=np.int64)


def as_words(is_member: Array) -> Array:
    """Sets of bins, from flags on the last axis to bits."""
    return np.packbits(is_member, axis=-1, bitorder="little").view("<i8")


@kernel
def complete_splits(left: Array, feature: Array, sides: Array, bins: FeatureBins) -> None:
    """Give every bin a side at every split, so that the leaves' boxes cover all input."""
    for node in range(len(left)):
        if left[node] >= 0:
            complete_split(sides[node], bins, feature[node], sides[node, :0])


@kernel
def complete_split(sides: Array, bins: FeatureBins, feature: int, before: Array) -> None:
    """Place the bins that a node has no rows in: as `before` did, unless that is empty.

    They follow the feature's default bin. A value that training never saw thus acts as the default
    in the whole tree, and cannot put two leaves in an order that real values do not.
    """
    n_bins, default = bins.n_bins[feature], bins.defaults[feature]
    n_values = n_bins - bins.is_categorical[feature]
    if bins.directions[feature] or not bins.is_categorical[feature]:
        lowest, highest, n_before = ZERO, n_values, ZERO  # The range for the number that go left.
        for bin_ in range(n_values):
            lowest = bin_ + 1 if sides[bin_] == LEFT else lowest
            highest = min(bin_, highest) if sides[bin_] == RIGHT else highest
            n_before += len(before) > 0 and before[bin_] == LEFT
        cut = n_before if len(before) else (lowest + highest) // 2
        cut = n_values if highest == n_values else min(max(cut, lowest), highest)
        for bin_ in range(n_values):
            sides[bin_] = LEFT if bin_ < cut else RIGHT
    if sides[default] == ABSENT:
        sides[default] = before[default] if len(before) else RIGHT
    for bin_ in range(n_bins + 1):
        if sides[bin_] == ABSENT:
            was_apart = len(before) > 0 and before[bin_] != before[default]
            sides[bin_] = before[bin_] if was_apart else sides[default]


def leaf_order(left: Array, feature: Array, sides: Array, bins: FeatureBins) -> Array:
    """[pair, worse or better]: the nodes of each two leaves that are one step apart."""
    if not bins.is_monotone:
        return NO_PAIRS
    used, slots = np.unique(np.where(left >= 0, feature, 0), return_inverse=True)
    children = np.stack((as_words(sides == LEFT), as_words(sides == RIGHT)), axis=1)
    boxes = np.full((len(left), len(used), WORDS), -1)
    n_values = (bins.n_bins - bins.is_categorical)[used]
    arguments = left, slots, children, bins.directions[used], n_values, boxes
    pairs = np.empty((_find_steps(*arguments, NO_PAIRS), 2), dtype=np.int64)
    _find_steps(*arguments, pairs)
    return pairs


@kernel
def _find_steps(
    left: Array,
    feature: Array,
    children: Array,
    directions: Array,
    n_values: Array,
    boxes: Array,
    pairs: Array,
) -> int:
    """Count the pairs, and list as many as `pairs` has room for."""
    for node in range(len(left)):
        for side in range(2 if left[node] >= 0 else 0):
            narrow(boxes[left[node] + side], boxes[node], feature[node], children[node, side])
    count, waiting = 0, np.empty(len(left), dtype=np.int64)
    for leaf in range(len(left)):
        for moved in range(len(directions) if left[leaf] < 0 else 0):
            above = n_values[moved] if directions[moved] else 0
            while above and not _holds(boxes[leaf, moved], above - 1):
                above -= 1
            # Walk down with the leaf's box, but for one feature, which is at the next bin up.
            waiting[0], n_waiting = 0, int(0 < above < n_values[moved])
            while n_waiting:
                n_waiting -= 1
                node = waiting[n_waiting]
                if left[node] < 0:
                    if count < len(pairs):
                        is_rising = int(directions[moved] > 0)
                        pairs[count, is_rising], pairs[count, 1 - is_rising] = node, leaf
                    count += 1
                    continue
                for child in range(left[node], left[node] + 2):
                    own, other = boxes[leaf, feature[node]], boxes[child, feature[node]]
                    if _holds(other, above) if feature[node] == moved else overlap(own, other):
                        waiting[n_waiting] = child
                        n_waiting += 1
    return count


@helper
def narrow(out: Array, box: Array, feature: int, kept: Array) -> None:
    """Copy a box, with one feature cut down to the bins in `kept`."""
    for at in range(len(box)):
        for word in range(WORDS):
            out[at, word] = box[at, word] & (kept[word] if at == feature else -1)


@helper
def overlap(one: Array, other: Array) -> bool:
    shared = 0
    for word in range(WORDS):
        shared |= one[word] & other[word]
    return shared != 0


@helper
def _holds(bits: Array, bin_: int) -> bool:
    return bool(bits[bin_ >> 6] >> (bin_ & 63) & 1)

"""Choosing a labelled tree's splits again, one at a time, against the whole-tree limits.

A small tree grown on fixed multipliers overshoots its limits or falls short. This is coordinate
ascent on the objective in penalty.py, akin to tree alternating optimisation: a node keeps its two
subtrees, and takes the split between them that is best with the rest of the tree held fixed.
Only rows that the two subtrees decide differently can move the objective.
"""

from typing import NamedTuple

import numpy as np

from fftree.tree import conflicts, splitting
from fftree.tree.conflicts import APPROVE, DENY, FIRST, SECOND, Conflicts, Frontier, OldTree
from fftree.tree.grower import BinnedTree, Grower, TrainingRows
from fftree.tree.histogram import CELLS, NEGATIVE, POSITIVE, ROWS, NodeRows, fill
from fftree.tree.monotone import as_words, complete_split
from fftree.tree.penalty import Lagrangian, linearise, objective
from fftree.tree.runtime import ZERO, Array, helper, kernel
from fftree.tree.splitting import LEFT, RANKED, RIGHT, BestSplits, SplitRules, extend_sum

# Vectors by cell: the approved weight if the node's rows all follow its first subtree, or all its
# second; the approval delta of a prefix of bins; a candidate's approved weight; and the gradient.
_ALL_FIRST, _ALL_SECOND, _MOVED, _TRIAL, _GRADIENT = range(5)


class _PassState(NamedTuple):
    """What one pass reads, and then its working arrays."""

    sample: TrainingRows
    ordered: NodeRows
    rules: SplitRules
    old: OldTree
    terms: Lagrangian
    keeps_features: bool
    approved: Array  # [cell], under the tree as it stands
    histogram: Array  # [bin, channel]
    approval_delta: Array  # [bin, cell]: the approved weight gained if the bin goes first
    joint_counts: Array
    sums: Array  # [all or left, channel]
    orders: Array  # [the occupied bins, a candidate's order, its sides, or the old ones; bin]
    vectors: Array
    disputed: Array  # The rows that the node's two subtrees decide differently.
    row_delta: Array  # [disputed row]
    row_cells: Array  # [disputed row, attribute]


class Refiner(Grower):
    """One pass from the root down. Each node starts from the old subtree that it replaces.

    Every split of the result obeys `growth.rules`. The old tree may come from other rows.
    With `keeps_features`, a node only moves its threshold or set, which is much faster.
    A monotone tree stays so, unless a node is left with no split that obeys the rules.
    """

    def regrow(
        self, tree: BinnedTree, decisions: Array, terms: Lagrangian, keeps_features: bool
    ) -> tuple[BinnedTree, Array]:
        """The new tree, and which of its nodes are leaves that approve."""
        sample, rows, layout = self.sample, self.ordered.rows, self.ordered.layout
        leaves = np.where(decisions, APPROVE, DENY)
        subtrees = np.where(tree.left >= 0, np.arange(len(decisions)), leaves)
        self.subtrees = [subtrees[:1].copy()]
        # Numbers that a node never saw go left if a larger one does.
        goes_left, bins = tree.sides == LEFT, sample.bins
        is_value = np.arange(256) < bins.n_bins[tree.feature, None]
        below = np.logical_or.accumulate((goes_left & is_value)[:, ::-1], axis=1)[:, ::-1]
        goes_left |= below & ~bins.is_categorical[tree.feature, None]
        children = subtrees.take(tree.left[:, None] + [0, 1], mode="clip")
        words = as_words(np.stack((goes_left, ~goes_left), axis=1))
        old = OldTree(children, tree.feature, RIGHT - goes_left.view(np.uint8), words)
        self.frontier = Frontier.at_root(subtrees[0], bins)
        is_approved = np.empty(len(rows), dtype=np.bool_)
        _decide(subtrees[0], rows, bins.codes, old, is_approved)
        self.state = _PassState(
            *(sample, self.ordered, self.growth.rules, old, terms, keeps_features),
            approved=sample.totals(rows[is_approved]),
            histogram=np.empty((256, layout.n_channels)),
            approval_delta=np.empty((256, sample.layout.n_cells)),
            joint_counts=np.empty(256 * layout.cells.shape[1], dtype=np.uint32),
            sums=np.empty((2, layout.n_channels)),
            orders=np.empty((4, 256), dtype=np.uint8),
            vectors=np.empty((5, sample.layout.n_cells)),
            disputed=np.empty(len(rows), dtype=np.uint32),
            row_delta=np.empty(len(rows)),
            row_cells=np.empty((len(rows), sample.layout.n_slots.sum()), dtype=np.uint16),
        )
        return self.grow(), np.concatenate(self.subtrees) == APPROVE

    def _search(
        self, bounds: Array, totals: Array, sources: Array, is_last: bool
    ) -> tuple[BestSplits, Array]:
        best = splitting.no_splits(len(bounds))
        _choose(self.state, bounds, self.frontier, best)
        self.subtrees[-1] = self.frontier.subtrees[: len(bounds), 0].copy()
        self.subtrees[-1][best.feature >= 0] = DENY
        self.subtrees.append(self.frontier.subtrees[: len(bounds)][best.feature >= 0].ravel())
        self.frontier = self.frontier.below()
        return best, sources


@kernel
def _choose(state: _PassState, bounds: Array, frontier: Frontier, best: BestSplits) -> None:
    """Split a level's nodes in turn. The frontier gets each one's two subtrees, or its decision."""
    old, terms, bins, approved = state.old, state.terms, state.sample.bins, state.approved
    rows, vectors, flat = state.ordered.rows, state.vectors, state.histogram.reshape(-1)
    for node in range(len(bounds)):
        start, stop, own = bounds[node, 0], bounds[node, 1], frontier.subtrees[node]
        while True:
            subtree, first, second = own[0], APPROVE + ZERO, DENY + ZERO
            if subtree >= 0:
                first, second = old.children[subtree, 0], old.children[subtree, 1]
            n_disputed = _find_disputed(state, rows[start:stop], subtree, first, second)
            found = conflicts.list_conflicts(frontier, old, node, first, second)
            on_first = objective(vectors[_ALL_FIRST], terms)
            on_second = objective(vectors[_ALL_SECOND], terms)
            may_be_first = conflicts.may_take_all(frontier, found, FIRST)
            may_be_second = conflicts.may_take_all(frontier, found, SECOND)
            is_first = on_first > on_second if may_be_first == may_be_second else may_be_first
            unsplit = (on_first if is_first else on_second) + terms.split_penalty
            best.gain[node] = unsplit if may_be_first or may_be_second else -np.inf
            intercept = linearise(approved, terms, vectors[_GRADIENT])
            for cell in range(len(approved)):
                approved[cell] = vectors[_ALL_FIRST if is_first else _ALL_SECOND, cell]
            is_small = stop - start < 2 * state.rules.min_samples_leaf
            for feature, n_bins in enumerate(bins.n_bins):
                is_own = subtree >= 0 and old.feature[subtree] == feature
                if is_small or not n_bins or (state.keeps_features and not is_own):
                    continue
                histogram, column = state.histogram[: n_bins + 1], bins.codes[feature]
                for at in range(histogram.size):
                    flat[at] = 0.0
                fill(histogram, column, state.ordered, start, stop, state.joint_counts)
                _bin_deltas(state, histogram, column, n_disputed)
                before, old_node = best.gain[node], subtree if is_own else -1
                is_swapped = _scan(state, frontier, found, feature, old_node, intercept, best, node)
                if best.gain[node] > before:
                    best.feature[node] = feature
                    own[int(is_swapped)], own[1 - is_swapped] = first, second
            if best.feature[node] >= 0:
                conflicts.split_box(frontier, node, best.feature[node], best.sides[node])
                break
            own[0] = first if is_first else second  # One subtree moves up.
            if subtree < 0:
                break


@kernel
def _decide(subtree: int, rows: Array, binned: Array, old: OldTree, out: Array) -> None:
    for at in range(len(rows)):
        out[at] = _follow(subtree, rows[at], binned, old) == APPROVE


@helper
def _follow(subtree: int, row: int, binned: Array, old: OldTree) -> int:
    while subtree >= 0:
        side = old.sides[subtree, binned[old.feature[subtree], row]]
        subtree = old.children[subtree, side - LEFT]
    return subtree


@helper
def _find_disputed(state: _PassState, rows: Array, subtree: int, first: int, second: int) -> int:
    """List the disputed rows, fill in _ALL_FIRST and _ALL_SECOND, and return how many there are."""
    bins, _, layout, codes, weights = state.sample
    binned, old, approved, vectors = bins.codes, state.old, state.approved, state.vectors
    for cell in range(len(approved)):
        vectors[_ALL_FIRST, cell] = vectors[_ALL_SECOND, cell] = approved[cell]
    count = 0
    for row in rows:
        change = _follow(first, row, binned, old) - _follow(second, row, binned, old)
        if change == 0:
            continue
        if subtree >= 0:
            is_first = old.sides[subtree, binned[old.feature[subtree], row]] == LEFT
        else:
            is_first = subtree == APPROVE
        amount = change * (weights[row] if len(weights) else 1.0)
        state.disputed[count], state.row_delta[count] = row, amount
        other_side, moved = (_ALL_SECOND, -amount) if is_first else (_ALL_FIRST, amount)
        at = 0
        for block in range(len(codes)):
            for slot in range(layout.n_slots[block]):
                cell = layout.cells[block, codes[block, row], slot]
                state.row_cells[count, at] = cell
                vectors[other_side, cell] += moved
                at += 1
        for group, first_cell in enumerate(layout.share_cells):
            vectors[other_side, first_cell + (codes[0, row] & 1)] += (
                moved * layout.shares[row, group]
            )
        count += 1
    return count


@helper
def _bin_deltas(state: _PassState, histogram: Array, column: Array, n_disputed: int) -> None:
    """Fill in `approval_delta`, and make each bin's rate its first-order gain a row, to rank by."""
    approval_delta, gradient = state.approval_delta, state.vectors[_GRADIENT]
    for bin_ in range(len(histogram)):
        histogram[bin_, NEGATIVE], histogram[bin_, POSITIVE] = histogram[bin_, ROWS], 0.0
        if histogram[bin_, ROWS] > 0:
            for cell in range(len(gradient)):
                approval_delta[bin_, cell] = 0.0
    for at in range(n_disputed):
        bin_, amount, linear_gain = column[state.disputed[at]], state.row_delta[at], 0.0
        for slot in range(state.row_cells.shape[1]):
            approval_delta[bin_, state.row_cells[at, slot]] += amount
            linear_gain += gradient[state.row_cells[at, slot]]
        for group, first_cell in enumerate(state.sample.layout.share_cells):
            cell = first_cell + (state.row_cells[at, 0] & 1)
            share = state.sample.layout.shares[state.disputed[at], group]
            approval_delta[bin_, cell] += amount * share
            linear_gain += gradient[cell] * share
        histogram[bin_, POSITIVE] += amount * linear_gain


@helper
def _scan(
    state: _PassState,
    frontier: Frontier,
    found: Conflicts,
    feature: int,
    old_node: int,
    intercept: float,
    best: BestSplits,
    node: int,
) -> bool:
    """Improve `best` and `approved`; return whether the left rows now follow the second subtree.

    `old_node` is the node being replaced if that split on this feature, or else -1.
    """
    bins, rules, approved = state.sample.bins, state.rules, state.approved
    histogram, sides = state.histogram[: bins.n_bins[feature] + 1], state.orders[2]
    is_set = bins.is_categorical[feature] and not bins.directions[feature]
    present, order, sums, vectors = state.orders[0], state.orders[1], state.sums, state.vectors
    moved, trial, to_weight = vectors[_MOVED], vectors[_TRIAL], state.ordered.layout.weight_offset
    count, strategy, n_orders = splitting.list_bins(histogram, is_set, ZERO, present)
    extend_sum(sums[0], histogram, present, ZERO, count)
    from_first = from_second = intercept
    for cell in range(len(trial)):
        from_first += vectors[_GRADIENT, cell] * vectors[_ALL_FIRST, cell]
        from_second += vectors[_GRADIENT, cell] * vectors[_ALL_SECOND, cell]
    is_swapped = False
    # The old set of many categories may be in none of the orders, so it gets a turn of its own.
    for turn in range(n_orders + (old_node >= 0 and strategy == RANKED)):
        if turn < n_orders:
            shortest, longest = splitting.arrange(present, count, strategy, turn, order)
        else:
            longest = 0
            for at in range(count):
                order[longest] = present[at]
                longest += state.old.sides[old_node, present[at]] == LEFT
            shortest = longest
        n_rows = linear_gain = 0.0
        taken = n_moved = n_summed = ZERO
        for length in range(1, longest + 1):
            n_rows += histogram[order[length - 1], ROWS]
            linear_gain += histogram[order[length - 1], POSITIVE]
            if length < shortest or min(n_rows, sums[0, ROWS] - n_rows) < rules.min_samples_leaf:
                continue
            for swap in range(2):
                tangent = from_first - linear_gain if swap else from_second + linear_gain
                if tangent <= best.gain[node]:
                    continue
                n_moved = extend_sum(moved, state.approval_delta, order, n_moved, length)
                base = vectors[_ALL_FIRST if swap else _ALL_SECOND]
                for cell in range(len(trial)):
                    trial[cell] = base[cell] + (1 - 2 * swap) * moved[cell]
                value = objective(trial, state.terms)
                if value <= best.gain[node] + 1e-13:  # Less is rounding error.
                    continue
                if sums.shape[1] > CELLS:
                    n_summed = extend_sum(sums[1], histogram, order, n_summed, length)
                    if not splitting.passes(sums[0], sums[1], rules, to_weight):
                        continue
                if frontier.boxes.shape[2]:  # The tree is monotone.
                    splitting.mark_sides(sides, present, count, order, length)
                    _complete(state, sides, feature, old_node, swap)
                    conflicts.set_reach(frontier, sides, swap)
                    if not conflicts.parts_all(frontier, found, feature):
                        continue
                taken, is_swapped = length, swap == 1
                best.gain[node], best.left[node, ROWS] = value, n_rows
                for cell in range(len(trial)):
                    approved[cell] = trial[cell]
        if taken:
            splitting.mark_sides(best.sides[node], present, count, order, taken)
            if frontier.boxes.shape[2]:
                _complete(state, best.sides[node], feature, old_node, int(is_swapped))
    return is_swapped


@helper
def _complete(state: _PassState, sides: Array, feature: int, old_node: int, swap: int) -> None:
    """Bins with no rows keep their subtree on the same feature, so that the old split can stay."""
    before = state.orders[3, : 256 if old_node >= 0 else 0]
    for bin_ in range(len(before)):
        side = state.old.sides[old_node, bin_]
        before[bin_] = LEFT + RIGHT - side if swap else side
    complete_split(sides, state.sample.bins, feature, before)

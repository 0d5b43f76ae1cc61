"""Histograms of a node's rows, by bin and channel.

The channels are the rows, the mass of each class of the target that gain is measured on, the
rows in each (group, label) cell and, with sample weights, each cell's weight.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fftree.tree.groups import GroupAttribute, count_groups
from fftree.tree.runtime import Array, helper, kernel

ROWS, NEGATIVE, POSITIVE, CELLS = range(4)

# Attributes share a block, and so one pass over the rows, while their combinations are this few.
# A judgement: the counts by bin and combination then take at most 128 kB, and stay in cache.
_MAX_COMBINATIONS = 128


class CellLayout(NamedTuple):
    """Which cells a row is in. Its code in a block names its label and one group per attribute.

    An attribute that is given as probabilities is in no block: every row has a share in each of
    its groups. Such rows always have weights.
    """

    cells: Array  # [block, code, slot]
    n_codes: Array  # [block]
    n_slots: Array  # [block]
    n_cells: int
    weight_offset: int  # From a cell's rows to its weight: 0 where they are the same.
    shares: Array  # [row, group given as probabilities]
    share_cells: Array  # [group given as probabilities]: its cell for label 0

    @property
    def n_channels(self) -> int:
        return CELLS + self.n_cells + self.weight_offset

    def groups_only(self) -> "CellLayout":
        """Without everyone's cells, which no check reads."""
        n_slots = self.n_slots.copy()
        n_slots[0] -= 1
        return self._replace(n_slots=n_slots)


class NodeRows(NamedTuple):
    """Training rows, sorted so that each node's are together."""

    rows: Array
    codes: Array  # [block, position in rows]
    masses: Array  # [position in rows]: see `TrainingRows.masses`
    layout: CellLayout


def lay_out(
    labels: Array, attributes: Sequence[GroupAttribute], groups: Sequence[Array], is_weighted: bool
) -> tuple[CellLayout, Array]:
    """The layout, and each row's code in each block. `groups` are those of `read_groups`."""
    blocks: list[list[int]] = [[]]
    sizes = [2]
    shares = [np.empty((len(labels), 0))]
    share_cells: list[int] = []
    for at, attribute in enumerate(attributes):
        if groups[at].ndim == 2:
            shares.append(groups[at])
            share_cells += range(2 * attribute.span.start, 2 * attribute.span.stop, 2)
            continue
        if blocks[-1] and sizes[-1] * len(attribute.groups) > _MAX_COMBINATIONS:
            blocks.append([])
            sizes.append(2)
        blocks[-1].append(at)
        sizes[-1] *= len(attribute.groups)

    n_slots = np.array([len(block) for block in blocks])
    n_slots[0] += 1  # Everyone's cells.
    cells = np.zeros((len(blocks), max(sizes), n_slots.max()), dtype=np.uint32)
    codes = np.empty((len(blocks), len(labels)), dtype=np.uint16)
    codes[:] = labels
    code = np.arange(max(sizes))
    cells[0, :, n_slots[0] - 1] = code % 2
    for block, members in enumerate(blocks):
        stride = 2
        for slot, at in enumerate(members):
            size = len(attributes[at].groups)
            cells[block, :, slot] = 2 * (attributes[at].first + code // stride % size) + code % 2
            codes[block] += groups[at] * np.uint16(stride)
            stride *= size
    n_cells = 2 * count_groups(attributes)
    shared = np.ascontiguousarray(np.hstack(shares)), np.array(share_cells, dtype=np.int64)
    layout = CellLayout(cells, np.array(sizes), n_slots, n_cells, n_cells * is_weighted, *shared)
    return layout, codes


def without_cells() -> CellLayout:
    """The layout for growth that checks no split: a row's code is read for its label only."""
    none, cells = np.zeros(1, dtype=np.int64), np.zeros((1, 2, 1), dtype=np.uint32)
    return CellLayout(cells, none + 2, none, 0, 0, np.empty((0, 0)), none[:0])


@helper
def fill(
    histogram: Array, column: Array, ordered: NodeRows, start: int, stop: int, joint_counts: Array
) -> None:
    """Add the rows from `start` to `stop` to `histogram`. `joint_counts` is working space."""
    rows, masses, layout = ordered.rows[start:stop], ordered.masses[start:stop], ordered.layout
    for at in range(len(masses)):
        bin_ = column[rows[at]]
        histogram[bin_, ROWS] += 1.0
        histogram[bin_, NEGATIVE] += masses[at, 0]
        histogram[bin_, POSITIVE] += masses[at, 1]

    cells, offset = layout.cells, layout.weight_offset
    for group, first_cell in enumerate(layout.share_cells):
        for at, row in enumerate(rows):
            cell = CELLS + first_cell + (ordered.codes[0, start + at] & 1)
            histogram[column[row], cell] += layout.shares[row, group]
            histogram[column[row], cell + offset] += layout.shares[row, group] * masses[at, 2]
    for block in range(len(cells)):
        n_codes, n_slots = layout.n_codes[block], layout.n_slots[block]
        counts_labels = block == 0 and len(masses) == 0
        if n_slots == 0 and not counts_labels:
            continue
        own = ordered.codes[block][start:stop]
        if offset or len(rows) < len(histogram) * n_codes:
            if counts_labels:
                for at in range(len(rows)):
                    bin_ = column[rows[at]]
                    histogram[bin_, ROWS] += 1.0
                    histogram[bin_, np.uint64(NEGATIVE + (own[at] & 1))] += 1.0
            for slot in range(n_slots):
                for at in range(len(rows)):
                    bin_, cell = column[rows[at]], CELLS + cells[block, own[at], slot]
                    histogram[bin_, np.uint64(cell)] += 1.0
                    if offset:
                        histogram[bin_, np.uint64(cell + offset)] += masses[at, 2]
            continue

        # Many rows: one increment each, and the counts are spread over the channels afterwards.
        width = np.uint64(n_codes)
        for at in range(len(histogram) * n_codes):
            joint_counts[at] = 0
        for at in range(len(rows)):
            joint_counts[column[rows[at]] * width + own[at]] += 1
        for bin_ in range(len(histogram)):
            for code in range(n_codes):
                count = joint_counts[bin_ * n_codes + code]
                if counts_labels:
                    histogram[bin_, ROWS] += count
                    histogram[bin_, NEGATIVE + (code & 1)] += count
                for slot in range(n_slots):
                    histogram[bin_, CELLS + cells[block, code, slot]] += count


@kernel
def add_up(
    rows: Array, codes: Array, weights: Array, bounds: Array, layout: CellLayout, out: Array
) -> None:
    """For each range of `rows`, add its rows and weight in each cell to `out[span]`."""
    joint_counts = np.empty((2, layout.cells.shape[1]))
    for span in range(len(bounds)):
        own = rows[bounds[span, 0] : bounds[span, 1]]
        for group, first_cell in enumerate(layout.share_cells):
            for row in own:
                cell, share = first_cell + (codes[0, row] & 1), layout.shares[row, group]
                out[span, 0, cell] += share
                out[span, 1, cell] += share * weights[row]
        for block in range(len(codes)):
            for code in range(joint_counts.shape[1]):
                joint_counts[0, code] = joint_counts[1, code] = 0.0
            for row in own:
                joint_counts[0, codes[block, row]] += 1.0
                joint_counts[1, codes[block, row]] += weights[row] if len(weights) else 1.0
            for code in range(layout.n_codes[block]):
                for slot in range(layout.n_slots[block]):
                    for kind in range(2):
                        out[span, kind, layout.cells[block, code, slot]] += joint_counts[kind, code]

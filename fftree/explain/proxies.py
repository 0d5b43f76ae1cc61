"""Features, and pairs of them, that both reveal a group and drive decisions."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fftree.explain.groups import divide
from fftree.explain.trees import FIRST_VALIDATION_TENTH, Applicants
from fftree.stats.binning import MISSING_BIN, Table
from fftree.stats.estimates import Flags, Floats
from fftree.stats.scorecard import columns_of, fit_scorecard

_LEAST_REVEALS = 0.6
_LEAST_DRIVES = 0.53
_PAIR_MUST_ADD = 0.03
_LEAST_Z = 4
_BANDS = 8  # of a number; finer ones would leave the cells of a pair empty
_MOST_PAIRED = 8
_MOST_PER_GROUP = 5

Cells = NDArray[np.intp]


def find_proxies(applicants: Applicants, groups: pd.DataFrame) -> list[dict[str, Any]]:
    """A feature drives decisions if a model of them needs it, given the others and the groups."""
    approved, members = applicants.approved, applicants.members
    table = Table(applicants.features, groups)
    terms = fit_scorecard(table, approved).terms
    used = sorted(
        {at for term in terms for at in columns_of(term) if not table.columns[at].is_group}
    )
    is_train = applicants.tenth < FIRST_VALIDATION_TENTH
    decisions = np.column_stack([approved, ~approved]).T.astype(np.float64)

    def drives(cells: Cells) -> float:
        counts = np.array(
            [np.bincount(_split(cells, is_train), one, _size(cells)) for one in decisions]
        )
        return _held_out_area(counts[0], counts[1])[0]

    cells: dict[tuple[int, ...], Cells] = {(at,): _bands(table, at) for at in used}
    driving = {key: area for key, own in cells.items() if (area := drives(own)) >= _LEAST_DRIVES}
    strongest = sorted(driving, key=lambda key: -driving[key])[:_MOST_PAIRED]
    for first, second in combinations(strongest, 2):
        cells[first + second] = cells[first] * (cells[second].max() + 1) + cells[second]
        driving[first + second] = drives(cells[first + second])

    weights = members.weights.tocoo()
    reveals: dict[tuple[int, ...], dict[int, tuple[float, float]]] = {}
    for key in driving:
        size = _size(cells[key])
        places = weights.row * size + _split(cells[key], is_train)[weights.col]
        counts = np.bincount(places, weights.data, len(members.groups) * size).reshape(-1, size)
        reveals[key] = {
            at: _held_out_area(counts[at], counts[members.references[at]])
            for at in members.compared()
        }

    found = []
    for at in members.compared():
        own = []
        for key, areas in reveals.items():
            area, error = areas[at]
            alone = max(reveals[column,][at][0] for column in key)
            is_new = len(key) == 1 or area >= alone + max(_PAIR_MUST_ADD, error)
            if is_new and area >= max(_LEAST_REVEALS, 0.5 + _LEAST_Z * error):
                names = [table.columns[column].name for column in key]
                own.append(
                    members.groups[at]._asdict()
                    | {"feature": names[0], "second_feature": "".join(names[1:])}
                    | {"reveals": round(area, 6), "drives": round(driving[key], 6)}
                    | {"people": members.people[at]}
                    | {"reference_people": members.people[members.references[at]]}
                )
        found += sorted(own, key=_weakness)[:_MOST_PER_GROUP]
    return [proxy | {"words": _words(proxy)} for proxy in sorted(found, key=_weakness)]


def _weakness(proxy: dict[str, Any]) -> float:
    return -float((proxy["reveals"] - 0.5) * (proxy["drives"] - 0.5))


def _words(proxy: dict[str, Any]) -> str:
    who = f"{proxy['group']} from {proxy['reference']} applicants"
    if proxy["second_feature"]:
        pair = f"{proxy['feature']} and {proxy['second_feature']}"
        return f"Together, {pair} help tell {who}, and both drive decisions."
    return f"The feature {proxy['feature']} helps tell {who}, and it drives decisions."


def _bands(table: Table, place: int) -> Cells:
    column, counts = table.columns[place], table.counts[place]
    band = np.cumsum(counts > 0)
    if column.categories is None and band[-1] > _BANDS:
        band = ((np.cumsum(counts) - counts / 2) * _BANDS / table.rows).astype(np.intp)
        band[MISSING_BIN] = _BANDS + 1
    return np.asarray(band[column.bins])


def _size(cells: Cells) -> int:
    return 2 * (int(cells.max()) + 1)


def _split(cells: Cells, is_train: Flags) -> Cells:
    """Training rows go to the odd places, held-out ones to the even."""
    return 2 * cells + is_train


def _held_out_area(ones: Floats, others: Floats) -> tuple[float, float]:
    """The area under the ROC curve of cells ranked on training rows, and its error at 0.5."""
    usual = ones[1::2].sum() / max(ones[1::2].sum() + others[1::2].sum(), 1)
    scores = (ones[1::2] + 20 * usual) / (ones[1::2] + others[1::2] + 20)
    ranks = np.unique(scores, return_inverse=True)[1]
    one, other = np.bincount(ranks, ones[::2]), np.bincount(ranks, others[::2])
    pairs = one.sum() * other.sum()
    area = divide(one @ (np.cumsum(other) - other / 2), pairs)
    return float(area), float(np.sqrt(divide(one.sum() + other.sum() + 1, 12 * pairs)))

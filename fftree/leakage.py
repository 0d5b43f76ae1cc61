"""Tests of whether a column says what it should not: the decision, what followed it, or a group.

`init` leaves such columns out of a draft, and a run warns of those among its features. A column
is a Series of numbers or labels, with NaN where it is empty.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_FEWEST = 30  # rows on each side; half of them make a share too rough to reach _GIVEN_AWAY by luck
_GIVEN_AWAY = 0.95  # a copy reaches 1; the debt-to-income ratio in public HMDA files, 0.8
_BINS = 20  # finer ones would learn repeated rows by heart
_SURPRISE = 7  # rows expected where none is seen: a chance of exp(-7), or 1 in 1,100
_STRAY = 0.02  # of the expected rows, which an export may have wrong


def gives_away(values: pd.Series, is_member: NDArray[np.bool_]) -> bool:
    """Whether the column alone, learnt on half the rows, tells which of the rest are members.

    The measure is the balanced accuracy of a look-up table of its values or quantiles.
    """
    if min(is_member.sum(), (~is_member).sum()) < _FEWEST:
        return False
    cells = pd.factorize(values)[0] + 1
    if pd.api.types.is_float_dtype(values) and cells.max() > _BINS:
        cells = np.ceil(values.rank(pct=True).fillna(0).to_numpy() * _BINS).astype(int)
    members, others = cells[is_member], cells[~is_member]
    inside, outside = (
        np.bincount(side[::2], minlength=cells.max() + 1) / len(side) for side in (members, others)
    )
    # A value that was never seen counts as one of the side with more different values.
    is_unseen = (inside == 0) & (outside == 0)
    says_member = np.where(
        is_unseen, np.count_nonzero(inside) > np.count_nonzero(outside), inside > outside
    )
    right = says_member[members[1::2]].mean() + 1 - says_member[others[1::2]].mean()
    return bool(right / 2 >= _GIVEN_AWAY)


def follows_decision(values: pd.Series, is_approved: NDArray[np.bool_]) -> bool:
    """Whether only loans have it, as a price or a default, or only denials, as their reason.

    One value on all approvals is no such sign unless it is the empty one: a lender may well
    deny everyone with a bankruptcy.
    """
    if is_approved.all() or not is_approved.any():
        return False
    cells = pd.factorize(values)[0] + 1
    usual_for_denied = np.bincount(cells[~is_approved]).argmax()
    return _is_only_among(cells != usual_for_denied, is_approved) or _is_only_among(
        cells != 0, ~is_approved
    )


def _is_only_among(has: NDArray[np.bool_], is_side: NDArray[np.bool_]) -> bool:
    expected = has[is_side].mean() * (~is_side).sum()
    return bool(expected >= _SURPRISE and has[~is_side].sum() <= _STRAY * expected)

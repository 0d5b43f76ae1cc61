"""Pairs denied applicants with similar approved ones from the reference group."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from fftree.config import MonitorConfig
from fftree.explain.groups import GroupWeights, group_columns
from fftree.results.audit import FILE_REVIEW_SIZES
from fftree.rows import Rows
from fftree.stats.arrays import Floats, Indices
from fftree.stats.binning import BinnedTable
from fftree.stats.scorecard import columns_of, fit_scorecard

# All by judgement.
_MOST_PAIRS = 50  # a group; about what a reviewer can read
_TRIED = 3 * _MOST_PAIRS
_MOST_COMPARATORS = 20_000
_LIKELY_MEMBER = 0.8  # for an attribute given as probabilities
_FARTHEST = 1.0  # root mean square, in standard deviations
_WEAKER_BY = 0.05  # how much lower the denied applicant's chance may be


def pair_files(
    config: MonitorConfig, rows: Rows, references: Mapping[str, str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The list, which describes applicants one by one, and its size by group, which does not.

    The denials that a group-blind model expects least come first. Each gets the nearest approved
    applicant not yet taken, on the controls and on the features that drive decisions.
    """
    extra = rows.controls.drop(columns=list(config.columns.features), errors="ignore")
    columns = pd.concat([rows.features, extra], axis="columns")
    table, members = (
        BinnedTable(columns, group_columns(config, rows)),
        GroupWeights.of(rows, references),
    )
    model = fit_scorecard(table, rows.approved).blind(table)
    chance = np.broadcast_to(model.rate(table.values), len(rows))
    used = {at for term in model.terms for at in columns_of(term)}
    used |= {at for at, name in enumerate(columns) if name in config.columns.controls}
    matched_on = sorted(used) or list(range(columns.shape[1]))

    pairs: list[dict[str, Any]] = []
    sizes = []
    for place in members.compared(fewest=1):
        denied = np.flatnonzero((members.weight(place) >= _LIKELY_MEMBER) & ~rows.approved)
        is_reference = members.weight(members.references[place]) >= _LIKELY_MEMBER
        approved = np.flatnonzero(is_reference & rows.approved)[:_MOST_COMPARATORS]
        first = denied[np.argsort(-chance[denied], kind="stable")[:_TRIED]]
        own = _match(table, matched_on, chance, first, approved)
        group = members.groups[place]._asdict()
        pairs += [group | pair for pair in own]
        sizes.append(group | {"people": len(denied), "pairs": len(own)})

    listed = pd.DataFrame(
        pairs, columns=["attribute", "group", "reference", "denied", "approved", "distance"]
    )
    shown: dict[str, pd.Series] = {"id": rows.ids} if config.columns.id else {}
    day = rows.frame["day"].astype("category").cat.rename_categories(lambda at: f"{at:%Y-%m-%d}")
    shown |= {"day": day, "chance_of_approval": pd.Series(chance.round(3))}
    sides = {side: listed.pop(side).to_numpy(np.intp) for side in ("denied", "approved")}
    beside = {
        f"{side}{mark}{name}": values.iloc[at].to_numpy()
        for mark, table_of in (("_", shown), (": ", columns))
        for name, values in table_of.items()
        for side, at in sides.items()
    }
    return pd.concat([listed, pd.DataFrame(beside)], axis="columns"), FILE_REVIEW_SIZES.table(sizes)


def _match(
    table: BinnedTable,
    matched_on: list[int],
    chance: Floats,
    denied: Indices,
    approved: Indices,
) -> list[dict[str, Any]]:
    if not len(denied) or not len(approved):
        return []
    points = _places(table, matched_on, np.r_[denied, approved])
    distances = cdist(points[: len(denied)], points[len(denied) :]) / np.sqrt(len(matched_on))
    pairs: list[dict[str, Any]] = []
    for one, away in zip(denied, distances, strict=True):
        away[chance[approved] > chance[one] + _WEAKER_BY] = np.inf
        nearest = away.argmin()
        if away[nearest] <= _FARTHEST and len(pairs) < _MOST_PAIRS:
            pairs.append(
                {"denied": one, "approved": approved[nearest], "distance": round(away[nearest], 3)}
            )
            distances[:, nearest] = np.inf
    return pairs


def _places(table: BinnedTable, matched_on: list[int], rows: Indices) -> Floats:
    """Numbers in standard deviations. Another category, or a missing value, is two away."""
    axes = []
    for place in matched_on:
        column = table.columns[place]
        bins = column.bins[rows]
        if column.categories is None:
            axes += [table.slopes[place][bins], 2.0 * np.isnan(column.values[rows])]
        else:
            axes += [np.sqrt(2) * (bins == one) for one in np.unique(bins)]
    return np.column_stack([axis for axis in axes if axis.any()] or axes)

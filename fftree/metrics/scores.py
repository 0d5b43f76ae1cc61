"""The jobs that judge the lender's score over its whole range, and against the outcomes."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fftree.config import MonitorConfig
from fftree.jobs import StoredTable
from fftree.results.book import CALIBRATION, SCORE_CUTOFFS, SCORE_PERFORMANCE
from fftree.rows import Rows
from fftree.stats.arrays import Flags, Floats, Indices, ignore_fp_errors
from fftree.stats.auc import auc
from fftree.stats.estimates import MIN_GROUP, Z_95, Counts, Ratio, odds_ratio, rate_interval
from fftree.stats.membership import Membership
from fftree.stats.moments import COUNT, SQUARES, SUM, Moments, moments_of
from fftree.wording import value_range

_BANDS = 5  # as many as leave a small group some bad loans in each
_STRATA = 20  # so fine that little of a difference in scores is left within one
_LEAST_BAD = 10  # for an AUC: the usual floor of events for one estimate


class _Attribute(NamedTuple):
    name: str
    members: Membership
    reference: int

    def who(self, group: int) -> dict[str, Any]:
        groups = self.members.groups
        return {"attribute": self.name, "group": groups[group], "reference": groups[self.reference]}


def _attributes(rows: Rows, references: Mapping[str, str]) -> Iterator[_Attribute]:
    for name, reference in references.items():
        members = rows.membership(name, reference)
        yield _Attribute(name, members, members.groups.index(reference))


def _quantiles(scores: Floats, parts: int) -> Floats:
    """Rounded to a hundredth of their range or finer, so that none is one person's long decimal."""
    cuts = np.quantile(scores, np.arange(1, parts) / parts, method="higher")
    spread = np.ptp(cuts)
    return cuts.round(2 - int(np.floor(np.log10(spread)))) if spread else cuts


@ignore_fp_errors
def ratios_by_cutoff(
    config: MonitorConfig, rows: Rows, references: Mapping[str, str]
) -> StoredTable:
    sign, is_scored = 1 if config.model.higher_is_better else -1, np.isfinite(rows.score)
    if not is_scored.any():
        return SCORE_CUTOFFS.table()
    scores, tables = sign * rows.score, []
    cutoffs = _quantiles(scores[is_scored], 10)
    passed = np.searchsorted(cutoffs, np.nan_to_num(scores), side="right")
    for attribute in _attributes(rows, references):
        by_tenth = attribute.members.sums(is_scored, is_scored, passed)
        sums = np.repeat(by_tenth.sum(0)[None], len(cutoffs), axis=0)
        for at in range(len(cutoffs)):
            sums[at, [SUM, SQUARES]] = by_tenth[at + 1 :, COUNT].sum(0)
        moments = moments_of(attribute.members, sums)
        for group in range(len(attribute.members.groups)):
            ratio = Ratio(moments.counts(group, attribute.reference))
            if group == attribute.reference or not ratio.has_enough.all():
                continue
            low, high = ratio.interval()
            columns = {"decile": np.arange(1, 10), "cutoff": sign * cutoffs}
            columns |= {"people": moments.rows(group).round()}
            columns |= {"reference_people": moments.rows(attribute.reference).round()}
            columns |= {"ratio": ratio.value, "low": low, "high": high}
            tables.append(pd.DataFrame(attribute.who(group) | columns))
    return SCORE_CUTOFFS.joined(tables).replace(np.inf, np.nan)


@ignore_fp_errors
def score_performance(
    config: MonitorConfig, rows: Rows, references: Mapping[str, str]
) -> tuple[StoredTable, StoredTable]:
    """Each group's AUC and odds of going bad at like scores; and its bad rate by band of score."""
    is_known, is_bad = np.isfinite(rows.score) & np.isfinite(rows.outcome), rows.outcome == 0
    if not is_known.any():
        return SCORE_PERFORMANCE.table(), CALIBRATION.table()
    scores = np.nan_to_num(rows.score)
    oriented = scores if config.model.higher_is_better else -scores
    bands, strata = (np.unique(_quantiles(scores[is_known], each)) for each in (_BANDS, _STRATA))
    ends = [None, *bands.tolist(), None]

    def by(members: Membership, edges: Floats) -> Moments:
        codes: Indices = np.searchsorted(edges, scores, side="right")
        return moments_of(members, members.sums(is_known, is_bad, codes))

    performance, calibration = [], []
    for attribute in _attributes(rows, references):
        members = attribute.members
        banded, stratified = by(members, bands), by(members, strata)
        whole, weights = banded.with_sums(banded.sums.sum(0)), members.mean_weights().tocsr()
        for group in range(len(members.groups)):
            if whole.effective_rows(group) < MIN_GROUP:
                continue
            bad, loans = whole.rate(group)
            people = whole.rows(group)
            line = attribute.who(group) | {"people": people.round()}
            line["bad"] = (people * bad / loans).round()
            if min(bad, loans - bad) >= _LEAST_BAD:
                line |= _auc(oriented, ~is_bad, weights[[group]].toarray()[0] * is_known)
                if group != attribute.reference:
                    line |= _odds_ratio(stratified.counts(group, attribute.reference))
            performance.append(line)
            bad, loans = banded.rate(group)
            low, high = rate_interval(bad, loans)
            calibration += [
                attribute.who(group)
                | {"band": value_range(ends[at], ends[at + 1]), "bad_rate": bad[at] / loans[at]}
                | {"people": banded.rows(group)[at].round(), "low": low[at], "high": high[at]}
                for at in np.flatnonzero(loans >= MIN_GROUP)
            ]
    return SCORE_PERFORMANCE.table(performance), CALIBRATION.table(calibration)


def _auc(scores: Floats, is_good: Flags, weights: Floats) -> dict[str, float]:
    own = np.flatnonzero(weights)
    found = auc(scores[own], is_good[own], weights[own])
    figures = np.clip(found.value + Z_95 * found.error * np.array([0, -1, 1]), 0, 1)
    return dict(zip(("auc", "auc_low", "auc_high"), figures.tolist(), strict=True))


def _odds_ratio(counts: Counts) -> dict[str, float]:
    gap = odds_ratio(counts, np.minimum(counts.n.sum(), counts.other_n.sum()))
    figures = map(float, (gap.value, *gap.interval()))
    return dict(zip(("odds_ratio", "odds_ratio_low", "odds_ratio_high"), figures, strict=True))

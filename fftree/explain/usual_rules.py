"""How the lender usually scores and decides, and the job that tests each new night against that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import logit

from fftree.config import MonitorConfig
from fftree.config.codes import column_key
from fftree.explain.groups import group_columns
from fftree.explain.score_model import ScoreModel, fit_score_model
from fftree.rows import Rows
from fftree.stats.arrays import Flags, Floats
from fftree.stats.binning import BinnedTable
from fftree.stats.days import YEAR_DAYS
from fftree.stats.departures import Decisions, Response, StandardScores, count_sets, cusums
from fftree.stats.scorecard import Scorecard, Term, columns_of, fit_scorecard

# All by judgement; benchmarks/early_warning.py measures the false alarms and delays that they give.
LEAST_BASELINE = 300  # decisions
_LEAST_CHANCE = 0.01  # of either decision, however sure the model: anyone can be overridden
_LEAST_ERROR = 0.1  # of the scores' spread, so that a model's rounding is no departure
_WILDEST = 6  # standard errors. One mistyped score must not be an alarm by itself
_NEW_VERSION = 0.01  # one that decided a smaller share of the baseline is new
# Neighbouring sets and days are nearly the same test. Measured on steady simulated lenders, the
# CUSUMs pass a height as often as a twentieth as many independent ones would.
_INDEPENDENT = 1 / 20
_HABIT_DAYS = 28


@dataclass(frozen=True)
class UsualRules:
    """Models of the baseline. `table` has the features, then the score, then the groups."""

    config: MonitorConfig
    baseline: Rows

    def features(self, rows: Rows) -> pd.DataFrame:
        if (score := self.config.model.score) is None:
            return rows.features
        others = [name for name in rows.features if column_key(str(name)) != column_key(score)]
        return rows.features[others].assign(**{score: rows.score})

    @cached_property
    def table(self) -> BinnedTable:
        return BinnedTable(self.features(self.baseline), group_columns(self.config, self.baseline))

    def table_of(self, rows: Rows) -> BinnedTable:
        return self.table.applied(self.features(rows), group_columns(self.config, rows))

    @cached_property
    def approval(self) -> Scorecard:
        return fit_scorecard(self.table, self.baseline.approved)

    @cached_property
    def score_column(self) -> int:
        return sum(not column.is_group for column in self.table.columns) - 1

    @cached_property
    def scoring(self) -> ScoreModel | None:
        if not self.config.model.score:
            return None
        scores = self.baseline.score[np.isfinite(self.baseline.score)]
        if len(scores) < LEAST_BASELINE or not np.ptp(scores):
            return None
        return fit_score_model(self.table, self.baseline.score, [self.score_column])

    @cached_property
    def score_error(self) -> float:
        assert self.scoring
        return max(self.scoring.error, _LEAST_ERROR * float(np.nanstd(self.baseline.score)))

    def is_blind(self, term: Term) -> bool:
        """Whether it says nothing of who the applicant is."""
        return not any(self.table.columns[at].is_group for at in columns_of(term))

    def is_on_feature(self, term: Term) -> bool:
        return bool(columns_of(term)) and self.is_blind(term)

    def logits(self, values: Sequence[Floats]) -> Floats:
        rates = np.broadcast_to(self.approval.rate(values), len(values[0]))
        return np.asarray(logit(np.clip(rates, _LEAST_CHANCE, 1 - _LEAST_CHANCE)))

    def responses(self, table: BinnedTable, rows: Rows) -> list[Response]:
        """The decisions, and then the scores if there is a model of them."""
        decisions = Decisions(rows.approved.astype(np.float64), self.logits(table.values))
        if self.scoring is None:
            return [decisions]
        residuals = (rows.score - self.scoring.predict(table)) / self.score_error
        residuals = residuals.clip(-_WILDEST, _WILDEST)
        return [decisions, StandardScores(residuals, np.zeros(len(rows)), self.score_column)]

    @cached_property
    def past_responses(self) -> list[Response]:
        return self.responses(self.table, self.baseline)

    def new_versions(self, rows: Rows) -> dict[str, Flags]:
        """The rows of each version of the model that the baseline hardly has."""
        if not self.config.model.version:
            return {}
        shares = self.baseline.version.value_counts(normalize=True)
        return {
            str(name): (rows.version == name).to_numpy()
            for name in rows.version.cat.categories
            if not shares.get(name, 0) >= _NEW_VERSION
        }


def sampled(rows: Rows, share: float) -> Rows:
    """By each row's own key, so that a later night changes no earlier one's sample."""
    return rows if share >= 1 else rows.where(rows.key < np.uint64(share * 2**64))


def first_departure(
    config: MonitorConfig, baseline: Rows, recent: Rows, share: float, alarms_per_year: float
) -> tuple[date, date] | None:
    """The first night on which `recent` surely departs from the usual rules, and the last before
    it on which there was hardly a sign of that.
    """
    baseline, recent = sampled(baseline, share), sampled(recent, share)
    if len(baseline) < LEAST_BASELINE or not len(recent):
        return None
    usual = UsualRules(config, baseline)
    table, dates = usual.table_of(recent), recent.day
    days, past_days = ((each - each.min()).astype(np.intp) for each in (dates, baseline.day))
    streams = [np.ones(len(recent), np.bool_), *usual.new_versions(recent).values()]
    heights, tests = [], []
    for response in usual.responses(table, recent):
        tests.append(_INDEPENDENT * count_sets(usual.table) * len(response.shifts))
        highest = np.max([cusums(table, response.only(each), days) for each in streams], axis=0)
        heights.append(highest / math.log1p(tests[-1] * YEAR_DAYS / alarms_per_year))
    if np.max(heights) < 1:
        return None
    # A real lender strays from any model more than chance would. The bar rises by the factor that
    # the CUSUMs' height in a usual four weeks of the baseline shows.
    for own, count, past in zip(heights, tests, usual.past_responses, strict=True):
        habits = cusums(usual.table, past, past_days, _HABIT_DAYS).reshape(-1, _HABIT_DAYS)
        own /= max(float(np.median(habits.max(axis=1))) / math.log(count * _HABIT_DAYS), 1)
    height = np.max(heights, axis=0)
    if height.max() < 1:
        return None
    night = int((height >= 1).argmax())
    quiet = np.flatnonzero(height[:night] < 0.5).max(initial=-1)
    return (dates.min() + night).item(), (dates.min() + quiet).item()

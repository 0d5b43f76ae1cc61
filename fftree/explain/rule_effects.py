"""The job that says what a departure from the usual rules is, and what it will do to each group.

The change is fitted to the decisions since it began, and replayed on the baseline's applicants.
That gives a small group's fall with a year's precision. It is fitted again on set days after the
alarm, each time from the rows up to that day alone, so no date depends on what came later.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from fftree.config import MonitorConfig
from fftree.explain.conditions import ConditionWords
from fftree.explain.departure_words import clause
from fftree.explain.groups import GroupWeights
from fftree.explain.usual_rules import UsualRules, sampled
from fftree.privacy import SMALL_CELL
from fftree.results.early_warning import DetectedChange, Harm, Projection
from fftree.rows import Rows
from fftree.stats.arrays import Flags, Floats, Indices, ignore_fp_errors
from fftree.stats.binning import BinnedTable
from fftree.stats.change_points import change_point
from fftree.stats.departures import NO_DEPARTURE, Departure, Response, fit_departure
from fftree.stats.estimates import MIN_GROUP

# All by judgement; benchmarks/early_warning.py measures their effect.
REFIT_DAYS = (0, 1, 2, 4, 7, 14, 28, 56)  # after the alarm
_SURE = 3.5  # z of a fall, which is tested for every group on each of those days
# Of decisions: a change that moves fewer is not listed. One that no feature describes must move
# more than a harsher standard for one group would: with estimated groups, that can pass for it.
_LEAST_MOVED, _LEAST_MOVED_ACROSS = 0.01, 0.06
# In errors of the score's model. New applicants differ in what the file omits too, and move less.
_LEAST_RESCORING = 0.25
_ENDED = 12.0  # log-likelihood of the old rules over the new, summed as for the alarm
_RETIRED_DAYS = 14  # without a decision by a version that was deciding daily
_RESCALED = "the model's scores are on another scale, so the effect cannot be projected"
_MONTH_DAYS = 365.25 / 12


class _Change(NamedTuple):
    """`version` is the new one to which it is confined, if any."""

    since: int
    decisions: Departure
    scores: Departure
    version: str = ""


def assess_departure(
    config: MonitorConfig,
    baseline: Rows,
    recent: Rows,
    references: Mapping[str, str],
    share: float,
    alarm: str,
    quiet: str,
    least_fall: float,
    may_be_season: bool,
) -> DetectedChange | None:
    """None where it is too slight, or where it takes groups and not features to describe."""
    usual = UsualRules(config, sampled(baseline, share))
    new = _NewRows(usual, sampled(recent, share))
    replay = _Replay(usual, GroupWeights.of(usual.baseline, references), share)
    first, last = (int(np.datetime64(alarm).astype(int)), int(new.days.max()))
    refits = [first + each for each in REFIT_DAYS if first + each <= last]
    # Tonight's rows may sharpen the figures, but no date may rest on them.
    interim = [last] if refits[-1] < last < first + REFIT_DAYS[-1] else []
    if new.has_another_scale(first):
        return DetectedChange(
            _date(first), _date(first), str(config.model.score), _RESCALED, True, False
        )
    found, harms = None, dict[tuple[str, str], Harm]()
    since = int(np.datetime64(quiet).astype(int)) + 1
    for night, following in zip(refits + interim, [*refits[1:], last, last], strict=False):
        latest_start = int(np.datetime64(found.first_seen).astype(int)) if found else night
        change = new.change(min(since, latest_start), night, latest_start)
        since, projections = change.since, replay.projections(change)
        for key, harm in harms.items():
            if harm.withdrawn_on is None and projections[key].fall >= least_fall / 2:
                harms[key] = replace(harm, projection=projections[key])
            elif harm.withdrawn_on is None and night in refits:
                harms[key] = replace(harm, withdrawn_on=_date(night))
        is_specific = change.version or any(
            map(usual.is_on_feature, change.decisions.terms + change.scores.terms)
        )
        least = _LEAST_MOVED if is_specific else _LEAST_MOVED_ACROSS
        if replay.moved(change) < least or not (found or night in refits):
            # The first days can mislead. What raised a finding stays listed all the same.
            found = found if harms or night not in refits else None
            continue
        feature, words, is_sharp = new.words(change)
        is_swing = may_be_season and not is_sharp
        for key, each in projections.items() if night in refits and not is_swing else ():
            is_new = key not in harms or harms[key].withdrawn_on
            if is_new and each.fall >= max(least_fall, _SURE * each.error):
                harms[key] = Harm(harms[key].first_seen if key in harms else _date(night), each)
        first_seen = found.first_seen if found else _date(night)
        found = DetectedChange(_date(since), first_seen, feature, words, is_sharp, is_swing)
        if night in refits and (end := new.end(change, night, following)):
            found = replace(found, ended_on=_date(end[0]), until=_date(end[1]))
            break
    return found and replace(found, harms=tuple(harms.values()))


def _date(day: int) -> date:
    found: date = np.datetime64(day, "D").item()
    return found


@dataclass(frozen=True)
class _NewRows:
    usual: UsualRules
    rows: Rows

    @cached_property
    def table(self) -> BinnedTable:
        return self.usual.table_of(self.rows)

    @cached_property
    def days(self) -> Indices:
        return self.rows.day.astype(np.intp)

    @cached_property
    def _versions(self) -> dict[str, Flags]:
        return self.usual.new_versions(self.rows)

    def has_another_scale(self, night: int) -> bool:
        """Whether that night's scores, or a new version's, lie mostly outside all earlier ones."""
        if self.usual.scoring is None:
            return False
        before, scores = self.usual.baseline.score, self.rows.score
        is_outside = (scores < np.nanmin(before)) | (scores > np.nanmax(before))
        sets = [
            self.days == night,
            *(own & (self.days <= night) for own in self._versions.values()),
        ]
        return any(2 * (is_outside & each).sum() > each.sum() for each in sets)

    def change(self, since: int, night: int, latest_start: int) -> _Change:
        """Fitted from `since`; then again from the start that this fit gives, if that differs."""
        change = self._fit(since, night)
        is_used = (self.days <= night) & self._versions.get(change.version, True)
        oldest = int(self.days.min())
        daily = np.bincount(self.days[is_used] - oldest, self._gains(change)[is_used])
        starts = np.unique(self.days[is_used & (self.days <= latest_start)])
        if not len(starts) or not daily.any():
            return change
        start = int(starts[change_point(daily[::-1].cumsum()[::-1][starts - oldest])])
        return change if start == since else self._fit(start, night)

    def _fit(self, since: int, night: int) -> _Change:
        """A change is a new version's if the others, on the same days, do not show it."""
        is_within = (self.days >= since) & (self.days <= night)
        sizes = {name: int((own & is_within).sum()) for name, own in self._versions.items()}
        for name in sorted(sizes, key=lambda each: -sizes[each])[:1]:
            if sizes[name] >= SMALL_CELL:
                own = self._versions[name]
                change = self._fit_rows(since, is_within & own)._replace(version=name)
                gains = self._gains(change)
                if gains.any() and gains[is_within & ~own].sum() <= 0:
                    return change
        change = self._fit_rows(since, is_within)
        # Scores that fall alike for everyone, or for one group, may only tell of who now applies.
        on_features = change.scores.fit.coefficients * list(
            map(self.usual.is_on_feature, change.scores.terms)
        )
        spread = change.scores.shift(self.usual.table.values, on_features).std()
        return change if spread >= _LEAST_RESCORING else change._replace(scores=NO_DEPARTURE)

    def _fit_rows(self, since: int, is_used: Flags) -> _Change:
        usual, rows = self.usual, np.flatnonzero(is_used)
        fits = [
            fit_departure(self.table, response, rows, usual.table, past)
            for response, past in zip(self._responses, usual.past_responses, strict=True)
        ]
        return _Change(since, fits[0], fits[1] if usual.scoring else NO_DEPARTURE)

    @cached_property
    def _responses(self) -> list[Response]:
        return self.usual.responses(self.table, self.rows)

    def _gains(self, change: _Change) -> Floats:
        """By row, the log-likelihood of the new rules over the old."""
        pairs = zip(self._responses, (change.decisions, change.scores), strict=False)
        gains = [response.gain(part.shift(self.table.values)) for response, part in pairs]
        return np.asarray(np.sum(gains, axis=0))

    def end(self, change: _Change, night: int, last: int) -> tuple[int, int] | None:
        """The first later night that shows the old rules to be back, and the change's last day."""
        is_later = (self.days > night) & (self.days <= last)
        is_own = self._versions.get(change.version, np.ones(len(self.days), np.bool_))
        rows, size = is_later & is_own, last - night + 1
        totals = np.bincount(self.days[rows] - night, -self._gains(change)[rows], size).cumsum()
        is_over = totals - np.minimum.accumulate(totals) >= _ENDED
        if is_over.any():
            at = int(is_over.argmax())
            return night + at, night + at - int(totals[at::-1].argmin())
        if change.version:
            for day in np.unique(self.days[is_later & ~is_own]).tolist():
                latest = int(self.days[is_own & (self.days <= day)].max())
                others = ((self.days > latest) & (self.days <= day)).sum()
                if day - latest >= _RETIRED_DAYS and others >= 3 * MIN_GROUP:
                    return day, latest
        return None

    def words(self, change: _Change) -> tuple[str, str, bool]:
        usual = self.usual
        words = ConditionWords(usual.features(usual.baseline), usual.config.surrogate.words)
        return clause(usual, words, change.decisions, change.scores, change.version)


@dataclass(frozen=True)
class _Replay:
    """The baseline's applicants under a change. What it owes to groups themselves is left out."""

    usual: UsualRules
    members: GroupWeights
    share: float

    @cached_property
    def _before(self) -> Floats:
        return np.asarray(expit(self.usual.logits(self.usual.table.values)))

    def _effects(self, change: _Change, nudge: Floats | float = 0) -> Floats:
        """The change in each one's chance of approval, with the coefficients moved by `nudge`."""
        usual, values = self.usual, list(self.usual.table.values)
        parts = change.scores, change.decisions
        is_blind = [usual.is_blind(term) for part in parts for term in part.terms]
        weights = (np.concatenate([part.fit.coefficients for part in parts]) + nudge) * is_blind
        of_scores, of_decisions = np.split(weights, [len(change.scores.terms)])
        if change.scores.terms:
            moved = usual.score_error * change.scores.shift(values, of_scores)
            values[usual.score_column] = values[usual.score_column] + moved
        logits = usual.logits(values) + change.decisions.shift(values, of_decisions)
        return np.asarray(expit(logits) - self._before)

    def moved(self, change: _Change) -> float:
        return float(np.abs(self._effects(change)).mean())

    @ignore_fp_errors
    def projections(self, change: _Change) -> dict[tuple[str, str], Projection]:
        members, baseline = self.members, self.usual.baseline
        rates, base = members.means(baseline.approved), members.references

        def ratios(effects: Floats) -> Floats:
            after = rates + members.means(effects)
            return np.asarray(after / after[base])

        effects = self._effects(change)
        before, after, losses = rates / rates[base], ratios(effects), -members.means(effects)
        # Who happened to apply, and then each independent error of the fitted change.
        squares = members.mean_weights.power(2)
        spread = squares @ effects**2 + losses * (2 * (squares @ effects) + losses * squares.sum(1))
        variance = (spread + after**2 * spread[base]) / (rates - losses)[base] ** 2
        for nudge in _errors(change):
            up, down = (ratios(self._effects(change, way * nudge)) for way in (1, -1))
            variance += ((up - down) / 2) ** 2
        error = np.sqrt(variance)
        months = (np.ptp(baseline.day).astype(int) + 1) / _MONTH_DAYS
        people = members.people / self.share
        shortfall = (before - after) * (rates - losses)[base]
        return {
            members.groups[at][:2]: Projection(
                *members.groups[at],
                people=float(people[at]),
                before=float(before[at]),
                after=float(after[at]),
                error=float(error[at]),
                approvals_per_month=float(max(losses[at], shortfall[at]) * people[at] / months),
            )
            for at in members.compared()
        }


def _errors(change: _Change) -> Iterator[Floats]:
    """One standard error along each principal axis of the coefficients."""
    parts = change.scores, change.decisions
    size, first = sum(len(part.terms) for part in parts), 0
    for part in parts:
        variances, axes = np.linalg.eigh(part.fit.covariance)
        for variance, axis in zip(variances, axes.T, strict=True):
            nudge = np.zeros(size)
            nudge[first : first + len(axis)] = np.sqrt(max(variance, 0)) * axis
            yield nudge
        first += len(part.terms)

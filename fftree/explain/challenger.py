"""Sets a challenger score against the lender's decisions, at its approval rate and at others."""

from collections.abc import Iterator, Mapping

import numpy as np

from fftree.config import MonitorConfig
from fftree.errors import DataError
from fftree.explain import effect_words, effects
from fftree.explain.effect_words import Row
from fftree.explain.groups import GroupWeights
from fftree.periods import Span
from fftree.results.challenger import CUTOFF_GROUPS, CUTOFFS, ChallengerTrial
from fftree.rows import Rows
from fftree.stats.arrays import Flags, Floats
from fftree.stats.auc import auc
from fftree.stats.estimates import MIN_GROUP, Z_95
from fftree.wording import feature_name, listing

_RATE_SHIFTS = (-0.2, -0.1, -0.05, 0, 0.05, 0.1, 0.2)  # of the approval rate, from today's
_MOST_NAMED = 2  # groups in the sentence, of those that gain and of those that lose
# By judgement: the shares of applicants from which a note is due.
_NOTABLE_TIE, _NOTABLE_IMBALANCE = 0.01, 0.1


def try_challenger(
    config: MonitorConfig,
    rows: Rows,
    references: Mapping[str, str],
    span: Span,
    name: str,
    values: Floats,
    higher_is_better: bool | None,
) -> ChallengerTrial:
    """`values` are the challenger's for `rows`. Those who have none are left out of both sides."""
    is_scored = ~np.isnan(values)
    notes = list(_coverage_notes(name, rows.approved, is_scored))
    rows, values = rows.where(is_scored), values[is_scored]
    lender, members = rows.approved, GroupWeights.of(rows, references)
    if values.min() == values.max():
        raise DataError(f"{name} is the same for every application, so it cannot order them.")
    if higher_is_better is None:
        higher_is_better, reason = _direction(config, values, lender)
        notes.append(reason)
    merits = values if higher_is_better else -values
    # Rows come in the order of their hashes, so ties are broken as by lot, and alike every time.
    order = np.argsort(-merits, kind="stable")
    places = np.argsort(order)
    outcome = rows.outcome if config.outcome else np.full(len(rows), np.nan)
    is_known = ~np.isnan(outcome)
    ranking = _ranking(config, rows.where(is_known), merits[is_known], outcome[is_known] == 1)
    cutoffs, groups = [], []
    for shift in _RATE_SHIFTS:
        count = lender.sum() + round(shift * len(rows))
        if shift and min(count, len(rows) - count) < MIN_GROUP:
            continue
        approves = places < count
        which = {"approval_rate": count / len(rows), "rate_shift": shift}
        swaps = {"gains": (approves & ~lender).sum(), "loses": (~approves & lender).sum()}
        risk = _risk(outcome[is_known] == 1, lender[is_known], approves[is_known])
        cutoff = float(f"{values[order[count - 1]]:.3g}")
        cutoffs.append(which | {"cutoff": cutoff} | swaps | risk | ranking)
        groups.append(effects.group_effects(members, lender, approves).assign(**which))
    if (tied := (merits == merits[order[lender.sum() - 1]]).mean()) >= _NOTABLE_TIE:
        notes.append(
            f"{tied:.0%} of applicants have the very score of the cut-off. As many of them as "
            "today's approval rate allows are approved, as if by lot."
        )
    at = next(place for place, row in enumerate(cutoffs) if not row["rate_shift"])
    covers_denied = bool(config.outcome and config.outcome.covers_denied)
    compared = effect_words.quotable(groups[at])
    narrowed, widened = _clear_changes(compared)
    if is_known.any():
        notes.append(effect_words.unknown_risk(covers_denied))
    summary = _summary(name, cutoffs[at], len(rows), compared, narrowed, widened)
    return ChallengerTrial(
        challenger=name,
        span=span,
        higher_is_better=higher_is_better,
        people=len(rows),
        cutoffs=CUTOFFS.table(cutoffs),
        cutoff_groups=CUTOFF_GROUPS.joined(groups),
        widens=bool(widened),
        narrows=bool(narrowed),
        summary=f"{summary} {effect_words.risk(cutoffs[at], covers_denied)}".rstrip(),
        notes=tuple(notes),
    )


def _coverage_notes(name: str, approved: Flags, is_scored: Flags) -> Iterator[str]:
    if not is_scored.any():
        raise DataError(
            f"{name} holds no number for these dates. A challenger is a column of scores: check "
            "its name and the dates, and load the snapshots again if the column is new."
        )
    for side, word in ((approved, "approved"), (~approved, "denied")):
        if (side & is_scored).sum() < MIN_GROUP:
            raise DataError(
                f"Fewer than {MIN_GROUP} {word} applications have a number in {name}. Give a "
                "longer span, and score the denied applications as well as the approved."
            )
    if is_scored.all():
        return
    approvals, denials = (1 - is_scored[side].mean() for side in (approved, ~approved))
    share = 1 - is_scored.mean()
    yield (
        f"{f'{share:.0%}' if share >= 0.01 else 'Under 1%'} of applications have no challenger "
        "score, and are left out of both sides."
    )
    if abs(approvals - denials) >= _NOTABLE_IMBALANCE:
        yield (
            f"The score is missing for {denials:.0%} of denials and {approvals:.0%} of approvals, "
            "so the gaps here may differ from those of the whole book."
        )


def _direction(config: MonitorConfig, values: Floats, approved: Flags) -> tuple[bool, str]:
    agreement = auc(values, approved)
    if abs(agreement.value - 0.5) > Z_95 * agreement.error:
        higher, why = agreement.value > 0.5, "since those are approved more often today"
    else:
        higher = config.model.higher_is_better
        why = "as model.higher_is_better has it: today's decisions show no direction"
    return higher, f"{'Higher' if higher else 'Lower'} scores are taken as better, {why}."


def _ranking(
    config: MonitorConfig, loans: Rows, merits: Floats, is_good: Flags
) -> dict[str, float]:
    """Both scores' AUCs. Where the lender's model has one, on the loans that have both."""
    old = None
    if config.model.score:
        own = loans.score if config.model.higher_is_better else -loans.score
        has_both = ~np.isnan(own)
        if old := effects.area(own[has_both], is_good[has_both]):
            merits, is_good = merits[has_both], is_good[has_both]
    new = effects.area(merits, is_good)
    areas = effects.area_figures("auc", new) | effects.area_figures("lender_auc", old)
    return areas | effects.area_change(old, new)


def _risk(is_good: Flags, lender: Flags, approves: Flags) -> dict[str, float]:
    return (
        effects.bad_rates(is_good, lender, approves)
        | effects.bad_rate("swapped_in_bad_rate", is_good[approves & ~lender])
        | effects.bad_rate("swapped_out_bad_rate", is_good[~approves & lender])
    )


def _clear_changes(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """The gaps against a group that narrow and that widen beyond chance."""
    critical = effect_words.critical_z(rows)
    clear = [r for r in rows if abs(r.change) > critical * (r.change_high - r.change) / Z_95]
    clear.sort(key=lambda row: -abs(row.change))
    return (
        [row for row in clear if row.change > 0 > row.lender_gap],
        [row for row in clear if row.change < 0 and row.gap < 0],
    )


def _summary(
    name: str,
    figures: dict[str, float],
    people: int,
    compared: list[Row],
    narrowed: list[Row],
    widened: list[Row],
) -> str:
    opening = f"At today's approval rate of {figures['approval_rate']:.1%}, {feature_name(name)}"
    if not figures["gains"]:
        return f"{opening} makes the same decisions as the lender."
    swapped = figures["gains"] / people
    amount = f"{swapped:.0%} of" if swapped >= 0.01 and figures["gains"] >= MIN_GROUP else "a few"
    swaps = f"{opening} swaps {amount} applicants in and as many out"
    if not compared:
        return f"{swaps}, and no group has enough applicants to compare."
    told = widened[:_MOST_NAMED] + narrowed[:_MOST_NAMED]
    moves = listing(map(effect_words.movement, told)) or "no gap clearly narrows or widens"
    return f"{swaps}: {moves}; {effect_words.worst_off(compared, told)}."

"""The sentences that tell of a gap. They are published as they are, so counts are rounded."""

import math
from datetime import date

from fftree.config.data import UNKNOWN
from fftree.findings.episode import Episode
from fftree.metrics.registry import METRICS
from fftree.periods import Span, day_name
from fftree.privacy import SMALL_CELL, coarse
from fftree.stats.days import DayIndex

_GAPS = {
    "adverse_impact_ratio": "{who} were approved {value} times as often as {whom}",
    "denial_ratio": "{who} were denied {value} times as often as {whom}",
    "left_out_difference": "the share withdrawn or left undecided was {value} {way} for {who} "
    "than for {whom}",
    "adjusted_denial_odds_ratio": "{who} had {value} times the odds of denial of {whom} who were "
    "alike in the controls",
    "within_segment_denial_odds_ratio": "{who} had {value} times the odds of denial of {whom} in "
    "the same segment",
    "bad_rate_difference": "the share of loans that went bad was {value} {way} for {who} than for "
    "{whom}",
    "true_positive_rate_difference": "among people with a good outcome, the approval rate was "
    "{value} {way} for {who} than for {whom}",
    "false_positive_rate_difference": "among people with a bad outcome, the approval rate was "
    "{value} {way} for {who} than for {whom}",
    "standardised_price_difference": "{who} paid {value} more than {whom}",
    "adjusted_standardised_price_difference": "{who} paid {value} more than {whom} who were alike "
    "in the controls",
}
# Labels that mean nothing without their attribute's name.
_VAGUE = {"true", "false", "joint", "other", "none", "mixed", "multiple"}
_AFFECTED = {
    "decisions": "about {} fewer approvals",
    "adjusted": "about {} fewer approvals",
    "left_out": "about {} more applications left out",
    "outcomes": "a difference of about {} loans",
    "price": "on about {} loans",
}


def summary(
    nights: DayIndex,
    attribute: str,
    group: str,
    other: str,
    episode: Episode,
    threshold: float,
    least: float,
) -> str:
    """`least` is the smallest fall that counts."""
    who, whom, size = applicants(attribute, group), applicants(attribute, other), episode.size
    affected = _affected_words(size.metric, size.affected)
    span = during(nights.span(size.first, size.stop), nights.has_days)
    if episode.baseline is None:
        gap = _gap_words(size.metric, size.value, threshold, who, whom)
        return sentence(f"{span}, {gap}{affected}")
    since = when(nights.date(episode.since), nights.has_days)
    if size.value > episode.baseline.value - least / 1.5 and not episode.recovery:
        return sentence(
            f"approvals of {who} fell against those of {whom} around {since}, and although the "
            f"ratio since then is {size.value:.2f} against {episode.baseline.value:.2f} before, "
            "the data is too thin to confirm a recovery"
        )
    now = f"{size.value:.2f} times as often as {whom}, down from {episode.baseline.value:.2f}"
    if size.value < threshold:
        now += f" and past the threshold of {threshold:.2f}"
    if episode.recovery:
        return sentence(f"{span}, {who} were approved {now}{affected}")
    if affected and size.first > episode.since:
        affected += " in the last 12 months"
    return sentence(f"since {since}, {who} have been approved {now}{affected}")


def resolution(nights: DayIndex, episode: Episode) -> str:
    if episode.recovery is None:
        return ""
    span = nights.span(episode.recovery.first, episode.recovery.night + 1)
    if episode.baseline:
        return sentence(f"the ratio came back to its earlier level {during(span, nights.has_days)}")
    return sentence(f"the gap was within its threshold {during(span, nights.has_days)}")


def applicants(attribute: str, group: str) -> str:
    """Such as "Black applicants" or "applicants with age 62+"."""
    if group == UNKNOWN:
        return f"applicants of unknown {attribute}"
    is_word = group[:1].isupper() and len(group) > 3 and group.lower() not in _VAGUE
    return f"{group} applicants" if is_word else f"applicants with {attribute} {group}"


def about(count: float) -> str:
    """A count to two figures, or to the nearest ten, so that no withheld cell can be worked out."""
    return f"{coarse(count):,.0f}"


def when(day: date, has_days: bool) -> str:
    return day_name(day) if has_days else str(day.year)


def during(span: Span, has_days: bool) -> str:
    first, last = when(span.first, has_days), when(span.last, has_days)
    if first == last:
        return f"in the decisions dated {first}" if has_days else f"in {first}"
    return f"from {first} to {last}"


def _gap_words(metric: str, value: float, threshold: float, who: str, whom: str) -> str:
    if math.isinf(value):
        return f"{who} were denied while no {whom} were"
    # Two decimals could show a gap that is past its threshold as equal to it.
    digits = 3 if abs(value - threshold) < 0.005 else 2
    words = _GAPS[metric].format(
        who=who,
        whom=whom,
        value=_size(metric, value, digits),
        way="lower" if value < 0 else "higher",
    )
    return f"{words} (threshold {_size(metric, threshold, 2)})"


def _affected_words(metric: str, affected: float) -> str:
    if not affected >= SMALL_CELL:
        return ""
    return ": " + _AFFECTED[METRICS[metric].family].format(about(affected))


def sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:]}."


def _size(metric: str, value: float, digits: int) -> str:
    return {
        "ratio": f"{value:.{digits}f}",
        "points": f"{100 * abs(value):.1f} points",
        "deviations": f"{value:.{digits}f} standard deviations",
    }[METRICS[metric].unit]

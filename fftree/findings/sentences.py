"""The sentences that tell of a gap. They are published as they are, so counts are rounded."""

import math

from fftree.findings.episode import Episode, Size
from fftree.metrics.window_stats import Attribute
from fftree.privacy import SMALL_CELL
from fftree.stats.days import DayIndex
from fftree.wording import about, applicants, day_name, during, sentence


def summary(index: DayIndex, attribute: Attribute, episode: Episode, least: float) -> str:
    """`least` is the smallest fall that counts."""
    size, baseline = episode.size, episode.baseline
    who, whom = (
        applicants(attribute.name, attribute.groups[at]) for at in (episode.group, episode.other)
    )
    affected = ""
    if size.affected >= SMALL_CELL:
        affected = ": " + size.metric.track.affected.format(about(size.affected))
    span = during(index.span(size.first, size.stop), index.has_days)
    if baseline is None:
        return sentence(f"{span}, {_gap(size, who, whom)}{affected}")
    since = day_name(index.date(episode.since), index.has_days)
    if size.value > baseline.value - least / 1.5 and not episode.recovery:
        return sentence(
            f"approvals of {who} fell against those of {whom} around {since}, and although the "
            f"ratio since then is {size.value:.2f} against {baseline.value:.2f} before, "
            "the data is too thin to confirm a recovery"
        )
    now = f"{size.value:.2f} times as often as {whom}, down from {baseline.value:.2f}"
    if size.value < size.metric.threshold:
        now += f" and past the threshold of {size.metric.threshold:.2f}"
    if episode.recovery:
        return sentence(f"{span}, {who} were approved {now}{affected}")
    if affected and size.first > episode.since:
        affected += " in the last 12 months"
    return sentence(f"since {since}, {who} have been approved {now}{affected}")


def resolution(index: DayIndex, episode: Episode) -> str:
    if episode.recovery is None:
        return ""
    span = during(index.span(episode.recovery.first, episode.recovery.night + 1), index.has_days)
    if episode.baseline:
        return sentence(f"the ratio came back to its earlier level {span}")
    return sentence(f"the gap was within its threshold {span}")


def _gap(size: Size, who: str, whom: str) -> str:
    metric, value = size.metric, size.value
    if math.isinf(value):
        return metric.sentence_if_infinite.format(who=who, whom=whom)

    def amount(value: float, digits: int) -> str:
        return {
            "ratio": f"{value:.{digits}f}",
            "points": f"{100 * abs(value):.1f} points",
            "deviations": f"{abs(value):.{digits}f} standard deviations",
        }.get(metric.unit, f"{abs(value):,.{digits}f}")

    # Two decimals could show a gap that is past its threshold as equal to it.
    digits = 3 if abs(abs(value) - metric.threshold) < 0.005 else 2
    way = "lower" if value < metric.parity else "higher"
    words = metric.sentence.format(who=who, whom=whom, value=amount(value, digits), way=way)
    return f"{words} (threshold {amount(metric.threshold, 2)})"

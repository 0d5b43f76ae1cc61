"""The metrics of why applicants are denied."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from fftree.config import MonitorConfig
from fftree.metrics import estimators
from fftree.metrics.decisions import DECISIONS
from fftree.metrics.definition import Disparity, GroupMean, Track, literal
from fftree.privacy import SMALL_CELL
from fftree.rows import Rows
from fftree.stats.arrays import Flags

MAX_REASONS = 25  # the sample notice in the US Regulation B lists a few less
# Counted as the most tests that it can hold, so that a new reason moves no earlier night's bar.
_TRACK = Track(
    "reasons", "a difference of about {} denials", "Denial reasons", (DECISIONS,), MAX_REASONS
)


def count_reasons(config: MonitorConfig, rows: Rows) -> dict[str, int]:
    """The denials that cite each reason. Of free text, only the commonest can matter."""
    cited = rows.reasons[~rows.approved].reset_index().melt("index")[["index", "value"]]
    counts = cited.dropna().drop_duplicates()["value"].astype("str").value_counts()
    return {str(reason): int(count) for reason, count in counts.head(10 * MAX_REASONS).items()}


def commonest_reasons(counts: Iterable[Mapping[str, int]]) -> list[str]:
    """A metric's name is published, so a reason that only a few people were given has none."""
    total: Counter[str] = sum(map(Counter, counts), Counter())
    ranked = sorted(total, key=lambda reason: (-total[reason], reason))[:MAX_REASONS]
    return sorted(reason for reason in ranked if total[reason] >= SMALL_CELL)


def denial_reasons(config: MonitorConfig, reasons: Sequence[str]) -> Iterator[Disparity]:
    for reason in reasons:
        yield Disparity(
            name=f"reason_share_difference:{reason}",
            label=f"Gap in the reason “{reason}”",
            definition="The share of the group's denials that cite it, minus the reference "
            "group's. A gap either way says where to look, and is no harm in itself.",
            mean=GroupMean(
                name=f"reason_share:{reason}",
                label=reason,
                definition="The share of denials that cite it, as the main reason or another.",
                sample=partial(_cites, reason),
                parts=("reasons",),
                no_rows="None of the group was denied, or no denial has a reason.",
            ),
            estimator=estimators.RATE_DIFFERENCE,
            worse="either",
            threshold=config.thresholds.reason_share_difference,
            track=_TRACK,
            sentence=f"the share of denials that cite “{literal(reason)}” was "
            "{value} {way} for {who} than for {whom}",
        )


def _cites(reason: str, rows: Rows) -> tuple[Flags, Flags]:
    """Where no denial at all has a reason, the share is unknown and not zero."""
    columns, is_denied = [column.array for _, column in rows.reasons.items()], ~rows.approved
    has_reasons = any((~each.isna() & is_denied).any() for each in columns)
    return is_denied & has_reasons, np.any([each == reason for each in columns], axis=0)

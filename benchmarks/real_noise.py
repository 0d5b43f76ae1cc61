"""Findings on the noise of three public files: false alarms, false recoveries and delays.

None of the files has a clean step of its own. So their groups are permuted within each day for a
true null, and gaps are planted on that.

    uv run --group benchmarks python -m benchmarks.real_noise [SCALE]
"""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product

import numpy as np
from changepoint_online import Focus, Gaussian
from scipy.special import rel_entr

from benchmarks.dated import FILES, Counts, DatedFile
from benchmarks.timing import print_table

APPROVALS, VOLUMES, ONSETS = (0.6, 0.8, 0.9, 0.98), (10, 100, 1000), (0, 365)
STEP_NIGHT, NIGHTS = 365, 1095
RATIOS = (0.75, 0.85, 0.9)


def night_of(counts: Counts, finding) -> int:
    return int(np.searchsorted(counts.days, np.datetime64(finding.first_seen)))


def lasting_gaps(file: DatedFile, lenders: int, has_own_swings: bool) -> list[str]:
    """How often the planted gap's finding resolves, and how many more findings its group gets."""
    found = []
    cases = product(range(lenders), APPROVALS, VOLUMES, ONSETS)
    for seed, (_, approval, per_day, onset) in enumerate(cases):
        counts = file.with_lasting_gap(seed, approval, per_day, onset, has_own_swings)
        own = [each for each in counts.findings() if each.group == file.main_group]
        found.append([each for each in own if night_of(counts, each) >= onset - 30])
    seen = [findings for findings in found if findings]
    resolved = sum(findings[0].resolved_on is not None for findings in seen)
    further = sum(len(findings) - 1 for findings in seen) / len(seen) / 5
    return [f"{len(seen)} of {len(found)}", f"{resolved / len(seen):.1%}", f"{further:.2f}"]


def _expected(counts: Counts) -> np.ndarray:
    """Each day is its own stratum, so a swing in everyone's approvals is no noise to FOCuS."""
    return counts.decided * (counts.approved.sum(1) / counts.decided.sum(1).clip(1))[:, None]


def pearson_z(counts: Counts) -> np.ndarray:
    """By day, how many standard errors the main group's approvals fall short."""
    expected, rows = _expected(counts), counts.decided
    misses = (rows - expected)[:, 0]
    variance = expected[:, 1] * misses / (rows.sum(1) - 1).clip(1)
    return (expected - counts.approved)[:, 1] / np.sqrt(variance.clip(1e-12))


def deviance_z(counts: Counts) -> np.ndarray:
    good, rows, expected = counts.approved, counts.decided, _expected(counts)
    deviance = 2 * (rel_entr(good, expected) + rel_entr(rows - good, rows - expected)).sum(1)
    return np.sign(expected[:, 1] - good[:, 1]) * np.sqrt(deviance.clip(0))


def focus(counts: Counts, score: Callable) -> np.ndarray:
    """FOCuS's statistic by day. Like the product, it is told neither the old gap nor the new."""
    detector, statistics = Focus(Gaussian(), side="right"), []
    for each in score(counts).tolist():
        detector.update(each)
        statistics.append(detector.statistic())
    return np.array(statistics)


def oracle_cusum(counts: Counts, rates: np.ndarray, ratio: float) -> np.ndarray:
    """Page's CUSUM, told the size of the step and each day's approval rate without it."""
    good, rows = counts.approved[:, 1], counts.decided[:, 1]
    gains = good * np.log(ratio) + (rows - good) * np.log((1 - ratio * rates) / (1 - rates))
    total = np.concatenate([[0], gains.cumsum()])
    return (total - np.minimum.accumulate(total))[1:]


def delays(file: DatedFile, histories: int, runs: int) -> Iterator[list[object]]:
    """Median days to a step. Each peer's bar gives as many null histories an alarm as fftree."""
    nulls = [file.permuted(seed).of_two_groups(NIGHTS) for seed in range(histories)]
    alarmed = sum(bool(alarm_nights(file, counts)) for counts in nulls)
    days, real = nulls[0].days.astype(int), file.real
    rates = ((real.approved.sum(1) + 0.5) / (real.decided.sum(1) + 1))[:NIGHTS]

    def bar(statistic: Callable) -> float:
        return np.sort([statistic(counts).max() for counts in nulls])[-1 - alarmed]

    def median(alarms: Iterable) -> float:
        firsts = (min((days[n] for n in own if n >= STEP_NIGHT), default=np.inf) for own in alarms)
        return np.median(list(firsts)) - days[STEP_NIGHT] + 1

    def wait(statistic: Callable, bar: float, stepped: list[Counts]) -> float:
        return median(np.flatnonzero(statistic(counts) > bar) for counts in stepped)

    peers = [partial(focus, score=score) for score in (pearson_z, deviance_z)]
    bars = {peer: bar(peer) for peer in peers}
    for ratio in RATIOS:
        stepped = [file.with_step(histories + n, STEP_NIGHT, ratio) for n in range(runs)]
        stepped = [counts.of_two_groups(NIGHTS) for counts in stepped]
        oracle = partial(oracle_cusum, rates=rates, ratio=ratio)
        waits = (
            median(alarm_nights(file, counts) for counts in stepped),
            min(wait(peer, bars[peer], stepped) for peer in peers),
            wait(oracle, bar(oracle), stepped),
        )
        rate = f"{alarmed / histories / nulls[0].years:.3f}"
        yield [file.name, rate, ratio, *(f"{x:g}" if x < np.inf else "over 730" for x in waits)]


def alarm_nights(file: DatedFile, counts: Counts) -> list[int]:
    return [night_of(counts, each) for each in counts.findings() if each.group == file.main_group]


def false_alarms(file: DatedFile, histories: int) -> str:
    found = sum(len(file.permuted(seed).findings()) for seed in range(histories))
    return f"{found / histories / file.real.years:.2f}"


def main(scale: float = 1) -> None:
    lenders, gaps = math.ceil(4 * scale), ["Resolved", "Further findings a year"]
    print_table(
        ["Noise", "False alarms a year", "Lasting gaps found", *gaps, "With own swings", *gaps],
        (
            [
                file.name,
                false_alarms(file, math.ceil(30 * scale)),
                *lasting_gaps(file, lenders, has_own_swings=False),
                *lasting_gaps(file, lenders, has_own_swings=True),
            ]
            for file in FILES
        ),
    )
    print()
    print_table(
        ["Noise", "False alarms a year", "Step to", "fftree", "FOCuS", "Oracle CUSUM"],
        (row for file in FILES for row in delays(file, round(600 * scale), round(100 * scale))),
    )


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))

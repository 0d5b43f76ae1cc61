"""How often the 95% intervals hold the true value.

Intervals for counts are checked exactly, by weighing every possible result. The rest are checked on
simulated applicants.

    python -m benchmarks.coverage
"""

from collections.abc import Iterator
from datetime import date
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import binom

from benchmarks.timing import print_table
from fftree.config import parse_config
from fftree.metrics.daily import DailyCounts
from fftree.metrics.inputs import MetricInputs
from fftree.metrics.registry import Registry
from fftree.metrics.row_summary import daily_sums, summarise
from fftree.metrics.window_stats import Attribute, WindowStats
from fftree.metrics.windows import Window
from fftree.periods import Span
from fftree.rows import Rows
from fftree.stats.days import DayIndex
from fftree.stats.estimates import Counts, Difference, Estimate, Ratio, rate_interval
from fftree.stats.moments import CumulativeMoments, Moments, ProbabilityMoments

SIZES = (30, 50, 100, 300, 1000)
RATES = np.array([0.005, 0.01, 0.02, 0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 0.95, 0.98, 0.99, 0.995])
GROUPS = ("a", "b", "c")


def exact_coverage(sizes: tuple[int, ...] = SIZES) -> dict[str, list[float]]:
    """For every size and rate of either group. A ratio of 0/0 has no interval to count."""
    found: dict[str, list[float]] = {"Rate": [], "Difference of rates": [], "Ratio of rates": []}
    for n in sizes:
        low, high = rate_interval(np.arange(n + 1.0), np.full(n + 1, n))
        found["Rate"] += [binom.pmf(range(n + 1), n, p) @ ((low <= p) & (p <= high)) for p in RATES]
    for n, other_n, p, other_p in product(sizes, sizes, RATES, RATES):
        hits, other_hits = _likely(n, p)[:, None], _likely(other_n, other_p)[None, :]
        chance = binom.pmf(hits, n, p) * binom.pmf(other_hits, other_n, other_p)
        counts = Counts(hits, np.float64(n), other_hits, np.float64(other_n))
        for name, gap, truth in (
            ("Difference of rates", Difference(counts), p - other_p),
            ("Ratio of rates", Ratio(counts), p / other_p),
        ):
            weights = chance * ~np.isnan(gap.value)
            found[name].append((weights * _holds(gap, truth)).sum() / weights.sum())
    return found


def probability_coverage(n: int, rates: tuple[float, ...], sharpness: float, runs: int) -> dict:
    """Groups are drawn from their probabilities. A low `sharpness` makes those near 0 or 1."""
    rng, config = np.random.default_rng(n), _config(is_mixed=True, controls=())
    sums, prices = [], []
    for _ in range(runs):
        chances = rng.dirichlet(sharpness * np.array([0.7, 0.15, 0.15]), n)
        group = (rng.random((n, 1)) > chances.cumsum(1)[:, :2]).sum(1)
        frame = pd.DataFrame(chances, columns=[f"probabilities:race:{name}" for name in GROUPS])
        frame = frame.assign(day=pd.Timestamp(0), approved=rng.random(n) < np.array(rates)[group])
        sums += list(daily_sums(config, Rows(frame)).sums["race"])
        # Prices exist for approved loans only, and approval depends on the group.
        priced = Rows(frame.assign(**{"measures:price": rng.normal(5 + (group == 1))}))
        prices.append(
            summarise(config, priced, {"race": "a"}).attributes["race"].sums["mean_price"]
        )
    counts = ProbabilityMoments(np.array(sums)).counts(1, 0)
    truths = {
        "difference": (Difference(counts), rates[1] - rates[0]),
        "ratio": (Ratio(counts), rates[1] / rates[0]),
        "denial ratio": (Ratio(counts.misses()), (1 - rates[1]) / (1 - rates[0])),
    }
    moments = {"mean_price": ProbabilityMoments(np.array(prices))}
    stats = WindowStats(Attribute("race", GROUPS, 0, {}), moments)
    truths["price difference"] = Registry(config)["price_difference"].estimate(stats, 1, 0), 1
    return {
        name: _holds(gap, truth)[gap.has_enough].mean()
        for name, (gap, truth) in truths.items()
        if gap.has_enough.mean() > 0.5  # otherwise the status is mostly `too_few`
    }


def row_coverage(n: int, share: float, months: int, runs: int) -> dict[str, float]:
    """`months` spans of `n` rows are fitted apart and pooled. Group b has `share` of the rows."""
    rng, config = np.random.default_rng(n + months), _config(is_mixed=False)
    spans = [Span(day, day) for day in map(date.fromordinal, range(1, runs * months + 1))]
    summaries = {
        span: summarise(config, _applicants(n, share, rng), {"race": "a"}) for span in spans
    }
    runs_spans = [tuple(spans[at : at + months]) for at in range(0, len(spans), months)]
    windows = [Window(0, 1, each, each) for each in runs_spans]
    tally = CumulativeMoments(Moments(np.full((1, 4, len(GROUPS)), n * months * share)))
    attribute = Attribute("race", GROUPS, 0, {"approval_rate": tally})
    daily, registry = (
        DailyCounts(DayIndex(np.arange(1)), np.ones(1), np.zeros(1), [attribute]),
        Registry(config),
    )
    (stats,) = MetricInputs(registry, daily, summaries).over(windows)
    truths = {
        "adjusted_denial_odds_ratio": 1.8,
        "price_difference": 0.2 + 0.5 * 0.4,
        "adjusted_price_difference": 0.2,
    }
    return {
        name: _holds(registry[name].estimate(stats, 1, 0), truth).mean()
        for name, truth in truths.items()
    }


def _applicants(n: int, share: float, rng: np.random.Generator) -> Rows:
    group = rng.permutation(np.repeat([1, 2, 0], [round(n * share), n // 5, n])[:n])
    is_b = group == 1
    score, debt = rng.normal(size=n) - 0.4 * is_b, rng.normal(size=n)
    is_denied = rng.random(n) < expit(-1.5 - debt + np.log(1.8) * is_b)
    columns = {
        "approved": ~is_denied,
        "measures:price": 6 - 0.5 * score + 0.2 * is_b + rng.normal(size=n) * (0.5 + 0.2 * is_b),
        "groups:race": pd.Categorical.from_codes(group, GROUPS),
        "controls:score": score,
        "controls:debt": debt,
    }
    return Rows(pd.DataFrame(columns))


def _config(is_mixed: bool, controls: tuple[str, ...] = ("score", "debt")):
    race = {"probabilities": {name: f"p_{name}" for name in GROUPS}} if is_mixed else {}
    table = {
        "name": "benchmark",
        "source": {"path": "none.csv"},
        "columns": {"features": ["score"], "controls": list(controls), "price": "apr"},
        "decision": {"column": "status", "approved": [1], "denied": [0]},
        "sensitive": {"race": {"reference": "a", **race}},
    }
    return parse_config(table, Path())


def _likely(n: int, p: float) -> np.ndarray:
    return np.arange(binom.ppf(1e-7, n, p), binom.isf(1e-7, n, p) + 1)


def _holds(gap: Estimate, truth: float) -> np.ndarray:
    low, high = gap.interval()
    return (low <= truth) & (truth <= high)


def _lines() -> Iterator[tuple[str, list[float]]]:
    yield from exact_coverage().items()
    rates = [(0.75, 0.55, 0.7), (0.97, 0.9, 0.95), (0.1, 0.04, 0.3)]
    mixed = [probability_coverage(*case, 600) for case in product((1000, 8000), rates, (0.3, 2))]
    for name in mixed[0]:
        yield f"Probability columns: {name}", [each[name] for each in mixed if name in each]
    cases = [(300, 0.15, 1, 1000), (3000, 0.02, 1, 1000), (2000, 0.2, 1, 1000)]
    fitted = [
        row_coverage(*case) for case in (*cases, (2000, 0.002, 12, 400), (2000, 0.2, 12, 400))
    ]
    for name in fitted[0]:
        yield name.replace("_", " ").capitalize(), [each[name] for each in fitted]


def main() -> None:
    print_table(
        ["Interval", "Cases", "Mean coverage", "Worst"],
        ([name, len(each), f"{np.mean(each):.1%}", f"{min(each):.1%}"] for name, each in _lines()),
    )


if __name__ == "__main__":
    main()

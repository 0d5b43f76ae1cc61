"""Results within business units, and gaps that adding the units together hides."""

import numpy as np
import pandas as pd

from fftree.metrics.estimators import odds_ratio_within
from fftree.metrics.inputs import MetricInputs
from fftree.metrics.table import metric_table
from fftree.metrics.threshold_test import REVIEW, STATUSES, ThresholdTest, bonferroni_z
from fftree.metrics.window_stats import WindowStats, count_comparisons
from fftree.metrics.windows import Window
from fftree.results.measurement import POOLING, SEGMENTS
from fftree.stats.estimates import Counts, odds_ratio


def segment_table(inputs: MetricInputs, window: Window, period: str) -> pd.DataFrame:
    """The metrics of each segment."""
    columns = inputs.segment_names if window.blocks else ()
    by_column = {column: inputs.in_segments(window, column) for column in columns}
    # Every segment is one more chance of a gap by luck.
    counted = sum(count_comparisons(each, least=0).sum() for each in by_column.values())
    comparisons, tables = np.full(1, max(counted, 1.0)), []
    for column, each in by_column.items():
        names = inputs.segment_names[column]
        table = metric_table(inputs.registry, each, names, comparisons=comparisons)
        tables.append(table.assign(segment_column=column, segment=table["period"], period=period))
    return SEGMENTS.joined(tables)


def pooling_table(inputs: MetricInputs, stats: list[WindowStats]) -> pd.DataFrame:
    """Pooled against within-segment denial odds. `stats` are of one window."""
    metric, tables = inputs.registry.disparities["within_segment_denial_odds_ratio"], []
    z_critical = bonferroni_z(count_comparisons(stats), inputs.registry)
    for each in stats:
        attribute = each.attribute
        groups = np.flatnonzero(each.decided.rows(attribute.every_group)[0] >= 0.5)
        groups = groups[groups != attribute.reference]
        pair = metric.pair(each, groups, np.full_like(groups, attribute.reference))
        denials = pair.counts.misses()
        one_stratum = Counts(*(part[..., None] for part in denials))
        pooled = ThresholdTest(
            metric, odds_ratio(one_stratum, np.minimum(denials.n, denials.other_n))
        )
        for column in inputs.segment_names:
            within = ThresholdTest(metric, odds_ratio_within(pair, column))
            status = within.status(z_critical)[0]
            numbers = {
                f"{name}{end}": np.where(np.isfinite(values[0]), values[0], np.nan)
                for name, test in (("pooled", pooled), ("within", within))
                for end, values in zip(
                    ("", "_low", "_high"), (test.value, *test.estimate.interval()), strict=True
                )
            }
            table = pd.DataFrame(numbers).assign(
                segment_column=column,
                attribute=attribute.name,
                group=np.array(attribute.groups)[groups],
                reference=attribute.groups[attribute.reference],
                n=np.rint(pair.rows[0]).astype(np.int64),
                reference_n=np.rint(pair.moments.rows(pair.other)[0]).astype(np.int64),
                threshold=metric.threshold,
                status=np.array(list(STATUSES))[status],
                is_hidden=(status == REVIEW)
                & (pooled.status(z_critical)[0] != REVIEW)
                & (numbers["pooled"] < numbers["within_low"]),
            )
            tables.append(table)
    return POOLING.joined(tables)

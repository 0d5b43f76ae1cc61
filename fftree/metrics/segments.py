"""Results within business units, and gaps that adding the units together hides."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fftree.metrics.inputs import MetricInputs
from fftree.metrics.registry import STATUSES
from fftree.metrics.table import metric_table
from fftree.metrics.threshold_test import REVIEW, ThresholdTest, review_bar
from fftree.metrics.window_stats import WindowStats, count_comparisons
from fftree.results.measurement import METRIC_COLUMNS, POOLING_COLUMNS
from fftree.stats.estimates import Counts, odds_ratio

_WITHIN = "within_segment_denial_odds_ratio"


def segment_table(
    record: MetricInputs, evidence: list[WindowStats], period: str, is_partial: bool
) -> pd.DataFrame:
    """The decision metrics of each segment. `evidence` is of one span."""
    by_column = {
        column: [_by_segment(each, column) for each in evidence] for column in evidence[0].segments
    }
    # Every segment is one more chance of a gap by luck.
    comparisons = sum(count_comparisons(each, least=0).sum() for each in by_column.values())
    tables = []
    for column, each in by_column.items():
        names = record.segment_names[column]
        table = metric_table(record.config, each, names, [is_partial] * len(names), comparisons)
        tables.append(table.assign(segment_column=column, segment=table["period"], period=period))
    columns = ["segment_column", "segment", *METRIC_COLUMNS]
    return (
        pd.concat(tables, ignore_index=True)[columns] if tables else pd.DataFrame(columns=columns)
    )


def pooling_table(record: MetricInputs, evidence: list[WindowStats]) -> pd.DataFrame:
    """Pooled against within-segment denial odds. `evidence` is of one span."""
    bar = review_bar(count_comparisons(evidence), record.config)
    limits, tables = record.config.thresholds, []
    for each in evidence:
        attribute, moments = each.attribute, each.rates["approval_rate"]
        groups = np.flatnonzero(moments.rows(np.arange(len(attribute.groups)))[0] >= 0.5)
        groups = groups[groups != attribute.reference]
        references = np.full_like(groups, attribute.reference)
        counts = moments.counts(groups, references).misses()
        one_stratum = Counts(*(part[..., None] for part in counts))
        pooled = ThresholdTest(
            _WITHIN, odds_ratio(one_stratum, np.minimum(counts.n, counts.other_n)), limits
        )
        for column in each.segments:
            within = ThresholdTest(_WITHIN, each.within(column, groups, references), limits)
            status = within.status(bar)[0]
            numbers = {
                f"{name}{end}": np.where(np.isfinite(values[0]), values[0], np.nan)
                for name, judged in (("pooled", pooled), ("within", within))
                for end, values in zip(
                    ("", "_low", "_high"), (judged.value, *judged.gap.interval()), strict=True
                )
            }
            table = pd.DataFrame(numbers).assign(
                segment_column=column,
                attribute=attribute.name,
                group=np.array(attribute.groups)[groups],
                reference=attribute.groups[attribute.reference],
                n=np.rint(moments.rows(groups)[0]).astype(np.int64),
                reference_n=np.rint(moments.rows(references)[0]).astype(np.int64),
                threshold=limits.within_segment_denial_odds_ratio,
                status=np.array(list(STATUSES))[status],
                is_hidden=(status == REVIEW)
                & (pooled.status(bar)[0] != REVIEW)
                & (numbers["pooled"] < numbers["within_low"]),
            )
            tables.append(table[list(POOLING_COLUMNS)])
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=POOLING_COLUMNS)


def _by_segment(evidence: WindowStats, column: str) -> WindowStats:
    """The segments take the place of spans."""
    moments = evidence.segments[column]
    rates = {"approval_rate": moments.with_sums(moments.sums[0])}
    return replace(evidence, rates=rates, fits={}, segments={})

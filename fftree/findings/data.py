"""Every `data` finding that the decisions themselves show."""

from collections.abc import Iterable

from fftree.config import MonitorConfig
from fftree.findings import feed
from fftree.findings.columns import attribute_findings, column_findings
from fftree.findings.finding import Finding
from fftree.findings.profile import ColumnHistory
from fftree.metrics.daily import DailyCounts


def data_findings(
    config: MonitorConfig,
    daily: DailyCounts,
    columns: Iterable[ColumnHistory] = (),
    is_whole: bool = True,
) -> list[Finding]:
    """Without `is_whole` a filter chose the rows, and may leave days empty with nothing amiss."""
    index, volume, found = daily.index, daily.decided + daily.ignored, list[Finding]()
    if is_whole:
        found += [*feed.missing_days(index, volume), *feed.volume_jumps(index, volume)]
    for attribute in daily.attributes:
        if not config.sensitive[attribute.name].intersection:
            found += attribute_findings(index, attribute)
    for column in columns:
        if column.name in config.columns.optional and (column.empty == column.rows).all():
            continue
        # One lender's file rightly has one value in a column of lenders.
        should_vary = is_whole and column.name not in config.columns.segments
        found += column_findings(index, column, should_vary)
    return found

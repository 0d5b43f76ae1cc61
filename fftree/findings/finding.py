"""A finding as the data alone gives it, before the ledger adds its history."""

import math
from dataclasses import dataclass
from datetime import date
from typing import Literal

Subject = tuple[str, ...]  # track and attribute; then the group, or the segment and its column

# The `metric` of a `data` finding, and its label. Their order settles ties within an event.
DATA_CHECKS = {
    "stale_feed": "Stale feed",
    "set_aside": "Snapshot set aside",
    "omitted_rows": "Rows left out of an extract",
    "missing_days": "Missing days",
    "volume": "Jump in volume",
    "approval_share": "Jump in the approval rate",
    "unknown_share": "Growing Unknown share",
    "null_rate": "Empty values",
    "constant_column": "Constant column",
    "new_category": "New category",
    "vanished_category": "Vanished category",
    "group_share": "Jump in a group's share",
}

# The fields that only a replay gives. The ledger does not keep them.
UNSTORED = (
    *("parts", "since_basis", "measured_first", "measured_last", "reference_n", "p_value"),
    *("mean", "reference_mean", "baseline_mean", "baseline_reference_mean"),
)


@dataclass(frozen=True)
class Finding:
    """Fields are those of findings.csv, with these beside them.

    `track` says which findings of a group could be the same episode. `severity` is the gap in
    `severity_metric`, turned so that more is worse. `sure_severity` is the least that it can be,
    less a step too small to matter: an acknowledgement lapses when that passes its own severity.
    `parts` are the subjects of the signals that a `data` finding joins, the earliest first.
    """

    kind: Literal["level", "change", "rule", "data"]
    track: str
    attribute: str
    group: str
    metric: str
    first_seen: date
    since: date
    summary: str
    resolved_on: date | None = None
    resolution: str = ""
    segment_column: str = ""
    segment: str = ""
    reference: str = ""
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    threshold: float = math.nan
    baseline_value: float = math.nan
    baseline_first: date | None = None
    baseline_last: date | None = None
    n: float = math.nan
    affected: float = math.nan
    until: date | None = None
    severity_metric: str = ""
    severity: float = math.nan
    sure_severity: float = math.nan
    parts: tuple[Subject, ...] = ()
    since_basis: Literal["step", "window", ""] = ""
    measured_first: date | None = None
    measured_last: date | None = None
    mean: float = math.nan
    reference_mean: float = math.nan
    baseline_mean: float = math.nan
    baseline_reference_mean: float = math.nan
    reference_n: float = math.nan
    p_value: float = math.nan

    @property
    def subject(self) -> Subject:
        """A segment's finding stays the same while more rows show which group it hurts most."""
        whom = (self.segment_column, self.segment) if self.segment_column else (self.group,)
        return self.track, self.attribute, *whom

    @property
    def subjects(self) -> tuple[Subject, ...]:
        return self.parts or (self.subject,)


def data_finding(
    check: str,
    first_seen: date,
    since: date,
    summary: str,
    *,
    attribute: str = "",
    group: str = "",
    resolved_on: date | None = None,
    resolution: str = "",
) -> Finding:
    resolution = resolution if resolved_on else ""
    return Finding(
        "data", check, attribute, group, check, first_seen, since, summary, resolved_on, resolution
    )

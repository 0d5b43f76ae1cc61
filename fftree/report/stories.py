"""Findings as the first screen tells them: one story for each group, the worst first."""

from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from fftree.report.charts import Row
from fftree.report.comparisons import Key, rows_of


@dataclass(frozen=True)
class Story:
    """A group's open findings. A change leads, since it is the news."""

    findings: list[Row]

    @property
    def lead(self) -> Row:
        return self.findings[0]

    @property
    def key(self) -> Key:
        return self.lead.attribute, self.lead.group

    @property
    def is_new(self) -> bool:
        return any(finding.is_new for finding in self.findings)

    @property
    def is_acknowledged(self) -> bool:
        return all(finding.is_acknowledged for finding in self.findings)


@dataclass(frozen=True)
class Findings:
    stories: list[Story]
    data: list[Row]  # open findings about the data
    resolved: list[Row]  # the newest first
    new: int
    newly_resolved: int

    def of(self, key: Key) -> list[Row]:
        return next((story.findings for story in self.stories if story.key == key), [])

    @property
    def open(self) -> list[Row]:
        return [finding for story in self.stories for finding in story.findings] + self.data


def tell(
    findings: pd.DataFrame,
    causes: pd.DataFrame,
    open_before: Collection[str] | None,
) -> Findings:
    """`open_before` is what the last report listed as open; None where nothing can be new.

    A finding that was recorded without being published is still news to the reader.
    """
    is_open = findings["state"] == "open"
    was_open = findings["id"].isin(list(open_before or ()))
    table = findings.assign(
        is_new=is_open & (findings["is_new"].astype(bool) | ~was_open) & (open_before is not None),
        is_acknowledged=(findings["acknowledged_by"] != "") & (findings["lapsed_on"] == ""),
        why=findings["id"].map(dict(zip(causes["id"], causes["sentence"], strict=True))).fillna(""),
    )
    # The table has the weightiest first. What somebody has seen already can wait.
    worst_first = sorted(rows_of(table[is_open]), key=lambda row: row.is_acknowledged)
    stories: dict[Key, Story] = {}
    for row in (row for row in worst_first if row.kind != "data"):
        stories.setdefault((row.attribute, row.group), Story([])).findings.append(row)
    return Findings(
        list(stories.values()),
        [row for row in worst_first if row.kind == "data"],
        rows_of(table[~is_open].sort_values("resolved_on", ascending=False)),
        int(table["is_new"].sum()),
        int((was_open & ~is_open).sum()),
    )

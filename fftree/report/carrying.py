"""Puts the last report's figures in place of tonight's, for the cells that wait.

A row that is carried over has the date of the report that first gave it in `waiting_since`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from fftree.metrics.registry import Registry
from fftree.metrics.threshold_test import STATUSES
from fftree.report.cells import TRAILING, Ids, cell_of, ids, open_gaps
from fftree.results.analysis import Analysis
from fftree.results.book import Scores
from fftree.results.explanation import Comparison, Explanation
from fftree.results.measurement import FINDINGS, Measurement
from fftree.results.schema import COUNTS, FIGURES

# By name, tables as they were published, each with a column `subject`: see `Carrier.table`.
Stated = Mapping[str, pd.DataFrame]
FindingCells = Mapping[str, np.uint64]  # by its id, the cell that a finding waits with

# With other values of these, a finding's figures would answer another question.
_FINDING = ["id", "metric", "measured_first", "baseline_first"]
_FINDING_FIGURES = [
    *FINDINGS.columns(*FIGURES, *COUNTS),
    *("summary", "measured_last", "is_withheld", "is_rounded", "decimals", "waiting_since"),
]
_NO_CELL = np.uint64(0)


class News(NamedTuple):
    """The cells whose stated figures would mislead."""

    reviewed: Ids  # a result has entered or left `review`
    outdated: Ids  # the group's overall status or a finding is another, or a figure is far off


def news(shown: Measurement, registry: Registry, stated: Stated) -> News:
    reviewed, outdated = [], []
    rank = {status: at for at, status in enumerate(STATUSES)}
    for name, period in (("metrics", None), ("trailing", TRAILING), ("segments", TRAILING)):
        now = getattr(shown, name).reset_index(drop=True)
        cells = ids(cell_of(now, registry, period))
        then = stated[name].set_index("subject").reindex(_subjects(now, cells, ["metric"]))
        then = then.reset_index(drop=True)
        reviewed.append(cells[(now["status"] == "review") != (then["status"] == "review")])
        outdated.append(cells[(now["value"] < then["low"]) | (now["value"] > then["high"])])
        if name == "trailing":
            ranks = pd.DataFrame({"now": now["status"].map(rank), "then": then["status"].map(rank)})
            worst = ranks.groupby(cells).transform("min")
            # The page gives a reference group no overall status short of `review`.
            is_compared = now["group"] != now["reference"]
            outdated.append(cells[is_compared & (worst["now"] != worst["then"])])
    gaps = shown.findings[open_gaps(shown.findings)]
    cells = ids(cell_of(gaps, registry))
    outdated.append(
        cells[~np.isin(_subjects(gaps, cells, _FINDING), stated["findings"]["subject"])]
    )
    return News(np.concatenate(reviewed), np.concatenate(outdated))


@dataclass(frozen=True)
class Carrier:
    registry: Registry
    stated: Stated
    waiting: "pd.Series[str]"  # by the id of each cell that waits, the date of its figures
    restated: dict[str, pd.DataFrame] = field(default_factory=dict)  # the next night's `stated`

    def analysis(self, shown: Analysis) -> Analysis:
        findings, drift, explanation = shown.measurement.findings, shown.drift, shown.explanation
        newest = shown.measurement.period.first.isoformat()
        cells = np.where(open_gaps(findings), self._cells(findings), _NO_CELL)
        of_findings = dict(zip(findings["id"], cells, strict=True))
        if drift:
            keys = ["kind", "column"]
            drift = replace(
                drift,
                table=self._of_groups("drift", drift.table, newest, *keys, "status"),
                shares=self._of_groups("drift_shares", drift.shares, newest, *keys),
            )
        return replace(
            shown,
            measurement=self._measurement(shown.measurement, of_findings),
            explanation=explanation and self._explanation(explanation, newest, of_findings),
            drift=drift,
        )

    def table(self, name: str, table: pd.DataFrame, cells: Ids, *keys: str) -> pd.DataFrame:
        """The rows with one cell and `keys` are one subject, and are carried over together."""
        subjects = _subjects(table, cells, list(keys))
        table = table.assign(subject=subjects).reset_index(drop=True)
        then, dates = self.stated.get(name, table[:0]), self.waiting.reindex(cells).to_numpy()
        is_stated = np.isin(subjects, then["subject"])
        is_carried = pd.notna(dates) & is_stated
        if is_carried.any():
            firsts = table[["subject"]].assign(place=table.index, waiting_since=dates)[is_carried]
            earlier = then.drop(columns="waiting_since").merge(firsts.drop_duplicates("subject"))
            parts = [table[~is_carried], earlier.set_index("place")]
            table = pd.concat(parts).sort_index(kind="stable", ignore_index=True)
            # A withheld row reads the same whoever is behind it.
            table["waiting_since"] = table["waiting_since"].mask(table["is_withheld"], "")
        # A subject that is new in a waiting cell is not of the cell's date, so it is never carried.
        self.restated[name] = table[~table["subject"].isin(subjects[pd.notna(dates) & ~is_stated])]
        return table.drop(columns="subject")

    def _measurement(self, given: Measurement, of_findings: FindingCells) -> Measurement:
        findings = given.findings.reset_index(drop=True)
        own = findings[[*_FINDING, *_FINDING_FIGURES]]
        figures = self.table("findings", own, _cells_of(findings, of_findings), *_FINDING)
        pooled = ["segment_column", "status", "is_hidden"]
        return replace(
            given,
            metrics=self._metrics("metrics", given.metrics, None),
            trailing=self._metrics("trailing", given.trailing, TRAILING),
            segments=self._metrics("segments", given.segments, TRAILING),
            pooling=self._of_groups("pooling", given.pooling, TRAILING, *pooled),
            findings=findings.assign(**{name: figures[name] for name in _FINDING_FIGURES}),
            finding_segments=self._metrics(
                "finding_segments", given.finding_segments, TRAILING, "id", "period"
            ),
            segment_trends=self._of_findings("segment_trends", given.segment_trends, of_findings),
            scores=given.scores and self._scores(given.scores),
        )

    def _scores(self, given: Scores) -> Scores:
        def of_loans(name: str, table: pd.DataFrame) -> pd.DataFrame:
            cells = cell_of(table, self.registry).assign(awaits_outcomes=True)
            return self.table(name, table, ids(cells))

        calibration = of_loans("calibration", given.calibration)
        return Scores(
            self._of_groups("cutoffs", given.cutoffs, TRAILING),
            of_loans("performance", given.performance),
            # Bands are quantiles, so an earlier report's may have no column tonight.
            calibration[calibration["band"].isin(given.calibration["band"])],
        )

    def _explanation(
        self, given: Explanation, newest: str, of_findings: FindingCells
    ) -> Explanation:
        if tried := given.carried_over:
            tried = replace(tried, groups=self._of_groups("carried_over", tried.groups, newest))
        return replace(
            given,
            carried_over=tried,
            causes=self._of_groups("causes", given.causes, None),
            finding_causes=self._of_findings("finding_causes", given.finding_causes, of_findings),
            comparison=given.comparison and self._comparison(given.comparison, newest),
            standing=self._of_groups("standing", given.standing, TRAILING, "basis"),
            finding_comparisons={
                finding: self._finding_comparison(own, finding, of_findings[finding])
                for finding, own in given.finding_comparisons.items()
            },
        )

    def _comparison(self, given: Comparison, newest: str) -> Comparison:
        gaps = self._of_groups("gaps", given.gaps, newest)
        waterfall = self._of_groups("waterfall", given.waterfall, newest)
        return replace(given, gaps=gaps, waterfall=waterfall)

    def _finding_comparison(self, given: Comparison, finding: str, cell: np.uint64) -> Comparison:
        if cell == _NO_CELL:
            return given
        gaps, waterfall = (
            self.table(f"{name}_{finding}", table, np.full(len(table), cell, np.uint64))
            for name, table in (("gaps", given.gaps), ("waterfall", given.waterfall))
        )
        return replace(given, gaps=gaps, waterfall=waterfall)

    def _metrics(
        self, name: str, now: pd.DataFrame, period: str | None, *keys: str
    ) -> pd.DataFrame:
        """A pass never waits to be withdrawn."""
        now = now.reset_index(drop=True)
        table = self._of_groups(name, now, period, "metric", *keys)
        columns = ["status", "reason"]
        table[columns] = table[columns].mask(table["status"] == "ok", now[columns], axis=0)
        self.restated[name] = self.restated[name].assign(**{each: table[each] for each in columns})
        return table

    def _of_groups(
        self, name: str, table: pd.DataFrame, period: str | None, *keys: str
    ) -> pd.DataFrame:
        return self.table(name, table, self._cells(table, period), *keys)

    def _of_findings(self, name: str, table: pd.DataFrame, cells: FindingCells) -> pd.DataFrame:
        return self.table(name, table, _cells_of(table, cells), "id")

    def _cells(self, table: pd.DataFrame, period: str | None = TRAILING) -> Ids:
        return ids(cell_of(table, self.registry, period))


def _subjects(table: pd.DataFrame, cells: Ids, keys: list[str]) -> Ids:
    return ids(table[keys].assign(cell=cells))


def _cells_of(table: pd.DataFrame, cells: FindingCells) -> Ids:
    return np.array([cells[finding] for finding in table["id"]], np.uint64)

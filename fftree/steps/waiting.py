"""Figures wait until 11 applications have changed, so that two nights do not differ by a few.

Rounding cannot see to this: whichever figures one late applicant tips over show that person's
groups and decision. News never waits: a change in the verdict, a finding or what needs review.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Self

import pandas as pd

from fftree.periods import Span, period_of
from fftree.privacy import FIGURES_FROM, SMALL_CELL
from fftree.report.site import LATEST, MANIFEST, IndexEntry, Site
from fftree.results.analysis import Analysis
from fftree.steps.context import RunContext
from fftree.warehouse.changes import changed_applications

_KEY = ["period", "attribute", "group", "metric"]
_FIGURES = ["n", "value", "low", "high", "threshold", "p_value"]
_NEWS = ["id", "state", "acknowledged_at", "lapsed_on"]
_SAME = ("configuration", "versions", "failed_steps")

Tables = Mapping[str, pd.DataFrame]
Origin = dict[str, Any]  # the `known_at` and `as_of` of the run that made a period's rows


@dataclass(frozen=True)
class LastReport:
    context: RunContext  # tonight's
    entry: IndexEntry
    manifest: dict[str, Any]
    tables: Tables

    @classmethod
    def before(cls, context: RunContext, record: Mapping[str, Any]) -> Self | None:
        """None where tonight's report, with the manifest `record`, does not follow on from it."""
        site = Site(context.config)
        folder, entry = site.folder / LATEST, site.latest()
        if entry is None or not context.scope.records:
            return None
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            names = {"metrics", "findings"} | {each.stem for each in folder.glob("causes.parquet")}
            tables = {name: pd.read_parquet(folder / f"{name}.parquet") for name in names}
            is_same = "waiting" in manifest and all(manifest[key] == record[key] for key in _SAME)
        except (OSError, ValueError, KeyError):
            return None
        return cls(context, entry, manifest, tables) if is_same else None

    def stands(self, shown: Analysis, record: Mapping[str, Any]) -> bool:
        """Whether only a few applications have changed in all, and there is no news."""
        then, findings = self.manifest, shown.measurement.findings
        verdict = shown.measurement.verdict
        grown = sum(record["rows"][fate] - then["rows"][fate] for fate in ("decided", "ignored"))
        return (
            abs(grown) < SMALL_CELL
            and (self.entry.label, self.entry.headline) == (verdict.label, verdict.headline)
            and _rows(findings, _NEWS) == _rows(self.tables["findings"], _NEWS)
            and not self._compared(shown)["is_news"].any()
            and self._is_few(Span(date.min, date.max), then["known_at"])
        )

    def waiting(self, shown: Analysis) -> dict[str, Origin]:
        """The earlier periods whose figures only a few applications would move."""
        periods = self._compared(shown).groupby("period").any()
        # The newest period must agree with the rest of the page, and one that has ended say so.
        is_earlier = periods.index < str(shown.measurement.period.first)
        is_earlier &= ~periods["has_ended"].to_numpy()
        last_night = {key: self.manifest[key] for key in ("known_at", "as_of")}
        origins = {
            first: self.manifest["waiting"].get(first, last_night)
            for first in periods.index[is_earlier & periods["has_moved"] & ~periods["is_news"]]
        }
        kind = self.context.config.period
        return {
            first: origin
            for first, origin in origins.items()
            if self._is_few(period_of(date.fromisoformat(first), kind), origin["known_at"])
        }

    def _compared(self, shown: Analysis) -> pd.DataFrame:
        then, now = self.tables["metrics"], shown.measurement.metrics
        both = now.merge(then, how="left", on=_KEY, suffixes=("", "_then"))
        is_news = (both["status"] == "review") != (both["status_then"] == "review")
        # Loans that mature move a count by more than the applications that changed.
        people = both[["n", "n_then"]].fillna(FIGURES_FROM).clip(lower=FIGURES_FROM)
        is_news |= (people["n"] - people["n_then"]).abs() >= SMALL_CELL
        moves = [
            (both[name] != both[f"{name}_then"]) & both[[name, f"{name}_then"]].notna().any(axis=1)
            for name in _FIGURES
        ]
        has_moved = pd.concat(moves, axis=1).any(axis=1)
        has_ended = both["is_partial_then"].eq(True) & ~both["is_partial"]
        return both[["period"]].assign(is_news=is_news, has_moved=has_moved, has_ended=has_ended)

    def _is_few(self, span: Span, known_at: int) -> bool:
        warehouse, now = self.context.warehouse, self.context.scope.known_at
        return (
            known_at < now and 0 < changed_applications(warehouse, span, known_at, now) < SMALL_CELL
        )


def carried_over(shown: Analysis, earlier: Tables, periods: Collection[str]) -> Analysis:
    """With the rows of some periods, in the metrics and the causes, taken from `earlier`."""
    if not periods:
        return shown

    def spliced(name: str, table: pd.DataFrame) -> pd.DataFrame:
        kept = earlier[name][earlier[name]["period"].isin(list(periods))]
        parts = [table[~table["period"].isin(list(periods))], kept]
        return pd.concat(parts).sort_values("period", kind="stable", ignore_index=True)

    measurement, explanation = shown.measurement, shown.explanation
    if explanation:
        explanation = replace(explanation, causes=spliced("causes", explanation.causes))
    measurement = replace(measurement, metrics=spliced("metrics", measurement.metrics))
    return replace(shown, measurement=measurement, explanation=explanation)


def _rows(table: pd.DataFrame, columns: list[str]) -> set[tuple[Any, ...]]:
    return set(table[columns].itertuples(index=False, name=None))

"""Withholding in tables of metrics, and what it means for figures that span several periods."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fftree.config import MonitorConfig
from fftree.config.data import CROSS, UNKNOWN
from fftree.metrics.definition import GapMetric, GroupMean, Restatement
from fftree.metrics.registry import APPROVAL, Registry
from fftree.periods import Span, period_of
from fftree.report.cell_suppression import has_small, is_small, lines_by, rounded_counts, suppress
from fftree.results.measurement import METRICS
from fftree.results.schema import COUNTS, FIGURE
from fftree.stats.arrays import Flags, Floats

# Among fewer people than this, a rate in whole percent still tells one person from the next.
ROUNDING_HIDES_FROM = 100


class MetricCells:
    """The metrics of each period as they may be published."""

    def __init__(self, metrics: pd.DataFrame, registry: Registry, unfinished: Span | None):
        self.registry, self._kind = registry, registry.config.period
        self._people = metrics[["period", "attribute", "group", "metric", "n"]]
        # Were these shown, one night's report less the last one's would tell of a few people.
        is_waiting = (
            (metrics["period"] == (unfinished.first.isoformat() if unfinished else ""))
            & (metrics["status"] == "too_few")
            & (metrics["n"] > 0)
        ).to_numpy()
        withheld = self.find_withheld(metrics, ["period"], is_waiting)
        self.metrics = self.blanked(metrics, withheld)
        self._hidden = self._people[withheld & (metrics["n"] > 0).to_numpy()]
        of_decisions = [name for name, metric in registry.items() if metric.mean is APPROVAL]
        decided = self._hidden[self._hidden["metric"].isin(of_decisions)]
        self._hidden_decided = decided.drop_duplicates(["period", "attribute", "group"])

    def find_withheld(
        self,
        table: pd.DataFrame,
        within: Sequence[str],
        must: Flags,
        summed_over: str | None = None,
    ) -> Flags:
        """The rows to withhold from a table of metrics: `must`, small cells and their complements.

        Groups add up to a total for each value of the columns `within`. Each group also adds up
        over the column `summed_over`, if there is one.
        """
        if table.empty:
            return must
        cell = lines_by(table, *within, "attribute", "group")
        codes, names = pd.factorize(table["metric"])
        is_review = np.bincount(cell, (table["status"] == "review").to_numpy()) > 0
        withheld = must | has_small(self.people_behind(table))
        hidden_decided = np.zeros(cell.max() + 1, bool)
        means = [self.registry[name].mean for name in names]
        # Decisions come first, since a group withheld there is withheld in every other metric too.
        for mean in dict.fromkeys([APPROVAL, *means]):
            is_plain = (names == mean.name)[codes]
            plain, plain_cell = table[is_plain], cell[is_plain]
            seeds = must[is_plain] | is_small(plain["n"]) | hidden_decided[plain_cell]
            hidden = self._complemented(
                plain, mean, seeds, is_review[plain_cell], within, summed_over
            )
            # A comparison with a withheld reference would give the reference's rate away.
            attribute = lines_by(plain, *within, "attribute")
            is_reference = (plain["group"] == plain["reference"]).to_numpy()
            hidden_cells, lost_reference = np.zeros((2, len(hidden_decided)), bool)
            hidden_cells[plain_cell] = hidden
            lost_reference[plain_cell] = np.isin(attribute, attribute[hidden & is_reference])
            is_behind = np.array([each is mean for each in means])[codes]
            withheld |= is_behind & (hidden_cells[cell] | (~is_plain & lost_reference[cell]))
            if mean is APPROVAL:
                hidden_decided = hidden_cells
                withheld |= hidden_decided[cell]
        return withheld

    def _complemented(
        self,
        plain: pd.DataFrame,
        mean: GroupMean,
        seeds: Flags,
        is_review: Flags,
        within: Sequence[str],
        summed_over: str | None,
    ) -> Flags:
        """Among the rows of one mean: `seeds`, and the cells that must go with them."""
        config = self.registry.config
        is_crossed = _is_crossed(plain, config)
        # What a reader would miss least goes first.
        cost = (plain["group"] != UNKNOWN).to_numpy() + 2 * is_review
        cost = cost + 4 * (plain["group"] == plain["reference"]).to_numpy() + 8 * ~is_crossed
        crossings, exact, more = _crossings(plain, config, within, seeds)
        attribute = lines_by(plain, *within, "attribute")
        # In this order, a cell that one line needs most often serves the next as well.
        lines = [np.where(is_crossed, -1, attribute), *crossings, attribute]
        if summed_over:
            others = [column for column in within if column != summed_over]
            lines.append(lines_by(plain, *others, "attribute", "group"))
        return suppress(
            seeds | more,
            plain["n"],
            lines,
            rate=plain["value"] if mean.unit == "rate" else np.nan,
            cost=cost,
            tables=lines_by(plain, *within) if is_crossed.any() else None,
            exact=[*exact, attribute],
        )

    def people_behind(self, table: pd.DataFrame) -> Floats:
        """For each row of metrics, its group's people and, for a gap, its reference's."""
        references = table["reference_n"].where(self._is(GapMetric, table))
        return np.column_stack([table["n"], references]).astype(float)

    def blanked(self, table: pd.DataFrame, withheld: Flags) -> pd.DataFrame:
        # An implied threshold is worked out from the group's count or its reference's rate.
        threshold = table["threshold"].mask(withheld & self._is(Restatement, table))
        table = blank(table.assign(threshold=threshold), withheld, METRICS.columns(FIGURE, *COUNTS))
        # The reference's count stands in its own row, where it is withheld if need be.
        return table.drop(columns="reference_n")

    def coarsened(self, table: pd.DataFrame, rounded: Flags) -> pd.DataFrame:
        """Round the marked rows, so that nothing can be subtracted from them."""
        of_people = [name for name, metric in self.registry.items() if metric.unit == "people"]
        is_count = table["metric"].isin(of_people).to_numpy()
        changed = {
            name: np.where(rounded, rounded_counts(table[name]), table[name])
            for name in METRICS.columns(*COUNTS)
        }
        for name in (*METRICS.columns(FIGURE), "threshold"):
            rows = rounded & self._is(Restatement, table) if name == "threshold" else rounded
            values = table[name].to_numpy(float)
            counts = np.where(is_small(np.abs(values)), values.round(-1), rounded_counts(values))
            changed[name] = np.where(rows, np.where(is_count, counts, values.round(2)), values)
        return table.assign(**changed, is_rounded=rounded)

    def _is(self, kind: type, table: pd.DataFrame) -> Flags:
        names = [name for name, metric in self.registry.items() if isinstance(metric, kind)]
        return table["metric"].isin(names).to_numpy()

    def exposure(self, table: pd.DataFrame, spans: Span | Sequence[Span]) -> tuple[Flags, Flags]:
        """For rows that sum a group's periods over a span: (holds withheld cells, reveals one).

        Such a sum, less the periods that are shown, is the sum of those that are not.
        `spans` is one for all rows, or one for each.
        """
        keys = [name for name in ("attribute", "group", "metric") if name in table]
        hidden = self._hidden if "metric" in keys else self._hidden_decided
        if hidden.empty or table.empty:
            return np.zeros(len(table), bool), np.zeros(len(table), bool)
        each = [spans] if isinstance(spans, Span) else spans
        starts = {span: period_of(span.first, self._kind).first.toordinal() for span in set(each)}
        firsts = np.array([starts[span] for span in each])
        lasts = np.array([span.last.toordinal() for span in each])

        # With the groups' days laid end to end, a row's hidden cells are one slice.
        offsets = lines_by(pd.concat([hidden[keys], table[keys]]), *keys) * date.max.toordinal()
        codes, periods = pd.factorize(hidden["period"])
        days = np.array([date.fromisoformat(period).toordinal() for period in periods])
        places = offsets[: len(hidden)] + days[codes]
        order = np.argsort(places)
        begin = np.searchsorted(places[order], offsets[len(hidden) :] + firsts)
        end = np.searchsorted(places[order], offsets[len(hidden) :] + lasts, side="right")
        people = np.append(0, hidden["n"].to_numpy(float)[order].cumsum())
        return end > begin, (end - begin == 1) | is_small(people[end] - people[begin])

    def partial_period_cells(
        self, table: pd.DataFrame, spans: Sequence[Span]
    ) -> tuple[Flags, Flags]:
        """For rows of metrics over spans: (a group of its attribute has such a cell, its own has).

        A span may start within a period. Set against the periods, it then tells of the
        people on either side of the cut: a small cell, where those are few.
        """
        keys, own = ["attribute", "group", "metric"], np.zeros(len(table), bool)
        near = own.copy()
        for span in set(spans):
            is_span = np.array([each == span for each in spans])
            rows = table[is_span]
            first, last = (period_of(day, self._kind).first.isoformat() for day in span)
            periods = self._people[self._people["period"].between(first, last)]
            whole, later = (
                rows.join(each.groupby(keys)["n"].sum().rename("sum"), on=keys)["sum"].fillna(0)
                for each in (periods, periods[periods["period"] > first])
            )
            before, after = whole - rows["n"], rows["n"] - later
            is_cut = period_of(span.first, self._kind).first < span.first
            own[is_span] = is_cut & (before > 0) & (is_small(before) | is_small(after))
            near[is_span] = rows["attribute"].isin(rows["attribute"][own[is_span]])
        return near, own


def _is_crossed(table: pd.DataFrame, config: MonitorConfig) -> Flags:
    crossed = [name for name, attribute in config.sensitive.items() if attribute.intersection]
    return table["attribute"].isin(crossed).to_numpy()


def _crossings(
    plain: pd.DataFrame, config: MonitorConfig, within: Sequence[str], seeds: Flags
) -> tuple[list[NDArray[np.intp]], list[NDArray[np.intp]], Flags]:
    """Lines that join parents to their crossed groups, those that add up, and more to withhold.

    A parent less its crossed groups leaves those whose other attribute is unknown. Where that
    Unknown group is withheld, this would tell of it, so the smallest crossed group goes too.
    """
    lines, exact, more = [], [], np.zeros(len(plain), bool)
    people, is_unknown = plain["n"].to_numpy(float), (plain["group"] == UNKNOWN).to_numpy()
    for name, attribute in config.sensitive.items():
        for place, parent in enumerate(attribute.intersection):
            is_crossed, is_parent = ((plain["attribute"] == a).to_numpy() for a in (name, parent))
            parents = list(plain.loc[is_parent, "group"].unique())
            part = {g: _part(g, place, parents) for g in plain.loc[is_crossed, "group"].unique()}
            family = plain.assign(group=plain["group"].mask(is_crossed, plain["group"].map(part)))
            line = lines_by(family, *within, "group")
            is_member = is_crossed | is_parent
            rest = np.abs(np.bincount(line, people * is_parent - people * is_crossed))[line]
            # A rest hides the line's withheld cells, unless it is too small to hide a small one.
            has_seed = np.isin(line, line[seeds & is_member & ~is_unknown])
            is_tight = (rest == 0) | (is_small(rest) & has_seed)
            lines.append(np.where(is_member & is_tight, line, -1))
            exact.append(np.where(is_member & (rest == 0), line, -1))

            table = lines_by(plain, *within)
            is_other = plain["attribute"].isin(attribute.intersection).to_numpy() & ~is_parent
            is_at_risk = np.isin(table, table[seeds & is_unknown & is_other])
            telling = pd.Series(people)[is_at_risk & (rest > 0) & is_crossed & (people > 0)]
            more[telling.groupby(line[telling.index]).idxmin()] = True
    return lines, exact, more


def _part(label: str, place: int, parents: Sequence[str]) -> str:
    """The parent group in a crossed group's label. The parent's own may hold the separator."""
    padded = f"{CROSS}{label}{CROSS}"
    parts = label.split(CROSS)
    long_parents = [g for g in parents if CROSS in g and f"{CROSS}{g}{CROSS}" in padded]
    return max(long_parents, key=len) if long_parents else parts[min(place, len(parts) - 1)]


def blank(table: pd.DataFrame, withheld: Flags, columns: Sequence[str]) -> pd.DataFrame:
    emptied = {name: table[name].astype(float).mask(withheld) for name in columns}
    return table.assign(**emptied, is_withheld=withheld)

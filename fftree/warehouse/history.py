"""One view of the decisions: their current versions, up to a day, as known after a change."""

import hashlib
import json
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from datetime import date, timedelta
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from fftree.config.codes import Code, column_key, fold
from fftree.config.data import CROSS
from fftree.config.problems import nearest
from fftree.errors import ConfigError, FFTreeError
from fftree.periods import Span, period_of
from fftree.results.loading import Quality
from fftree.rows import Part, Rows
from fftree.scope import Filters
from fftree.warehouse import counts, values
from fftree.warehouse.catalog import Catalog
from fftree.warehouse.changes import Changes, changes
from fftree.warehouse.counts import KINDS, Selection
from fftree.warehouse.database import Database, Result
from fftree.warehouse.decoding import PartDecoder
from fftree.warehouse.filters import matching
from fftree.warehouse.quality import match_counts, quality
from fftree.warehouse.reading import KeptSamples, Reader
from fftree.warehouse.strays import stray_days


class History:
    """Every run reads through this, and it never writes.

    `newest` is the last day in `span` with a decision, and `reaches_newest` says that the warehouse
    has no later one. Stray days count only where a date that was asked for takes them in.
    """

    def __init__(
        self, database: Database, as_of: date | None, where: Filters, known_at: int | None
    ) -> None:
        self._database, self.config, self._where = database, database.config, where
        self._whole = self  # what `between` was cut from, and shares its reading with
        state = database.state
        self.known_at: int = state["last_change"] if known_at is None else known_at
        if not 0 <= self.known_at <= state["last_change"]:
            raise FFTreeError(
                f"This warehouse has {state['last_change']} changes, so it does not know change "
                f"{known_at}. Use the workspace that made the run."
            )
        # The daily tables are of every row, by the rules and at the time of the last load.
        self._is_counted = (
            state["counting_rules"] == counts.counting_rules(self.config)
            and not where
            and self.known_at == state["last_change"]
        )
        self._selection = Selection(self.known_at)
        if where:
            chosen = matching(database, self._catalog, self.known_at, where, as_of or date.max)
            self._selection = replace(self._selection, chosen=chosen)
        self._every_day = (
            database.run("metrics/daily_totals")
            if self._is_counted
            else counts.count_days(database, self._selection)
        )
        # The few rows that a filter leaves may well lie far apart.
        days = self._every_day["day"].to_numpy().astype("datetime64[D]")
        is_stray = stray_days(days, self._every_day[KINDS].sum(axis=1).to_numpy()) & (not where)
        self._all_days, self._is_usual = days, ~is_stray
        self._counts = {kind: self._every_day[kind].to_numpy() for kind in KINDS}
        self._cut(None, as_of)

    def between(self, span: Span) -> Self:
        """The part of this history that lies in `span`."""
        part = copy(self)
        part._cut(*span)
        return part

    def _cut(self, since: date | None, as_of: date | None) -> None:
        days, is_usual = self._all_days, self._is_usual
        is_decided = (self._every_day["approved"] + self._every_day["denied"]).to_numpy() > 0
        is_inside = days >= (np.datetime64(since) if since else days[is_usual][:1])
        last = np.datetime64(as_of) if as_of else days[is_usual][-1:]
        decided = days[is_inside & is_decided & (days <= last)]
        if not len(decided):
            raise _no_decisions(days[is_decided], as_of, since, self._where)
        self.newest: date = decided[-1].item()
        self.reaches_newest = not (days[is_decided & is_usual] > decided[-1]).any()
        self.span = Span(since or days[is_inside][0].item(), as_of or self.newest)
        is_inside &= days <= np.datetime64(self.span.last)
        self._since, self._decided_days, self._days = since, decided, days[is_inside]
        self._totals = self._every_day[is_inside].reset_index(drop=True)

    @property
    def as_of(self) -> date:
        return self.span.last

    @property
    def has_days(self) -> bool:
        """False where dates are bare years, which are stored as 1 January."""
        return bool(self._traits["has_days"])

    @cached_property
    def references(self) -> dict[str, str]:
        """Each attribute's reference group, spelled as in `daily_counts`."""
        return {name: self._reference(name) for name in self.config.sensitive}

    def periods(self) -> list[Span]:
        """The periods with decisions, oldest first, clipped to the days that were asked for."""
        found: list[Span] = []
        for day in self._decided_days.tolist():
            if not found or day > found[-1].last:
                found.append(period_of(day, self.config.period))
        first = self._since or date.min
        return [Span(max(each.first, first), min(each.last, self.as_of)) for each in found]

    def count(self, span: Span, kinds: Sequence[str] = ("approved", "denied")) -> int:
        own = span.overlap(self.span)
        return self._count_any(own, kinds) if own else 0

    def trimmed(self, span: Span) -> Span | None:
        """`span` without the days before this history's first; None if it holds no decision."""
        return Span(max(span.first, self.span.first), span.last) if self.count(span) else None

    def daily_totals(self) -> pd.DataFrame:
        return self._totals[["day", *KINDS]]

    def daily_counts(self) -> pd.DataFrame:
        table = self._whole._daily_counts
        return table[table["day"].isin(self._totals["day"])].reset_index(drop=True)

    def rows(
        self, span: Span, parts: tuple[Part, ...], limit: int | None = None, ignored: bool = False
    ) -> Rows:
        """The decided rows of `span`, or the ignored ones. `limit` keeps the lowest keys."""
        return self.rows_for(span, [parts], limit, ignored)[0]

    def rows_for(
        self, span: Span, each: Sequence[tuple[Part, ...]], limit: int | None, ignored: bool = False
    ) -> list[Rows]:
        """`rows` for several choices of parts, from one read."""
        kinds = ("ignored",) if ignored else ("approved", "denied")
        inside = Span(max(span.first, self.span.first), min(span.last, self.span.last))
        return self._whole._reader.rows(inside, each, kinds, limit)

    def quality(self) -> Quality:
        """The account of the whole warehouse at `known_at`, whatever the dates and filters.

        Only its `matches` are of this history's own decisions.
        """
        if not self.config.match_columns:
            return self._whole._quality
        keys = self._whole._daily_keys
        matches = match_counts(self.config, keys[keys["day"].isin(self._totals["day"])])
        return replace(self._whole._quality, matches=matches)

    def answers(self, column: str, yes: Sequence[Code]) -> set[bool]:
        """Which of yes and no the whole warehouse has in a column."""
        return self._catalog.answers(column, yes)

    def digest(self, span: Span, with_outcomes: bool) -> str:
        """Differs whenever `rows` would, under the same configuration."""
        days = _within(self._days, span)
        digest = hashlib.sha256(json.dumps(self._catalog.fingerprint).encode())
        digest.update(self._days[days].astype("<i8").tobytes())
        digest.update(" ".join(self._totals["digest"].iloc[days].tolist()).encode())
        if with_outcomes and self.config.outcome:
            digest.update(" ".join(self._totals["outcome_digest"].iloc[days].tolist()).encode())
            if confirmed_on := self._traits["confirmed_on"]:
                matured = confirmed_on - timedelta(self.config.outcome.matures_after_days)
                digest.update(str(min(max(matured, span.first - timedelta(1)), span.last)).encode())
        return digest.hexdigest()

    def day_digests(self) -> set[str]:
        """For each day, its date and then a text that differs whenever its applications do."""
        parts = self._days.astype(str), self._totals["digest"], self._totals["outcome_digest"]
        return set(map(" ".join, zip(*(part.tolist() for part in parts), strict=True)))

    def changes(self, known_at: int, day_digests: set[str]) -> Changes:
        """Since an earlier history, which had those digests."""
        days = {date.fromisoformat(text[:10]) for text in day_digests ^ self.day_digests()}
        return changes(self._whole._reader.decoder, known_at, sorted(days))

    @cached_property
    def _quality(self) -> Quality:
        stray = self._all_days[~self._is_usual].tolist()
        return self._remember(
            f"quality {stray}", lambda: quality(self._database, self._catalog, self.known_at, stray)
        )

    @cached_property
    def _catalog(self) -> Catalog:
        return (
            Catalog(self._database, self.known_at) if self._whole is self else self._whole._catalog
        )

    @cached_property
    def _reader(self) -> Reader:
        database, traits = self._database, self._traits
        decoder = PartDecoder(database, self._catalog, self.known_at, traits["confirmed_on"])
        firsts = np.unique(self._all_days.astype("datetime64[M]")).tolist()
        months = [period_of(first, "month") for first in firsts]
        kept: KeptSamples = {} if self._where else self._remember("samples", dict)
        return Reader(decoder, self._selection, months, self._count_any, traits["has_ids"], kept)

    def _count_any(self, span: Span, kinds: Sequence[str]) -> int:
        """Whether or not the days are in this history's own span."""
        days = _within(self._all_days, span)
        return sum(int(self._counts[kind][days].sum()) for kind in kinds)

    def _remember(self, name: str, work: Callable[[], Result]) -> Result:
        return self._database.remember((name, self.known_at), work)

    @cached_property
    def _traits(self) -> dict[str, Any]:
        return dict(
            self._database.arrow("history/traits", {"known_at": self.known_at}).to_pylist()[0]
        )

    @cached_property
    def _daily_keys(self) -> pd.DataFrame:
        if self._is_counted:
            return self._database.run("metrics/daily_counts", self.span._asdict())
        selection = replace(self._selection, days=self._days.tolist())
        return counts.count_groups(self._database, selection)

    @cached_property
    def _daily_counts(self) -> pd.DataFrame:
        table = self._daily_keys[~self._daily_keys["attribute"].isin(self.config.match_columns)]
        pairs = table.groupby(["attribute", "group_key"])
        labels = [self._catalog.group_label(*pair) for pair in pairs.size().index]
        table["group"] = pd.array(labels, "str").take(pairs.ngroup().to_numpy())
        table = table.astype({"day": self._totals["day"].dtype, "attribute": "str"})
        return table[["day", "attribute", "group", *KINDS]].sort_values(
            ["day", "attribute", "group"], ignore_index=True
        )

    def _reference(self, attribute: str) -> str:
        rules = self.config.sensitive[attribute]
        if rules.probabilities:
            return next(
                label for label in rules.probabilities if fold(label) == fold(rules.reference)
            )
        parts = rules.intersection or (attribute,)
        written = (
            str(rules.reference).replace(" x ", CROSS) if rules.intersection else rules.reference
        )
        wanted = str(written).split(CROSS.strip()) if rules.intersection else [written]
        if len(wanted) != len(parts):
            raise ConfigError(
                f"sensitive.{attribute}.reference needs a group of each of {', '.join(parts)}, "
                f"joined by {CROSS!r}."
            )
        keys = [
            values.group_key(self.config.sensitive[part], code)
            for part, code in zip(parts, wanted, strict=True)
        ]
        # The whole warehouse decides, since a filter or a short span may well lack the group.
        for part, key, code in zip(parts, keys, wanted, strict=True):
            if key not in (known := self._catalog.known_groups(part)):
                lacking = map(column_key, self.quality().unavailable["column"])
                if not known and column_key(self.config.attribute_columns[part]) in lacking:
                    return str(written)
                labels = [self._catalog.group_label(part, each) for each in sorted(known)]
                raise ConfigError(
                    f"sensitive.{attribute}.reference is {code!r}, but the data never has that "
                    "group. "
                    f"{nearest(str(code), labels) if labels else 'Its column has no groups.'}"
                )
        return self._catalog.group_label(attribute, values.PARTS.join(keys))


def _within(days: np.ndarray, span: Span) -> slice:
    first, last = np.array(span, "datetime64[D]")
    return slice(days.searchsorted(first), days.searchsorted(last, "right"))


def _no_decisions(
    days: np.ndarray, as_of: date | None, since: date | None, where: Filters
) -> FFTreeError:
    if len(days):
        asked = " ".join(
            f"{word} {day}" for word, day in (("from", since), ("up to", as_of)) if day
        )
        return FFTreeError(
            f"There are no {'matching ' if where else ''}decisions {asked}. "
            f"Choose dates between {days[0]} and {days[-1]}.",
            is_public=True,
        )
    if where:
        return FFTreeError(
            "No approved or denied application matches the filters. Use fewer.", is_public=True
        )
    return FFTreeError(
        "The warehouse holds no approved or denied applications. Load snapshots with "
        "`fftree run` or Monitor.ingest(), and check the lists under [decision]."
    )

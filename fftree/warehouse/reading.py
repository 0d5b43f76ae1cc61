"""Reads applications into memory, in the order of their keys."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from fftree.config import MonitorConfig
from fftree.config.codes import column_key, fold
from fftree.config.data import UNKNOWN
from fftree.config.problems import nearest
from fftree.demographics.packing import unpack
from fftree.errors import ConfigError
from fftree.periods import Span, periods_in
from fftree.rows import Part, Rows
from fftree.sources.hashing import GOLDEN, Hashes, mix
from fftree.warehouse import values
from fftree.warehouse.catalog import Catalog
from fftree.warehouse.counts import Selection, decision_keys
from fftree.warehouse.database import Database

_KEPT_BYTES = 400 << 20
_HEADROOM = 1.1  # so that a kept sample also serves the next, slightly different span
_ROUNDING = 0.02  # how far published probabilities may add up to over or under 1


@dataclass(frozen=True)
class Reader:
    database: Database
    catalog: Catalog
    selection: Selection
    count: Callable[[Span, Sequence[str]], int]  # of the rows with these kinds of decision
    has_ids: bool
    confirmed_on: date | None  # a database then still held the outcomes that it did not send again
    _samples: dict[object, pa.Table] = field(default_factory=dict)

    def rows(
        self, span: Span, parts: Collection[Part], kinds: Sequence[str], limit: int | None
    ) -> Rows:
        """The rows of `span` with these `kinds` of decision; `limit` keeps the lowest keys."""
        columns = ["day", "decision", *self._columns(parts)]
        total = self.count(span, kinds)
        if limit is None or total <= limit:
            table = self._fetch(span, kinds, ["key", *columns])
            keys, order = _ordered_keys(table)
        else:
            # The lowest keys of a span are among the lowest of its months. Periods and their
            # baselines overlap, so each month is read once and kept.
            months = [
                Span(max(month.first, span.first), min(month.last, span.last))
                for month in periods_in(span, "month")
            ]
            samples = [
                self._sample(month, tuple(kinds), tuple(columns), min(limit, _surely_over(part)))
                for month in months
                if (part := limit * self.count(month, kinds) / total)
            ]
            every_key = np.concatenate([sample["key"].to_numpy() for sample in samples])
            ceiling = np.partition(every_key, limit - 1)[limit - 1]
            table = pa.concat_tables(
                sample[: np.searchsorted(sample["key"].to_numpy(), ceiling, "right")]
                for sample in samples
            )
            keys, order = _ordered_keys(table, limit)
        frame = {name: column.take(order) for name, column in self._decode(table, parts).items()}
        return Rows(pd.DataFrame({"key": keys, **frame}, copy=False))

    def _sample(
        self, span: Span, kinds: tuple[str, ...], columns: tuple[str, ...], fewest: int
    ) -> pa.Table:
        """The rows with the lowest keys, `fewest` or more of them, in their order."""
        request, count = (span, kinds, columns), self.count(span, kinds)
        if (kept := self._samples.get(request)) is not None and len(kept) >= min(fewest, count):
            return kept
        limit = int(fewest * _HEADROOM)
        if self.has_ids or count <= 2 * limit:
            share = _surely_over(limit) / count if self.has_ids else 1
            table = self._fetch(span, kinds, ["key", *columns], share)
            keys, order = _ordered_keys(table, limit)
        else:
            # Identical rows share a stored key, so all keys are needed to tell them apart.
            narrow = self._fetch(span, kinds, ["key", "day", "row_id"])
            keys, order = _ordered_keys(narrow, limit)
            row_ids = narrow["row_id"].to_numpy()[order]
            chosen = replace(self, selection=replace(self.selection, chosen=pa.array(row_ids)))
            table = chosen._fetch(span, kinds, list(dict.fromkeys(["row_id", *columns])))
            order = pd.Index(table["row_id"].to_numpy()).get_indexer(pd.Index(row_ids))
        sample = table.select(columns).take(order).append_column("key", pa.array(keys))
        while sum(each.get_total_buffer_size() for each in self._samples.values()) > _KEPT_BYTES:
            del self._samples[next(iter(self._samples))]
        self._samples[request] = sample
        return sample

    def matching(self, where: Mapping[str, Sequence[str]], last: date) -> pa.Array:
        """The ids of the rows up to `last` that have, in each column, one of its values."""
        config, columns = self.database.config, self.database.config.columns
        stored = (*columns.features, *columns.controls, *columns.segments, *columns.keep)
        labelled = values.label_attributes(config)
        attributes = {column_key(column): name for name, column in config.attribute_columns.items()}
        attributes |= {column_key(name): name for name in labelled}
        wanted = []
        for name in where:
            if attribute := attributes.get(column_key(name)):
                wanted += values.attribute_forms(config, attribute)
            elif column_key(name) in map(column_key, stored):
                wanted += values.forms([name])
            else:
                raise ConfigError(
                    f"Cannot filter on {name!r}, which is not a stored column. "
                    f"{nearest(name, [*labelled, *stored])} To store another, "
                    "add it to columns.keep.",
                    is_public=True,
                )
        table = self._fetch(
            Span(date.min, last),
            list(decision_keys(config)),
            ["row_id", *self.catalog.stored(wanted)],
        )
        table = self.catalog.decode(table)
        is_match = np.ones(len(table), bool)
        for name, choices in where.items():
            attribute = attributes.get(column_key(name))
            labels = (
                self.catalog.groups(table, attribute)
                if attribute
                else self.catalog.labels(table, name)
            )
            if not attribute:  # A code stands for its label.
                choices = [columns.labels_of(name).get(fold(each), each) for each in choices]
            chosen: list[str] = []
            for choice in choices:
                alike = [label for label in labels.categories if fold(label) == fold(choice)]
                if not alike:
                    raise ConfigError(
                        f"No application has {name} = {choice!r}. "
                        "Check the value's spelling and the dates.",
                        is_public=True,
                    )
                chosen += [choice] if choice in alike else alike  # 1.1 can stand beside 1.10.
            is_match &= labels.isin(chosen)
        return pa.array(table["row_id"].to_numpy()[is_match])

    def _fetch(
        self, span: Span, kinds: Sequence[str], columns: list[str], share: float = 1
    ) -> pa.Table:
        keys = decision_keys(self.database.config)
        parameters = {
            **self.selection.parameters,
            "first": span.first,
            "last": span.last,
            "columns": columns,
            "decisions": [key for kind in kinds for key in keys[kind]],
            "has_ceiling": share < 1,
            "ceiling": min(int(share * 2**64), 2**64 - 1),
        }
        return self.database.arrow(
            "history/rows", parameters, {"chosen": self.selection.frames["chosen"]}
        )

    def _columns(self, parts: Collection[Part]) -> list[str]:
        config = self.database.config
        names = [name for each in _listed_columns(config, parts).values() for name in each]
        if "groups" in parts:
            names += [*config.attribute_columns.values(), *config.probability_columns]
        if "model" in parts:
            model = config.model
            names += filter(None, [model.score, model.recommendation, model.version])
        if "measures" in parts:
            names += [each.stored_column for each in config.all_measures.values()]
        fixed = ["outcome", "reported_on"] if "outcome" in parts and config.outcome else []
        fixed += ["id"] if "id" in parts and config.columns.id else []
        fixed += ["row_id"] if "origin" in parts and not config.columns.id else []
        return fixed + self.catalog.stored(values.forms(names))

    def _decode(self, table: pa.Table, parts: Collection[Part]) -> dict[str, Any]:
        config, catalog = self.database.config, self.catalog
        table = catalog.decode(table)
        days = table["day"].to_numpy()
        index, codes = values.encoded(table["decision"])
        approvals = decision_keys(config)["approved"]
        is_approved = np.array([code in approvals for code in codes], bool)[index]
        frame: dict[str, Any] = {"day": days.astype("datetime64[s]"), "approved": is_approved}
        for part, names in _listed_columns(config, parts).items():
            for name in names:
                is_numeric = part.endswith(("features", "controls")) and catalog.is_numeric(name)
                frame[f"{part}:{name}"] = (catalog.numbers if is_numeric else catalog.labels)(
                    table, name
                )
        for name, attribute in config.sensitive.items() if "groups" in parts else ():
            if attribute.probabilities:
                frame |= self._probabilities(table, name)
            else:
                frame[f"groups:{name}"] = catalog.groups(table, name)
        if "outcome" in table.column_names:
            frame["outcome"] = self._outcomes(table, days, is_approved)
        if "model" in parts and (score := config.model.score):
            frame["model:score"] = catalog.numbers(table, score)
        if "model" in parts and (version := config.model.version):
            frame["model:version"] = catalog.labels(table, version)
        if "model" in parts and (recommendation := config.model.recommendation):
            frame["model:recommended"] = catalog.flags(table, recommendation, config.model.approve)
        for name, measure in config.all_measures.items() if "measures" in parts else ():
            frame[f"measures:{name}"] = catalog.measure(table, measure)
        if "id" in table.column_names:
            frame["id"] = pd.array(table["id"], "str")
        if "row_id" in table.column_names:
            frame |= self._origins(table["row_id"].to_numpy())
        return frame

    def _origins(self, row_ids: NDArray[np.int64]) -> dict[str, Any]:
        numbers, lines = np.divmod(row_ids, 1 << 32)
        snapshots = self.database.run("staging/snapshots", {"known_at": self.selection.known_at})
        index = pd.Index(snapshots["snapshot"]).get_indexer(pd.Index(numbers))
        return {
            "origin:file": values.coded(index, snapshots["name"].tolist()),
            "origin:line": lines,
            "origin:sha256": values.coded(index, snapshots["sha256"].str[:12].tolist()),
        }

    def _probabilities(self, table: pa.Table, attribute: str) -> dict[str, NDArray[np.float64]]:
        rules = self.database.config.sensitive[attribute]
        columns = rules.probabilities
        if rules.is_estimated:
            shares = unpack(values.stored_numbers(table, rules.derived_column), len(columns))
        else:
            shares = np.nan_to_num(
                [values.stored_numbers(table, name) for name in columns.values()]
            )
        totals = shares.sum(axis=0)
        is_void = (shares < 0).any(axis=0) | (totals > 1 + _ROUNDING)
        is_whole = (totals >= 1 - _ROUNDING) & ~is_void
        shares = np.where(is_void, 0, shares / np.where(is_whole, totals, 1))
        rest = np.where(is_whole, 0, 1 - shares.sum(axis=0))
        named = {**dict(zip(columns, shares, strict=True)), UNKNOWN: rest}
        return {f"probabilities:{attribute}:{group}": share for group, share in named.items()}

    def _outcomes(
        self, table: pa.Table, days: NDArray[np.datetime64], is_approved: NDArray[np.bool_]
    ) -> NDArray[np.float64]:
        rules = self.database.config.outcome
        assert rules
        worth = dict.fromkeys(map(fold, rules.good), 1.0) | dict.fromkeys(map(fold, rules.bad), 0.0)
        index, codes = values.encoded(table["outcome"])
        outcomes = np.array([*(worth.get(code, np.nan) for code in codes), np.nan])[index]
        reported = np.fmax(table["reported_on"].to_numpy(), days)
        if self.confirmed_on:
            reported = np.fmax(reported, np.datetime64(self.confirmed_on))
        is_matured = reported - days >= np.timedelta64(rules.matures_after_days, "D")
        return np.where(is_matured & (is_approved | rules.covers_denied), outcomes, np.nan)


def _listed_columns(config: MonitorConfig, parts: Collection[Part]) -> dict[str, Sequence[str]]:
    """The columns that are read under their own names, by the part of `Rows` that holds them."""
    listed = ("features", "controls", "segments", "keep", "reasons")
    found = {part: getattr(config.columns, part) for part in listed if part in parts}
    if "measures" in parts:
        found["measure_controls"] = config.all_controls[len(config.columns.controls) :]
    return found


def _surely_over(expected: float) -> int:
    """A count that chance never passes: eight standard deviations above its expected value."""
    return int(expected + 8 * expected**0.5 + 64)


def _ordered_keys(table: pa.Table, limit: int | None = None) -> tuple[Hashes, NDArray[np.intp]]:
    """The lowest keys in rising order, and the row of each. Identical rows are set apart."""
    keys = table["key"].to_numpy()
    order = np.argsort(keys)
    rising = keys[order]
    if (rising[1:] == rising[:-1]).any():
        ties = [table[name].to_numpy() for name in ("row_id", "day") if name in table.column_names]
        order = np.lexsort((*ties, keys))
        copy_number = np.arange(len(keys)) - np.searchsorted(rising, rising)
        apart = np.where(copy_number, mix(rising + copy_number.astype(np.uint64) * GOLDEN), rising)
        again = np.argsort(apart)[:limit]
        return apart[again], order[again]
    return rising[:limit], order[:limit]


def cut(rows: Rows, span: Span, limit: int | None) -> Rows:
    """The part of `rows` in `span`, just as if it had been read alone."""
    days = rows.day
    wanted = np.flatnonzero(
        (days >= np.datetime64(span.first)) & (days <= np.datetime64(span.last))
    )[:limit]
    frame: dict[Any, Any] = {}
    for name, column in rows.frame.items():
        cells = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
        frame[name] = cells = cells[wanted]
        if isinstance(cells, pd.Categorical):
            uses = np.bincount(cells.codes[cells.codes >= 0], minlength=len(cells.categories))
            if not uses.all():
                frame[name] = values.coded(cells.codes, [*cells.categories.tolist(), None])
    return Rows(pd.DataFrame(frame, copy=False))

"""Refuses a snapshot that would cost many decisions, until someone confirms it.

It judges the effect of a load, so it holds for every mode, file name and source. No figure in a
cause is about fewer than SMALL_CELL people, since causes are published.
"""

import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fftree.config.data import UNKNOWN
from fftree.privacy import SMALL_CELL
from fftree.sources.convert import Conversion
from fftree.sources.plan import ColumnPlan
from fftree.warehouse import values
from fftree.warehouse.catalog import Catalog
from fftree.warehouse.counts import Selection, count_values, decision_keys
from fftree.warehouse.database import Database
from fftree.warehouse.pending import Pending
from fftree.warehouse.version_resolution import Refusal, known_snapshots, mode_of

# Set by judgement. Corrections touch a few percent of a book, and a loss of a tenth can carry a
# ratio across its threshold. One group's share is noisier, so it gets more room.
_MAX_LOST_SHARE = 0.1
_MAX_LOST_SHARE_OF_PART = 0.25
# Rejections that fall at random are this many standard errors off about 3 times in 100,000.
_SKEW_Z = 4
_LEAST_REJECTED_SHARE = 0.01  # of a part's rows: fewer move its rate by under a point
_ALL = "decisions"


@dataclass(frozen=True)
class LossGuard:
    """Judges the snapshots that `change` has read, by number, once their versions are resolved."""

    database: Database
    change: int
    pending: Mapping[int, Pending]
    read: Mapping[int, Conversion]

    def refuse_losses(self, retired: Collection[int], contested: int) -> None:
        """`retired` are the snapshots, old or new, that the change took out of the count."""
        judged = [n for n in self.read if not self.pending[n].is_exempt]
        losses = self._losses(retired) if judged and (retired or contested) else {}
        causes = {}
        for number in judged:
            doubts = [
                *(self._loss(number, losses[number]) if number in losses else ()),
                *self._skewed_rejections(number),
                *self._cut_label(number),
            ]
            if doubts:
                name = shlex.quote(self.pending[number].file.name)
                causes[number] = (
                    f"{doubts[0]} If it is right as it is, load it with "
                    f"`fftree confirm monitor.toml {name}`."
                )
        if causes:
            raise Refusal(self._followers(causes, judged) | causes)

    def _losses(self, retired: Collection[int]) -> dict[Any, pd.DataFrame]:
        """The rows of sql/checks/losses.sql, by the snapshot to blame."""
        config, keys = self.database.config, decision_keys(self.database.config)
        parameters = {
            "change": self.change,
            "first": min(self.read),
            "retired": list(retired),
            "decided": keys["approved"] + keys["denied"],
            "group_columns": self._group_columns or ["decision"],
            "reading": ColumnPlan(config).signature,
            "has_dates": bool(config.columns.date),
            "is_full": mode_of(config) == "full",
        }
        if not self.database.arrow("checks/displaced", parameters)["decisions"][0].as_py():
            return {}
        return dict(list(self.database.run("checks/losses", parameters).groupby("snapshot")))

    def _loss(self, number: int, lost: pd.DataFrame) -> Iterator[str]:
        tally = self.read[number].tally
        rows, reused = tally.rows - tally.excluded, int(lost["is_id_reused"].sum())
        if _is_much(reused, rows, _MAX_LOST_SHARE_OF_PART):
            yield (
                f"{reused:,} of its ids belong to other applications, of another day and other "
                "groups, so one of each pair would be lost. Ids seem to be used again: make "
                "them unique, or remove columns.id."
            )
        lost = lost[lost["fate"] != "late"]
        if not lost["is_comparable"].any() and len(lost) <= tally.excluded:
            return  # A new configuration has excluded them.
        removed = int((lost["fate"] == "removed").sum())
        if removed and not tally.rows:
            yield "it has no rows, but it had some before. Deliver it again."
        if _is_much(removed, rows + removed, _MAX_LOST_SHARE):
            yield (
                f"it has {rows:,} rows, and would remove {removed:,} decisions that it does not "
                "list. Check that it is whole."
            )
        if len(lost) < SMALL_CELL:
            return
        chosen = replace(self._before, chosen=pa.array(lost["row_id"]))
        counts, standing = self._count(chosen), self._standing.copy()
        if number != min(self.read):  # It may rewrite snapshots of this same load.
            counts[_ALL], standing[_ALL] = len(lost), max(standing[_ALL], self._total_after)
        for part, count in counts.most_common():
            limit = _MAX_LOST_SHARE if part == _ALL else _MAX_LOST_SHARE_OF_PART
            if _is_much(count, standing[part], limit):
                yield (
                    f"it would remove or rewrite {len(lost):,} decisions, which are "
                    f"{min(count / standing[part], 1):.0%} of all {part}. Check how it was made."
                )

    def _skewed_rejections(self, number: int) -> Iterator[str]:
        if self.read[number].tally.rejected < SMALL_CELL:
            return
        parameters = {"snapshot": number, "columns": ["decision", *self._group_columns]}
        rows = self.database.arrow("checks/rejections", parameters)
        everyone, rejected = self._parts(rows), self._parts(rows.filter(rows["is_rejected"]))
        total = rejected.pop(_ALL, 0)
        for part, count in rejected.most_common():
            usual = everyone[part] / everyone[_ALL]
            if (
                count > total / 2
                and count - total * usual > _SKEW_Z * np.sqrt(total * usual * (1 - usual))
                and _is_much(count, everyone[part], _LEAST_REJECTED_SHARE)
            ):
                yield (
                    f"{self.read[number].tally.rejected:,} of its rows cannot be used, and most "
                    f"of those are {part}, so the others would give biased rates. Correct their "
                    "dates, ids or decisions."
                )

    def _cut_label(self, number: int) -> Iterator[str]:
        """A file that breaks off inside its last field has whole lines, so only the label tells."""
        for reader in self.read[number].readers.values():
            labels = {text: n for (kind, text), n in reader.tally.items() if kind == "text"}
            common = [text for text, count in labels.items() if count >= SMALL_CELL]
            stubs = [
                text
                for text, count in labels.items()
                if count == 1 and any(each.startswith(text) for each in common)
            ]
            if stubs and self.pending[number].file.ends_with(stubs):
                yield (
                    f"it ends in the middle of a value of {reader.column.name!r}, so it seems to "
                    "be cut short. Deliver the whole file."
                )

    def _followers(self, causes: Mapping[int, str], judged: list[int]) -> dict[int, str]:
        """Later extracts that repeat a refused one, which would else take the blame one by one."""
        known = known_snapshots(self.database, self.change)
        chains = {each["snapshot"]: each["chain"] for each in known}
        refused = {chains[number]: number for number in sorted(causes, reverse=True)}
        return {
            number: f"it repeats {self.pending[first].file.name}, which is set aside."
            for number in judged
            if (first := refused.get(chains[number], number)) < number
        }

    def _count(self, selection: Selection) -> Counter[str]:
        return self._parts(count_values(self.database, selection, self._group_columns))

    def _parts(self, table: pa.Table) -> Counter[str]:
        """The applications in all, by decision, by group and by both, under their descriptions."""
        config, table = self.database.config, self._catalog.decode(table)
        keys = decision_keys(config)
        nouns = {"": _ALL} | dict.fromkeys(keys["ignored"])
        nouns |= dict.fromkeys(keys["approved"], "approvals")
        nouns |= dict.fromkeys(keys["denied"], "denials")
        groups = {
            name: self._catalog.groups(table, name).tolist()
            for name in values.label_attributes(config)
        }
        counts: Counter[str] = Counter()
        rows = zip(table["decision"].to_pylist(), table["applications"].to_pylist(), strict=True)
        for row, (decision, applications) in enumerate(rows):
            if noun := nouns.get(decision):
                known = {name: each[row] for name, each in groups.items() if each[row] != UNKNOWN}
                for whose in ("", *(f" with {name} {group}" for name, group in known.items())):
                    for kind in dict.fromkeys((_ALL, noun)):
                        counts[kind + whose] += applications
        return counts

    @property
    def _before(self) -> Selection:
        return Selection(self.change - 1)

    @cached_property
    def _standing(self) -> Counter[str]:
        return self._count(self._before)

    @cached_property
    def _total_after(self) -> int:
        totals = self.database.run("metrics/daily_totals")
        return int(totals["approved"].sum() + totals["denied"].sum())

    @cached_property
    def _catalog(self) -> Catalog:
        return Catalog(self.database, self.change)

    @cached_property
    def _group_columns(self) -> list[str]:
        wanted = values.forms(self.database.config.attribute_columns.values())
        return [name for name in self.database.stored_columns() if name in wanted]


def _is_much(count: int, total: int, share: float) -> bool:
    return count >= SMALL_CELL and count > share * total > 0

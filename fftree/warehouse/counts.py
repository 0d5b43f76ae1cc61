"""Counts decisions per day and group, and keeps the daily tables in step with the versions."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fftree.config import MonitorConfig
from fftree.config.codes import fold
from fftree.errors import ConfigError
from fftree.sources.convert import refuse_too_many_groups, unlisted
from fftree.warehouse import values
from fftree.warehouse.database import Database
from fftree.warehouse.string_dictionary import Decoder

KINDS = ["approved", "denied", "ignored"]


@dataclass(frozen=True)
class Selection:
    """The versions that counted after a change; if given, only those on `days` or in `chosen`."""

    known_at: int
    days: Sequence[date] | None = None
    chosen: pa.Array | None = None  # row ids

    @property
    def parameters(self) -> dict[str, Any]:
        return {
            "known_at": self.known_at,
            "first": min(self.days or [date.min]),
            "last": max(self.days or [date.max]),
            "has_days": self.days is not None,
            "has_chosen": self.chosen is not None,
        }

    @property
    def frames(self) -> dict[str, pa.Table]:
        chosen = pa.array([], pa.int64()) if self.chosen is None else self.chosen
        return {
            "days": pa.table({"day": pa.array(self.days or [], pa.date32())}),
            "chosen": pa.table({"row_id": chosen}),
        }


def decision_keys(config: MonitorConfig) -> dict[str, list[str]]:
    return {kind: list(map(fold, codes)) for kind, codes in config.decision_lists.items()}


def excluded_keys(config: MonitorConfig) -> list[str]:
    return list(map(fold, config.decision.excluded))


def counting_rules(config: MonitorConfig) -> str:
    """Differs whenever the daily tables would."""
    attributes = {
        name: each.model_dump(exclude={"reference"}) for name, each in config.sensitive.items()
    }
    outcome = config.outcome and config.outcome.model_dump()
    rules = [decision_keys(config), excluded_keys(config), outcome, attributes]
    return json.dumps(rules, sort_keys=True)


def count_days(database: Database, selection: Selection) -> pd.DataFrame:
    """A row of the table `daily_totals` for each day."""
    config, outcome = database.config, database.config.outcome
    outcome_lists = outcome.lists if outcome else {}
    parameters = {
        **selection.parameters,
        **decision_keys(config),
        "excluded": excluded_keys(config),
        "outcomes": [fold(code) for codes in outcome_lists.values() for code in codes],
        "matures_after_days": outcome.matures_after_days if outcome else 0,
    }
    totals = database.run("metrics/count_days", parameters, selection.frames)
    for table, lists in (("decision", config.decision_lists), ("outcome", outcome_lists)):
        codes = totals.pop(f"unlisted_{table}").dropna()
        if len(codes) and table == "decision" and config.decision.cutoff is not None:
            raise ConfigError(
                f"Loaded rows have the decision {codes.min()!r}, by other settings of [decision], "
                "and their files are gone. Put the files back, so that decision.cutoff can be "
                "applied to them, or restore the settings."
            )
        if lists and len(codes):
            raise ConfigError(f"Loaded rows have {unlisted(table, repr(codes.min()), lists)}")
    return totals


def count_values(database: Database, selection: Selection, columns: list[str]) -> pa.Table:
    """The number of `applications` for each decision and combination of values in `columns`."""
    parameters = {
        **selection.parameters,
        "excluded": excluded_keys(database.config),
        "columns": ["decision", *dict.fromkeys(columns)],
    }
    return database.arrow("metrics/count_values", parameters, selection.frames)


def count_groups(database: Database, selection: Selection) -> pd.DataFrame:
    """The rows of the table `daily_counts`. An estimated attribute is counted by its MATCHES."""
    config, stored = database.config, database.stored_columns()
    tables, decoder = [], Decoder(database)
    for attribute in (*values.label_attributes(config), *config.match_columns):
        forms = [name for name in values.attribute_forms(config, attribute) if name in stored]
        cells = count_values(database, selection, ["day", *forms])
        keys = values.group_keys(config, attribute, decoder.decode(cells))
        if not config.sensitive[attribute].intersection:
            refuse_too_many_groups(attribute, len(keys.categories) - 1)
        counts = pa.table(
            {
                "day": cells["day"],
                "attribute": pa.repeat(attribute, len(cells)),
                "group_key": pa.array(keys.categories, pa.string()).take(keys.codes),
                **_by_kind(config, cells),
            }
        )
        sums = counts.group_by(["day", "attribute", "group_key"]).aggregate(
            [(kind, "sum") for kind in KINDS]
        )
        tables.append(sums.rename_columns({f"{kind}_sum": kind for kind in KINDS}))
    return pd.DataFrame(pa.concat_tables(tables or [_NO_COUNTS]).to_pandas(date_as_object=False))


def recount(database: Database, known_at: int, days: Sequence[date] | None = ()) -> None:
    """Bring the daily tables up to date on `days`; on all if None, or if the rules changed."""
    rules = counting_rules(database.config)
    with database.transaction():
        if rules != database.state["counting_rules"]:
            days = None
            database.set_state(counting_rules=rules)
        elif days is not None and not days:
            return
        selection = Selection(known_at, days)
        frames = {
            "totals": count_days(database, selection),
            "counts": count_groups(database, selection),
            "days": selection.frames["days"],
        }
        database.arrow("staging/replace_counts", {"is_all": days is None}, frames)


def _by_kind(config: MonitorConfig, cells: pa.Table) -> dict[str, np.ndarray]:
    index, codes = values.encoded(cells["decision"])
    applications = cells["applications"].to_numpy()
    return {
        kind: applications * np.array([code in keys for code in codes], bool)[index]
        for kind, keys in decision_keys(config).items()
    }


_NO_COUNTS = pa.schema(
    {"day": pa.date32(), "attribute": pa.string(), "group_key": pa.string()}
    | dict.fromkeys(KINDS, pa.int64())
).empty_table()

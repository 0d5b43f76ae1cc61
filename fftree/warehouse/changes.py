"""The applications that were added, removed or corrected between two of the warehouse's changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from fftree.rows import Part, Rows
from fftree.stats.arrays import Floats
from fftree.warehouse import values
from fftree.warehouse.counts import Selection, decision_keys, excluded_keys
from fftree.warehouse.decoding import PartDecoder

_PARTS: tuple[Part, ...] = ("groups", "segments")


@dataclass(frozen=True)
class Changes:
    """Each array says how many of a row came, or below zero went. A correction does both."""

    rows: Rows  # with days, groups and segments; those that were never decided too
    applications: Floats  # changed in anything but their outcome
    decisions: Floats  # the decided ones of those
    outcomes: Floats  # that are old enough to count


def changes(decoder: PartDecoder, earlier: int, days: Sequence[date]) -> Changes:
    """On some days, from the change `earlier` to the one that `decoder` reads."""
    database, config = decoder.database, decoder.database.config
    selection = Selection(decoder.known_at, days)
    stored = (name for part in _PARTS for name in decoder.stored_columns(part))
    parameters = {
        "earlier": earlier,
        "later": decoder.known_at,
        "first": min(days, default=date.max),
        "last": max(days, default=date.min),
        "columns": list(dict.fromkeys(("day", "decision", *stored))),
        "excluded": excluded_keys(config),
        "matures_after_days": config.outcome.matures_after_days if config.outcome else 0,
    }
    frames = {"days": selection.frames["days"]}
    found = database.arrow("publishing/changed_applications", parameters, frames)
    table = decoder.catalog.decode(found)
    columns = {"day": table["day"].to_numpy().astype("datetime64[s]")}
    for part in _PARTS:
        columns |= decoder.decode(table, part)
    index, codes = values.encoded(table["decision"])
    is_decided = ~np.isin(codes, decision_keys(config)["ignored"])[index]
    has_outcome = np.isfinite(decoder.decode(table, "outcome").get("outcome", np.nan))
    applications = table["decision_surplus"].to_numpy()
    outcomes = table["surplus"].to_numpy() * has_outcome * is_decided
    return Changes(Rows(pd.DataFrame(columns)), applications, applications * is_decided, outcomes)

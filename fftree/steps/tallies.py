"""Reads a history's nightly counts per group: all that rates and their findings need."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fftree.jobs import Job
from fftree.metrics.inputs import label_attribute, probability_attribute
from fftree.metrics.row_summary import daily_moments
from fftree.metrics.window_stats import Attribute
from fftree.metrics.windows import Plan
from fftree.rows import Part
from fftree.stats.days import DayIndex, as_days
from fftree.stats.estimates import Floats
from fftree.stats.membership import probability_groups
from fftree.warehouse import History

_GROUPS: tuple[Part, ...] = ("groups",)


@dataclass(frozen=True)
class Tallies:
    """`decided` and `ignored` are the applications of each night."""

    nights: DayIndex
    decided: Floats
    ignored: Floats
    attributes: list[Attribute]

    @classmethod
    def read(cls, history: History) -> Self:
        config, totals = history.config, history.daily_totals().sort_values("day")
        is_dated = history.has_days and config.columns.date is not None
        nights = DayIndex(as_days(totals["day"]), history.has_days, is_dated)
        decided = (totals["approved"] + totals["denied"]).to_numpy(np.float64)
        ignored = totals["ignored"].to_numpy(np.float64)
        counts, mixed = history.daily_counts(), _mixed_attributes(history, nights, decided, ignored)
        attributes = [
            mixed.get(name)
            or label_attribute(
                name, history.references[name], counts[counts["attribute"] == name], nights
            )
            for name in config.sensitive
        ]
        if not config.decision.ignored:
            attributes = [each.without_rate("left_out_rate") for each in attributes]
        return cls(nights, decided, ignored, attributes)


def _mixed_attributes(
    history: History, nights: DayIndex, decided: Floats, ignored: Floats
) -> dict[str, Attribute]:
    """The attributes given as probabilities, which the table of daily counts cannot hold."""
    config = history.config
    names = [name for name, attribute in config.sensitive.items() if attribute.probabilities]
    if not names:
        return {}
    spans = Plan(nights, decided, needs_fits=False).pieces()
    jobs = [Job("probabilities", daily_moments, (span,), _GROUPS) for span in spans]
    of_decided, of_ignored = history.results(jobs), []
    if ignored.any():
        of_ignored = [daily_moments(config, history.rows(history.span, _GROUPS, ignored=True))]
    return {
        name: probability_attribute(
            name,
            probability_groups(config, name),
            history.references[name],
            [(each["days"], each["moments"][name]) for each in of_decided],
            [(each["days"], each["moments"][name]) for each in of_ignored],
            nights,
        )
        for name in names
    }

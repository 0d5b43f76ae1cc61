"""What metrics need from a span's rows, boiled down to JSON that is stored and added up later."""

from typing import Any

import numpy as np
import pandas as pd

from fftree.config import MonitorConfig
from fftree.metrics.adjusted import fit_adjusted
from fftree.rows import Part, Rows
from fftree.stats.estimates import Flags, Floats, Indices
from fftree.stats.membership import members_of

Summary = dict[str, Any]

NO_SEGMENT = "(empty)"


def summary_parts(config: MonitorConfig) -> tuple[Part, ...]:
    """The columns that `summarise` reads; none where daily counts answer everything."""
    columns = config.columns
    wanted: dict[Part, object] = {
        "controls": columns.controls,
        "segments": columns.segments,
        "outcome": config.outcome,
        "price": columns.price,
    }
    parts = tuple(part for part, setting in wanted.items() if setting)
    return ("groups", *parts) if parts else ()


def summarise(config: MonitorConfig, rows: Rows, references: dict[str, str]) -> Summary:
    """The adjusted fits, and per attribute the moments of outcomes, prices and segments.

    `matured` is the newest day that has an outcome, if any does.
    """
    summary: Summary = {"attributes": {}, "segments": {}}
    attributes = members_of(config, rows)
    if config.columns.controls:
        summary |= fit_adjusted(config, rows, attributes, references)
    if config.outcome and (has_outcome := np.isfinite(rows.outcome)).any():
        summary["matured"] = int(rows.day[has_outcome].max().astype(np.int64))
    segment_codes = {}
    for column in config.columns.segments:
        segment_codes[column], summary["segments"][column] = _segments(rows.segments[column])
    everyone, subsets = np.ones(len(rows), np.bool_), _subsets(config, rows)
    for name, members in attributes.items():
        summary["attributes"][name] = {
            "groups": members.groups,
            "rates": {rate: members.sums(*subset)[0].tolist() for rate, subset in subsets.items()},
            "segments": {
                column: members.sums(everyone, rows.approved, codes).tolist()
                for column, codes in segment_codes.items()
            },
        }
    return summary


def daily_moments(config: MonitorConfig, rows: Rows) -> Summary:
    """The days that have rows, and for each probability attribute their moments of approval."""
    days, codes = np.unique(rows.day.astype(np.int64), return_inverse=True)
    everyone = np.ones(len(rows), np.bool_)
    moments = {
        name: members.sums(everyone, rows.approved, codes).tolist()
        for name, members in members_of(config, rows).items()
        if config.sensitive[name].probabilities
    }
    return {"days": days.tolist(), "moments": moments}


def _subsets(config: MonitorConfig, rows: Rows) -> dict[str, tuple[Flags, Flags | Floats]]:
    """For each plain rate, the rows that it is about and their values."""
    subsets: dict[str, tuple[Flags, Flags | Floats]] = {}
    approved = rows.approved
    if config.outcome:
        is_good, is_bad = rows.outcome == 1, rows.outcome == 0
        subsets["bad_rate"] = approved & (is_good | is_bad), is_bad
        # With outcomes for approved loans alone, both rates would be 1 for everyone and look fair.
        sees_denied = approved.all() or (~approved & (is_good | is_bad)).any()
        is_known = config.outcome.covers_denied and sees_denied
        subsets["true_positive_rate"] = is_good & is_known, approved
        subsets["false_positive_rate"] = is_bad & is_known, approved
    if config.columns.price:
        subsets["mean_price"] = approved & np.isfinite(rows.price), rows.price
    return subsets


def _segments(column: "pd.Series[Any]") -> tuple[Indices, list[str]]:
    codes, values = pd.factorize(column, use_na_sentinel=False)
    names = [f"{value:.15g}" if isinstance(value, float) else str(value) for value in values]
    return codes, np.where(pd.isna(values), NO_SEGMENT, names).tolist()

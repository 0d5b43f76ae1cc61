"""Applies the rule in `fftree.privacy` to one table, by the roles that its schema declares.

A screened table has the declared columns and no others, and gains `is_withheld`, `is_rounded`,
`decimals` and an empty `waiting_since`, which `carrying` may fill. In a row that is not withheld, a
count that is NaN is under 11.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fftree.findings.sentences import NEAR_THRESHOLD
from fftree.metrics.definition import Disparity, GapMetric, Restatement
from fftree.metrics.registry import APPROVAL, Registry
from fftree.metrics.threshold_test import STATUSES
from fftree.privacy import FIGURES_FROM, SMALL_CELL, coarse, decimals, magnitude, rounded, tens
from fftree.results.measurement import FINDINGS
from fftree.results.schema import (
    BASELINE_PEOPLE,
    COUNT,
    COUNTS,
    COVERED,
    ESTIMATE,
    FIGURE,
    FIGURES,
    P_VALUE,
    PEOPLE,
    RATIO,
    SENTENCE,
    Role,
    Schema,
)
from fftree.stats.arrays import Flags, Floats, Indices

_RATIO_DECIMALS = 2
_SIGNIFICANT_DIGITS = {ESTIMATE: 2, P_VALUE: 1}
_WHO = ["attribute", "group", "reference"]
_WINDOW = ("segment_column", "segment", "period", "last_day", "is_partial")


def screen(
    schema: Schema, table: pd.DataFrame, people: ArrayLike | None = None, finer: int = 0
) -> pd.DataFrame:
    """`people` are those behind each row, where no column has them.

    The parts of a sum are one decimal `finer`, so that they still add up to it.
    """
    behind = fewest(schema, table) if people is None else np.asarray(people, float)
    is_listed = behind >= SMALL_CELL
    if not is_listed.all():
        table, behind = table[is_listed], behind[is_listed]
    withheld = (behind < FIGURES_FROM) | (_least(table, schema.columns(COVERED)) < SMALL_CELL)
    return round_rows(schema, table, decimals(behind) + finer, withheld)


def fewest(schema: Schema, table: pd.DataFrame) -> Floats:
    """The smallest set of people that each row's figures rest on."""
    return _least(table, schema.columns(PEOPLE, BASELINE_PEOPLE))


def _least(table: pd.DataFrame, columns: list[str]) -> Floats:
    counts = [np.full(len(table), np.inf), *(table[name].to_numpy(float) for name in columns)]
    return np.asarray(np.fmin.reduce(counts))


def round_rows(
    schema: Schema, table: pd.DataFrame, places: Indices, withheld: Flags
) -> pd.DataFrame:
    changed = {name: np.where(withheld, "", table[name]) for name in schema.columns(SENTENCE)}
    for name in schema.columns(*FIGURES, *COUNTS):
        shown = round_column(schema[name], table[name], places)
        changed[name] = np.where(withheld, np.nan, shown)
    flags = {"is_withheld": withheld, "is_rounded": ~withheld}
    kept = {name: table[name].array for name in schema}
    digits = {"decimals": np.where(withheld, 0, places)}
    return pd.DataFrame(kept | changed | flags | digits).assign(waiting_since="")


def round_column(role: Role, column: ArrayLike, places: ArrayLike) -> Floats:
    values = np.asarray(column, float)
    if role is COUNT:
        return np.where(np.abs(values) < SMALL_CELL, np.nan, coarse(values))
    if role in COUNTS:
        return tens(values)
    if role in _SIGNIFICANT_DIGITS:
        return rounded(values, _SIGNIFICANT_DIGITS[role] - 1 - magnitude(values))
    return rounded(values, np.minimum(places, _RATIO_DECIMALS) if role is RATIO else places)


def screen_metrics(schema: Schema, table: pd.DataFrame, registry: Registry) -> pd.DataFrame:
    """As `screen`, for a table in which each row's metric says what its figures are."""
    cell = [*(name for name in ("id", *_WINDOW[:3]) if name in schema), "attribute", "group"]
    if "last_day" in schema:  # one window, though outcomes have other days in it
        cell.remove("period")
    of_decisions = _of(table, [name for name, each in registry.items() if each.mean is APPROVAL])
    decided = table["n"].where(of_decisions, 0).groupby([table[name] for name in cell])
    # A group of 11 or more is listed also where a metric counts few of them, or none.
    size = np.asarray(np.maximum(decided.transform("max"), table["n"]), float)
    table, size = table[size >= SMALL_CELL], size[size >= SMALL_CELL]

    is_gap = _of(table, _named(registry, GapMetric))
    people = np.asarray(np.fmin(table["n"], table["reference_n"].where(is_gap)), float)
    # That a metric counts nobody is a figure too: it may say that none of the group was denied.
    withheld = (people < FIGURES_FROM) & ((table["n"] > 0).to_numpy() | (size < FIGURES_FROM))
    unit = _units(table, registry)
    places = _places(table, unit, people)
    shown = round_rows(schema, table, places, withheld)
    # Such a threshold is worked out from the group's count or from its reference's rate.
    is_implied = _of(table, _named(registry, Restatement))
    implied = np.where(withheld, np.nan, rounded(table["threshold"], places))
    shown["threshold"] = np.where(is_implied, implied, table["threshold"])
    for name in (*schema.columns(FIGURE), "threshold"):
        shown[name] = shown[name].mask((unit == "people") & ~withheld, coarse(table[name]))
    # The reference's count stands in its own row, where it is withheld if need be.
    return _unmarked(shown.drop(columns="reference_n"), registry)


def screen_findings(findings: pd.DataFrame, registry: Registry) -> pd.DataFrame:
    """A finding is always listed. Its value has the digits of its sentence, and the rest theirs."""
    people, unit = fewest(FINDINGS, findings), _units(findings, registry)
    shown = round_rows(FINDINGS, findings, _places(findings, unit, people), people < SMALL_CELL)
    is_ratio = np.isin(unit, ["ratio", "deviations"])
    for name in ("value", "baseline_value"):
        values = findings[name].to_numpy(float)
        apart = np.abs(np.abs(values) - np.abs(findings["threshold"].to_numpy(float)))
        said = rounded(values, np.where(is_ratio & ~(apart < NEAR_THRESHOLD), 2, 3))
        shown[name] = np.where(shown["is_withheld"], np.nan, said)
    return shown


def _units(table: pd.DataFrame, registry: Registry) -> np.ndarray:
    units = {name: each.unit for name, each in registry.items()}
    return np.array([units.get(name, "") for name in table["metric"].tolist()], str)


def _places(table: pd.DataFrame, unit: np.ndarray, people: Floats) -> Indices:
    """An amount is rounded as finely, against the spread of its column, as a rate is against 1."""
    # A 95% interval is four standard errors wide.
    spread = (table["high"] - table["low"]).to_numpy(float) * np.sqrt(people) / 4
    scale = magnitude(np.where(spread > 0, spread, table["value"]))
    places = decimals(people)
    return np.select(
        [unit == "amount", unit == "people", np.isin(unit, ["ratio", "deviations"])],
        [places - scale, 0, np.minimum(places, _RATIO_DECIMALS)],
        places,
    )


def with_blank_rows(
    shown: pd.DataFrame, given: pd.DataFrame, registry: Registry, groups: pd.DataFrame
) -> pd.DataFrame:
    """Every one of `groups` in every period and metric, so that nobody reads the same as a few."""
    window = [name for name in _WINDOW if name in given]
    if "last_day" in window:
        asked = given[[*window, "attribute", "metric"]].drop_duplicates()
    else:
        metrics = given[["attribute", "metric"]].drop_duplicates()
        asked = given[window].drop_duplicates().merge(metrics, how="cross")
    grid = asked.merge(groups.assign(place=range(len(groups))), on="attribute")
    grid = grid[(grid["group"] != grid["reference"]) | ~_of(grid, _named(registry, GapMetric))]
    rank = grid["metric"].map({name: at for at, name in enumerate(registry)})
    period = np.zeros(len(grid)) if "last_day" in window else pd.factorize(grid["period"])[0]
    grid = grid.iloc[np.lexsort((rank, grid["place"], period))]
    table = grid.merge(shown, how="left", on=[*window, *_WHO, "metric"])[list(shown)]
    is_withheld = table["is_withheld"].ne(False)
    flags = {"is_withheld": is_withheld, "is_rounded": ~is_withheld}
    places = table["decimals"].fillna(0).astype(int)
    table = table.assign(**flags, decimals=places, waiting_since="")
    return _unmarked(table, registry)


def nameable(table: pd.DataFrame, order: pd.DataFrame) -> pd.DataFrame:
    """The groups with 11 or more people in a table of metrics, and the references.

    They come as in `order`, then by name: the order of first appearance would tell of small cells.
    """
    people = table.groupby([*_WHO, "metric"])["n"].sum().groupby(_WHO).max()
    references = table[_WHO].assign(group=table["reference"]).drop_duplicates()
    named = pd.concat([people[people >= SMALL_CELL].reset_index()[_WHO], references])
    groups = pd.concat([order[_WHO].merge(named), named]).drop_duplicates()
    return groups.iloc[np.argsort(pd.factorize(groups["attribute"])[0], kind="stable")]


def _unmarked(table: pd.DataFrame, registry: Registry) -> pd.DataFrame:
    """All withheld rows of a metric alike. Even a threshold's sign follows the value."""
    if not table["is_withheld"].any():
        return table
    too_few, metrics = STATUSES["too_few"][1], registry.items()
    unknowable = {name: each.mean.no_rows for name, each in metrics if not each.mean.is_knowable}
    blank: dict[str, Mapping[str, str | float]] = {
        "status": dict.fromkeys(registry, "too_few") | dict.fromkeys(unknowable, "not_measurable"),
        "reason": dict.fromkeys(registry, too_few) | unknowable,
        "threshold": {
            name: float(each.limit(each.side(each.threshold)))
            for name, each in metrics
            if isinstance(each, Disparity)
        },
    }
    return table.assign(
        **{
            name: table[name].mask(table["is_withheld"], table["metric"].map(values))
            for name, values in blank.items()
            if name in table
        }
    )


def _named(registry: Registry, kind: type) -> list[str]:
    return [name for name, metric in registry.items() if isinstance(metric, kind)]


def _of(table: pd.DataFrame, metrics: list[str]) -> Flags:
    return table["metric"].isin(metrics).to_numpy()

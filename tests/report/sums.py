"""What a reader can work out from a report's tables: an integer program over the innermost cells.

The unknowns are the people in each month, race, sex, branch and decision. Each published count or
rate bounds a sum of them. So does a gap or a ratio, given the range of the reference's rate.
"""

import json

import numpy as np
import pandas as pd
from scipy.optimize import LinearConstraint, milp

MONTHS = ["2025-01-01", "2025-02-01"]
RACES = ["White", "Black", "Asian", "Pacific"]
CELLS = pd.MultiIndex.from_product(
    [MONTHS, RACES, ["Male", "Female"], ["North", "South"], ["yes", "no"]],
    names=["month", "race", "sex", "branch", "status"],
).to_frame(index=False)
CELLS["minority"] = CELLS["race"].where(CELLS["race"] == "White", "Minority")
CELLS["both"] = CELLS["race"] + " × " + CELLS["sex"]
IS_APPROVED = (CELLS["status"] == "yes").to_numpy()
SENSITIVE = {
    "race": {"reference": "White"},
    "sex": {"reference": "Male"},
    "minority": {"column": "race", "reference": "White", "groups": {"Minority": RACES[1:]}},
    "both": {"intersection": ["race", "sex"]},
}


def members(**labels):
    return np.all([CELLS[name] == label for name, label in labels.items()], axis=0) * 1.0


def bounds(folders, nights):
    """(sums, lows, highs) from reports in a row, over the CELLS that each night added.

    A cell's waiting hints at whether it gained 11 people that night. The solver is told outright.
    """
    found = []
    for at, folder in enumerate(folders):
        so_far, tonight = np.arange(len(folders)) <= at, np.arange(len(folders)) == at
        found += [(np.kron(so_far, cell), *ends) for cell, *ends in _figures(folder)]
        for _, cell, *_ in _cells(folder) if at else ():
            ends = (0, 10) if cell @ nights[at] < 11 else (11, np.inf)
            found.append((np.kron(tonight, cell), *ends))
    return [np.array(each) for each in zip(*found, strict=True)]


def _cells(folder):
    """For each cell of a report: its table, its people, its rows by metric and its reference's."""
    findings = _findings(folder)
    for name, within in (("metrics", "period"), ("overall", "period"), ("segments", "segment")):
        table = pd.read_csv(folder / f"{name}.csv")
        rates = table.query("metric == 'approval_rate'").set_index([within, "attribute", "group"])
        for (place, attribute, group), rows in table.groupby([within, "attribute", "group"]):
            where = {"metrics": {"month": place}, "segments": {"branch": place}}.get(name, {})
            rows = {row.metric: row for row in rows.itertuples()}
            reference = rows["approval_rate"].reference
            months = {"metrics": (place, place), "overall": MONTHS}.get(name, ())
            rows |= findings.get((*months, attribute, group, reference), {})
            cell = members(**where, **{attribute: group})
            yield name, cell, rows, rates.loc[place, attribute, reference]


def _figures(folder):
    total = json.loads((folder / "manifest.json").read_bytes())["rows"]["decided"]
    yield np.ones(len(CELLS)), total, total
    for name, cell, rows, reference in _cells(folder):
        rate = rows["approval_rate"]
        if rate.is_withheld:
            yield cell, 11 * (name == "segments"), 29
        elif pd.isna(rate.waiting_since):  # or else an earlier report had this row
            yield cell, rate.n - 5, rate.n + 4
            is_of_tonight = pd.isna(reference.waiting_since)
            low, high = _rate(rows if is_of_tonight else {rate.metric: rate}, reference)
            yield cell * (IS_APPROVED - low), 0, np.inf
            yield cell * (IS_APPROVED - high), -np.inf, 0


def _findings(folder):
    """By months and group, the ratios that findings give to two decimals, even for few people."""
    table = pd.read_csv(folder / "findings.csv")
    table = table.query("segment.isna() and value.notna() and waiting_since.isna()")
    as_of = json.loads((folder / "manifest.json").read_bytes())["as_of"]
    table["last_month"] = table["measured_last"].replace(MONTHS[-1], "").replace(as_of, MONTHS[-1])
    table = table.set_index(["measured_first", "last_month", "attribute", "group", "reference"])
    return {row.Index: {row.metric: row} for row in table.assign(decimals=2).itertuples()}


def _rate(rows, reference):
    """The range of approval rates that agrees with all of a group's figures."""
    base = _ends(reference)[:, None]
    as_rate = {
        "approval_rate": lambda value: value,
        "approval_rate_difference": lambda value: base + value,
        "adverse_impact_ratio": lambda value: base * value,
        "denial_ratio": lambda value: 1 - (1 - base) * value,
    }
    ends = [as_rate[name](_ends(rows[name])) for name in as_rate if name in rows]
    return np.nanmax([each.min() for each in ends]), np.nanmin([each.max() for each in ends])


def _ends(row):
    return row.value + np.array([-0.500001, 0.500001]) / 10**row.decimals


def recovered(known, cells, people):
    """Those of `cells` whose approvals and denials no solution puts one or more from the truth."""
    sums, lows, highs = known

    def is_solution(totals):
        return np.all((lows - 1e-6 <= totals) & (totals <= highs + 1e-6), axis=-1)

    assert is_solution(sums @ people), "a figure is untrue"
    is_approved, one = np.resize(IS_APPROVED, len(people)), np.eye(len(people))
    # Moving one person often gives another solution, and spares the solver its longest searches.
    others = [
        people - one[left] + joined
        for left in np.flatnonzero(people)
        for joined in one[is_solution(sums @ people - sums[:, left] + sums.T)]
    ]

    def differs(side):
        return np.any(np.abs((np.array(others) - people) @ side) > 1 - 1e-6)

    def can_differ(side):
        for ends in ((side @ people + 1, np.inf), (-np.inf, side @ people - 1)):
            limits = [LinearConstraint(*known), LinearConstraint(side, *ends)]
            solved = milp(0 * side, constraints=limits, integrality=1)
            if solved.success:
                others.append(solved.x)
                return True
        return False

    def is_recovered(cell):
        sides = cell * is_approved, cell * ~is_approved
        return not (any(map(differs, sides)) or any(map(can_differ, sides)))

    return list(filter(is_recovered, cells))

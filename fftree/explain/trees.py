"""Fits the faithful and the fair tree, and scores them on rows that they have not seen.

Results are JSON values. Of every ten rows, by key, the last three are always held out.
"""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fftree.config import MonitorConfig
from fftree.config.data import UNKNOWN
from fftree.explain.groups import Members, divide, tenth
from fftree.metrics.registry import MIN_GROUP
from fftree.rows import Rows
from fftree.stats.estimates import Flags, Floats
from fftree.tree import ConstraintWarning, FFTreeClassifier, ImpossibleLimitError

FIRST_VALIDATION_TENTH = 5
FIRST_HELD_OUT_TENTH = 7
FEWEST_ROWS = 150
_LEAST_SKILL = 0.05  # the share of the decisions' variance that a tree must predict to explain any
_SMALLEST_LEAF = 20
_LIMITED_AS_A_WHOLE = (
    "demographic_parity",
    "equal_opportunity",
    "predictive_equality",
    "equalized_odds",
)

# A tree that its limits leave trivial is reported as such, not warned about.
warnings.filterwarnings("ignore", category=ConstraintWarning, module=r"fftree\.")


class NoTreeError(Exception):
    """Why a tree could not be had, in a sentence for the report."""


@dataclass(frozen=True)
class Applicants:
    """Rows with their groups, and what a tree should predict for them."""

    features: pd.DataFrame
    labels: pd.DataFrame  # a group per attribute; where there are probabilities, a drawn one
    members: Members
    tenth: NDArray[np.uint64]
    approved: Flags
    target: Flags

    @classmethod
    def of(
        cls, config: MonitorConfig, rows: Rows, references: Mapping[str, str], outcome: bool = False
    ) -> Self:
        if outcome:
            rows = rows.where(~np.isnan(rows.outcome))
        target = rows.outcome == 1 if outcome else rows.approved
        members = Members.of(config, rows, references)
        return cls(
            rows.features, _labels(rows, members), members, tenth(rows), rows.approved, target
        )

    def __len__(self) -> int:
        return len(self.target)

    @cached_property
    def held_out(self) -> Self:
        return self.tenths(FIRST_HELD_OUT_TENTH, 10)

    def tenths(self, first: int, stop: int) -> Self:
        is_in = (self.tenth >= first) & (self.tenth < stop)
        at = np.flatnonzero(is_in)
        tables = self.features.take(at), self.labels.take(at), self.members.where(is_in)
        return type(self)(*tables, self.tenth[at], self.approved[at], self.target[at])

    def columns_for(self, tree: FFTreeClassifier) -> pd.DataFrame:
        has_all = len(tree.feature_names_in_) == self.features.shape[1]
        return self.features if has_all else self.features[tree.feature_names_in_]

    def require_enough(self) -> None:
        if len(self) < FEWEST_ROWS or not len(self.held_out):
            raise NoTreeError(f"A tree needs {FEWEST_ROWS} applications or more to learn from.")
        if min(self.target.sum(), (~self.target).sum()) < _SMALLEST_LEAF:
            raise NoTreeError(
                "Nearly every application had the same result: there is no rule to find."
            )


def _labels(rows: Rows, members: Members) -> pd.DataFrame:
    labels = rows.groups
    for own in members.by_probability:
        attribute = members.groups[own.start].attribute
        shares = rows.probabilities(attribute)
        draw = (rows.key >> np.uint64(20) & np.uint64(0xFFFF)) / 0x10000
        passed = (shares.to_numpy().cumsum(axis=1)[:, :-1] <= draw[:, None]).sum(axis=1)
        labels[attribute] = pd.Categorical.from_codes(passed, shares.columns)
    return labels


def fit_faithful(config: MonitorConfig, applicants: Applicants) -> FFTreeClassifier:
    applicants.require_enough()
    train = applicants.tenths(0, FIRST_HELD_OUT_TENTH)
    tree = FFTreeClassifier(
        delta=None,
        max_depth=config.surrogate.max_depth,
        min_samples_leaf=max(_SMALLEST_LEAF, len(train) // 500),
        ccp_alpha=max(0.002, 8 / len(train)),  # a split must beat chance, and matter
        n_jobs=1,
    )
    return tree.fit(train.features, train.target)


def fit_fair(
    config: MonitorConfig, train: Applicants, max_gap: float | None, without: Sequence[str] = ()
) -> FFTreeClassifier:
    """A tree that approves as many as the lender does; without `max_gap`, under no other limit."""
    settings = config.surrogate
    limited = [train.members.groups[at] for at in train.members.compared(settings.min_group_total)]
    references = {group.attribute: group.reference for group in limited}
    # A draw from probabilities can leave a small reference group empty.
    references = {name: one for name, one in references.items() if one in train.labels[name].array}
    if not references:
        raise NoTreeError(
            f"No group and its reference both have the {settings.min_group_total} training "
            "applications that a limit on their gap needs."
        )
    deltas: dict[str, float | None] = dict.fromkeys(
        settings.criteria, None if max_gap is None else settings.delta
    )
    if not set(deltas) & set(_LIMITED_AS_A_WHOLE):
        deltas["demographic_parity"] = None
    tree = FFTreeClassifier(
        criteria=list(deltas),
        delta=deltas,
        max_gap={name: max_gap if name in _LIMITED_AS_A_WHOLE else None for name in deltas},
        max_depth=settings.max_depth,
        min_samples_leaf=max(_SMALLEST_LEAF, len(train) // 200),
        reference=references,
        exempt_groups=[UNKNOWN],
        min_group_total=settings.min_group_total,
        min_group_size=settings.min_group_total,
        approval_rate=float(train.approved.mean()),
        approval_rate_tolerance=max(0.002, 8 / len(train)),
        n_jobs=1,
    )
    features = train.features.drop(columns=list(without)) if without else train.features
    try:
        return tree.fit(features, train.target, sensitive_features=train.labels[list(references)])
    except ImpossibleLimitError:
        raise NoTreeError(
            "No tree was found that approves as many applicants as the lender within the limits. "
            "A wider surrogate.max_gap or surrogate.delta allows more trees."
        ) from None


def decisions(tree: FFTreeClassifier, applicants: Applicants) -> Flags:
    return np.asarray(tree.predict(applicants.columns_for(tree)), dtype=np.bool_)


def score_faithful(tree: FFTreeClassifier, held_out: Applicants) -> dict[str, Any]:
    """Gaps come from the leaves' rates, since their votes understate them."""
    rates = tree.predict_proba(held_out.features)[:, 1]
    scores = score(tree, held_out, rates)
    error, spread = np.mean((held_out.target - rates) ** 2), held_out.target.var()
    return scores | {"fits": bool(spread > 0 and error < (1 - _LEAST_SKILL) * spread)}


def score(
    tree: FFTreeClassifier, held_out: Applicants, rates: Floats | None = None
) -> dict[str, Any]:
    members, lender = held_out.members, held_out.approved
    approves = decisions(tree, held_out)
    rates = approves.astype(np.float64) if rates is None else rates
    groups: dict[str, Any] = {
        **dict(
            zip(("attribute", "group", "reference"), zip(*members.groups, strict=True), strict=True)
        ),
        "people": members.people,
    }
    for prefix, values in (("lender_", lender), ("", rates)):
        rate = np.clip(members.means(values), 0, 1)
        groups[f"{prefix}rate"] = rate
        groups[f"{prefix}gap"] = rate - rate[members.references]
        groups[f"{prefix}ratio"] = divide(rate, rate[members.references])
    groups["gains"] = members.totals(approves & ~lender)
    groups["loses"] = members.totals(~approves & lender)
    share = float(held_out.target.mean())
    return {
        "tree": tree.to_json(),
        "leaves": tree.get_n_leaves(),
        "trained_on": tree.nodes_[0].n,
        "people": len(held_out),
        "agreement": float((approves == held_out.target).mean()),
        "guess_agreement": max(share, 1 - share),
        "approval_rate": float(rates.mean()),
        "lender_approval_rate": float(lender.mean()),
        "gains": int((approves & ~lender).sum()),
        "loses": int((~approves & lender).sum()),
        "groups": as_json(
            {name: np.asarray(values)[members.people > 0] for name, values in groups.items()}
        ),
    }


def worst(scores: Mapping[str, Any], limited: Sequence[str]) -> dict[str, Any]:
    """The lowest gap and ratio among the `limited` groups, the tree's and the lender's."""
    groups = scores["groups"]
    names = map("{}: {}".format, groups["attribute"], groups["group"])
    places = [
        place
        for place, name in enumerate(names)
        if name in limited and groups["people"][place] >= MIN_GROUP
    ]
    return {"limited": list(limited)} | {
        f"{whose}worst_{figure}": min(
            (x for at in places if not math.isnan(x := groups[whose + figure][at])),
            default=math.nan,
        )
        for whose in ("", "lender_")
        for figure in ("gap", "ratio")
    }


def limited_groups(config: MonitorConfig, train: Applicants) -> list[str]:
    members = train.members
    return [members.groups[at].name for at in members.compared(config.surrogate.min_group_total)]


def retrain(config: MonitorConfig, *spans: Rows, references: Mapping[str, str]) -> dict[str, Any]:
    """A period's two trees: the faithful one from the first rows, the fair one from the last."""
    result: dict[str, Any] = {}
    applicants = Applicants.of(config, spans[0], references)
    try:
        result["faithful"] = score_faithful(fit_faithful(config, applicants), applicants.held_out)
    except NoTreeError as error:
        result["faithful"] = {"reason": str(error)}
    by_outcome = config.surrogate.target == "outcome"
    if len(spans) > 1 or by_outcome:
        applicants = Applicants.of(config, spans[-1], references, by_outcome)
    try:
        applicants.require_enough()
        train = applicants.tenths(0, FIRST_VALIDATION_TENTH)
        scores = score(fit_fair(config, train, config.surrogate.max_gap), applicants.held_out)
        result["fair"] = scores | worst(scores, limited_groups(config, train))
    except NoTreeError as error:
        result["fair"] = {"reason": str(error)}
    return result


def as_json(table: pd.DataFrame | Mapping[str, NDArray[Any]]) -> dict[str, list[Any]]:
    """A table by column, rounded so that it does not depend on the order of a machine's sums."""
    return {
        str(name): (values.round(9) if values.dtype == np.float64 else values).tolist()
        for name, values in table.items()
    }

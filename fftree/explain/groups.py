"""Every attribute's groups side by side, and how rows are shared out for training."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from fftree.config import MonitorConfig
from fftree.config.data import UNKNOWN
from fftree.rows import Rows
from fftree.stats.arrays import Flags, Floats, Indices, divide
from fftree.stats.estimates import MIN_GROUP, Counts, Difference
from fftree.stats.membership import ByLabel, Membership


class Group(NamedTuple):
    attribute: str
    group: str
    reference: str

    @property
    def is_compared(self) -> bool:
        return self.group not in (self.reference, UNKNOWN)

    @property
    def name(self) -> str:
        return f"{self.attribute}: {self.group}"


@dataclass(frozen=True)
class GroupWeights:
    """Arrays have one line for each of `groups`, whatever its attribute."""

    attributes: dict[str, Membership]
    groups: list[Group]

    @classmethod
    def of(cls, rows: Rows, references: Mapping[str, str]) -> Self:
        attributes = {name: rows.membership(name, one) for name, one in references.items()}
        groups = [
            Group(name, label, references[name])
            for name, membership in attributes.items()
            for label in membership.groups
        ]
        return cls(attributes, groups)

    @cached_property
    def weights(self) -> Any:
        """Sparse, groups by rows."""
        return sparse.vstack([each.weights() for each in self.attributes.values()], "csc")

    @cached_property
    def mean_weights(self) -> Any:
        return sparse.vstack([each.mean_weights() for each in self.attributes.values()], "csc")

    @cached_property
    def people(self) -> Floats:
        return np.asarray(self.weights.sum(axis=1))

    @cached_property
    def effective_rows(self) -> Floats:
        """Kish's: fewer than `people` where groups are probabilities."""
        return divide(1, self.mean_weights.power(2).sum(axis=1))

    @cached_property
    def references(self) -> Indices:
        """For each group, the place of its reference."""
        places = {group: place for place, group in enumerate(self.groups)}
        return np.array([places[group._replace(group=group.reference)] for group in self.groups])

    def compared(self, fewest: float = MIN_GROUP) -> list[int]:
        """The places of the groups that are large enough to compare with their reference."""
        smaller = np.minimum(self.people, self.people[self.references])
        return [
            place
            for place, group in enumerate(self.groups)
            if group.is_compared and smaller[place] >= fewest
        ]

    def where(self, is_wanted: Flags) -> Self:
        rows = np.flatnonzero(is_wanted)
        return replace(
            self, attributes={key: one.take(rows) for key, one in self.attributes.items()}
        )

    def columns(self, attributes: Iterable[str]) -> dict[str, Any]:
        """As the estimators take them: labels, or a probability for each group."""

        def column(each: Membership) -> Any:
            if isinstance(each, ByLabel):
                return pd.Series(pd.Categorical.from_codes(each.codes, pd.Index(each.groups)))
            return pd.DataFrame({group: each.of(at) for at, group in enumerate(each.groups)})

        return {name: column(self.attributes[name]) for name in attributes}

    def weight(self, place: int) -> Floats:
        attribute, label, _ = self.groups[place]
        membership = self.attributes[attribute]
        return membership.of(membership.groups.index(label)).astype(np.float64)

    def totals(self, values: NDArray[Any]) -> Floats:
        return np.asarray(self.weights @ np.asarray(values, dtype=np.float64))

    def means(self, values: NDArray[Any]) -> Floats:
        """Each group's mean of a column, or of several; NaN for an empty group."""
        means = (self.mean_weights @ np.asarray(values, dtype=np.float64)).T
        return np.where(self.people > 0, means, np.nan).T

    def gaps(self, approves: Flags) -> tuple[Floats, Floats]:
        """Each group's approval rate minus its reference's, and the standard error of that."""
        rates, base = np.clip(self.means(approves), 0, 1), self.references
        n = self.effective_rows
        gap = Difference(Counts(rates * n, n, (rates * n)[base], n[base]))
        return rates - rates[base], np.sqrt(gap.variance())


def group_columns(config: MonitorConfig, rows: Rows) -> pd.DataFrame:
    """The attributes as columns: one of labels each, or one of numbers per group."""
    given = [name for name, attribute in config.sensitive.items() if attribute.probabilities]
    shares = [rows.probabilities(name).add_prefix(f"{name}: ") for name in given]
    return pd.concat([rows.groups, *shares], axis="columns") if shares else rows.groups


def joined(first: Rows, second: Rows) -> Rows:
    """Both sets of rows, in that order, with their categories united."""
    one, other = first.frame, second.frame
    for name in one.columns[one.dtypes != other.dtypes]:
        kind = pd.CategoricalDtype(sorted({*one[name].cat.categories, *other[name].cat.categories}))
        one, other = (frame.assign(**{name: frame[name].astype(kind)}) for frame in (one, other))
    return Rows(pd.concat([one, other], ignore_index=True))


def tenth(rows: Rows) -> NDArray[np.uint64]:
    """A number from 0 to 9 that a row keeps for good, so no held-out row is ever trained on."""
    return (rows.key & np.uint64(0xFFFFF)) % np.uint64(10)

"""Who belongs to which group, by label or by probability."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from fftree.config import MonitorConfig
from fftree.config.data import UNKNOWN
from fftree.metrics.registry import MIN_GROUP
from fftree.rows import Rows
from fftree.stats.estimates import Counts, Flags, Floats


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
class Members:
    """Each row's weight in each group. Every attribute's reference is listed, even if empty."""

    groups: list[Group]
    weights: Any  # sparse, groups by rows
    by_probability: list[slice]  # the groups of each attribute that is given as probabilities

    @classmethod
    def of(cls, config: MonitorConfig, rows: Rows, references: Mapping[str, str]) -> Self:
        groups: list[Group] = []
        blocks, by_probability = [], []
        for attribute in (name for name in config.sensitive if name in references):
            reference = references[attribute]
            if not config.sensitive[attribute].probabilities:
                labels = rows.frame[f"groups:{attribute}"].cat
                names = list(dict.fromkeys([*labels.categories.tolist(), reference]))
                entries = np.ones(len(rows)), labels.codes.to_numpy(), np.arange(len(rows) + 1)
                blocks.append(sparse.csc_array(entries, shape=(len(names), len(rows))))
            else:
                shares = rows.probabilities(attribute)
                names = list(shares.columns)
                by_probability.append(slice(len(groups), len(groups) + len(names)))
                blocks.append(sparse.csc_array(shares.to_numpy().T))
            groups += [Group(attribute, name, reference) for name in names]
        return cls(groups, sparse.vstack(blocks, format="csc"), by_probability)

    @cached_property
    def people(self) -> Floats:
        return np.asarray(self.weights.sum(axis=1))

    @cached_property
    def references(self) -> NDArray[np.intp]:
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
        return replace(self, weights=self.weights[:, np.flatnonzero(is_wanted)])

    def weight(self, place: int) -> Floats:
        return np.asarray(self._by_group[[place]].toarray()[0])

    def totals(self, values: NDArray[Any]) -> Floats:
        return np.asarray(self.weights @ np.asarray(values, dtype=np.float64))

    def means(self, values: NDArray[Any]) -> Floats:
        """Each group's mean of a column, or of several; NaN for an empty group."""
        means = (self.estimator @ np.asarray(values, dtype=np.float64)).T
        return np.where(self.people > 0, means, np.nan).T

    def gaps(self, approves: Flags) -> tuple[Floats, Floats]:
        """Each group's approval rate minus its reference's, and the standard error of that."""
        rates = np.clip(self.means(approves), 0, 1)
        variances = np.maximum(rates * (1 - rates), 0.01) * self.estimator.power(2).sum(axis=1)
        return rates - rates[self.references], np.sqrt(variances + variances[self.references])

    @cached_property
    def estimator(self) -> Any:
        """Each row's weight in each group's mean.

        As in the metrics, probabilities are regressed on: weighting by them would shrink every gap.
        """
        unmix = np.diag(1 / np.maximum(self.people, 1e-9))
        for own in self.by_probability:
            shares = self._by_group[own]
            unmix[own, own] = np.linalg.pinv((shares @ shares.T).toarray(), hermitian=True)
        return sparse.csc_array(unmix) @ self.weights

    @cached_property
    def _by_group(self) -> Any:
        return self.weights.tocsr()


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


def gap_variance(counts: Counts) -> Floats:
    """Of a difference of rates, smoothed so that rates of 0 and 1 have one."""
    own, other = (
        (hits + 1) * (n - hits + 1) / (n + 2) ** 3 for hits, n in (counts[:2], counts[2:])
    )
    return np.asarray(own + other)


def divide(top: Any, bottom: Any) -> Floats:
    """`top / bottom`, and NaN where there is nothing to divide by."""
    return np.asarray(top / np.where(np.asarray(bottom) == 0, np.nan, bottom), dtype=np.float64)

"""Which group each row is in, by label or by probability.

Weighting rows by their probabilities P would mix other groups into each mean and shrink every gap.
Regressing on them undoes the mixing: the means of y are (PᵀP)⁻¹Pᵀy. That is consistent if the
probabilities are calibrated and say nothing of y beyond the group. Labels are the case where P
holds only 0 and 1, and it gives the plain means.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fftree.stats.arrays import Flags, Floats, Indices


def unmixing(gram: Floats) -> Floats:
    """(PᵀP)⁻¹. The ridge gives a group that never occurs no effective rows, and no error."""
    return np.asarray(np.linalg.inv(gram + 1e-7 * np.eye(gram.shape[-1])), np.float64)


@dataclass(frozen=True)
class Membership(ABC):
    """One attribute's groups."""

    groups: list[str]

    @abstractmethod
    def of(self, group: int) -> Flags | Floats:
        """Each row's flag or probability for one group."""

    @abstractmethod
    def take(self, rows: Indices) -> Self: ...

    @abstractmethod
    def weights(self) -> Any:
        """Pᵀ, as a sparse table of groups by rows."""

    @abstractmethod
    def mean_weights(self) -> Any:
        """(PᵀP)⁻¹Pᵀ: each row's weight in each group's mean."""

    def sums(
        self, is_counted: Flags, values: Flags | Floats, strata: Indices | None = None
    ) -> Floats:
        """The four layers of `Moments` for each stratum."""
        strata = np.zeros(len(is_counted), np.intp) if strata is None else strata
        counted = np.where(is_counted, values, 0.0)
        layers = [np.ones(len(counted)), is_counted.astype(np.float64), counted, counted**2]
        return self._add(layers, strata, int(strata.max(initial=0)) + 1)

    @abstractmethod
    def _add(self, layers: list[Floats], strata: Indices, size: int) -> Floats: ...


@dataclass(frozen=True)
class ByLabel(Membership):
    codes: NDArray[np.integer]

    def of(self, group: int) -> Flags:
        return np.asarray(self.codes == group)

    def take(self, rows: Indices) -> Self:
        return type(self)(self.groups, self.codes[rows])

    def weights(self) -> Any:
        return self._one_hot(np.ones(len(self.codes)))

    def mean_weights(self) -> Any:
        return self._one_hot(1 / np.bincount(self.codes)[self.codes])

    def _one_hot(self, entries: Floats) -> Any:
        parts = entries, self.codes, np.arange(len(entries) + 1)
        return sparse.csc_array(parts, shape=(len(self.groups), len(entries)))

    def _add(self, layers: list[Floats], strata: Indices, size: int) -> Floats:
        width = len(self.groups)
        cells = strata * width + self.codes
        sums = [np.bincount(cells, layer, size * width).reshape(size, width) for layer in layers]
        return np.stack(sums, axis=1).astype(np.float64)


@dataclass(frozen=True)
class ByProbability(Membership):
    probabilities: Floats  # rows by groups

    def of(self, group: int) -> Floats:
        return self.probabilities[:, group]

    def take(self, rows: Indices) -> Self:
        return type(self)(self.groups, self.probabilities[rows])

    def weights(self) -> Any:
        return sparse.csc_array(self.probabilities.T)

    def mean_weights(self) -> Any:
        by_group = self.probabilities.T
        return sparse.csc_array(unmixing(by_group @ by_group.T) @ by_group)

    def _add(self, layers: list[Floats], strata: Indices, size: int) -> Floats:
        order, products = np.argsort(strata, kind="stable"), []
        for rows in np.split(order, np.cumsum(np.bincount(strata, minlength=size))[:-1]):
            own = self.probabilities[rows]
            products.append([(own.T * layer[rows]) @ own for layer in layers])
        return np.array(products)

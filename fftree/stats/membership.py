"""Which group each row is in, by label or by probability."""

from abc import ABC, abstractmethod

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fftree.config import MonitorConfig
from fftree.config.data import UNKNOWN
from fftree.rows import Rows
from fftree.stats.estimates import Flags, Floats, Indices

Layers = list[NDArray[np.float64]]


class Members(ABC):
    groups: list[str]

    @abstractmethod
    def of(self, group: int) -> Flags | Floats:
        """Each row's flag or probability for one group."""

    def sums(self, counts: Flags, values: Flags | Floats, strata: Indices | None = None) -> Floats:
        """The four layers of moments for each stratum."""
        strata = np.zeros(len(counts), np.intp) if strata is None else strata
        counted = np.where(counts, values, 0.0)
        layers = [np.ones(len(counts)), counts.astype(np.float64), counted, counted**2]
        return self._add(layers, strata, int(strata.max(initial=0)) + 1)

    @abstractmethod
    def _add(self, layers: Layers, strata: Indices, size: int) -> Floats: ...


class _Labelled(Members):
    def __init__(self, labels: "pd.Series[str]") -> None:
        coded = pd.Categorical(labels)
        self.groups, self._codes = list(coded.categories), coded.codes

    def of(self, group: int) -> Flags:
        is_member: Flags = self._codes == group
        return is_member

    def _add(self, layers: Layers, strata: Indices, size: int) -> Floats:
        width = len(self.groups)
        cells = strata * width + self._codes
        sums = [np.bincount(cells, layer, size * width).reshape(size, width) for layer in layers]
        return np.stack(sums, axis=1).astype(np.float64)


class _Probable(Members):
    def __init__(self, table: pd.DataFrame, groups: list[str]) -> None:
        self.groups = groups
        self._chances = table.reindex(columns=groups).fillna(0).to_numpy(np.float64)

    def of(self, group: int) -> Floats:
        return self._chances[:, group]

    def _add(self, layers: Layers, strata: Indices, size: int) -> Floats:
        order, products = np.argsort(strata, kind="stable"), []
        for own in np.split(order, np.cumsum(np.bincount(strata, minlength=size))[:-1]):
            chances = self._chances[own]
            products.append([(chances.T * layer[own]) @ chances for layer in layers])
        return np.array(products)


def members_of(config: MonitorConfig, rows: Rows) -> dict[str, Members]:
    labels = rows.groups
    return {
        name: _Probable(rows.probabilities(name), probability_groups(config, name))
        if attribute.probabilities
        else _Labelled(labels[name])
        for name, attribute in config.sensitive.items()
    }


def probability_groups(config: MonitorConfig, name: str) -> list[str]:
    return list(dict.fromkeys([*config.sensitive[name].probabilities, UNKNOWN]))

"""Columns that are worked out while a snapshot is read, and stored in place of their inputs."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fftree.config import MonitorConfig
from fftree.config.codes import column_key, is_empty
from fftree.sources.cells import Labels
from fftree.sources.dates import FIRST_DAY, DateReader
from fftree.sources.table import Batch, as_text

Days = NDArray[np.datetime64]


class Deriver:
    """Works out one snapshot's derived columns, as far as it has their inputs."""

    def __init__(
        self,
        config: MonitorConfig,
        positions: Mapping[str, int],
        whole_column: Callable[[int], Iterable[pa.Array]],
    ) -> None:
        self._config, self._positions = config, positions
        self._dates = {
            key: DateReader(name, config.source, partial(whole_column, positions[key]))
            for name in filter(None, (each.days_from for each in config.measures.values()))
            if (key := column_key(name)) in positions
        }

    def columns(self, batch: Batch, days: Days) -> dict[str, pa.Array]:
        """By `column_key`. `days` are those of the decisions."""
        found = {}
        for measure in self._config.measures.values():
            if (key := column_key(measure.days_from or "")) in self._dates:
                cells = batch.cells[self._positions[key]]
                found[column_key(measure.stored_column)] = _waits(self._dates[key], cells, days)
        return found


def _waits(reader: DateReader, cells: pa.Array, days: Days) -> pa.Array:
    """A start that cannot be true gives a word, so that it counts as a cell without a number."""
    starts, _ = reader.read(cells)
    is_true = (starts >= np.datetime64(FIRST_DAY)) & (starts <= days)
    waits = pa.array((days - starts).astype(np.int64), mask=~is_true)
    is_untrue = ~is_true & ~np.isnat(days)
    if is_untrue.any():
        is_untrue[is_untrue] = ~Labels.of(cells.filter(is_untrue)).where(is_empty)
    return pc.if_else(is_untrue, "no date", as_text(waits)) if is_untrue.any() else waits

"""Reads a decision that is given as a score, by the side of the cut-off that it lies on."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fftree.config import MonitorConfig
from fftree.config.codes import fold, is_empty
from fftree.sources import numbers
from fftree.sources.cells import CellReader, Labels
from fftree.sources.plan import StoredColumn
from fftree.sources.table import Batch, SourceTable, as_text


class Cutoff:
    """Reads the scores at one position of one snapshot."""

    def __init__(
        self, config: MonitorConfig, table: SourceTable, position: int, percent_scale: float
    ) -> None:
        self._config, self._layout, self._position = config, table.layout, position
        column = StoredColumn(config.decision.column, True, False, False)
        self._reader = CellReader("", column, percent_scale, config.source.decimal)
        self._listed = set(map(fold, config.decision.ignored + config.decision.excluded))

    def sides(self, batch: Batch) -> pa.Array:
        """Each score's code in `decision_lists`. Words, and numbers in a list, stay as they are."""
        config, reader, cells = self._config, self._reader, batch.cells[self._position]
        if not pa.types.is_string(cells.type):
            reader.mark = "."
        reader.mark = reader.mark or numbers.decimal_marks({"": cells}, self._layout.usual_mark)[""]
        scores = reader.numbers(cells)
        compare = np.greater_equal if config.model.higher_is_better else np.less_equal
        (approved,), (denied,), _ = config.decision_lists.values()
        sides = pc.if_else(compare(scores, config.decision.cutoff or 0), approved, denied)
        is_word = np.isnan(scores) | np.isin(scores, numbers.numbers_among(self._listed))
        words = cells.filter(is_word)
        is_blank = Labels.of(words).where(lambda key: is_empty(key) and key not in self._listed)
        return pc.replace_with_mask(sides, is_word, pc.if_else(is_blank, "", as_text(words)))

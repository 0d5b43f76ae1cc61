"""What Evidently is given: a small sample rebuilt from histograms, so it holds nobody's row."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fftree.drift.histograms import Histogram
from fftree.privacy import SMALL_CELL
from fftree.results.drift import PageColumn
from fftree.stats.arrays import Floats

SAMPLE_ROWS = 5000

_STEP = 2 * SMALL_CELL  # to the nearest multiple of this, exactly the small cells become 0
_PREFIXES = {"feature": "", "decision": "Decision: ", "group_mix": "Group mix: "}

# Evidently escapes nothing, and shows text through a script tag, Markdown and Plotly's own tags.
# No one escape suits all three, so look-alikes stand in for the characters that open markup.
_TAG_OPENING = re.compile(r"<(?![\d =])")
_LOOK_ALIKES = str.maketrans({"[": "⟦", "]": "⟧", "`": "′", "*": "∗", "$": "＄", ":": "꞉"})


def page_columns(histograms: Sequence[Histogram], table: pd.DataFrame) -> list[PageColumn]:
    """The measured columns of all applicants. `table` has a row per histogram, in their order."""
    columns = []
    for histogram, psi, status in zip(histograms, table["psi"], table["status"], strict=True):
        if histogram.attribute or status not in ("drift", "no_drift"):
            continue
        labels = [as_text(label) for label in histogram.labels]
        if histogram.is_ordered:  # Evidently sorts labels as text
            labels = [f"{place:02}. {label}" for place, label in enumerate(labels, start=1)]
        columns.append(
            PageColumn(
                name=_PREFIXES[histogram.kind] + as_text(histogram.column),
                baseline=_sample(labels, histogram.baseline),
                current=_sample(labels, histogram.current),
                psi=psi,
                is_drifted=status == "drift",
            )
        )
    return columns


def as_text(text: str) -> str:
    return _TAG_OPENING.sub("‹", text).translate(_LOOK_ALIKES)


def _sample(labels: list[str], counts: Floats) -> dict[str, int]:
    rounded = (counts + SMALL_CELL) // _STEP * _STEP
    if not rounded.any():
        return {"(all too small to show)": _STEP}
    scaled = np.ceil(rounded * min(1, SAMPLE_ROWS / rounded.sum()))
    return {label: int(rows) for label, rows in zip(labels, scaled, strict=True) if rows}

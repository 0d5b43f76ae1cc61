"""What Evidently is given: 100 made-up rows a side, one for each percent of the drawn shares."""

import re
from collections.abc import Sequence

import pandas as pd

from fftree.drift.histograms import Histogram
from fftree.drift.shares import shares
from fftree.results.drift import PageColumn

_PREFIXES = {"feature": "", "decision": "Decision: ", "group_mix": "Group mix: "}
_UNDIVIDED = {"(one value, or too few people to divide)": 100}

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
        baseline, current = {}, {}
        for place, share in enumerate(shares(histogram), start=1):
            label = f"{place:02}. {as_text(share.bin)}"  # labels are sorted as text
            baseline[label], current[label] = (round(100 * side) for side in share[1:])
        columns.append(
            PageColumn(
                name=_PREFIXES[histogram.kind] + as_text(histogram.column),
                baseline=baseline or _UNDIVIDED,
                current=current or _UNDIVIDED,
                psi=float(f"{psi:.2g}"),
                is_drifted=status == "drift",
            )
        )
    return columns


def as_text(text: str) -> str:
    return _TAG_OPENING.sub("‹", text).translate(_LOOK_ALIKES)

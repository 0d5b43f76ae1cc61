"""Opens a snapshot, and recognises the layouts that have a preset."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from fftree.config.codes import column_key, fold
from fftree.config.data import Source
from fftree.config.loading import presets
from fftree.draft.sample import SampledColumn
from fftree.errors import DataError
from fftree.sources.preview import Preview, preview

_SAMPLE_ROWS = 100_000


def sample(snapshot: Path) -> tuple[list[SampledColumn], dict[str, Any]]:
    """The snapshot's columns and, if a preset reads it, the keys that choose that preset."""
    first_look = preview(snapshot, _SAMPLE_ROWS)
    columns = _columns(first_look)
    for name, preset in presets().items():
        if _fits(columns, preset):
            # The preset's own names would be laid over a header that may have another order.
            listed = preset["source"].get("header")
            is_reordered = listed and list(map(column_key, first_look.header)) != listed
            return columns, {"preset": name, **({"header": False} if is_reordered else {})}
    if not _lacks_header(first_look):
        return columns, {}
    for name, preset in presets().items():
        if "header" in preset["source"]:
            with suppress(DataError):
                source = Source(path=str(snapshot), **preset["source"])
                if _fits(columns := _columns(preview(snapshot, _SAMPLE_ROWS, source)), preset):
                    return columns, {"preset": name}
    raise DataError(
        f"{snapshot.name} starts with values, not with the names of its columns. Add a header "
        "line to a copy and draft from that; source.header then names the columns of the original."
    )


def _columns(look: Preview) -> list[SampledColumn]:
    return [SampledColumn(str(name), cells) for name, cells in look.sample.items()]


def _lacks_header(look: Preview) -> bool:
    """Names are seldom numbers, and never values of their own column."""
    are_values = [
        bool(re.fullmatch(r"[-+\d.,/: ]+", str(name)))
        or (cells[:1000].str.strip() == name).mean() > 0.05
        for name, cells in look.sample.items()
    ]
    return sum(are_values) > len(are_values) / 2


def _fits(columns: list[SampledColumn], preset: dict[str, Any]) -> bool:
    """Whether the file has every column that the preset needs, and only its decision codes."""
    found = {column_key(column.name): column for column in columns}
    named, decision = preset["columns"], preset["decision"]
    needed = {decision["column"], named["date"], *named["features"], *named.get("segments", ())}
    needed |= {attribute["column"] for attribute in preset["sensitive"].values()}
    if not needed - set(named.get("optional", ())) <= set(found):
        return False
    codes = {fold(code) for key in decision if key != "column" for code in decision[key]}
    values = set(map(fold, found[decision["column"]].values)) - {decision["column"]}
    return bool(values) and values <= codes

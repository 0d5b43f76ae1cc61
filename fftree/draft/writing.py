"""Puts the guesses into words and TOML."""

import glob
import json
import os
import re
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fftree.config.data import Source
from fftree.config.loading import presets
from fftree.draft import guesses
from fftree.draft.column import Column
from fftree.errors import ConfigError, DataError
from fftree.sources.preview import Preview, preview

_SAMPLE_ROWS = 100_000
_TO_FILL = "FILL IN"
_WIDTH = 98
_REGISTER = "hmda-lar"


def write_draft(snapshot: Path, output: Path) -> list[str]:
    """Write a monitor.toml for `snapshot`, and return what to tell the user."""
    if output.exists():
        raise ConfigError(f"{output} already exists. Move it, or name another file with --output.")
    sample, preset = _first_look(snapshot)
    if sample.sample.empty:
        raise DataError(f"{snapshot.name} has a header but no rows. Give a file with decisions.")
    columns = [
        Column(name, cells) for name, cells in sample.sample.items() if isinstance(name, str)
    ]
    preset = preset or guesses.guess_preset(columns)
    lines = [*_opening(snapshot, preset, columns), *_source(snapshot, output, sample)]
    lines += _preset_notes(preset) if preset else _tables(columns)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text("\n".join(lines) + "\n", encoding="utf-8")

    told = [f"Wrote {output} from {len(sample.sample):,} rows of {snapshot.name}."]
    if any(_TO_FILL in line for line in lines):
        told.append(f"Some columns could not be guessed: complete the lines marked {_TO_FILL}.")
    guessed = f"It uses the {preset} preset." if preset else "Read the lines marked GUESS."
    return [*told, f"{guessed} Then run: fftree check {output}"]


def _first_look(snapshot: Path) -> tuple[Preview, str | None]:
    """A filer's register has no header, but its first line is a record of type 1."""
    sample = preview(snapshot, _SAMPLE_ROWS)
    if sample.layout.delimiter == "|" and sample.header[0] in ("1", "2"):
        source = Source(path=str(snapshot), **presets()[_REGISTER]["source"])
        return preview(snapshot, _SAMPLE_ROWS, source), _REGISTER
    return sample, None


def _opening(snapshot: Path, preset: str | None, columns: list[Column]) -> Iterator[str]:
    yield "# Drafted by `fftree init`. Every guess is marked; `fftree check` shows what would load."
    words = re.findall(r"[^\W\d_]+", snapshot.name.partition(".")[0])
    yield _pair("name", "-".join(words).lower() or "loans")
    if preset:
        yield "# GUESS: the preset fills in columns, codes and groups. Keys here override it."
        yield _pair("preset", preset)
    else:
        period = guesses.guess_period(columns)
        yield _pair("period", period) + "  # day, week, month, quarter or year"


def _source(snapshot: Path, output: Path, sample: Preview) -> Iterator[str]:
    yield ""
    yield "[source]"
    yield '# For a nightly feed, use a pattern that matches every snapshot: "snapshots/*.csv".'
    folder, file = output.parent.resolve(), snapshot.resolve()
    path = os.path.relpath(file, folder) if file.is_relative_to(folder.parent) else str(file)
    yield _pair("path", glob.escape(path) if snapshot.is_file() else path)


def _preset_notes(preset: str) -> Iterator[str]:
    yield ""
    yield "[columns]"
    features = presets()[preset]["columns"]["features"]
    yield from _comment(f"The preset's features are {', '.join(features)}.")
    yield from _controls()


def _controls() -> Iterator[str]:
    yield "# Legitimate credit factors, for adjusted results. Choose them yourself: a stand-in for"
    yield "# a group here would adjust the gap away."
    yield "# controls = []"


def _tables(columns: list[Column]) -> Iterator[str]:
    decision = guesses.guess_decision(columns)
    others = [column for column in columns if not decision or column.name != decision["column"]]
    attributes, keys = guesses.guess_attributes(others), guesses.guess_keys(others)
    taken = {*keys.values(), *(attribute["column"] for attribute in attributes.values())}
    features, left_out = guesses.guess_features([c for c in others if c.name not in taken])

    yield from ("", "[columns]")
    meanings = {
        "id": "one per application; a later snapshot corrects an earlier one",
        "date": "the day of the decision",
        "updated_at": "orders an application's versions",
    }
    yield from (f"{_pair(key, name)}  # GUESS: {meanings[key]}" for key, name in keys.items())
    if "date" not in keys:
        yield "# No date column was found: a date in the file name counts, else the day of loading."
    yield f"# {'GUESS' if features else _TO_FILL}: what the lender knows before it decides."
    yield _pair("features", features)
    for reason, names in left_out.items():
        yield from _comment(f"Left out ({reason}): {', '.join(names)}.")
    yield from _controls()

    yield from ("", "[decision]")
    if decision:
        yield "# GUESS: check each list. Ignored rows are counted, and left out of the rates."
        yield from _pairs(decision)
    else:
        yield f"# {_TO_FILL}: the column that holds the decision, and its values."
        yield from _pairs({"column": "", "approved": [], "denied": []})

    for name, attribute in attributes.items():
        yield from ("", f"[sensitive.{name}]")
        yield "# GUESS: every other group is compared with the reference."
        yield from _pairs({key: value for key, value in attribute.items() if value})
    if not attributes:
        yield from ("", "[sensitive.group]")
        yield f"# {_TO_FILL}: a sensitive column, and the group that others are compared with."
        yield from _pairs({"column": "", "reference": ""})


def _pairs(table: Mapping[str, Any]) -> Iterator[str]:
    return (_pair(key, value) for key, value in table.items())


def _pair(key: str, value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too, but for one control character."""
    text = json.dumps(value, ensure_ascii=False)
    if len(key) + len(text) > _WIDTH - 3:
        text = json.dumps(value, ensure_ascii=False, indent=4)
    return f"{key} = {text}".replace("\x7f", "\\u007f")


def _comment(text: str) -> list[str]:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return textwrap.wrap(printable, _WIDTH, initial_indent="# ", subsequent_indent="#   ")

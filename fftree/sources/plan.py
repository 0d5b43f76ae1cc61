"""Which columns a monitor reads from a snapshot, and in what form it keeps each."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from fftree.config import MonitorConfig
from fftree.config.codes import column_key, fold
from fftree.config.problems import nearest
from fftree.errors import DataError

# The keys of [source] that change what a file's cells mean.
_READING_KEYS = {
    "format", "encoding", "delimiter", "quote", "skip_rows", "header", "sheet", "decimal",
    "percent", "date_format", "timezone",
}  # fmt: skip


@dataclass(frozen=True)
class StoredColumn:
    """A configured column. It is kept as a number, with text only for the cells that hold none."""

    name: str
    needs_numbers: bool
    needs_text: bool  # keep every cell's text, as a label
    is_sensitive: bool  # keep its numbers too, so that bands can be set later


class ColumnPlan:
    def __init__(self, config: MonitorConfig) -> None:
        self.config = config
        columns = config.columns
        roles = {
            "id": columns.id,
            "date": columns.date,
            "updated_at": columns.updated_at,
            "decision": config.decision.column,
            "outcome": config.outcome.column if config.outcome else None,
        }
        self.roles = {role: name for role, name in roles.items() if name}
        attributes = config.attribute_columns
        coded = columns.coded
        modelled = (*columns.features, *config.all_controls)
        numbers = [name for name in modelled if column_key(name) not in coded]
        model, measures = config.model, config.all_measures.values()
        numbers += [*config.probability_columns, *config.match_columns.values()]
        numbers += filter(None, [model.score])
        numbers += [each.stored_column for each in measures if not each.yes]
        labels = [name for name in modelled if column_key(name) in coded]
        labels += [*columns.segments, *columns.keep, *attributes.values()]
        labels += [*columns.reasons, *filter(None, [model.version, model.recommendation])]
        labels += [each.stored_column for each in measures if each.yes]
        banded = [column for name, column in attributes.items() if config.sensitive[name].bands]
        as_numbers, as_labels = set(map(column_key, numbers + banded)), set(map(column_key, labels))
        sensitive = set(map(column_key, attributes.values()))
        self.stored = {
            key: StoredColumn(name, key in as_numbers, key in as_labels, key in sensitive)
            for key, name in ((column_key(name), name) for name in numbers + labels)
        }
        # For each column of source.where, the folded values of the rows to monitor.
        self.where: dict[str, set[str]] = {}
        for name, choices in config.source.where.items():
            keys, label_of = set(map(fold, choices)), columns.labels_of(name)
            keys |= {code for code, label in label_of.items() if fold(label) in keys}
            self.where[column_key(name)] = keys
        self.excluded = set(map(fold, config.decision.excluded))
        inputs = {column_key(name): each for name, each in config.derived_columns.items()}
        read = [name for key, each in self.stored.items() for name in inputs.get(key, [each.name])]
        self.names = list(dict.fromkeys([*self.roles.values(), *read, *config.source.where]))

    @property
    def signature(self) -> str:
        """Differs when a snapshot must be read again, which new bands or references never need."""
        reading = self.config.source.model_dump(include=_READING_KEYS, exclude_defaults=True)
        if self.where:
            reading["where"] = {key: sorted(keys) for key, keys in self.where.items()}
        if self.excluded:
            reading["excluded"] = sorted(self.excluded)
        if self.config.decision.cutoff is not None:
            reading["cutoff"] = self.config.decision_lists
        inputs = (name for each in self.config.derived_columns.values() for name in each)
        if missing := {
            name: codes for name in inputs if (codes := self.config.columns.missing_of(name))
        }:
            reading["missing"] = {column_key(name): sorted(each) for name, each in missing.items()}
        forms = {
            key: [column.needs_numbers or column.is_sensitive, column.needs_text]
            for key, column in self.stored.items()
        }
        roles = {role: column_key(name) for role, name in self.roles.items()}
        keeps_undecided = any(
            "" in map(fold, codes) for codes in self.config.decision_lists.values()
        )
        return json.dumps([reading, roles, forms, keeps_undecided], sort_keys=True)

    def locate(self, header: Sequence[str]) -> dict[str, int]:
        """Each column's position in `header`, by `column_key`.

        A file of outcomes has the id and the outcome but no decision; nothing else is read from it.
        """
        keys = [column_key(name) for name in header]
        role = {role: column_key(name) for role, name in self.roles.items()}
        wanted = {column_key(name): name for name in self.names}
        has_groups = any(key in keys for key, column in self.stored.items() if column.is_sensitive)
        if (
            role.get("id") in keys
            and role.get("outcome") in keys
            and role["decision"] not in keys
            and not has_groups
        ):
            kept = [role.get(each) for each in ("id", "outcome", "updated_at")]
            wanted = {key: name for key, name in wanted.items() if key in kept and key in keys}
        required = {role.get(each) for each in ("id", "date", "decision")} | self.where.keys()
        optional = set(map(column_key, self.config.columns.optional)) - required
        if "id" in role and "outcome" in role:
            optional.add(role["outcome"])  # Outcomes may come in files of their own.
        if missing := [
            name for key, name in wanted.items() if key not in keys and key not in optional
        ]:
            spare = [
                name for name, key in zip(header, keys, strict=True) if key and key not in wanted
            ]
            has_header = len(missing) < len(wanted)
            may_lack = required.isdisjoint(map(column_key, missing))
            raise DataError(_missing_columns(missing, spare, has_header, may_lack))
        for key, name in wanted.items():
            if keys.count(key) > 1:
                raise DataError(
                    f"it has {keys.count(key)} columns named {name!r}. Rename all but one."
                )
        return {key: keys.index(key) for key in wanted if key in keys}


def _missing_columns(missing: list[str], spare: list[str], has_header: bool, may_lack: bool) -> str:
    names = ", ".join(map(repr, missing[:10])) + (" and others" if len(missing) > 10 else "")
    if not has_header:
        # What stands in the header's place may be an applicant's row, so it is not shown.
        return (
            f"it has none of the configured columns ({names}). Check that source.path matches "
            "only snapshots, or name the columns in source.header if the file has no header."
        )
    hint = f" {nearest(missing[0], spare)}" if spare else ""
    fix = "Correct the name in monitor.toml or in the file"
    if may_lack:
        fix += ", or list the column under columns.optional if only some snapshots have it"
    return f"it has no column {names}.{hint} {fix}."

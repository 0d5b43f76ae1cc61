"""Reads an audit's parameters, as the command and Prefect's form both give them."""

from collections.abc import Sequence
from datetime import date

from fftree.errors import ConfigError


def parse_where(conditions: Sequence[str]) -> dict[str, list[str]]:
    """Values of one column are alternatives; different columns must all match."""
    where: dict[str, list[str]] = {}
    for condition in conditions:
        column, equals, value = condition.partition("=")
        if not (column.strip() and equals):
            raise ConfigError(
                f"The filter {condition!r} is not COLUMN=VALUE, as in branch=North.", is_public=True
            )
        where.setdefault(column.strip(), []).append(value.strip())
    return where


def both_ends(first: date | None, last: date | None) -> tuple[date, date] | None:
    if first is not None and last is not None:
        return first, last
    if first is not None or last is not None:
        raise ConfigError(
            "A baseline needs both its first and its last day. Give both or neither.",
            is_public=True,
        )
    return None

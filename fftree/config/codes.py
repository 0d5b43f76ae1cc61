"""When two values are the same value: the one rule for codes, labels and column names."""

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache

# A value as the user wrote it in monitor.toml. 1 matches "1" and "1.0" in the data.
Code = bool | int | float | str

_NUMBER = re.compile(r"[+-]?\d{1,30}(,00?|\.\d{1,30})?", re.ASCII)
_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b\u200e\u200f"))
# What databases and spreadsheets write for an empty cell. Stored hashes depend on this list.
_NULLS = {"null", "nan", "<na>", "n/a", "#n/a", "\\n"}
# What people write for one. As a label each may mean something: North America, no collateral.
PLACEHOLDERS = frozenset({"", "na", "n.a.", "none", "-", "–", "—", "?", ".", *_NULLS})
_BOOLEANS = {"true": "1", "false": "0"}


def tidy(text: str) -> str:
    """The text as a reader sees it, without stray or invisible spaces."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


@lru_cache(maxsize=20_000, typed=True)
def fold(value: Code) -> str:
    """The value without the differences that saving a file brings. Empty for an empty cell."""
    text = tidy(unicodedata.normalize("NFKC", str(value))).casefold().replace("’", "'")
    if _NUMBER.fullmatch(text):
        digits = f"{Decimal(text.replace(',', '.')):f}"
        return digits.rstrip("0").removesuffix(".") if "." in digits else digits
    return "" if text in _NULLS else _BOOLEANS.get(text, text)


def is_empty(value: Code) -> bool:
    """Whether a number, a date or an id is absent."""
    return fold(value) in PLACEHOLDERS


def label_key(value: Code) -> str:
    """A label folded, and empty if it is absent. A lone point is how SAS and Stata say so."""
    return "" if (key := fold(value)) == "." else key


def numeral(text: str) -> str:
    """A number's spelling as a label: 1.0 is 1 as any tool may write it, but 1.10 is not 1.1."""
    return re.sub(r"[.,]0+$", "", text.casefold()).replace(",", ".")


@lru_cache(maxsize=20_000)
def column_key(name: str) -> str:
    """A column's name without letter case, and with spaces, hyphens and underscores alike."""
    return re.sub(r"[ _-]+", "_", tidy(name).casefold())

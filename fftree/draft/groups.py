"""Finds the sensitive attributes, and the group that each one's others are compared with."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fftree.config.codes import fold
from fftree.config.loading import FILL_IN
from fftree.draft.questions import Draft, Question
from fftree.draft.sample import NO, YES, SampledColumn, mentions, says_only, words
from fftree.sources.numbers import band_limits

MOST_CATEGORIES = 60


@dataclass(frozen=True)
class AttributeWords:
    names: str  # what its column is called
    control: str = "(?!)"  # the group that fair-lending reviews compare the others with
    others: str = "(?!)"

    @property
    def groups(self) -> str:
        return f"{self.control}|{self.others}"


_ATTRIBUTES = {
    "race": AttributeWords("race", "white|caucasian", "black|african american|asian|minority"),
    "ethnicity": AttributeWords(
        "ethnicity|ethnic", "(?:not|non) (?:hispanic|latino)", "hispanic|latino"
    ),
    "sex": AttributeWords("sex|gender", "male|man|men", "female|woman|women"),
    "age": AttributeWords("age"),
    "marital_status": AttributeWords("marital|marriage", "married", "unmarried|single|divorced"),
    "religion": AttributeWords("religion"),
    "disability": AttributeWords("disability", others="disabled"),
    "national_origin": AttributeWords("nationality|national origin|native country|citizenship"),
}
_FILLER = (
    "applicant|borrower|customer|client|person|primary|derived|is|flag|code|name|group|band"
    "|range|status|in|years|1|or|race|ethnicity"
)
_NOT_GIVEN = (
    r"unknown|undisclosed|missing|not (?:available|provided|given|applicable|stated|disclosed)"
    r"|prefer not|declined|refused|free form"
)
_AGES = (15, 115)  # of applicants
_PRIME_AGE = 40  # its band is the reference, as 35-44 is in the HMDA presets


def names_a_group(name: str) -> bool:
    """Whether a column's name says that it holds a group, and nothing else."""
    return any(_is_named(name, known) for known in _ATTRIBUTES.values())


def _is_named(name: str, known: AttributeWords) -> bool:
    return says_only(name, f"{known.names}|{known.groups}", _FILLER)


def may_hold_a_group(column: SampledColumn) -> bool:
    return any(_may_hold(column, kind) for kind in _ATTRIBUTES)


def settle_groups(draft: Draft, columns: Sequence[SampledColumn]) -> dict[str, SampledColumn]:
    """Fill in [sensitive.*], and return each attribute's column."""
    found: dict[str, SampledColumn] = {}
    for kind, known in _ATTRIBUTES.items():
        left = [c for c in columns if c not in found.values() and _may_hold(c, kind)]
        marks = [c for c in left if _marked_group(c, known)]
        named = [c for c in left if c not in marks and _is_named(c.name, known)]
        # A column that is plainly called "ethnicity" is no candidate for race, whatever it holds.
        left = [c for c in left if not names_a_group(c.name)]
        if named:
            found[kind] = max(named, key=lambda c: _fitness(c, kind))
            settle_attribute(draft, kind, found[kind])
        elif marks:
            # Two columns that mark the same rows, as `male` and `female` do, are one attribute.
            distinct = {c.labels.factorize()[0].tobytes(): c for c in reversed(marks)}
            for column in reversed(distinct.values()):
                name = kind if len(distinct) == 1 else words(column.name).replace(" ", "_")
                found[name] = column
                draft.set(("sensitive", name), _marker_table(column, known))
        elif left:
            text = f"Which column is the applicant's {kind.replace('_', ' ')}?"
            key, or_else = ("sensitive", kind, "column"), "If none is, remove this table."
            if chosen := draft.ask_column(key, text, left, or_else):
                found[kind] = chosen
                settle_attribute(draft, kind, chosen)
            elif key in draft.settings:
                _leave_reference_open(draft, kind)
    return found


def ask_for_an_attribute(draft: Draft, columns: Sequence[SampledColumn]) -> list[SampledColumn]:
    """For a file in which no column shows that it holds groups."""
    fitting = [column for column in columns if 2 <= len(column.values) <= MOST_CATEGORIES]
    text = "Which column holds a sensitive attribute, such as race or sex?"
    if column := draft.ask_column(("sensitive", "group", "column"), text, fitting):
        settle_attribute(draft, column.name, column)
        return [column]
    _leave_reference_open(draft, "group")
    return []


def settle_attribute(draft: Draft, kind: str, column: SampledColumn) -> None:
    table: dict[str, Any] = {"column": column.name}
    unknown = [value for value in column.values if mentions(value, _NOT_GIVEN)]
    if kind == "age" and _holds_ages(column):
        table |= {"bands": [25, 62], "reference": "25-61"}
        # Rare impossible ages are counted as such on loading. A common one is a code.
        odd = column.labels[column.is_filled & ~column.numbers.between(*_AGES)].value_counts()
        common = map(str, odd.index[odd > len(column.cells) / 100])
        unknown += [v for v in common if v not in unknown and not band_limits(fold(v))]
    elif reference := _reference(column, kind):
        table["reference"] = reference
    draft.set(("sensitive", kind), table)
    if "reference" not in table:
        known = [value for value in column.values if value not in unknown]
        text = f"Which group of {column.name} should the others be compared with?"
        shown = [f'"{v}" ({column.holds([v]).sum():,} rows)' for v in known[:MOST_CATEGORIES]]
        if answer := draft.ask(("sensitive", kind, "reference"), Question(text, shown)):
            draft.set(("sensitive", kind), {"reference": known[answer[0]]})
    # "None" is an answer to many questions, religion among them.
    unknown += [value for value in column.placeholders if fold(value) != "none"]
    draft.set(("sensitive", kind), {"unknown": unknown})


def _fitness(column: SampledColumn, kind: str) -> tuple[bool, bool, int]:
    """Ages before their bands, a label before its code, and then the answer that most gave."""
    is_in_years = kind == "age" and _holds_ages(column)
    return is_in_years, bool(_reference(column, kind)), int(column.is_filled.sum())


def _leave_reference_open(draft: Draft, name: str) -> None:
    key = ("sensitive", name, "reference")
    draft.settings[key] = FILL_IN
    draft.comments[key].append("The group that the others are compared with.")


def _may_hold(column: SampledColumn, kind: str) -> bool:
    """Whether its name or its values speak of this attribute, be it the applicant's or not."""
    known = _ATTRIBUTES[kind]
    is_named = bool(column.values and mentions(column.name, f"{known.names}|{known.groups}"))
    if kind == "age" and is_named and column.is_numeric:
        return _is_named(column.name, known) or _holds_ages(column)
    named_groups = {mentions(value, known.groups) for value in column.values[:MOST_CATEGORIES]}
    return is_named or len(named_groups - {""}) > 1


def _holds_ages(column: SampledColumn) -> bool:
    """Adults' ages in years, as opposed to codes, days or the age of an account."""
    ages = column.numbers[column.numbers.between(*_AGES)]
    return len(ages) > 0.8 * column.numbers.count() and column.is_numeric and ages.max() > 30


def _reference(column: SampledColumn, kind: str) -> str | None:
    """The customary reference, if exactly one value names it."""
    if kind == "age":
        bands = {value: band_limits(fold(value)) for value in column.values}
        found = [v for v, ends in bands.items() if ends and ends[0] <= _PRIME_AGE <= ends[1]]
    elif kind == "disability":
        found = [value for value in column.values if fold(value) in NO]
    elif kind == "sex" and {"m", "f"} <= set(map(fold, column.values)):
        found = [value for value in column.values if words(value) in ("m", "male")]
    else:
        # One column may hold race and ethnicity, as in "White, non-Hispanic".
        kinds = ("race", "ethnicity") if kind in ("race", "ethnicity") else (kind,)
        control = "|".join(_ATTRIBUTES[each].control for each in kinds if each in _ATTRIBUTES)
        values = {value: words(value).replace(" or latino", "") for value in column.values}
        found = [v for v, said in values.items() if control and says_only(said, control, "alone")]
    return found[0] if len(found) == 1 else None


def _marked_group(column: SampledColumn, known: AttributeWords) -> str | None:
    """The group that a yes/no column is named after, as `black` and `sex_Female` are."""
    is_plain = says_only(column.name, known.groups, f"{_FILLER}|{known.names}")
    return (
        mentions(column.name, known.groups).capitalize() if column.is_yes_no and is_plain else None
    )


def _marker_table(column: SampledColumn, known: AttributeWords) -> dict[str, Any]:
    group = _marked_group(column, known) or ""
    rest = f"Not {group}" if not group.startswith(("Not ", "Non ")) else group[4:].capitalize()
    yes, no = sorted(column.values, key=lambda value: fold(value) not in YES)
    return {
        "column": column.name,
        "reference": yes if mentions(group, known.control) else no,
        "unknown": column.placeholders,
        "groups": {group: [yes], rest: [no]},
    }

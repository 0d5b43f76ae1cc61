"""How much the applications differ between two of the warehouse's changes."""

from fftree.periods import Span
from fftree.warehouse.counts import excluded_keys
from fftree.warehouse.database import Database


def changed_applications(database: Database, span: Span, earlier: int, later: int) -> int:
    """Where some came and others went, the larger of the two numbers."""
    parameters = {"earlier": earlier, "later": later, "from_day": span.first, "to_day": span.last}
    found = database.arrow(
        "publishing/changed_applications",
        parameters | {"excluded": excluded_keys(database.config)},
    )
    return int(found["applications"][0].as_py())

"""What one run covers, and what it may leave behind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from fftree.periods import ONE_DAY, PeriodKind, Span, period_of, year_before

RunKind = Literal["nightly", "backfill", "audit"]
Filters = Mapping[str, Sequence[str]]  # a column or an attribute, and the values to keep


@dataclass(frozen=True)
class Scope:
    kind: RunKind
    period: PeriodKind
    span: Span  # the days whose decisions count
    baseline: Span | None  # only where one was asked for
    where: Filters
    known_at: int  # the warehouse's change number
    # Its findings go in the ledger. Only a nightly run on the newest decisions records.
    records: bool
    # A past run, done again. It neither uses nor stores results, since those are what it checks.
    is_reproduction: bool

    @property
    def is_audit(self) -> bool:
        return self.kind == "audit"

    @property
    def stores_results(self) -> bool:
        return not (self.is_audit or self.is_reproduction)

    def baseline_of(self, span: Span) -> Span:
        """By default, the year of periods before `span`, and up to its first day."""
        year = year_before(period_of(span.first, self.period).first, self.period)
        return self.baseline or Span(year.first, span.first - ONE_DAY)

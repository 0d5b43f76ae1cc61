"""From the signals of single checks to `data` findings: habits are dropped, and events joined."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

from fftree.findings.finding import DATA_CHECKS, Finding, Subject, data_finding
from fftree.stats.days import DayIndex
from fftree.wording import counted, listing

# All by judgement.
_RECENT_DAYS = 183  # one precedent within half a year makes a habit, and so do
_REMEMBERED_DAYS = 760  # two within two years and a month, as a yearly season brings them
_OUTGROWN = 2  # times the precedents' size or length
_PASSING_DAYS = 28  # a recovery takes a week or more to show, so no length under this stands out
_EVENT_DAYS = 7  # between the starts of one event's signals,
_COLUMN_DAYS = 28  # or of those in one column, where a rare category's start is known less well
_MAX_SENTENCES = 3

CATEGORY_CHECKS = ("new_category", "vanished_category")


@dataclass(frozen=True)
class Signal:
    """What one check saw in one column. It began on night `first`, and `night` showed it."""

    check: str
    first: int
    night: int
    resolved: int | None
    summary: str
    resolution: str
    column: str = ""
    label: str = ""
    size: float = 0  # comparable within a check; negative for a fall
    since: date | None = None  # where it began on a day without decisions
    is_of_feature: bool = False  # or of a control or segment: it moves no group's rate

    @property
    def subject(self) -> Subject:
        return self.check, self.column, self.label

    def start(self, index: DayIndex) -> date:
        return self.since or index.date(self.first)

    def settled_after(self, index: DayIndex, days: int) -> "Signal":
        """The signal, resolved `days` after it showed unless it ended sooner."""
        night = index.first_where(index.days >= index.days[self.night] + days, self.night)
        if night is None or (self.resolved is not None and self.resolved <= night):
            return self
        reason = f"After {days} days, this is part of the usual data."
        return replace(self, resolved=night, resolution=reason)


def without_habits(
    index: DayIndex, signals: Sequence[Signal], should_pass: bool = False
) -> Iterator[Signal]:
    """Those of one series' signals that its earlier ones, shown or not, give no precedent for.

    With `should_pass`, one that outlasts its precedents is shown from the night on which it did.
    """
    days = index.days
    for signal in signals:
        ages = {
            earlier: age
            for earlier in signals
            if earlier.night < signal.night
            and _EVENT_DAYS < (age := days[signal.first] - days[earlier.first]) <= _REMEMBERED_DAYS
            and 0 < signal.size / earlier.size <= _OUTGROWN
            and (not should_pass or (earlier.resolved or len(index)) <= signal.night)
        }
        occasions = {age // _PASSING_DAYS for age in ages.values()}
        if not ages or (min(ages.values()) > _RECENT_DAYS and len(occasions) < 2):
            yield signal
        elif should_pass:
            longest = max(days[each.resolved] - days[each.first] for each in ages)
            is_long = days - days[signal.first] > max(_OUTGROWN * longest, _PASSING_DAYS)
            night = index.first_where(is_long, signal.night - 1)
            if night is not None and night < (signal.resolved or len(index)):
                yield replace(signal, night=night)


def events(index: DayIndex, signals: Sequence[Signal]) -> list[Finding]:
    """Signals join in the order in which they showed, so that no later night changes an id."""
    checks, found = list(DATA_CHECKS), list[list[Signal]]()
    # Where one group's share falls and another's rises, the fall is the news.
    order = sorted(signals, key=lambda each: (each.night, checks.index(each.check), each.size > 0))
    for signal in order:
        event = next((each for each in found if _belongs(index, signal, each)), None)
        if event is None:
            found.append([signal])
        else:
            event.append(signal)
    return [_finding(index, event) for event in found]


def _belongs(index: DayIndex, signal: Signal, event: Sequence[Signal]) -> bool:
    lead = event[0]
    # What was so from the first night on is no event. News of the rates is not tucked under less.
    if 0 in (lead.first, signal.first):
        return False
    if lead.is_of_feature and not signal.is_of_feature and signal.night > lead.night:
        return False
    is_same_column = any(each.column == signal.column for each in event if each.column)
    apart = abs(signal.start(index) - lead.start(index)).days
    return apart <= (_COLUMN_DAYS if is_same_column else _EVENT_DAYS)


def _finding(index: DayIndex, event: Sequence[Signal]) -> Finding:
    # A group that comes or goes moves every group's share, and is the plainer way to say so.
    recoded = {each.column for each in event if each.check in CATEGORY_CHECKS}
    told = [each for each in event if each.check != "group_share" or each.column not in recoded]
    told.sort(key=lambda each: each.resolved is not None)  # what still lasts comes first
    columns = list(dict.fromkeys(each.column for each in told if each.column))
    summary = list(dict.fromkeys(each.summary for each in told))
    if len(summary) > _MAX_SENTENCES and columns:
        # The first of each check, which of many alike is the one that showed soonest.
        firsts = {each.check: each.summary for each in reversed(told)}
        summary = [each for each in summary if each in firsts.values()][:_MAX_SENTENCES]
        named = f"{counted(len(columns), 'column')} changed at about that time: {listing(columns)}"
        summary.append(f"In all, {named}.")
    last = max(told, key=lambda each: each.resolved or len(index))
    finding = data_finding(
        told[0].check,
        index.date(event[0].night),
        told[0].start(index),
        " ".join(summary),
        attribute=told[0].column,
        group=told[0].label,
        resolved_on=index.date_of(last.resolved),
        resolution=last.resolution,
    )
    # An acknowledgement covers the checks and columns of its day, and lapses when more join.
    extent = len({(each.check, each.column) for each in told})
    parts = tuple(each.subject for each in event)
    return replace(finding, parts=parts, severity=extent, sure_severity=extent)

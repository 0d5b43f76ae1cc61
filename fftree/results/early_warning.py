"""Changes in the lender's rules or model, as the nightly test of its decisions found them."""

from dataclasses import dataclass
from datetime import date

from fftree.results.schema import LABEL, Schema

# A row for each change, oldest first. Empty text is "".
RULE_CHANGES = Schema(
    **dict.fromkeys(("since", "first_seen", "until", "feature", "summary"), LABEL),
    is_harmful=LABEL,  # it is projected to widen some group's gap
    is_swing=LABEL,  # it may be this lender's seasons, and so is not projected
)


@dataclass(frozen=True)
class Projection:
    """A group's adverse impact ratio among the baseline's applicants, without and with a change."""

    attribute: str
    group: str
    reference: str
    people: float
    before: float
    after: float
    error: float  # of the difference
    approvals_per_month: float  # that it costs the group

    @property
    def fall(self) -> float:
        """Losing an advantage is no harm, so it counts from parity at most."""
        return min(self.before, 1) - self.after


@dataclass(frozen=True)
class Harm:
    first_seen: date
    projection: Projection
    withdrawn_on: date | None = None  # when later decisions ceased to bear it out


@dataclass(frozen=True)
class DetectedChange:
    since: date
    first_seen: date
    feature: str  # empty for a change across the board
    clause: str  # such as "the cut-off on score has moved from 640 to 680"
    is_sharp: bool  # a knock-out, a cut-off or the model's score, which no season moves
    is_swing: bool
    ended_on: date | None = None  # the night that showed the old rules to be back
    until: date | None = None
    harms: tuple[Harm, ...] = ()

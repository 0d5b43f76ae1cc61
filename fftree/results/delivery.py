"""What sending notifications gives back."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Delivery:
    """One round of notifications: at most one message of each kind for each destination."""

    sent: int  # messages that were accepted
    faults: tuple[str, ...]  # a sentence for each that was not; it names no URL
    summary: str  # one sentence, ready to print

"""What publishing a report gives back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fftree.results.failure import FailedStep
from fftree.scope import RunKind

ReportKind = RunKind | Literal["comparison"]


@dataclass(frozen=True)
class Publication:
    """One published report."""

    kind: ReportKind
    folder: Path  # reports/NAME, the report's own folder: index.html, the tables, manifest.json
    page: Path  # the page to open: reports/latest/index.html if `is_latest`, else in `folder`
    manifest: Path  # manifest.json in `folder`, from which the run can be reproduced
    index: Path  # reports/index.html, the list of every run and audit
    is_latest: bool  # whether this report is now reports/latest
    link: str  # `page` for a reader elsewhere: under `report.base_url` if set, else a file: URL
    finding_links: dict[str, str]  # by finding id; those of a nightly report stay valid for good
    finding_sentences: dict[str, str]  # by finding id, what the report says of it and of its cause
    copied_to: str | None  # `report.publish_to`, if it is set and the copy was made
    failures: tuple[FailedStep, ...]  # the optional steps without which it was published
    # Too few applications have changed for a new report, so this is the one before.
    is_waiting: bool = False

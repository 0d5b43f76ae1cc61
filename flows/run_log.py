"""What one run of a flow prints, tells Prefect and exits with. It needs no Prefect itself, so a
failure is reported even where Prefect is what failed."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fftree.config import MonitorConfig, load_config
from fftree.errors import ConfigError, FFTreeError
from fftree.notify import DEFAULT_URLS_VARIABLE, destinations

from .console import complain, describe, say

if TYPE_CHECKING:
    from fftree.results.failure import FailedStep
    from fftree.results.measurement import Measurement
    from fftree.results.publication import Publication

_LISTED_FINDINGS = 5
_FAILURE_FILE = "last-failure.txt"


class RunLog:
    """An error's own message may quote the data, so it is only printed and kept in the workspace.

    `summary`, `places` and `problems` are safe to send elsewhere; `causes` is not.
    """

    def __init__(self, path: str | Path, filters: Sequence[str] = ()) -> None:
        self.path = Path(path).resolve()
        self.filters = filters  # an audit's, whose values Prefect is not to know
        self.summary: list[str] = []
        self.cautions: list[str] = []
        self.places: list[str] = []  # the files that were written
        self.problems: list[str] = []  # faults that did not keep the report from being published
        self.causes: list[str] = []  # what lies behind them
        self.has_findings = self.is_over = False
        self.shares_output = False  # with other monitors' runs, so that each line needs a name
        self.steps_begun = 0
        self.stage = "Reading the configuration"
        self.config: MonitorConfig | None = None
        self.publication: Publication | None = None
        self.error: Exception | None = None
        try:
            self.config, self.stage = load_config(self.path), "Starting"
        except FFTreeError as error:
            self.error = error
        self.name = self.config.name if self.config else self.path.parent.name

    def say(self, *lines: str) -> None:
        say(*lines, prefix=f"{self.name}: " if self.shares_output else "")

    def complain(self, *lines: str) -> None:
        complain(*lines, prefix=f"{self.name}: " if self.shares_output else "")

    def published(self, measurement: Measurement, publication: Publication) -> None:
        """Findings are told in the report's words, since their figures may be waiting."""
        verdict, findings = measurement.verdict, measurement.findings
        still_open = findings[findings["state"] == "open"]
        # An audit's span as a whole can need review when no single finding is still open.
        self.has_findings = not still_open.empty or verdict.status == "review"
        listed = still_open.head(_LISTED_FINDINGS)
        self.summary = [
            f"{verdict.label}. {verdict.headline}",
            *(f"  - {publication.finding_sentences[id_]} [{id_}]" for id_ in listed["id"]),
        ]
        if len(still_open) > len(listed):
            self.summary.append(f"  - and {len(still_open) - len(listed)} more in the report")
        self.summary += [f"  {reason}" for reason in verdict.reasons[:2]]
        self.cautions = [f"Warning: {caution}" for caution in measurement.cautions]
        self.places = [f"Report: {publication.page}"]
        if publication.is_waiting:
            self.places.append("It stays as it was, since under 11 applications have changed.")
        self.publication = publication
        self.add_failures(publication.failures)
        if publication.is_latest and self.config:
            (self.config.workspace / _FAILURE_FILE).unlink(missing_ok=True)

    def add_failures(self, failures: Iterable[FailedStep]) -> None:
        for failure in {each.step: each for each in failures}.values():
            self.causes.append(describe(failure.error))
            self.problems.append(failure.sentence)

    def conclude(self) -> None:
        """Print the outcome, once: the time limit's thread may have come first."""
        if self.is_over:
            return
        self.is_over = True
        if self.summary:
            self.say(*self.cautions, "", *self.summary, *self.places)
        self.complain(*self.causes, *self.problems)
        if self.error is not None:
            self.complain(describe(self.error))
        self._raise_alarm()

    def fail(self, error: Exception) -> None:
        """End on a fault outside the steps."""
        self.error = error
        if self.is_over:
            self.complain(describe(error))
        else:
            self.conclude()

    def public_failure(self, error: Exception | None = None) -> str:
        error, where = error or self.error, self._where_to_look()
        # Prefect is not told the filters that were given to the command.
        is_known = self.shares_output or not self.filters
        if isinstance(error, FFTreeError) and error.is_public and is_known:
            return f"{self.stage} failed. {error}"
        if self.config is None:
            where = f"Run `fftree check {self.path}` for the cause and the fix."
        return f"{self.stage} failed ({type(error).__name__}). {where}"

    def public_summary(self) -> list[str]:
        failure = [] if self.error is None else [self.public_failure()]
        return [f"Monitor: {self.name}", *failure, *self.problems, *self.summary, *self.places]

    def exit_status(self, fail_on_findings: bool) -> int:
        if self.error is not None or self.problems:
            return 2 if isinstance(self.error, ConfigError) else 1
        return 3 if fail_on_findings and self.has_findings else 0

    def _raise_alarm(self) -> None:
        """Whoever started an audit or a backfill reads its output."""

    def _where_to_look(self) -> str:
        return "The cause and the fix are in the output of the process that ran it."


class NightlyLog(RunLog):
    """It also sees to it that a failed night does not pass for a quiet one."""

    def __init__(self, path: str | Path, as_of: date | None = None, notifies: bool = True) -> None:
        super().__init__(path)
        self.as_of, self.notifies = as_of, notifies
        self.measurement: Measurement | None = None

    def _raise_alarm(self) -> None:
        """Each part is tried whatever became of the others, the least likely to hang first."""
        has_failed = self.error is not None or (self.publication and self.publication.failures)
        if not has_failed or self._looks_at_the_past():
            return
        parts: list[Callable[[], object]] = [self._record_cause, self._mark_report]
        if self.notifies:
            parts = [self._send_failure, self._send_findings, *parts]
        for part in parts:
            try:
                part()
            except Exception as error:
                if str(error) != str(self.error):  # else it is the same fault again
                    self.complain(describe(error))

    def _where_to_look(self) -> str:
        return f"The cause and the fix are in the run's output and the workspace's {_FAILURE_FILE}."

    def _looks_at_the_past(self) -> bool:
        """Whether the run was never going to replace the latest report."""
        if self.as_of is None or self.config is None:
            return False
        return bool(self.as_of.isoformat() < latest_manifest(self.config).get("as_of", ""))

    def _send_failure(self) -> None:
        if not destinations(self.config.notify.urls_env if self.config else DEFAULT_URLS_VARIABLE):
            return  # before the imports, which take a second
        from fftree.steps.notify import notify_failure

        report = self.publication
        faults = [failure.sentence for failure in report.failures] if report else []
        cause = " ".join([*faults, self.public_failure() if self.error else self._where_to_look()])
        link = report.link if report else None
        self.complain(*notify_failure(self.config, self.name, cause, link).faults)

    def _send_findings(self) -> None:
        """Those that were measured, where the run ended before its own step could tell of them."""
        if self.config and self.measurement and not self.publication:
            from fftree.steps.notify import notify

            self.complain(*notify(self.config, self.measurement, None).faults)

    def _record_cause(self) -> None:
        if self.config and self._owns(self.config):
            causes = [*self.causes, *([describe(self.error)] if self.error else [])]
            self.config.workspace.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.config.workspace / _FAILURE_FILE).write_text(
                "\n".join([f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC", *causes, ""]),
                encoding="utf-8",
                errors="backslashreplace",
            )

    def _mark_report(self) -> None:
        if self.config and self._owns(self.config) and not self.publication:
            from fftree.steps.publish import publish_failure
            from fftree.warehouse.lock import impatient, take_turn

            with take_turn(impatient(self.config)):
                publish_failure(self.config, self.public_failure())

    def _owns(self, config: MonitorConfig) -> bool:
        """False where the workspace is another monitor's, which is then why this one failed."""
        return bool(latest_manifest(config).get("monitor", config.name) == config.name)


def latest_manifest(config: MonitorConfig) -> dict[str, Any]:
    """The record of the latest nightly report; empty if there is none that can be read."""
    path = config.workspace / "reports" / "latest" / "manifest.json"
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError):
        return {}

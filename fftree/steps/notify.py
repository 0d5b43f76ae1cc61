"""The notification step: one message for a run's news, and one by itself for its failure."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from fftree.config import MonitorConfig
from fftree.errors import FFTreeError
from fftree.notify import DEFAULT_URLS_VARIABLE, Destination, destinations
from fftree.results.delivery import Delivery
from fftree.warehouse import open_warehouse
from fftree.warehouse.lock import impatient
from fftree.warehouse.notices import FAILURE, Notice, Outbox

if TYPE_CHECKING:
    import pandas as pd

    from fftree.results.measurement import Measurement
    from fftree.results.publication import Publication

_UNCONFIRMED = "unconfirmed"
_MOST_LISTED = 20
# Apprise cannot know what lies behind a plain webhook. This is Discord's limit, the lowest among
# the usual chat services.
_SHORT_MESSAGE = 2000


def notify(
    config: MonitorConfig, measurement: Measurement, publication: Publication | None
) -> Delivery:
    """Tell of the findings that opened or resolved, and of whatever could not be told before."""
    targets = destinations(config.notify.urls_env)
    if not targets:
        return Delivery(0, (), f"None are set up: {DEFAULT_URLS_VARIABLE} is not set.")
    if publication and not publication.is_latest:
        return Delivery(0, (), "None are sent for a look at the past.")
    verdict, findings = measurement.verdict, measurement.findings
    title, closing = f"{config.name}: {verdict.label}", [verdict.headline]
    if publication:
        closing += [failure.sentence for failure in publication.failures]
        closing.append(f"Report: {publication.link}")
    else:
        closing.append("This run ended before its report was complete, so there is no link to it.")
    outcomes: list[str | None] = []
    for target in targets:
        try:
            with _outbox(config, target) as outbox:
                told = outbox.states()
                outbox.queue([*_news(findings, publication, told), *_reminder(measurement, told)])
                news, failures = outbox.pending(), outbox.pending(failures=True)
        except Exception as error:  # as on a full disk: what this run found is told all the same
            news, failures = list(_news(findings[findings["is_new"]], publication, {})), []
            outcomes.append(f"What {target.name} has been told cannot be looked up. {error}")
        if news:
            outcomes.append(_deliver(config, target, title, news, "\n".join(closing)))
        if failures:
            late = f"{config.name}: earlier runs had faults"
            outcomes.append(
                _deliver(config, target, late, failures, "This could not be delivered at the time.")
            )
    return _delivery(outcomes)


def notify_failure(
    config: MonitorConfig | None, name: str, cause: str, link: str | None = None
) -> Delivery:
    """Tell of a fault, with the `link` to the report if one was published all the same.

    It is sent before the warehouse is touched, which may be what failed or hangs.
    """
    now = datetime.now(UTC)
    notice = Notice(FAILURE, now.isoformat(), f"Run of {now:%Y-%m-%d %H:%M} UTC: {cause}")
    title, closing = f"{name}: the nightly run failed", "The latest report may be out of date."
    if link:
        title, closing = f"{name}: the nightly run had a fault", f"Report: {link}"
    targets = destinations(config.notify.urls_env if config else DEFAULT_URLS_VARIABLE)
    outcomes = [_send(target, title, [notice], closing) for target in targets]
    for target, fault in zip(targets, outcomes, strict=True):
        if fault and config:
            with suppress(Exception), _outbox(config, target) as outbox:
                outbox.queue([notice])
    return _delivery(outcomes)


def _news(
    findings: pd.DataFrame, publication: Publication | None, told: Mapping[str, str]
) -> Iterator[Notice]:
    published = publication.finding_sentences if publication else {}
    for finding in findings.to_dict("records"):
        subject, state = finding["id"], finding["state"]
        summary = published.get(subject, finding["summary"])
        if state == "resolved":
            if subject not in told and not finding["is_new"]:
                continue  # over before this destination was set up
            message = f"Resolved: {summary} {finding['resolution']}"
        elif finding["lapsed_on"]:
            state = f"lapsed on {finding['lapsed_on']}"
            message = f"Worse since it was acknowledged: {summary}"
            if "" < (until := finding["acknowledged_until"]) < finding["lapsed_on"]:
                message = f"Overdue, as it was acknowledged only until {until}: {summary}"
        elif told.get(subject, "resolved") == "resolved":
            message = f"New: {summary}"
        else:
            continue
        if told.get(subject) != state:
            link = publication.finding_links.get(subject, publication.link) if publication else ""
            yield Notice(subject, state, f"{message} [{subject}]\n{link}".rstrip())


def _reminder(measurement: Measurement, told: Mapping[str, str]) -> Iterator[Notice]:
    """Once a month, the gaps that are no finding. A notice without words only notes the month."""
    month, last = f"{measurement.as_of:%Y-%m}", told.get(_UNCONFIRMED)
    if last is None or last < month:
        gaps = " ".join(measurement.verdict.unconfirmed) if last else ""
        yield Notice(_UNCONFIRMED, month, gaps and f"Not a finding, but past its threshold: {gaps}")


@contextmanager
def _outbox(config: MonitorConfig, target: Destination) -> Iterator[Outbox]:
    with open_warehouse(impatient(config)) as warehouse:
        yield Outbox(warehouse, target.key)


def _deliver(
    config: MonitorConfig, target: Destination, title: str, notices: Sequence[Notice], closing: str
) -> str | None:
    if fault := _send(target, title, notices, closing):
        return f"{fault} The next run sends it again."
    with suppress(Exception), _outbox(config, target) as outbox:  # at worst it is told twice
        outbox.mark_delivered(failures=notices[0].subject == FAILURE)
    return None


def _send(target: Destination, title: str, notices: Sequence[Notice], closing: str) -> str | None:
    """Returns the fault, if neither the message nor a short form of a long one is accepted."""
    if len(notices) > _MOST_LISTED:  # what is open then matters more than what has resolved
        notices = sorted(notices, key=lambda notice: notice.state == "resolved")

    def body(listed: int) -> str:
        rest = [f"And {len(notices) - listed} more."] if notices[listed:] else []
        return "\n\n".join([*(notice.message for notice in notices[:listed]), *rest, closing])

    fitting = (n for n in range(_MOST_LISTED, 0, -1) if len(title + body(n)) < _SHORT_MESSAGE)
    for text in dict.fromkeys([body(_MOST_LISTED), body(next(fitting, 1))]):
        try:
            target.send(title, text)
            return None
        except FFTreeError as error:
            fault = str(error)
    return fault


def _delivery(outcomes: Sequence[str | None]) -> Delivery:
    faults = tuple(fault for fault in outcomes if fault is not None)
    sent = len(outcomes) - len(faults)
    summary = f"Sent {sent} of {len(outcomes)}." if outcomes else "Nothing new to tell."
    return Delivery(sent, faults, summary)

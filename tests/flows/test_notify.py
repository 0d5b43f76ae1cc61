"""What destinations are told, against real webhooks on loopback."""

from dataclasses import replace
from datetime import date

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Message
from apprise.plugins.custom_json import NotifyJSON
from flows_support import Webhook, unfair_decisions
from servers import free_port
from support import simulated_monitor

from fftree import FFTreeError, Monitor
from fftree.notify import Destination
from fftree.simulate import RuleChange, simulate
from fftree.steps.notify import notify_failure
from fftree.warehouse.notices import Outbox


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    monitor = simulated_monitor(tmp_path_factory.mktemp("notify"), unfair_decisions())
    run = monitor.run()
    assert (run.measurement.findings["state"] == "open").any()
    return monitor, run


@pytest.fixture
def notify(night, webhook, monkeypatch):
    """Notifies `webhook`, a new destination, of the night's first finding with `changes`."""
    monitor, run = night
    monkeypatch.setenv("FFTREE_NOTIFY_URLS", webhook.url)

    def notify(**changes):
        findings = run.measurement.findings.head(1).assign(**changes)
        return monitor.notify(replace(run.measurement, findings=findings), run.publication)

    return notify


def bodies(webhook):
    return [message["message"] for message in webhook.messages]


def test_each_change_of_state_is_told_once(notify, webhook):
    for changes in (
        {},
        {"acknowledged_by": "Fair lending"},
        {"lapsed_on": "2026-04-01"},
        {"acknowledged_by": "Fair lending"},
        {"acknowledged_until": "2026-04-30", "lapsed_on": "2026-05-01"},
        {"state": "resolved", "resolution": "It recovered."},
        {},
    ):
        notify(**changes)
        notify(**changes, is_new=False)
    assert [body.split(":")[0] for body in bodies(webhook)] == [
        "New",
        "Worse since it was acknowledged",
        "Overdue, as it was acknowledged only until 2026-04-30",
        "Resolved",
        "New",
    ]
    assert "It recovered." in bodies(webhook)[3]


def test_a_new_finding_is_told_with_its_cause(tmp_path, webhook, monkeypatch):
    rule = RuleChange(date(2026, 4, 1), "years_in_job", below=3)
    monitor = simulated_monitor(tmp_path, simulate(date(2026, 1, 1), 140, 200, 0, [rule]))
    monkeypatch.setenv("FFTREE_NOTIFY_URLS", webhook.url)
    run = monitor.run()
    monitor.notify(run.measurement, run.publication)
    why = monitor.explain().finding_causes.query("feature == 'years_in_job'").iloc[0]
    summary = run.measurement.findings.set_index("id")["summary"][why["id"]]
    assert f"New: {summary} {why['sentence']} [{why['id']}]" in bodies(webhook)[0]


def test_gaps_that_are_no_finding_are_told_once_a_month(night, webhook, monkeypatch):
    monitor, run = night
    monkeypatch.setenv("FFTREE_NOTIFY_URLS", webhook.url)
    quiet = replace(run.measurement, findings=run.measurement.findings.head(0))
    nights = {(3, 31): True, (4, 1): False, (4, 9): True, (5, 2): True, (5, 3): True, (6, 1): True}
    for day, has_gap in nights.items():
        verdict = replace(quiet.verdict, unconfirmed=(f"Gap of {day}.",) if has_gap else ())
        monitor.notify(replace(quiet, as_of=date(2026, *day), verdict=verdict), run.publication)
    assert [body.splitlines()[0] for body in bodies(webhook)] == [
        "Not a finding, but past its threshold: Gap of (5, 2).",
        "Not a finding, but past its threshold: Gap of (6, 1).",
    ]


def test_a_new_destination_is_not_told_of_what_is_long_over(notify, webhook):
    assert notify(state="resolved", is_new=False).sent == 0
    assert notify(state="resolved", is_new=True).sent == 1


def test_a_failed_delivery_is_sent_by_the_next_run_to_that_destination_only(
    notify, webhook, night, monkeypatch
):
    with Webhook() as down:
        monkeypatch.setenv("FFTREE_NOTIFY_URLS", f"{webhook.url} {down.url}")
        down.status = 500
        first = notify()
        notify_failure(night[0].config, "loans", "Loading failed.")
        down.status = 200
        second, third = notify(), notify()

    assert (first.sent, second.sent, third.sent) == (1, 2, 0)
    [fault] = first.faults
    assert fault.startswith("URL 2 in FFTREE_NOTIFY_URLS did not accept")
    assert len(webhook.messages) == 2
    news, failure = bodies(down)
    assert news.startswith("New: ")
    assert "Loading failed." in failure
    assert "Loading failed." not in news
    warehouse = night[0].config.workspace / "warehouse.duckdb"
    assert b"secret-token" not in warehouse.read_bytes()


def test_a_failure_is_told_when_the_warehouse_is_ruined(tmp_path, webhook, monkeypatch):
    monkeypatch.setenv("FFTREE_NOTIFY_URLS", webhook.url)
    monitor = simulated_monitor(tmp_path, unfair_decisions(3))
    monitor.ingest()
    (monitor.config.workspace / "warehouse.duckdb").write_text("not a database")
    assert notify_failure(monitor.config, "loans", "Loading failed.").sent == 1


def test_new_findings_are_told_when_the_warehouse_cannot_be_written(notify, webhook, monkeypatch):
    def on_a_full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(Outbox, "queue", on_a_full_disk)
    [fault] = notify().faults
    assert "No space left" in fault
    assert bodies(webhook)[0].startswith("New: ")


@pytest.fixture
def many_findings(night):
    """Notifies of a first night whose message takes over 3,600 characters."""
    monitor, run = night
    findings = run.measurement.findings.iloc[[0] * 18].assign(id=[f"F{n:09}" for n in range(18)])
    return lambda: monitor.notify(replace(run.measurement, findings=findings), run.publication)


def test_a_long_message_is_split_to_fit_its_service(many_findings, webhook, monkeypatch):
    monkeypatch.setenv("FFTREE_NOTIFY_URLS", webhook.url)
    webhook.limit = 2000
    monkeypatch.setattr(NotifyJSON, "body_maxlen", 2000)  # as Apprise declares it for Discord
    assert many_findings().faults == ()
    assert sum(map(len, bodies(webhook))) > 3600
    assert all(f"[F{n:09}]" in "".join(bodies(webhook)) for n in range(18))


def test_a_long_message_that_is_refused_is_sent_shorter(many_findings, webhook, monkeypatch):
    monkeypatch.setenv("FFTREE_NOTIFY_URLS", webhook.url)
    webhook.limit = 2000
    assert (many_findings().sent, many_findings().sent) == (1, 0)
    [body] = bodies(webhook)
    assert f"And {18 - body.count('New: ')} more." in body
    assert "Report: " in body


def test_mail_is_delivered(night, monkeypatch):
    monitor, run = night
    inbox = []

    class Mailbox(Message):
        handle_message = inbox.append

    server = Controller(Mailbox(), hostname="127.0.0.1", port=free_port())
    server.start()
    try:
        addresses = "from=fftree@lender.test&to=compliance@lender.test"
        monkeypatch.setenv("FFTREE_NOTIFY_URLS", f"mailto://127.0.0.1:{server.port}?{addresses}")
        assert monitor.notify(run.measurement, run.publication).faults == ()
    finally:
        server.stop()
    [mail] = inbox
    assert mail["X-RcptTo"] == "compliance@lender.test"
    assert mail["Subject"] == "simulated-lender: Needs review"
    text = "".join((part.get_payload(decode=True) or b"").decode() for part in mail.walk())
    assert run.measurement.findings["id"].iloc[0] in text


def test_stale_data_is_told_once(tmp_path, webhook, monkeypatch):
    monkeypatch.setenv("FFTREE_NOTIFY_URLS", webhook.url)
    monitor = simulated_monitor(tmp_path, unfair_decisions(10), source={"stale_after_days": 3})
    for _ in range(2):
        run = monitor.run()
        monitor.notify(run.measurement, run.publication)
    [stale] = run.measurement.findings.query("kind == 'data'")["summary"]
    [body] = bodies(webhook)
    assert stale in body


def test_a_look_at_the_past_tells_nobody(night, webhook, monkeypatch):
    monitor, run = night
    monkeypatch.setenv("FFTREE_NOTIFY_URLS", webhook.url)
    assert monitor.notify(run.measurement, replace(run.publication, is_latest=False)).sent == 0


def test_a_named_variable_must_be_set(night):
    monitor, run = night
    section = monitor.config.notify.model_copy(update={"urls_env": "UNSET_URLS"})
    monitor = Monitor(monitor.config.model_copy(update={"notify": section}))
    with pytest.raises(FFTreeError, match="UNSET_URLS, which is not set"):
        monitor.notify(run.measurement, run.publication)


def test_a_bad_url_is_not_quoted():
    with pytest.raises(FFTreeError, match="URL 1 is not an Apprise URL") as caught:
        Destination("URL 1", "nonsense://secret-token").send("title", "body")
    assert "secret-token" not in str(caught.value)


@pytest.mark.parametrize(("form", "markup"), [("html", "<b>"), ("markdown", "[x](y)")])
def test_text_stays_text_where_messages_are_marked_up(webhook, form, markup):
    Destination("URL 1", f"{webhook.url}?format={form}").send("title", "<b>[x](y)\x1b")
    [body] = bodies(webhook)
    assert markup not in body
    assert "\x1b" not in body

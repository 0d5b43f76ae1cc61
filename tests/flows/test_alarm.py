"""Whatever fails or hangs, the new finding or the failure reaches a webhook on loopback."""

import json
import os
import threading

import pandas as pd
import pytest
from adbc_driver_postgresql import dbapi
from filelock import FileLock
from flows_support import PATIENCE, environment, run, unfair_decisions
from servers import postgres, run_sql  # noqa: F401
from support import simulated_monitor

from fftree import Monitor

CELL = "Jane Roe, 555-0100"  # what an error's message may quote


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A monitor with an open finding, which is news to each test's new webhook."""
    folder = tmp_path_factory.mktemp("alarm")
    simulated_monitor(folder, unfair_decisions(40)).run()
    return folder


@pytest.fixture
def night(folder, command, webhook):
    """Runs the monitor with `changes`, and gives the result and the messages by their titles."""

    def night(env=(), **changes):
        simulated_monitor(folder, **changes)
        result = command(
            "run", folder / "monitor.toml", FFTREE_NOTIFY_URLS=webhook.url, **dict(env)
        )
        assert result.exit_code == 1, result.output
        told = {each["title"].split(": ")[1]: each["message"] for each in webhook.messages}
        assert len(told) == len(webhook.messages)
        assert CELL not in str(told)
        return result, told

    return night


def fail(*_):
    raise ValueError(CELL)


def latest(folder, name="index.html"):
    return folder / "workspace" / "reports" / "latest" / name


@pytest.mark.parametrize(
    ("step", "target", "missing"),
    [
        ("drift", "fftree.steps.drift.find_drift", "no results on drift"),
        ("drift_page", "fftree.steps.publish._drift_page", "no charts of drift"),
        ("explain", "fftree.steps.explain.explain", "no causes, rules or alternatives"),
    ],
)
def test_an_optional_step_costs_only_its_sections(
    night, folder, monkeypatch, step, target, missing
):
    monkeypatch.setattr(target, fail)
    result, told = night()

    [finding, *_] = pd.read_csv(latest(folder, "findings.csv"))["id"]
    assert told.keys() == {"Needs review", "the nightly run had a fault"}
    assert finding in told["Needs review"]
    assert finding not in told["the nightly run had a fault"]
    page = latest(folder).read_text()
    assert all(
        f"(ValueError), so the report has {missing}" in text for text in (page, *told.values())
    )
    assert all(latest(folder).as_uri() in message for message in told.values())
    assert "Needs review" in page
    assert "Not current" not in page
    assert not pd.read_csv(latest(folder, "metrics.csv")).empty
    assert latest(folder, "causes.csv").exists() == (step != "explain")
    assert json.loads(latest(folder, "manifest.json").read_text())["failed_steps"] == [step]
    assert not any(CELL.encode() in file.read_bytes() for file in latest(folder).parent.iterdir())
    assert CELL in result.stderr
    assert CELL in (folder / "workspace" / "last-failure.txt").read_text()


@pytest.mark.slow
def test_a_copy_that_fails_is_not_linked_to(night, folder):
    (folder / "share").write_text("A file, where no user can make a folder")
    result, told = night(report={"publish_to": "share/loans", "base_url": "https://reports.test"})
    assert told["Needs review"].startswith("New: ")
    for message in told["Needs review"], told["the nightly run had a fault"]:
        assert "the copy there may be out of date" in message
        assert latest(folder).as_uri() in message
        assert "reports.test" not in message
    assert "Check report.publish_to" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "stage", "titles"),
    [
        ("notify", "Sending notifications", ["the nightly run had a fault"]),
        ("ingest", "Loading snapshots", ["the nightly run failed"]),
        ("measure", "Measuring gaps", ["the nightly run failed"]),
        ("publish", "Publishing the report", ["the nightly run failed", "Needs review"]),
    ],
)
def test_a_needed_step_that_fails_is_told(night, folder, monkeypatch, step, stage, titles):
    monkeypatch.setattr(Monitor, step, fail)
    _, told = night()
    assert list(told) == titles
    assert f"{stage} failed (ValueError)" in told[titles[0]]
    assert (f"{stage} failed" in latest(folder).read_text()) == (step != "notify")
    if step == "publish":
        assert told["Needs review"].startswith("New: ")
        assert "index.html" not in told["Needs review"]


def test_the_library_publishes_without_the_same_steps(folder, monkeypatch, caplog):
    monkeypatch.setattr("fftree.steps.pipeline.find_drift", fail)
    monkeypatch.setattr("fftree.steps.pipeline.explain", fail)
    publication = simulated_monitor(folder).run().publication
    assert [failure.step for failure in publication.failures] == ["drift", "explain"]
    assert publication.page.read_text().count("Could not run") == 4
    assert "Explaining the gaps failed" in caplog.text


def test_a_step_that_hangs_costs_neither_message(night, monkeypatch):
    from fftree.flows.time_limit import TimeLimit

    limits, ended = [], threading.Event()
    enter = TimeLimit.__enter__
    monkeypatch.setattr(TimeLimit, "__enter__", lambda self: limits.append(self) or enter(self))
    monkeypatch.setattr("os._exit", lambda status: ended.set())

    def hang(*_):
        """The time runs out here, however slow the machine was before."""
        limits[0].seconds = 0.01
        limits[0].restart()
        ended.wait(PATIENCE)
        fail()

    monkeypatch.setattr(Monitor, "publish", hang)
    _, told = night()
    assert "TimeLimitReached" in told["the nightly run failed"]
    assert told["Needs review"].startswith("New: ")


def test_a_workspace_that_stays_taken_is_told(night, folder):
    with FileLock(folder / "workspace" / ".lock"):
        result, told = night(schedule={"queue_seconds": 0.1})
    assert "raise schedule.queue_seconds" in result.stderr
    assert list(told) == ["the nightly run failed"]


@pytest.fixture
def locked(postgres):  # noqa: F811
    """The settings of a source whose table another session has locked."""
    run_sql(postgres, "create table if not exists loans (id int)")
    with dbapi.connect(postgres) as other, other.cursor() as cursor:
        cursor.execute("lock table loans")
        yield {"path": None, "query": "select * from loans", "url_env": "URL"}, {"URL": postgres}


def test_a_locked_table_is_told(night, locked):
    source, env = locked
    result, told = night(env, source=source | {"wait_seconds": 1}, schedule={"retries": 0})
    assert "stayed locked" in result.stderr
    assert "Loading snapshots failed" in told["the nightly run failed"]


@pytest.mark.slow
def test_a_run_stuck_in_the_database_ends_at_its_limit(folder, home, command, webhook, locked):
    source, env = locked
    simulated_monitor(
        folder, source=source | {"wait_seconds": 9999}, schedule={"timeout_seconds": 2}
    )
    env |= {name: os.environ[name] for name in ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING")}
    env = environment(home, FFTREE_NOTIFY_URLS=webhook.url, **env)

    result = run("fftree", "run", folder / "monitor.toml", env=env)

    assert result.returncode == 1
    assert "raise schedule.timeout_seconds" in result.stderr
    [message] = webhook.messages
    assert "Loading snapshots failed (TimeLimitReached)" in message["message"]
    assert "TimeLimitReached" in latest(folder).read_text()


def test_a_damaged_summary_of_an_old_report_is_passed_over(folder):
    reports = folder / "workspace" / "reports"
    old = min(reports.glob("2*"))
    (old / "summary.json").write_text("")
    latest(folder, "summary.json").write_text("[]")
    publication = simulated_monitor(folder).publish()
    assert publication.is_latest
    assert publication.folder.name in publication.index.read_text()
    assert f'"{old.name}/' not in publication.index.read_text()

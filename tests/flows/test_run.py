"""`fftree run` on its temporary Prefect server."""

import json
import multiprocessing
import re
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date, datetime

import psutil
import pytest
from click.testing import CliRunner
from flows_support import PATIENCE, environment, eventually, run, running, unfair_decisions
from support import simulated_monitor, write_snapshot

from fftree import FFTreeError, Monitor
from fftree.drift import warm_up
from fftree.flows.cli import cli
from fftree.flows.run_log import NightlyLog

STEPS = ["load", "drift", "measure", "explain", "publish", "notify"]
MARKUP = "<b>[x](//y)\x1b[2J"


def recorded(home, folder):
    """The runs of the monitor in `folder`, as Prefect's database has them."""
    [database] = (home / "prefect").glob("*.db")
    with closing(sqlite3.connect(database)) as connection:
        runs = connection.execute(
            "select id, state_type from flow_run where instr(parameters, ?) order by created",
            [str(folder)],
        ).fetchall()
        tasks = "select name, state_type, run_count from task_run where flow_run_id = ?"
        timed = "select name, start_time, end_time from task_run where flow_run_id = ?"
        artifacts = "select data from artifact where flow_run_id = ? order by key"
        return [
            {
                "state": state,
                "tasks": connection.execute(f"{tasks} order by start_time", [key]).fetchall(),
                "times": {
                    name: [datetime.fromisoformat(f"{time}Z") for time in times if time]
                    for name, *times in connection.execute(timed, [key])
                },
                "summaries": [json.loads(row[0]) for row in connection.execute(artifacts, [key])],
            }
            for key, state in runs
        ]


def the_run(home, folder, tasks):
    """The one run of the monitor in `folder`, once the ends of its `tasks` have been stored."""

    def has_ended():
        [flow] = recorded(home, folder)
        return sum(state in ("COMPLETED", "FAILED") for _, state, _ in flow["tasks"]) == tasks

    eventually(has_ended)
    return recorded(home, folder)[0]


def all_that_prefect_holds(home):
    return b"".join(path.read_bytes() for path in (home / "prefect").glob("*") if path.is_file())


@pytest.mark.slow
def test_overlapping_runs_both_succeed_and_are_recorded(tmp_path, home, webhook, closed_port):
    decisions = unfair_decisions()
    decisions["race"] = decisions["race"].cat.rename_categories({"Black": MARKUP})
    simulated_monitor(tmp_path, decisions)
    profile = tmp_path / "profile"
    profile.mkdir()
    elsewhere = f"http://127.0.0.1:{closed_port}"
    (profile / "profiles.toml").write_text(
        f'active = "mine"\n[profiles.mine]\nPREFECT_API_URL = "{elsewhere}/api"\n'
    )
    env = environment(home, FFTREE_NOTIFY_URLS=webhook.url, PREFECT_HOME=str(profile))
    env |= {"http_proxy": elsewhere, "no_proxy": "", "NO_PROXY": ""}

    with ThreadPoolExecutor() as pool:
        plain, strict = pool.map(
            lambda options: run("fftree", "run", tmp_path / "monitor.toml", *options, env=env),
            [[], ["--fail-on-findings"]],
        )

    assert (plain.returncode, plain.stderr) == (0, "")
    assert (strict.returncode, strict.stderr) == (3, "")
    page = tmp_path / "workspace" / "reports" / "latest" / "index.html"
    assert plain.stdout.endswith(f"Report: {page}\n")
    assert page.exists()
    assert "Needs review" in plain.stdout
    assert "<b>[x](//y)" in plain.stdout
    assert "\x1b" not in plain.stdout
    assert len(webhook.messages) == 1

    runs = recorded(home, tmp_path)
    assert [flow["state"] for flow in runs] == ["COMPLETED", "COMPLETED"]
    for flow in runs:
        assert flow["tasks"] == [(step, "COMPLETED", 1) for step in STEPS]
        summary, link = flow["summaries"]
        assert re.fullmatch(r"\[Open the report\]\(file:.*-nightly-\w+/index.html\)", link)
        assert "<b>[x](//y)" in summary
        assert all(line.startswith("    ") for line in summary.splitlines())
    assert b"secret-token" not in all_that_prefect_holds(home)
    assert b"A0000" not in all_that_prefect_holds(home)
    assert [path.name for path in profile.iterdir()] == ["profiles.toml"]


def test_a_snapshot_set_aside_exits_1_with_a_report(tmp_path, home, command):
    simulated_monitor(tmp_path, unfair_decisions())
    write_snapshot(tmp_path, unfair_decisions(3).drop(columns="status"), "late.csv")

    result = command("run", tmp_path / "monitor.toml")

    assert result.exit_code == 1
    assert "late.csv" in result.stderr
    assert "status" in result.stderr
    assert "Traceback" not in result.stderr
    latest = tmp_path / "workspace" / "reports" / "latest"
    assert "late.csv" in (latest / "index.html").read_text()
    flow = the_run(home, tmp_path, tasks=6)
    assert flow["state"] == "FAILED"
    # The work is done inside its task, and not ahead of it.
    start, end = flow["times"]["publish"]
    published = json.loads((latest / "manifest.json").read_text())["published_at"]
    assert start < datetime.fromisoformat(published) < end


def test_a_dead_feed_is_retried_marks_the_report_and_notifies(
    tmp_path, home, command, webhook, closed_port
):
    page = simulated_monitor(tmp_path, unfair_decisions()).run().publication.page
    assert "Loading snapshots failed" not in page.read_text()
    source = {"path": None, "query": "select * from decisions", "url_env": "LOANS_URL"}
    simulated_monitor(tmp_path, source=source, schedule={"retry_delay_seconds": 0})
    url = f"postgresql://loans:secret-password@127.0.0.1:{closed_port}/loans"

    result = command(
        "run", tmp_path / "monitor.toml", FFTREE_NOTIFY_URLS=webhook.url, LOANS_URL=url
    )

    assert result.exit_code == 1
    assert "Traceback" not in result.stderr
    assert "Loading snapshots failed" in page.read_text()
    assert (tmp_path / "workspace" / "last-failure.txt").exists()
    [message] = webhook.messages
    assert message["title"] == "simulated-lender: the nightly run failed"
    flow = the_run(home, tmp_path, tasks=1)
    assert (flow["state"], flow["tasks"]) == ("FAILED", [("load", "FAILED", 3)])
    everything = result.stdout + result.stderr + str(message)
    assert b"secret-password" not in everything.encode() + all_that_prefect_holds(home)


def test_a_lasting_fault_is_not_retried_and_its_message_stays_out_of_prefect(
    tmp_path, home, command
):
    decisions = unfair_decisions(10)
    simulated_monitor(tmp_path, decisions, sensitive={"sex": {"reference": "Zzyzx"}})

    result = command("run", tmp_path / "monitor.toml")

    assert result.exit_code == 2
    assert "Zzyzx" in result.stderr
    flow = the_run(home, tmp_path, tasks=3)
    assert flow["tasks"][-1][1:] == ("FAILED", 1)
    assert b"Zzyzx" not in all_that_prefect_holds(home)


def test_only_a_run_that_would_have_replaced_the_report_marks_it(tmp_path):
    page = simulated_monitor(tmp_path, unfair_decisions(10)).run().publication.page
    before = page.read_text()
    NightlyLog(tmp_path / "monitor.toml", date(2020, 1, 1)).fail(FFTreeError("No decisions."))
    simulated_monitor(tmp_path, name="another")
    NightlyLog(tmp_path / "monitor.toml", notifies=False).fail(FFTreeError("Not its workspace."))
    assert page.read_text() == before


@pytest.mark.slow
def test_a_workspace_restored_elsewhere_carries_on(tmp_path):
    monitor = simulated_monitor(tmp_path / "old", unfair_decisions())
    [finding, *_] = monitor.run().measurement.findings["id"]
    arguments = ["acknowledge", str(tmp_path / "old" / "monitor.toml"), finding]
    result = CliRunner().invoke(cli, [*arguments, "--by", "Fair lending", "--note", "In hand"])
    assert result.exit_code == 0
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    shutil.rmtree(tmp_path / "old")

    restored = Monitor.from_toml(tmp_path / "new" / "monitor.toml").run()

    assert restored.ingest.loaded == ()
    assert restored.measurement.findings["acknowledged_by"].iloc[0] == "Fair lending"
    assert "In hand" in restored.publication.page.read_text()


@pytest.mark.slow
def test_an_audit_loads_first_and_keeps_its_filter_values_from_prefect(tmp_path, home, command):
    decisions = unfair_decisions().assign(officer="Qwyx")
    simulated_monitor(tmp_path, decisions, columns={"keep": ["officer"]})
    options = ["--from", "2026-01-01", "--to", "2026-02-28", "--where", "officer=Qwyx"]

    result = command("audit", tmp_path / "monitor.toml", *options, "--fail-on-findings")

    assert (result.exit_code, result.stderr) == (3, "")
    assert not (tmp_path / "workspace" / "reports" / "latest").exists()
    flow = the_run(home, tmp_path, tasks=2)
    assert flow["tasks"] == [("load", "COMPLETED", 1), ("audit", "COMPLETED", 1)]
    assert b"Qwyx" not in all_that_prefect_holds(home)
    bundle = re.search("Bundle: (.*)", result.stdout)[1]
    assert CliRunner().invoke(cli, ["reproduce", bundle]).exit_code == 0


@pytest.mark.slow
def test_an_unreachable_server_is_named_without_its_password(tmp_path, home, closed_port):
    simulated_monitor(tmp_path, unfair_decisions(3))
    env = environment(home, PREFECT_API_URL=f"http://me:hidden@127.0.0.1:{closed_port}/api")

    result = run("fftree", "run", tmp_path / "monitor.toml", env=env)

    assert result.returncode == 1
    assert f"http://127.0.0.1:{closed_port}/api cannot be reached" in result.stderr
    assert "hidden" not in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_is_left_behind(tmp_path, home, ending):
    simulated_monitor(tmp_path, unfair_decisions())
    log = tmp_path / "log"
    with running("fftree", "run", tmp_path / "monitor.toml", env=environment(home), log=log) as job:
        eventually(lambda: "[2/6]" in log.read_text())
        children = psutil.Process(job.pid).children(recursive=True)
        assert any("server_process" in " ".join(child.cmdline()) for child in children)
        job.send_signal(ending)
        assert job.wait() != 0
    eventually(lambda: not any(map(is_alive, children)))
    assert "Traceback" not in log.read_text()


def test_a_process_that_started_the_drift_worker_can_end():
    """Prefect starts each scheduled run in this way."""
    process = multiprocessing.get_context("spawn").Process(target=warm_up)
    process.start()
    process.join(PATIENCE)
    process.kill()
    assert process.exitcode == 0


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False

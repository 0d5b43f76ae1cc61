"""Serves each monitor's nightly schedule, and its audit and compare deployments."""

import asyncio
import os
import re
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import cast
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.exceptions import TerminationSignal
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from fftree.config import MonitorConfig
from fftree.errors import ConfigError

from .audit import audit
from .compare import compare
from .console import say
from .nightly import nightly
from .overview import Overview
from .report_links import FOLDER_VARIABLE, links_folder
from .run_log import NightlyLog, latest_manifest
from .server import Server


def serve(monitors: Mapping[Path, MonitorConfig], server: Server, overview: Overview) -> None:
    """Run until interrupted. Each run gets a process of its own, so no failure spreads."""
    runner, names = Runner(name="fftree"), list[str]()
    for path, config in monitors.items():
        name = re.sub(r"[^\w-]+", "-", config.name)
        try:
            if name in names:
                raise ConfigError(f"Another monitor is served as {name}. Give each its own name.")
            _add(runner, name, path, config)
            names.append(name)
        except (ConfigError, ValueError) as error:  # Prefect's refusal of this monitor's settings
            log = NightlyLog(path)
            log.stage, log.shares_output = "Scheduling", True
            log.fail(ConfigError(f"{path} is not served. {error}"))
    if not names:
        raise ConfigError("No monitor could be served.")
    if server.home:
        os.environ[FOLDER_VARIABLE] = str(links_folder(server.home))
    overview.start()
    say("", *_directions(server, names[0]), "", "Serving. Ctrl-C stops it.")
    with suppress(KeyboardInterrupt, TerminationSignal):
        asyncio.run(runner.start())


def _add(runner: Runner, name: str, path: Path, config: MonitorConfig) -> None:
    schedule = Cron(config.schedule.cron, timezone=config.schedule.timezone)
    nightly_id, *_ = (
        runner.add_flow(
            flow,
            name=name,
            schedule=when,
            paused=False,
            parameters={"monitor": str(path)},
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        for flow, when in ((nightly, schedule), (audit, None), (compare, None))
    )
    say(f"{config.name}: runs at {schedule.cron} ({schedule.timezone})")
    if _has_missed_a_night(config):
        say("  Its report is missing or overdue, so it also runs now.")
        with get_client(sync_client=True) as client:
            client.create_flow_run_from_deployment(cast(UUID, nightly_id))
    say(f"  Report: {config.workspace / 'reports' / 'latest' / 'index.html'}")


def _has_missed_a_night(config: MonitorConfig) -> bool:
    """Prefect forgets the nights on which nothing was serving. The workspace does not."""
    published = latest_manifest(config).get("published_at")
    due = config.schedule.last_due(datetime.now(UTC))
    return published is None or datetime.fromisoformat(published) < due


def _directions(server: Server, name: str) -> list[str]:
    prefect = shlex.quote(str(Path(sys.executable).with_name("prefect")))
    dates = "-p start=YYYY-MM-DD -p end=YYYY-MM-DD"
    command = f"  DO_NOT_TRACK=1 {prefect} deployment run {audit.name}/{name} {dates}"
    if server.home is None:
        return [f"Prefect server: {server.address}", "To start an audit:", command]
    password = shlex.quote(str(server.home / "password"))
    return [
        f"Prefect's UI: {server.address.removesuffix('/api')} (its password is in {password})",
        "To start an audit, use the UI or:",
        f"  export PREFECT_API_URL={server.address} PREFECT_API_AUTH_STRING=$(cat {password})",
        command,
    ]

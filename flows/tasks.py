"""Takes a flow's steps, each inside a Prefect task, and tells Prefect only what it may know."""

import re
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from functools import cached_property
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, cast

from prefect.artifacts import create_link_artifact, create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.client.schemas.objects import State
from prefect.events.worker import EventsWorker
from prefect.flows import Flow
from prefect.logging import get_run_logger
from prefect.logging.handlers import APILogWorker
from prefect.runtime import flow_run
from prefect.states import Completed, Failed
from prefect.tasks import Task

from fftree.drift import warm_up
from fftree.errors import ConfigError, FFTreeError, TransientError
from fftree.monitor import Monitor
from fftree.notify import printable
from fftree.results.failure import FailedStep, OptionalStep
from fftree.steps.optional import attempt

from .report_links import served_link
from .run_log import RunLog
from .server import Server
from .time_limit import TimeLimit

Log = TypeVar("Log", bound=RunLog)
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

# The log that the command has opened. As a flow parameter it would be sent to the server.
_commands_log: ContextVar[RunLog | None] = ContextVar("commands_log", default=None)

_RECORDING_SECONDS = 20


class StepFailed(Exception):
    """Stands in for an error whose own message may quote the data."""


class Steps(Generic[Log]):
    """The body of a flow of `count` steps. An error ends it, and `state` tells how."""

    def __init__(self, open_log: Callable[[], Log], count: int) -> None:
        commands_log = _commands_log.get()
        self.log = cast(Log, commands_log) if commands_log else open_log()
        self.log.shares_output = commands_log is None
        self._count, self._held = count, ExitStack()

    def __enter__(self) -> Self:
        if self.log.config is not None:
            warm_up()
            limit = TimeLimit(self.log, self.log.config.schedule.timeout_seconds)
            self.time_limit = self._held.enter_context(limit)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        with self._held:
            if error is not None and not isinstance(error, Exception):
                return False
            self.log.error = self.log.error or error
            self.log.conclude()
        key = re.sub("[^a-z0-9]+", "-", f"{flow_run.flow_name}-{self.log.name}".lower()).strip("-")
        create_markdown_artifact(_as_code(self.log.public_summary()), key, description="Summary")
        if report := self.log.publication:
            # Not `latest`, which a later run replaces.
            page = report.folder / report.page.name
            link = report.link.replace(f"/latest/{page.name}", f"/{page.parent.name}/{page.name}")
            link = (link.startswith("file:") and served_link(page)) or link
            create_link_artifact(link, "Open the report", f"{key}-report", "Report")
        return True

    @property
    def state(self) -> State[Any]:
        if self.log.error is not None:
            return Failed(message=self.log.public_failure())
        if self.log.problems:
            return Failed(message="The report was published, with faults: see the summary.")
        return Completed()

    def take(
        self,
        name: str,
        title: str,
        step: Callable[Concatenate[Monitor, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Result:
        """Arguments, results and errors are no part of the task, since Prefect would read them."""
        log = self.log
        results: list[Result] = []
        errors: list[Exception] = []
        if log.config is None:
            raise StepFailed
        log.stage, log.steps_begun = title, log.steps_begun + 1

        def run() -> None:
            log.say(f"[{log.steps_begun}/{self._count}] {title}")
            get_run_logger().info(title)
            try:
                return results.append(step(self._monitor, *arguments, **options))
            except Exception as error:
                errors.append(error)
            # Out here, so that Prefect's traceback does not chain the error.
            raise StepFailed(log.public_failure(errors[-1]))

        def is_worth_a_retry(*_: object) -> bool:
            if is_passing := bool(errors) and isinstance(errors[-1], TransientError):
                self.note(str(errors[-1]))
            return is_passing

        task = Task(
            run,
            name=name,
            task_run_name=name,
            cache_policy=NO_CACHE,
            persist_result=False,
            log_prints=False,
            retries=log.config.schedule.retries,
            retry_delay_seconds=log.config.schedule.retry_delay_seconds,
            retry_condition_fn=is_worth_a_retry,
        )
        with suppress(StepFailed):
            task()
        if not results:
            raise errors[-1]
        return results[0]

    def take_optional(
        self,
        name: OptionalStep,
        title: str,
        step: Callable[Concatenate[Monitor, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Result | FailedStep:
        """Its task may fail, and the flow goes on."""
        return attempt(name, lambda: self.take(name, title, step, *arguments, **options))

    def load(self, is_needed: bool = True) -> None:
        """A look at past days can do with what is already loaded, where the feed is down."""

        def ingest(monitor: Monitor) -> None:
            try:
                loaded = monitor.ingest()
            except FFTreeError as error:
                if is_needed or isinstance(error, ConfigError):
                    raise
                self.log.problems.append(
                    "New snapshots could not be loaded, so decisions may be missing."
                )
                return self.note(str(error))
            self.note(loaded.summary)
            self.log.causes += [failure.cause for failure in loaded.failures]
            if count := len(loaded.failures):
                self.log.problems.append(f"Snapshots set aside: {count}. Decisions are missing.")

        self.take("load", "Loading snapshots", ingest)

    def note(self, line: str) -> None:
        self.log.say(f"      {line}")

    @cached_property
    def _monitor(self) -> Monitor:
        """With its workspace held until the flow ends."""
        assert self.log.config is not None
        monitor = Monitor(self.log.config)
        self._held.enter_context(monitor.turn())
        return monitor


def run_flow(flow: Flow[..., Any], log: RunLog, server: Server, **parameters: Any) -> None:
    """Run `flow` for the command, and return once the server has recorded all of it."""
    _commands_log.set(log)
    try:
        state = flow(monitor=str(log.path), **parameters, return_state=True)
    finally:
        EventsWorker.drain_all(timeout=_RECORDING_SECONDS)
        APILogWorker.drain_all(timeout=_RECORDING_SECONDS)
    if not log.is_over:
        state.result()  # raises whatever kept the flow from its steps
    if server.home is not None:
        _await_task_states(state, log.steps_begun)


def _as_code(lines: list[str]) -> str:
    """Markdown's indented block, in which no text from the data can become a link or a tag."""
    return "".join(f"    {line}\n" for line in printable("\n".join(lines)).splitlines())


def _await_task_states(state: State[Any], expected: int) -> None:
    """Task states travel as events, which a temporary server must store before it is stopped."""
    run_id = state.state_details.flow_run_id
    assert run_id is not None
    of_run = FlowRunFilter(id=FlowRunFilterId(any_=[run_id]))
    deadline = time.monotonic() + _RECORDING_SECONDS
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            runs = client.read_task_runs(flow_run_filter=of_run)
            if sum(bool(run.state and run.state.is_final()) for run in runs) >= expected:
                return
            time.sleep(0.03)

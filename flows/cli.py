"""The `fftree` command. Heavy imports wait until the usage and the configuration are valid."""

from __future__ import annotations

import gc
import getpass
import logging
import re
import signal
import sys
from collections.abc import Callable
from datetime import date
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from fftree.errors import ConfigError, FFTreeError

from .console import complain, describe, say
from .parameters import both_ends, parse_where

if TYPE_CHECKING:
    from fftree.monitor import Monitor

    from .run_log import RunLog

_PATH = click.Path(path_type=Path)
_SUMMARY_HELP = "The summary's page. By default, summary.html in the first monitor's workspace."


def _day(_: click.Context, __: click.Parameter, text: str | None) -> date | None:
    try:
        return None if text is None else date.fromisoformat(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a date such as 2026-03-31.") from None


def _quarter(_: click.Context, __: click.Parameter, text: str | None) -> date | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([12]\d{3})[- ]?Q([1-4])", text.upper())):
        raise click.BadParameter(f"{text!r} is not a quarter such as 2026-Q3.")
    return date(int(match[1]), 3 * int(match[2]), 1)


def _day_option(*names: str, help: str, required: bool = False) -> Callable[[Any], Any]:
    return click.option(*names, metavar="DATE", callback=_day, required=required, help=help)


_monitor_argument = click.argument("monitor", metavar="MONITOR.toml", type=_PATH)
_monitors_argument = click.argument(
    "monitors", metavar="MONITOR.toml...", type=_PATH, nargs=-1, required=True
)
_from_option = _day_option("--from", "start", required=True, help="The first day, as YYYY-MM-DD.")
_to_option = _day_option("--to", "end", required=True, help="The last day.")
_findings_option = click.option(
    "--fail-on-findings", is_flag=True, help="Exit with status 3 if any finding is open."
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fftree", prog_name="fftree")
def cli() -> None:
    """A nightly fairness monitor for loan decisions. Start with `fftree demo`.

    Exit status: 0 done, 1 failed, 2 bad usage or configuration, 3 open findings.
    """


@cli.command()
@click.argument("folder", metavar="[DIR]", type=_PATH, required=False)
@click.option("--real", is_flag=True, help="Use Rhode Island's public 2023 mortgage decisions.")
def demo(folder: Path | None, real: bool) -> None:
    """Run the nightly flow on a simulated lender.

    It writes a monitor, its data and its report in DIR, by default fftree-demo.
    """
    from fftree.demo import write_demo

    from .run_log import NightlyLog

    folder = folder or Path("fftree-demo-real" if real else "fftree-demo")
    _perform("nightly", NightlyLog(write_demo(folder, real), notifies=False))


@cli.command()
@click.argument("snapshot", type=_PATH)
@click.option("-o", "--output", type=_PATH, default="monitor.toml", help="The file to write.")
def init(snapshot: Path, output: Path) -> None:
    """Draft a commented monitor.toml from a real file."""
    from fftree.draft import write_draft

    say(*write_draft(snapshot, output))


@cli.command()
@_monitor_argument
def check(monitor: Path) -> None:
    """Validate the configuration and pending snapshots.

    It writes nothing and starts no Prefect server.
    """
    result = _open(monitor).check()
    say(*result.lines)
    sys.exit(1 if result.failures else 0)


@cli.command()
@_monitor_argument
@_day_option("--as-of", help="The last day that counts. By default, the newest decision's.")
@_findings_option
def run(monitor: Path, as_of: date | None, fail_on_findings: bool) -> None:
    """Run the nightly flow once."""
    from .run_log import NightlyLog

    _perform("nightly", NightlyLog(monitor, as_of), fail_on_findings, as_of=as_of)


@cli.command()
@_monitor_argument
@_from_option
@_to_option
@click.option(
    "--where",
    metavar="COLUMN=VALUE",
    multiple=True,
    help="Keep only these decisions. Repeat it for more columns, or for more values of one.",
)
@_day_option("--baseline-from", help="The first day to compare with. By default, a year earlier.")
@_day_option("--baseline-to", help="The last day to compare with.")
@_findings_option
def audit(
    monitor: Path,
    start: date,
    end: date,
    where: tuple[str, ...],
    baseline_from: date | None,
    baseline_to: date | None,
    fail_on_findings: bool,
) -> None:
    """Report on any dates and part of the business."""
    from .run_log import RunLog

    columns = parse_where(where)
    _check_order(start, end)
    if baseline := both_ends(baseline_from, baseline_to):
        _check_order(*baseline)
    _perform(
        "audit",
        RunLog(monitor, where),
        fail_on_findings,
        start=start,
        end=end,
        where=[f"{column}=(withheld)" for column in columns],  # a value may be a person's name
        baseline_start=baseline_from,
        baseline_end=baseline_to,
    )


@cli.command()
@_monitor_argument
@click.option("--challenger", metavar="COLUMN", required=True, help="The column of the new score.")
@_day_option("--from", "start", help="The first day. By default, the first decision's.")
@_day_option("--to", "end", help="The last day. By default, the newest decision's.")
@click.option(
    "--higher-is-better/--lower-is-better",
    default=None,
    help="Which way the score runs. By default, the way that the decisions do.",
)
def compare(monitor: Path, start: date | None, end: date | None, **score: Any) -> None:
    """Set a challenger score against today's decisions."""
    from .run_log import RunLog

    if start and end:
        _check_order(start, end)
    _perform("compare", RunLog(monitor), start=start, end=end, **score)


@cli.command()
@_monitor_argument
@_from_option
@_to_option
@click.option("--dask-address", metavar="ADDRESS", help="A Dask scheduler, as tcp://host:8786.")
def backfill(monitor: Path, start: date, end: date, dask_address: str | None) -> None:
    """Train surrogates and publish reports for past periods."""
    from .run_log import RunLog

    _check_order(start, end)
    _perform("backfill", RunLog(monitor), start=start, end=end, dask_address=dask_address)


@cli.command()
@_monitors_argument
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=4200,
    show_default=True,
    help="The local Prefect server's port, unless PREFECT_API_URL names a server.",
)
@click.option("--summary", metavar="FILE", type=_PATH, help=_SUMMARY_HELP)
def serve(monitors: tuple[Path, ...], port: int, summary: Path | None) -> None:
    """Serve the nightly schedule and the audit deployment."""
    from .run_log import NightlyLog
    from .server import prefect_server

    valid = {}
    for log in map(NightlyLog, monitors):
        if log.config is None:
            log.conclude()
        else:
            valid[log.path] = log.config
    if not valid:
        sys.exit(2)
    # Prefect's runner takes this signal over only once it is running.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with prefect_server(port) as server, server.reached():
        from .overview import Overview
        from .serve import serve

        serve(valid, server, Overview(monitors, valid.values(), summary))


@cli.command()
@_monitors_argument
@click.option(
    "--quarter",
    metavar="YYYY-QN",
    callback=_quarter,
    help="Such as 2026-Q3. By default, the newest reported decision's.",
)
@click.option("-o", "--output", metavar="FILE", type=_PATH, help=_SUMMARY_HELP)
def summary(monitors: tuple[Path, ...], quarter: date | None, output: Path | None) -> None:
    """Write one printable page on several monitors' quarter.

    It has each one's verdict, and the findings that were opened, resolved and overdue.
    """
    from fftree.report.summary import write_summary

    written = write_summary(monitors, quarter, output)
    say(*(f"{book.name}: {book.label}. {book.warning}".strip() for book in written.books))
    say(f"Summary: {written.page}")
    complain(*written.faults)
    sys.exit(2 if written.faults else 0)


@cli.command()
@_monitor_argument
@click.argument("snapshot")
def withdraw(monitor: Path, snapshot: str) -> None:
    """Take a bad snapshot out of all later results."""
    _open(monitor).withdraw(snapshot)
    say(f"Withdrew {snapshot}. The next run reports without it.")


@cli.command()
@_monitor_argument
@click.argument("snapshot")
def confirm(monitor: Path, snapshot: str) -> None:
    """Load a snapshot that was set aside for what it would lose."""
    say(_open(monitor).confirm(snapshot).summary)


@cli.command()
@_monitor_argument
@click.argument("finding")
@click.option("--note", required=True, help="What was found or decided. The report shows it.")
@click.option("--by", metavar="NAME", help="Who acknowledges it. By default, your login name.")
@click.option(
    "--as",
    "as_",
    type=click.Choice(["justified", "remediating"]),
    help="A justified finding stays open, but no longer makes the report need review.",
)
@_day_option("--until", help="The last day on which it stands. After it, the finding is overdue.")
@click.option("--private-note", default="", help="Kept in the warehouse, and never published.")
def acknowledge(monitor: Path, finding: str, note: str, by: str | None, **terms: Any) -> None:
    """Record that a finding is seen, justified or being remedied.

    FINDING is its id, as in findings.csv. The acknowledgement lapses if the gap widens.
    """
    _open(monitor).acknowledge(finding, getpass.getuser() if by is None else by, note, **terms)
    say(f"Acknowledged {finding}. The next run's report shows it.")


@cli.command()
@click.argument("record", metavar="PATH", type=_PATH)
def reproduce(record: Path) -> None:
    """Redo a past run or audit, and compare the results.

    PATH is a report's manifest.json or an audit's bundle. It exits with 1 if they differ.
    """
    from fftree.steps.reproduce import reproduce

    result = reproduce(record)
    say(*result.notes, *result.differences, result.summary)
    sys.exit(0 if result.matches else 1)


def main() -> None:
    logging.lastResort = logging.NullHandler()
    # The libraries make many lasting objects as they load. Scan them less, and not at exit.
    gc.set_threshold(100_000)
    try:
        cli()
    except (FFTreeError, OSError) as error:
        complain(describe(error))
        sys.exit(2 if isinstance(error, ConfigError) else 1)
    finally:
        gc.freeze()


def _open(path: Path) -> Monitor:
    from fftree.config import load_config

    config = load_config(path)

    from fftree.monitor import Monitor

    return Monitor(config)


def _check_order(first: date, last: date) -> None:
    if last < first:
        raise click.UsageError(f"{first} is after {last}. Give the earlier date first.")


def _perform(name: str, log: RunLog, fail_on_findings: bool = False, **parameters: Any) -> NoReturn:
    """Run the flow in the module `name`. Its imports overlap the start of Prefect's server."""
    if log.error is not None:
        log.conclude()
        sys.exit(log.exit_status(fail_on_findings))
    from fftree.drift import warm_up

    from .server import prefect_server

    try:
        with prefect_server() as server:
            warm_up()
            from .tasks import run_flow

            flow = getattr(import_module(f".{name}", __package__), name)
            for module in ("warehouse.ingest", "steps.pipeline", "steps.publish"):
                import_module(f"fftree.{module}")
            with server.reached():
                run_flow(flow, log, server, **parameters)
    except Exception as error:
        log.fail(error)
    sys.exit(log.exit_status(fail_on_findings))

"""Finds or starts the Prefect server. Use it before importing Prefect, which reads it then."""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

import click

from fftree.errors import FFTreeError

_START_SECONDS = 300  # ten times what the first start, with its migrations, takes on two cores
_SERVER_SETTINGS = {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_UI_API_URL": "/api",
    "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
}
# One run needs only the recorder of task states. The rest would compete for SQLite's one writer.
_TEMPORARY_SETTINGS = {
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    "PREFECT_SERVER_EVENTS_STREAM_OUT_ENABLED": "false",
}


@dataclass(frozen=True)
class Server:
    """The server in PREFECT_API_URL. `home` and `started` are None where it is not ours."""

    home: Path | None = None
    started: Future[str] | None = None

    @property
    def address(self) -> str:
        """Its URL without the credentials that it may hold."""
        url = urlsplit(os.environ["PREFECT_API_URL"])
        return url._replace(netloc=url.netloc.rpartition("@")[2], query="").geturl()

    @contextmanager
    def reached(self) -> Iterator[None]:
        """Wait for the server, and turn a failure to talk to it into a message."""
        import httpx
        from prefect.client.orchestration import get_client

        if self.started and not (
            wait([self.started], _START_SECONDS).done and self.started.result()
        ):
            raise FFTreeError(f"The local Prefect server did not start. {self._fix()}")
        try:
            with get_client(sync_client=True) as client:
                client.read_flows(limit=1)  # unlike the health check, this needs the password
            yield
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            refusal = error.response if isinstance(error, httpx.HTTPStatusError) else None
            cause = f"answered {refusal.status_code}" if refusal else "cannot be reached"
            raise FFTreeError(
                f"The Prefect server at {self.address} {cause}. {self._fix()}"
            ) from None

    def _fix(self) -> str:
        if self.home is not None:
            return f"Its errors are in {self.home / 'server.log'}; that folder is safe to delete."
        return (
            "Start it, check PREFECT_API_URL (it ends in /api) and PREFECT_API_AUTH_STRING or "
            "PREFECT_API_KEY, or unset PREFECT_API_URL to use a local server."
        )


@contextmanager
def prefect_server(port: int | None = None) -> Iterator[Server]:
    """The configured server, or one of our own on loopback, which is not waited for.

    With a `port` ours has the scheduler and the UI. Without, it is a temporary one for one run.
    """
    quiet = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL"}
    if os.environ.get("PREFECT_API_URL"):
        os.environ.update(quiet | os.environ)
        yield Server()
        return
    with ExitStack() as stack:
        home = _home(stack)
        _isolate(home)
        os.environ.update(quiet)
        process = _start(home, port)
        reader = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(_stop, process)
        assert process.stdout is not None
        bound = process.stdout.readline().strip()
        if not bound and port is not None:
            raise FFTreeError(
                f"Port {port} is taken. Choose another with --port, or set PREFECT_API_URL "
                "if a Prefect server already runs there."
            )
        os.environ["PREFECT_API_URL"] = f"http://127.0.0.1:{bound}/api"
        yield Server(home, reader.submit(process.stdout.readline))


def _home(stack: ExitStack) -> Path:
    """Our own Prefect folder, kept between runs unless the user has nowhere to keep it."""
    home = Path(os.environ.get("FFTREE_HOME") or click.get_app_dir("fftree")).resolve() / "prefect"
    with suppress(OSError):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.access(home, os.W_OK):
        return home
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fftree-")))


def _isolate(home: Path) -> None:
    """Keep the user's Prefect profile, database and proxy out of it."""
    for name in list(os.environ):
        if name.startswith("PREFECT_") and not name.startswith("PREFECT_RUNNER_"):
            del os.environ[name]
    os.environ["PREFECT_HOME"] = str(home)
    os.environ["PREFECT_PROFILES_PATH"] = str(home / "profiles.toml")
    os.environ["PREFECT_API_AUTH_STRING"] = _password(home)
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if direct != "*":
        os.environ["no_proxy"] = f"127.0.0.1,{direct}".rstrip(",")


def _password(home: Path) -> str:
    """Whoever can call Prefect's API can run code as this user, so loopback is not enough."""
    from filelock import FileLock

    path = home / "password"
    with FileLock(home / "password.lock"):
        path.touch(mode=0o600)
        if not path.read_text().strip():
            path.write_text(f"fftree:{secrets.token_urlsafe(18)}\n")
        return path.read_text().strip()


def _start(home: Path, port: int | None) -> subprocess.Popen[str]:
    # A database for each Prefect version: migrated once, and never ahead of the code that opens it.
    database = home / f"prefect-{version('prefect')}.db"
    settings = {
        **_SERVER_SETTINGS,
        **(_TEMPORARY_SETTINGS if port is None else {}),
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{database}",
        "PREFECT_SERVER_API_AUTH_STRING": os.environ["PREFECT_API_AUTH_STRING"],
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "ERROR",
    }
    arguments = [str(port or 0), str(database), "temporary" if port is None else "lasting"]
    with (home / "server.log").open("a") as log:
        return subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.server_process", *arguments],
            env=os.environ | settings,
            cwd=home,  # Prefect reads settings from files in the working folder
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,  # so that it outlasts Ctrl-C long enough to record it
        )


def _stop(process: subprocess.Popen[str]) -> None:
    process.kill()
    process.wait()

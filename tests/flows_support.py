"""Runs the command and its neighbours as a user would: real processes, on loopback."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from fftree.simulate import Penalty, simulate

BIN = Path(sys.executable).parent
PATIENCE = 240  # seconds; a busy machine makes tests slow, and must not make them fail


def environment(home, **changes):
    """This process's environment, less anything that could reach a real server or person."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PREFECT_", "FFTREE_"))
    }
    homes = {"FFTREE_HOME": str(home), "PREFECT_HOME": str(home / "user")}
    return kept | homes | {"PREFECT_RUNNER_POLL_FREQUENCY": "1"} | changes


def run(program, *arguments, env, cwd=None):
    return subprocess.run(
        [BIN / program, *map(str, arguments)],
        env=env,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


@contextmanager
def running(program, *arguments, env, log, cwd=None):
    """A process that writes to the file `log`, and is stopped at the end."""
    with log.open("w") as output:
        process = subprocess.Popen(
            [BIN / program, *map(str, arguments)],
            env=env,
            cwd=cwd,
            stdout=output,
            stderr=output,
            start_new_session=True,
            # A shell's background jobs ignore Ctrl-C, and hand that on.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):  # Prefect's worker now and then ignores it
            process.wait(10)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def eventually(look):
    """What `look` returns, once that is true."""
    deadline = time.monotonic() + PATIENCE
    while not (seen := look()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.25)
    return seen


def unfair_decisions(days=75):
    """From 1 January 2026, a lender that denies half of one group's approvable applicants."""
    start = date(2026, 1, 1)
    return simulate(start, days, per_day=60, events=[Penalty(start, race="Black", share=0.5)])


class Webhook(ThreadingHTTPServer):
    """Keeps the messages that it accepts. Set `status`, or a `limit` on their length, to refuse."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.limit = 200, float("inf")
        self.messages = []
        self.url = f"json://127.0.0.1:{self.server_port}/secret-token"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = 400 if len(message["message"]) > self.server.limit else self.server.status
        if status == 200:
            self.server.messages.append(message)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass

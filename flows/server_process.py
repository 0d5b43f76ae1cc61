"""Prefect's server as a child process: `python -m fftree.flows.server_process PORT DATABASE KIND`.

It prints its port and later "ready", and lives exactly as long as its standard input stays open.
"""

import asyncio
import gc
import os
import socket
import sys
import threading
from pathlib import Path

from .report_links import add_route


def main(port: int, database: Path, is_temporary: bool) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    listener = socket.create_server(("127.0.0.1", port))
    port = listener.getsockname()[1]
    print(port, flush=True)
    # Prefect allows requests from any web page by default.
    os.environ["PREFECT_SERVER_CORS_ALLOWED_ORIGINS"] = f"http://127.0.0.1:{port}"

    gc.disable()  # collecting while Prefect builds its models takes a fifth of the start
    import uvicorn
    from prefect.server.api.server import create_app

    _create_once(database)
    app = create_app(ephemeral=is_temporary)
    if not is_temporary:
        add_route(app, database.parent)
    gc.freeze()
    gc.enable()
    print("ready", flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # nobody reads the pipe from here on
    uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="on")).run([listener])


def _exit_with_parent() -> None:
    """The pipe closes however the parent ends, `kill -9` included. SQLite survives a hard exit."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(0)


def _create_once(database: Path) -> None:
    """Run Prefect's migrations, which take longer than all the rest of its start."""
    from filelock import FileLock

    done = database.with_suffix(".migrated")
    with FileLock(database.with_suffix(".lock")):
        if done.exists() and database.exists():
            return
        from prefect.server.database import provide_database_interface

        done.unlink(missing_ok=True)
        for interrupted in database.parent.glob(f"{database.name}*"):
            interrupted.unlink()
        asyncio.run(provide_database_interface().create_db())
        done.touch()


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3] == "temporary")

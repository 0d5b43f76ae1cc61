"""A real PostgreSQL on loopback, for the tests that pull from one."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from adbc_driver_postgresql import dbapi

PASSWORD = "only-for-this-test"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def postgres():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run(
            "initdb", "-U", "lender", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "-N"
        )
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off -c timezone=Asia/Tokyo"
        run("pg_ctl", "start", "-w", "-l", "log", "-o", options)
        yield f"postgresql://lender:{PASSWORD}@127.0.0.1:{port}/postgres"
        run("pg_ctl", "stop", "-m", "immediate")


def run_sql(url, statement):
    with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute(statement)

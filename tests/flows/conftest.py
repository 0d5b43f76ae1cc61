import os
import socket
from unittest.mock import patch

import pytest
from click.testing import CliRunner
from flows_support import Webhook, environment

from fftree.flows.cli import cli
from fftree.flows.server import prefect_server


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """One FFTREE_HOME for all tests, so that Prefect's database is migrated once."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(scope="module")
def command(home):
    """Runs the command in this process, on one Prefect server: a new process takes 10 s more."""
    with patch.dict(os.environ, environment(home), clear=True), prefect_server() as server:
        from prefect.context import SettingsContext
        from prefect.settings import Profile, Settings

        def command(*arguments, **env):
            return CliRunner().invoke(cli, [*map(str, arguments)], env=env, catch_exceptions=False)

        with SettingsContext(profile=Profile(name="test"), settings=Settings()), server.reached():
            yield command

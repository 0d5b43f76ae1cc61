"""The package as it is installed, outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from flows_support import PATIENCE, environment, eventually, run, running

ROOT = Path(__file__).parents[2]
UV = os.environ.get("UV") or shutil.which("uv") or ROOT / ".tools" / "bin" / "uv"
NAMESPACE = ["unshare", "--map-root-user", "--net"]

# Loaded by every Python process of the installation: notes each address, and refuses outside ones.
WATCHER = """
import os, sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = os.fsdecode(arguments[0] or "127.0.0.1")
    else:
        return
    with open(os.environ["CONNECTIONS"], "a") as log:
        print(host, file=log)
    if host != "127.0.0.1":
        raise OSError(f"refused {host}")

if "CONNECTIONS" in os.environ:
    sys.addaudithook(watch)
"""


def call(*command, cwd):
    subprocess.run([str(part) for part in command], cwd=cwd, check=True, timeout=PATIENCE)


def install(requirement, folder):
    """A new environment with `requirement`, which borrows this one's other packages."""
    call(UV, "venv", "--quiet", "--python", sys.executable, folder, cwd=folder.parent)
    call(UV, "pip", "install", "-q", "--no-deps", "-p", folder, requirement, cwd=folder.parent)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(f"{sysconfig.get_path('purelib')}\nimport watcher\n")
    (packages / "watcher.py").write_text(WATCHER)
    return packages


def lend_kernels(installed):
    """Spare it a minute of compiling. numba trusts a cache whose source has the same time stamp."""
    own = ROOT / "fftree" / "tree"
    for source in installed.glob("*.py"):
        shutil.copystat(own / source.name, source)
    (installed / "__pycache__").mkdir(exist_ok=True)
    for cached in own.glob("__pycache__/*.nb[ic]"):
        shutil.copy(cached, installed / "__pycache__")


def files_in(folder):
    return {
        path.relative_to(folder)
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    """A folder with a copy of the sources, and in `wheel/` an installation of their wheel."""
    folder = tmp_path_factory.mktemp("installed")
    for name in ("fftree", "flows", "sql"):
        junk = shutil.ignore_patterns("__pycache__", "workspace")
        shutil.copytree(ROOT / name, folder / "source" / name, ignore=junk)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder / "source")
    call(UV, "build", "--quiet", "--wheel", "--out-dir", folder, "source", cwd=folder)
    packages = install(next(folder.glob("*.whl")), folder / "wheel")
    lend_kernels(packages / "fftree" / "tree")
    return folder


@pytest.fixture(scope="module")
def demo(outside, home):
    """The installed demo's result: with only loopback, if this machine lets us make it so."""
    is_isolated = shutil.which("unshare") and subprocess.call([*NAMESPACE, "true"]) == 0
    offline = [*NAMESPACE, sys.executable, Path(__file__).with_name("offline.py")]
    env = environment(home, CONNECTIONS=str(outside / "demo-connections"))
    for name in ("DO_NOT_TRACK", "CI"):  # either would switch usage reports off for us
        env.pop(name, None)
    return subprocess.run(
        [*(offline if is_isolated else []), outside / "wheel" / "bin" / "fftree", "demo"],
        env=env,
        cwd=outside,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )


def test_the_demo_runs_from_the_wheel_and_attempts_no_outside_connection(outside, demo):
    assert (demo.returncode, demo.stderr) == (0, "")
    assert "under 2 years in their job" in demo.stdout
    page = Path(re.search("Report: (.*)", demo.stdout)[1])
    assert page == outside / "fftree-demo" / "workspace" / "reports" / "latest" / "index.html"
    assert page.with_name("drift.html").stat().st_size > 1_000_000
    assert set((outside / "demo-connections").read_text().split()) == {"127.0.0.1"}
    assert not re.search("Unroutable: [1-9]", demo.stdout)


def test_a_git_url_installs_every_file_that_the_wheel_has(outside, home):
    source = outside / "source"
    call("git", "init", "--quiet", cwd=source)
    call("git", "add", ".", cwd=source)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    call("git", *identity, "commit", "--quiet", "--no-gpg-sign", "-m", "Sources", cwd=source)
    from_git = install(f"git+{source.as_uri()}", outside / "git") / "fftree"

    [from_wheel] = outside.glob("wheel/lib/*/site-packages/fftree")
    expected = files_in(source / "fftree")
    expected |= {name / path for name in ("flows", "sql") for path in files_in(source / name)}
    assert files_in(from_git) == files_in(from_wheel) == expected
    monitor = run(outside / "git/bin/fftree", "--version", env=environment(home), cwd=outside)
    assert monitor.stdout.startswith("fftree, version")


@pytest.mark.slow
def test_prefect_yaml_deploys_and_runs_from_the_wheel(outside, demo, home):
    python = outside / "wheel" / "bin" / "python"
    monitor = outside / "fftree-demo" / "monitor.toml"
    connections = outside / "pool-connections"
    env = environment(home, CONNECTIONS=str(connections), FFTREE_MONITOR=str(monitor))
    log = outside / "server.log"
    with running(python.with_name("fftree"), "serve", monitor, "--port", 0, env=env, log=log):
        eventually(lambda: "Serving." in log.read_text())
        url = re.search(r"PREFECT_API_URL=(\S+)", log.read_text())[1]
        password = (home / "prefect" / "password").read_text().strip()
        env |= {"PREFECT_API_URL": url, "PREFECT_API_AUTH_STRING": password, "no_proxy": "*"}
        env |= {"PREFECT_WORKER_QUERY_SECONDS": "1"}
        # The commands at the head of the file, from a folder that the worker then lacks.
        folder = shutil.copytree(ROOT / "deployments", outside / "deployer")
        prefect = [python, "-m", "prefect", "--no-prompt"]
        commands = re.findall(r"#   prefect (.*)", (folder / "prefect.yaml").read_text())
        *setup, worker = ([*prefect, *command.split()] for command in commands)
        for command in setup:
            done = run(*command, env=env, cwd=folder)
            assert done.returncode == 0, done.stdout + done.stderr
        assert "fftree-audit/audit" in done.stdout and "fftree-compare/compare" in done.stdout
        shutil.rmtree(folder)
        with running(*worker, env=env, log=outside / "worker.log", cwd=outside):
            watch = ["fftree-nightly/nightly", "--watch", "--watch-interval", 1]
            ran = run(*prefect, "deployment", "run", *watch, env=env, cwd=outside)
            assert ran.returncode == 0, ran.stdout + (outside / "worker.log").read_text()
    assert f"Report: {monitor.parent}" in (outside / "worker.log").read_text()
    assert set(connections.read_text().split()) == {"127.0.0.1"}

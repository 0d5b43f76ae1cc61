"""Interrupts runs and prints, for each, whether the next run gives the uninterrupted result.

It is a program of its own, so that it can fork cheaply from a process that has run everything once.
"""

import hashlib
import os
import random
import resource
import shutil
import signal
import sys
import time
import traceback
from pathlib import Path

import pandas as pd
from warehouse.lender import Lender, applications

from fftree import Monitor
from fftree.errors import FFTreeError

REFUSED = 3


def run(folder, drift):
    """The steps of `Monitor.run`. Drift is given, since Evidently takes seconds to start."""
    lender = Lender(folder)
    monitor = Monitor(lender.config)
    with monitor.turn():
        failures = monitor.ingest().failures
        for failure in monitor.publish(drift=drift).failures:
            raise failure.error
    latest = folder / "workspace" / "reports" / "latest"
    tables = [pd.read_csv(latest / f"{name}.csv") for name in ("metrics", "findings", "causes")]
    published = [table.drop(columns="reported_at", errors="ignore").to_csv() for table in tables]
    digest = hashlib.sha256(f"{failures}{published}{lender.everything()}".encode())
    (folder / "result").write_text(digest.hexdigest())


def start(folder, drift, largest_file=resource.RLIM_INFINITY):
    if process := os.fork():
        return process
    status = 0
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
        run(folder, drift)
    except FFTreeError:
        status = REFUSED
    except BaseException:
        traceback.print_exc()
        status = 1
    os._exit(status)


def wait(process):
    return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])


def prepare(root):
    """A first night, and a later one with corrections and two files that conflict."""
    frame = applications(1200).replace("Métis", "White")
    for name in ("first", "later"):
        lender = Lender(root / name)
        frame[:1000].to_csv(lender.path("2025-03-01.csv"), index=False)
    monitor = Monitor(lender.config)
    monitor.ingest()
    drift = monitor.drift()
    run(lender.folder, drift)
    frame[800:].assign(income=1).to_csv(lender.path("2025-03-02.csv"), index=False)
    lender.write("x.csv", "X,2025-01-05,yes,White,1").write("y.csv", "X,2025-01-05,no,White,1")
    return drift


def main(root, kills, full_disks):
    drift, trial = prepare(root), root / "trial"
    expected, seconds = {}, {}
    for night in ("first", "later"):
        shutil.copytree(root / night, trial, symlinks=True)
        began = time.perf_counter()
        assert wait(start(trial, drift)) == 0
        expected[night], seconds[night] = (
            (trial / "result").read_text(),
            time.perf_counter() - began,
        )
        shutil.rmtree(trial)
    rng = random.Random(0)
    faults = ["kill"] * kills + ["full_disk"] * full_disks
    while faults:
        night = rng.choice(list(expected))
        shutil.copytree(root / night, trial, symlinks=True)
        if faults[-1] == "kill":
            process = start(trial, drift)
            time.sleep(rng.uniform(0, seconds[night]))
            os.kill(process, signal.SIGKILL)
        else:
            process = start(trial, drift, largest_file=int(2 ** rng.uniform(10, 19)))
        if status := wait(process):  # A run that got through does not count.
            is_clean = status in (-signal.SIGKILL, REFUSED) and wait(start(trial, drift)) == 0
            is_same = is_clean and (trial / "result").read_text() == expected[night]
            print(faults.pop() if is_same else f"differs_after_{faults.pop()}", flush=True)
        shutil.rmtree(trial)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))

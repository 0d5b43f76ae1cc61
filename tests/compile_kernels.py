"""Fills numba's cache before the tests start, so that their processes do not each compile."""

import tempfile
from pathlib import Path

from support import simulated_monitor

from fftree.simulate import simulate

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        monitor = simulated_monitor(Path(folder), simulate(days=30))
        monitor.ingest()
        monitor.explain()

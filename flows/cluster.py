"""Runs jobs on a Dask cluster. Workers get rows as Parquet and never open the warehouse."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import pandas as pd

from fftree.config import MonitorConfig
from fftree.errors import ConfigError, FFTreeError, TransientError
from fftree.fingerprint import code_digest
from fftree.jobs import Executor, Job, Workload, in_order, run_locally
from fftree.rows import Rows

_WAIT_SECONDS = 15


@contextmanager
def executor_at(address: str | None) -> Iterator[Executor]:
    """The executor for the scheduler at `address`, or this machine's."""
    if address is None:
        yield run_locally
        return
    try:
        from prefect_dask import PrefectDaskClient
    except ImportError:
        raise ConfigError(
            '--dask-address needs an extra. In a clone of fftree, run: pip install ".[dask]"'
        ) from None
    try:
        client = PrefectDaskClient(address, timeout=_WAIT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise FFTreeError(
            f"No Dask scheduler answers at {address}. Start it, or check the address, "
            "which looks like tcp://host:8786."
        ) from None
    with client:
        _check_workers(client)
        yield partial(_run_on, client)


def _check_workers(client: Any) -> None:
    """Results are stored as this code's, so every worker must run this very code."""
    try:
        client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        digests = set(client.run(code_digest).values())
    except TimeoutError:
        raise TransientError("The Dask cluster has no workers. Start at least one.") from None
    except ImportError:
        digests = set()
    if digests != {code_digest()}:
        raise FFTreeError(
            "Not every Dask worker runs the same fftree as this command. Install it on each of "
            "them from the same wheel or commit."
        )


def _run_on(client: Any, config: MonitorConfig, workload: Workload) -> Iterator[str]:
    def submit(job: Job[Any], rows: Sequence[Rows]) -> Any:
        files = [part.frame.to_parquet() for part in rows]
        return client.submit(partial(_compute, config, job, files), pure=False)

    # Twice the cluster's threads keeps it busy.
    return in_order(submit, workload, 2 * sum(client.nthreads().values()))


def _compute(config: MonitorConfig, job: Job[Any], files: list[bytes]) -> str:
    return job.run(config, [Rows(pd.read_parquet(io.BytesIO(file))) for file in files])

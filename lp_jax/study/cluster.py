"""Tuning victims on a Dask cluster. Poisons, scoring and the store stay with the caller."""

import functools
import pickle
import threading
from collections.abc import Sequence
from typing import Any

from lp_jax.errors import InputError
from lp_jax.graph import Graph
from lp_jax.study.runners import Defender, Job, Runner, choose_runner
from lp_jax.victims import Tuned


@functools.lru_cache(4)
def _unpack(parcel: bytes) -> tuple[Defender, Graph, Runner]:
    """On a worker. The same objects serve each of its tasks, so it compiles once."""
    from distributed import get_worker

    defender, graph = pickle.loads(parcel)
    return defender, graph, choose_runner(None, get_worker().state.nthreads)


def _tune(parcel: bytes, job: bytes) -> Tuned:
    defender, graph, runner = _unpack(parcel)
    own = pickle.loads(job)
    return runner(defender, graph, [own], runner.group_size(defender, graph, own, 1))[0]


class Cluster:
    """One Dask task for each split of each cell. Dask runs a task again if its worker dies."""

    batches = False
    concurrency = 512  # tasks waiting on the scheduler, which may gain workers at any time

    def __init__(self, address: str) -> None:
        try:
            import cloudpickle
            from distributed import Client
        except ImportError as error:
            raise InputError("A scheduler needs Dask. In the lp-jax folder, run: pip install '.[dask]'") from error
        try:
            self.client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {address} ({error}). Start `dask scheduler`, and give the "
                "address that it prints."
            ) from error
        self.dumps, self.lock = cloudpickle.dumps, threading.Lock()
        self.parcels: dict[Defender, Any] = {}

    def group_size(self, defender: Defender, graph: Graph, job: Job, splits: int) -> int:
        return 1

    def __call__(self, defender: Defender, graph: Graph, jobs: Sequence[Job], size: int) -> list[Tuned]:
        with self.lock:
            # A task, unlike scattered data, outlives the worker that holds its result.
            if defender not in self.parcels:
                self.parcels[defender] = self.client.submit(bytes, self.dumps((defender, graph)), pure=False)
        return [self.client.submit(_tune, self.parcels[defender], self.dumps(job), pure=False).result() for job in jobs]

    def close(self) -> None:
        self.client.close()

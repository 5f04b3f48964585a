"""Attacks and tunings on a Dask cluster. Scoring and the store stay with the caller."""

import contextlib
import functools
import pickle
import threading
from collections.abc import Sequence
from typing import Any

from lp_jax.catalogue import ENTRIES
from lp_jax.errors import InputError
from lp_jax.graph import Graph
from lp_jax.process import share_gpus
from lp_jax.results.store import log
from lp_jax.sweeps.runners import Done, Runner, choose_runner
from lp_jax.sweeps.versions import REVISION
from lp_jax.sweeps.work import Work

# Seconds between looks at whether the scheduler has any worker.
PATIENCE = 5


def _revisions() -> tuple[int, dict[str, int]]:
    return REVISION, {name: entry.revision for name, entry in ENTRIES.items()}


@functools.lru_cache(4)
def _unpack(parcel: bytes) -> tuple[Work, Graph, Runner]:
    """On a worker. The same objects serve each of its tasks, so it compiles once."""
    from distributed import get_worker

    share_gpus()
    work, graph, revisions = pickle.loads(parcel)
    if revisions != _revisions():
        raise InputError("A Dask worker has another release of lp-jax, with other results. Install this one there.")
    return work, graph, choose_runner(None, get_worker().state.nthreads)


def _run(parcel: bytes, job: bytes) -> Done:
    work, graph, runner = _unpack(parcel)
    own = pickle.loads(job)
    return runner(work, graph, [own], runner.group_size(work, graph, own, 1))


class Cluster:
    """One Dask task for each split of each cell. Dask runs a task again if its worker dies."""

    batches, scatters = False, True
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
        self.parcels: dict[Work, Any] = {}
        self.closed = threading.Event()
        threading.Thread(target=self._watch, args=[address], daemon=True).start()

    def group_size(self, work: Work, graph: Graph, job: Any, splits: int) -> int:
        return 1

    def __call__(self, work: Work, graph: Graph, jobs: Sequence[Any], size: int) -> Done:
        with self.lock:
            # A task, unlike scattered data, outlives the worker that holds its result.
            if work not in self.parcels:
                self.parcels[work] = self.client.submit(bytes, self.dumps((work, graph, _revisions())), pure=False)
        (job,) = jobs
        return self.client.submit(_run, self.parcels[work], self.dumps(job), pure=False).result()

    def _watch(self, address: str) -> None:
        idle = False
        with contextlib.suppress(Exception):  # a lost scheduler is reported by the tasks
            while not self.closed.is_set():
                idle, before = not self.client.nthreads(), idle
                if idle and not before:
                    log.warning("The scheduler has no workers. Waiting for one: start it by `dask worker %s`.", address)
                self.closed.wait(PATIENCE)

    def close(self) -> None:
        self.closed.set()
        self.client.close()

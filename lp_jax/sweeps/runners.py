"""Where and how attacks and fits run. No way of running changes what is computed."""

import functools
import math
import threading
import typing
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array

from lp_jax.graph import Graph, View, take
from lp_jax.graph.batching import truly_batched
from lp_jax.graph.cores import SIDE_BY_SIDE, cores, jit_side_by_side
from lp_jax.graph.memory import device_memory
from lp_jax.graph.programs import peak_bytes
from lp_jax.recompiling import in_this_era
from lp_jax.results.store import Record, made_on
from lp_jax.sweeps.work import Work
from lp_jax.victims import Fit, Victim
from lp_jax.victims.tuning import RunTrials, Trials, fit_trial, vmap_trials

# XLA leaves 512-bit vectors unused unless asked.
CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512}
# The results of some jobs, and what a record says of who made them.
Done = tuple[list[Any], Record]


class Runner(typing.Protocol):
    """Runs a stage on groups of splits whose jobs have one shape.

    Attributes:
        concurrency: how many calls may be under way at once.
        batches: whether a group may hold several jobs.
        scatters: whether it has workers to spare, so that many small jobs beat few that share work.
    """

    concurrency: int
    batches: bool
    scatters: bool

    def group_size(self, work: Work, graph: Graph, job: Any, splits: int) -> int: ...
    def __call__(self, work: Work, graph: Graph, jobs: Sequence[Any], size: int) -> Done: ...
    def close(self) -> None: ...


def _done(results: list[Any]) -> Done:
    return results, made_on(jax.local_devices()[0].device_kind)


def shape_of(job: Any) -> Any:
    """Equal for jobs that share a compilation."""
    return jax.tree.structure(job), tuple(map(np.shape, jax.tree.leaves(job)))


@functools.partial(jax.jit, static_argnums=0, compiler_options=SIDE_BY_SIDE)
def _part(work: Work, graph: Graph, job: Any) -> Any:
    return work.part(graph, job)


class _Room:
    """How many parts of a work fit in memory at once, from the compiler's account of a single one.

    That takes nearly as long as compiling a batch. So it is not asked for if the `wanted` ones fit even when unfused.
    """

    def __init__(self, memory: int, batched: bool = False) -> None:
        self.memory, self.batched, self.lock = memory, batched, threading.Lock()
        self.known: dict[Any, tuple[int, bool]] = {}  # how many fit at least, and whether no more do

    def __call__(self, work: Work, graph: Graph, job: Any, wanted: float = math.inf) -> int:
        with self.lock:
            count, final = self.known.get(key := (work, shape_of((graph, job))), (0, False))
            if not final and count < wanted:
                more, final = self._ask(_part.trace(work, graph, job), wanted)
                self.known[key] = max(count, more), final  # with less room, an earlier batch would be compiled anew
            return self.known[key][0]

    def _ask(self, traced: jax.stages.Traced, wanted: float) -> tuple[int, bool]:
        program = traced.lower()
        # On a CPU, a batch of LAPACK calls waits for XLA's threads on one of them: two at once can deadlock.
        if self.batched and "@lapack" in program.as_text():
            return 1, True
        if (count := self._count(peak_bytes(traced.jaxpr))) >= wanted:
            return count, False
        usage: Any = program.compile().memory_analysis()
        return 1 if usage is None else self._count(usage.temp_size_in_bytes + usage.output_size_in_bytes), True

    def _count(self, needed: int) -> int:
        # Under `vmap` a loop keeps its old state beside the new one; and the graph needs room too.
        return max(1, self.memory // (3 * max(needed, 1)))


@functools.partial(jax.jit, static_argnums=0, compiler_options=CPU_OPTIONS | SIDE_BY_SIDE)
def _fit_one(victim: Victim, graph: Graph, view: View, labels: Array, trials: Trials, index: Array) -> Fit:
    return fit_trial(victim.fit, graph, view, labels, take(trials, index))


@jax.jit
def _stack(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


class Threads:
    """For a CPU: one fit on each core, and the next as soon as one stops. Attacks run side by side as memory allows."""

    batches = scatters = False

    def __init__(self, threads: int | None = None) -> None:
        threads = threads or cores()
        self.fits, self.room = ThreadPoolExecutor(threads), _Room(device_memory())
        self.concurrency = max(2, threads)  # with a second split under way, no core waits for a straggler
        self.turns: dict[Any, threading.Semaphore] = {}

    def group_size(self, work: Work, graph: Graph, job: Any, splits: int) -> int:
        if not work.fits:
            self.room(work, graph, job)  # compiled now, while the work before it is still running
        return 1

    def run(self, victim: Victim, graph: Graph, view: View, labels: Array, trials: Trials) -> Fit:
        def fit(index: int) -> Fit:
            return jax.block_until_ready(_fit_one(victim, graph, view, labels, trials, np.int32(index)))

        return _stack(list(self.fits.map(in_this_era(fit), range(len(trials.indices)))))

    def __call__(self, work: Work, graph: Graph, jobs: Sequence[Any], size: int) -> Done:
        if work.fits:
            return _done([jax.device_get(work(graph, job, self.run)) for job in jobs])
        with self.turns.setdefault(work, threading.Semaphore(self.room(work, graph, jobs[0]))):
            return _done([jax.device_get(_part(work, graph, job)) for job in jobs])

    def close(self) -> None:
        self.fits.shutdown(cancel_futures=True)


def _batched_trials(at_once: int) -> RunTrials:
    def run(victim: Victim, graph: Graph, view: View, labels: Array, trials: Trials) -> Fit:
        fit = functools.partial(fit_trial, truly_batched(victim.fit), graph, view, labels)
        return jax.lax.map(fit, trials, batch_size=at_once)

    return run


@functools.partial(jit_side_by_side, static_argnums=(0, 1, 2))
def run_batch(work: Work, at_once: int, mesh: Mesh, graph: Graph, jobs: Any) -> Any:
    """Splits, and within them `at_once` fits, in one batch. Each device takes its share of the splits."""
    local = jax.vmap(lambda graph, job: work(graph, job, _batched_trials(at_once)), (None, 0))
    shared = PartitionSpec("splits")
    return jax.shard_map(local, mesh=mesh, in_specs=(PartitionSpec(), shared), out_specs=shared, check_vma=False)(
        graph, jobs
    )


def even_size(count: int, most: int) -> int:
    """A size for equal groups of at most `most`, which leaves fewest places over. Half as many still fill a device."""
    return min(range(most := min(most, count), (most - 1) // 2, -1), key=lambda size: -count % size)


class Batches:
    """For accelerators: as many attacks or fits under `vmap` as memory holds, on every local device."""

    batches, scatters, concurrency = True, False, 1

    def __init__(self) -> None:
        devices = jax.local_devices()
        self.mesh = Mesh(np.array(devices), ("splits",))
        self.room = _Room(device_memory() // (len(devices) if devices[0].platform == "cpu" else 1), batched=True)

    def group_size(self, work: Work, graph: Graph, job: Any, splits: int) -> int:
        if not work.traceable:
            return 1
        share, parts = -(-splits // self.mesh.size), max(work.fits, 1)
        return even_size(share, max(1, self.room(work, graph, job, share * parts) // parts)) * self.mesh.size

    def __call__(self, work: Work, graph: Graph, jobs: Sequence[Any], size: int) -> Done:
        if not work.traceable:
            return _done([jax.device_get(work(graph, job, vmap_trials)) for job in jobs])
        at_once = work.fits and even_size(work.fits, self.room(work, graph, jobs[0], work.fits))
        filled = [*jobs, *[jobs[0]] * (size - len(jobs))]  # a short group reuses the compilation
        results = jax.device_get(run_batch(work, at_once, self.mesh, graph, _stack(filled)))
        return _done([take(results, index) for index in range(len(jobs))])

    def close(self) -> None:
        """Nothing outlives a call."""


def choose_runner(batched: bool | None, threads: int | None = None) -> Runner:
    """Batches on accelerators or several devices, threads on a plain CPU, unless `batched` says which."""
    if batched is None:
        batched = jax.default_backend() != "cpu" or jax.local_device_count() > 1
    return Batches() if batched else Threads(threads)

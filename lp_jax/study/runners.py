"""Where and how the fits run. No way of running changes what is computed."""

import functools
import os
import typing
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Int, PRNGKeyArray

from lp_jax.graph import Graph, View, take
from lp_jax.graph.batching import truly_batched
from lp_jax.graph.memory import device_memory
from lp_jax.victims import Fit, Tuned, Victim, tune
from lp_jax.victims.tuning import RunTrials, Trials, fit_trial


class Job(struct.PyTreeNode):
    """What the defender gets for one split. It holds no test label and no clean label."""

    key: PRNGKeyArray
    view: View
    labels: Int[Array | np.ndarray, "pool"]


@dataclass(frozen=True)
class Defender:
    """A victim and how much it is tuned."""

    victim: Victim
    configurations: int
    folds: int

    def __call__(self, graph: Graph, job: Job, run: RunTrials) -> Tuned:
        return tune(
            job.key,
            self.victim,
            graph,
            job.view,
            jnp.asarray(job.labels),
            configurations=self.configurations,
            folds=self.folds,
            run=run,
        )


class Runner(typing.Protocol):
    """Tunes a victim on groups of splits. `concurrency` calls may be under way at once."""

    concurrency: int
    batches: bool

    def group_size(self, defender: Defender, graph: Graph, job: Job, splits: int) -> int: ...
    def __call__(self, defender: Defender, graph: Graph, jobs: Sequence[Job], size: int) -> list[Tuned]: ...
    def close(self) -> None: ...


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


# XLA leaves 512-bit vectors unused unless asked; the option is ignored by processors that lack them.
@functools.partial(jax.jit, static_argnums=0, compiler_options={"xla_cpu_prefer_vector_width": 512})
def _fit_one(victim: Victim, graph: Graph, view: View, labels: Array, trials: Trials, index: Array) -> Fit:
    return fit_trial(victim.fit, graph, view, labels, take(trials, index))


@jax.jit
def _stack(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


class Threads:
    """For a CPU: one fit on each core, and the next as soon as one stops."""

    batches = False

    def __init__(self, threads: int | None = None) -> None:
        threads = threads or cores()
        self.fits = ThreadPoolExecutor(threads)
        self.concurrency = 2 + threads // 8  # enough splits at once that no core waits for a straggler

    def group_size(self, defender: Defender, graph: Graph, job: Job, splits: int) -> int:
        return 1

    def run(self, victim: Victim, graph: Graph, view: View, labels: Array, trials: Trials) -> Fit:
        def fit(index: int) -> Fit:
            return jax.block_until_ready(_fit_one(victim, graph, view, labels, trials, np.int32(index)))

        return _stack(list(self.fits.map(fit, range(len(trials.indices)))))

    def __call__(self, defender: Defender, graph: Graph, jobs: Sequence[Job], size: int) -> list[Tuned]:
        return [jax.device_get(defender(graph, job, self.run)) for job in jobs]

    def close(self) -> None:
        self.fits.shutdown(cancel_futures=True)


def _batched_trials(at_once: int) -> RunTrials:
    def run(victim: Victim, graph: Graph, view: View, labels: Array, trials: Trials) -> Fit:
        fit = functools.partial(fit_trial, truly_batched(victim.fit), graph, view, labels)
        return jax.lax.map(fit, trials, batch_size=at_once)

    return run


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def tune_batch(defender: Defender, at_once: int, mesh: Mesh, graph: Graph, jobs: Job) -> Tuned:
    """Splits, configurations and folds in one batch. Each device takes its share of the splits."""
    local = jax.vmap(lambda graph, job: defender(graph, job, _batched_trials(at_once)), (None, 0))
    shared = PartitionSpec("splits")
    return jax.shard_map(local, mesh=mesh, in_specs=(PartitionSpec(), shared), out_specs=shared, check_vma=False)(
        graph, jobs
    )


class Batches:
    """For accelerators: as many fits under `vmap` as memory holds, on every local device."""

    batches = True
    concurrency = 1

    def __init__(self, memory: int | None = None) -> None:
        devices = jax.local_devices()
        self.mesh = Mesh(np.array(devices), ("splits",))
        self.memory = memory or device_memory() // (len(devices) if devices[0].platform == "cpu" else 1)
        self.fit_bytes: dict[Victim, int] = {}

    def _at_once(self, defender: Defender, graph: Graph, job: Job) -> int:
        """How many fits one device holds, from the compiler's account of a single one."""
        victim = defender.victim
        if victim not in self.fit_bytes:
            config = jax.tree.map(jnp.float32, dict(victim.grid[0]))
            program = jax.jit(victim.fit).lower(job.key, graph, job.view, job.labels, job.labels > 0, config)
            usage: Any = program.compile().memory_analysis()
            self.fit_bytes[victim] = usage.temp_size_in_bytes + usage.output_size_in_bytes
        # Under `vmap` a loop keeps its old state beside the new one; and the graph needs room too.
        return max(1, self.memory // (3 * self.fit_bytes[victim]))

    def group_size(self, defender: Defender, graph: Graph, job: Job, splits: int) -> int:
        most = max(1, self._at_once(defender, graph, job) // (defender.configurations * defender.folds))
        rounds = -(-splits // (most * self.mesh.size))
        return -(-splits // (rounds * self.mesh.size)) * self.mesh.size

    def __call__(self, defender: Defender, graph: Graph, jobs: Sequence[Job], size: int) -> list[Tuned]:
        at_once = min(self._at_once(defender, graph, jobs[0]), defender.configurations * defender.folds)
        filled = [*jobs, *[jobs[0]] * (size - len(jobs))]  # a short group reuses the compilation
        tuned = jax.device_get(tune_batch(defender, at_once, self.mesh, graph, _stack(filled)))
        return [take(tuned, index) for index in range(len(jobs))]

    def close(self) -> None:
        """Nothing outlives a call."""


def choose_runner(batched: bool | None, threads: int | None = None) -> Runner:
    """Batches on accelerators or several devices, threads on a plain CPU, unless `batched` says which."""
    if batched is None:
        batched = jax.default_backend() != "cpu" or jax.local_device_count() > 1
    return Batches() if batched else Threads(threads)

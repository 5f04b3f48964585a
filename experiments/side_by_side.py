"""Which products Eigen gets wrong while a CPU's threads are all busy, and what the remedy costs. It needs Linux.

`lp_jax/graph/cores.py` explains the fault. Here it is forced: every thread is parked, and their queues are filled.
"""

import argparse
import contextlib
import threading
from collections.abc import Iterator
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from timing import CORES, alone, header, row, seconds

import lp_jax as lp

INNER, OUTER, NARROW = (320, 330, 640), (1000, 1500, 3327, 19717), (8, 64, 320)
REMEDY = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
EIGEN = {"xla_cpu_experimental_ynn_fusion_type": ""}


@contextlib.contextmanager
def full_queues(options: dict[str, str]) -> Iterator[threading.Event]:
    """Park XLA's threads, and run a long loop that is compiled with these options. The event is their release."""
    release, parked, square = threading.Event(), threading.Semaphore(0), jnp.ones((512, 512))

    def park(_: jax.Array) -> np.bool_:
        if inside := "Eigen" in Path("/proc/thread-self/comm").read_text():
            parked.release()
            release.wait()
        return np.bool_(inside)

    def step(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        # A program goes on in the thread that finishes its product, which sooner or later is one of the pool's.
        return jax.pure_callback(park, state[0], (state[1].T @ square).argmax()), state[1] + 1

    def fill(start: jax.Array) -> jax.Array:
        return jax.lax.fori_loop(0, 3000 * CORES, lambda _, own: jnp.tanh(jnp.sin(own)), start)

    hold = (
        jax.jit(lambda start: jax.lax.while_loop(lambda state: ~state[0], step, (False, start))).lower(square).compile()
    )
    holders = [threading.Thread(target=lambda: jax.block_until_ready(hold(square)), daemon=True) for _ in range(CORES)]
    deadline = threading.Timer(10, release.set)  # if the queues are not full, a product waits for the threads
    try:
        for holder in holders:
            holder.start()
            if not parked.acquire(timeout=60):
                raise RuntimeError("XLA's threads could not be parked, so nothing was tested.")
        jax.jit(fill, compiler_options=options)(square).block_until_ready()
        deadline.start()
        yield release
    finally:
        deadline.cancel()
        release.set()
        for holder in filter(threading.Thread.is_alive, holders):
            holder.join()


def _wrong(inner: int, outer: int, options: dict[str, str]) -> str:
    random, product = np.random.default_rng(0), jax.jit(lambda a, b: a.T @ b, compiler_options=EIGEN)
    wide, *others = (random.random((inner, width), np.float32) for width in (outer, *NARROW))
    pairs = [pair for narrow in others for pair in ((wide, narrow), (narrow, wide))]
    with full_queues(options) as release:
        wrong = sum(not np.allclose(product(a, b), a.T @ b, rtol=1e-3) for a, b in pairs)
        return f"{wrong} of {len(pairs)}" + ", queues not full" * release.is_set()


def products() -> None:
    """Of `a.T @ b` and `b.T @ a` with a narrow `b` of several widths, how many differ from NumPy's."""

    def wrong(*case: Any) -> str:
        try:
            return alone(_wrong, *case)
        except BrokenProcessPool:
            return "crash"

    header("Wrong, by inner and outer size", *map(str, OUTER))
    for inner in INNER:
        row(inner, *(wrong(inner, outer, {}) for outer in OUTER))
    row(f"{INNER[-1]}, with the remedy", *(wrong(INNER[-1], outer, REMEDY) for outer in OUTER))


def cost() -> None:
    """Seconds for one split's attack, alone on the machine: the best of five compiled calls, taken in turns."""
    header("Attack", "Plain", "With the remedy", "Ratio")
    for name in "pubmed", "amazon_photo":
        data, key = lp.load(name), jax.random.key(0)
        arguments = key, data.graph, lp.take(lp.draw_tasks(key, data, 1), 0), 10
        for attack in "ntk-bin", "margin":
            program = jax.jit(lp.registry.as_attack(attack)).lower(*arguments)
            both = program.compile(), program.compile(REMEDY)
            plain, mended = np.min([[seconds(own, *arguments) for own in both] for _ in range(5)], 0).tolist()
            row(f"`{attack}` on {name}", plain, mended, mended / plain)


if __name__ == "__main__":
    parts = {"products": products, "cost": cost}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=parts, help="by default both")
    for part in parser.parse_args().part or parts:
        parts[part]()

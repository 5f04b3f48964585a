"""Time and peak memory on large graphs. Each measurement runs in a process of its own."""

import argparse
import multiprocessing
import resource
import sys
import time

import jax
import jax.numpy as jnp

import lp_jax as lp
from lp_jax import registry

GRAPHS = {
    "arxiv": lambda: lp.synthetic(169_000, 40, 128, degree=14.2, words=None),
    "arxiv-tenth": lambda: lp.synthetic(16_900, 40, 128, degree=14.2, words=None),
    "cora-full": lambda: lp.synthetic(18_800, 70, 8_710, degree=6.7, words=57),
}


def measure(graph: str, job: str, pool_size: int | None) -> None:
    data = GRAPHS[graph]() if graph in GRAPHS else lp.load(graph)
    key = jax.random.key(0)
    task = lp.take(lp.draw_tasks(key, data, 1, pool_size=pool_size), 0)
    size = len(task.labels)
    if job in registry.VICTIMS:
        victim = registry.as_victim(job)
        program = jax.jit(
            lambda graph, task: lp.tune(key, victim, graph, task.view, task.labels, configurations=1, folds=1)
        )
        arguments = victim.prepare(data.graph), task
    else:
        program = jax.jit(registry.as_attack(job, "robust" if job == "adaptive" else "gcn"))
        arguments = key, data.graph, task, jnp.int32(size // 10)
    compiled = program.lower(*arguments).compile()
    start = time.perf_counter()
    ok = bool(compiled(*arguments).ok)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    print(
        f"{graph}, pool {size}, {job}: {time.perf_counter() - start:.1f} s, {peak:.2f} GiB" + " FAILED" * (not ok),
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graph", action="append", help=f"a dataset, or of {', '.join(GRAPHS)} (default: those)")
    parser.add_argument("--job", action="append", help="an attack or a victim (default: sgc-bin, ntk-bin, margin, gcn)")
    parser.add_argument("--pool-size", type=int, help="default: 40 per class")
    options = parser.parse_args()
    for graph in options.graph or GRAPHS:
        for job in options.job or ["sgc-bin", "ntk-bin", "margin", "gcn"]:
            process = multiprocessing.get_context("spawn").Process(target=measure, args=(graph, job, options.pool_size))
            process.start()
            process.join()
            if process.exitcode:
                sys.exit(f"{job} failed on {graph}")

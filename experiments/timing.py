"""What the benchmarks share. Run them on an idle machine."""

import argparse
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def seconds(function: Callable[..., Any], *arguments: Any, repeats: int = 1) -> float:
    """The shortest of some timings."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        jax.block_until_ready(function(*arguments))
        times.append(time.perf_counter() - start)
    return min(times)


def shell(*arguments: Any) -> None:
    """Run `lp-jax` as a user would, start-up included."""
    done = subprocess.run([sys.executable, "-m", "lp_jax", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)


def loadable(name: str) -> str:
    """For argparse: a graph that cannot be loaded is refused before anything is timed."""
    try:
        shell("inspect", name)
    except RuntimeError as error:
        raise argparse.ArgumentTypeError(str(error).strip()) from None
    return name


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's result from a fresh process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def row(*cells: Any) -> None:
    """A line of a Markdown table, with three significant digits."""
    texts = (f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(texts) + " |", flush=True)


def header(*names: str) -> None:
    """The start of a Markdown table."""
    print()
    row(*names)
    row("---", *["---:"] * (len(names) - 1))

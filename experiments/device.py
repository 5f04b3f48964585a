"""Does this accelerator give the CPU's results, and how fast is it? It gives up after eight minutes.

The CPU runs the same work in another process. With PyTorch Geometric for CUDA, the speed table compares with that.
"""

import argparse
import importlib.util
import multiprocessing
import os
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs room too

import jax  # noqa: E402
import pandas as pd  # noqa: E402
from timing import CORES, header, loadable, row, seconds  # noqa: E402

import lp_jax as lp  # noqa: E402

# Each family of attack against a victim that takes no time, and each victim on clean labels.
ATTACKS = ["rnd", "deg-bin", "sgc-bin", "ntk-bin", "lafak", "lp", "mg", "margin", "meta-bin:steps=20", "adaptive"]
JOBS = [*((attack, "ridge") for attack in ATTACKS), *(("clean", victim) for victim in lp.registry.VICTIMS)]
# Points of mean accuracy. Rounding may turn a near-tie, and so a flip or the epoch that is kept.
TOLERANCE = 1.5


def accuracy(job: tuple[str, str]) -> pd.Series:
    """On each split of a small graph."""
    rows = lp.evaluate("synthetic", job[0], "20%", job[1], protocol=lp.Protocol("check", 4, 1, 2))
    return rows[rows["attack"] == job[0]].set_index("split")["accuracy"]


def check() -> bool:
    """Whether every job agrees with the CPU."""
    header("Attack, victim", "CPU", "Here", "Largest difference on a split", "Agrees")
    os.environ |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1"}  # for new processes only
    agreed, workers = [], min(max(4, CORES // 2), 8)  # most of the time is compiling
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as cpu, ThreadPoolExecutor(workers) as here:
        for job, theirs, ours in zip(JOBS, cpu.map(accuracy, JOBS), here.map(accuracy, JOBS), strict=True):
            agreed.append(abs(ours.mean() - theirs.mean()) <= TOLERANCE)
            row(", ".join(job), theirs.mean(), ours.mean(), abs(ours - theirs).max(), "yes" if agreed[-1] else "NO")
    return all(agreed)


def speed(names: list[str]) -> None:
    """A clean `standard` cell of `gcn`, in seconds."""
    pyg = None
    if importlib.util.find_spec("torch_geometric"):
        import torch
        import torch_baselines

        if torch.cuda.is_available():
            torch.set_default_device("cuda")
            pyg = torch_baselines
    header("Graph", "First call", "Second", *["Paper-style PyG", "Ratio"] * bool(pyg))
    for name in names:
        data, rows = lp.load(name), []
        first, second = (seconds(lambda: rows.append(lp.evaluate(data, []))) for _ in range(2))  # noqa: B023
        theirs = [int(rows[0]["epochs"].sum()) * pyg.epoch_seconds(data)] if pyg else []
        row(name, first, second, *theirs, *(own / second for own in theirs))


def give_up() -> None:
    print("Out of time: the rest is unchecked.", file=sys.stderr, flush=True)
    for child in multiprocessing.active_children():
        child.kill()
    os._exit(1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", action="append", type=loadable, help="to time (default: the paper's three)")
    parser.add_argument("--minutes", type=float, default=8)
    options = parser.parse_args()
    if jax.default_backend() == "cpu" and jax.device_count() == 1:
        sys.exit("JAX finds no accelerator. To try the batched programs on a CPU, set JAX_NUM_CPU_DEVICES=2.")
    limit = threading.Timer(60 * options.minutes - 10, give_up)
    limit.daemon = True
    limit.start()
    print(f"jax {jax.__version__} on {jax.device_count()} × {jax.devices()[0].device_kind}")
    agrees = check()
    speed(options.dataset or ["cora_ml", "citeseer", "pubmed"])
    sys.exit(None if agrees else "Some results differ from the CPU's.")

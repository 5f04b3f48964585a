"""How fast is lp-jax beside PyTorch Geometric? Run on an idle machine, after `pip install '.[torch]'`."""

import argparse
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch_baselines as pyg

import lp_jax as lp
from lp_jax.study import catalog
from lp_jax.study.runners import cores

KEY = jax.random.key(0)


def seconds(function: Callable[..., Any], *arguments: Any, repeats: int = 1) -> float:
    """The shortest of some timings."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        jax.block_until_ready(function(*arguments))
        times.append(time.perf_counter() - start)
    return min(times)


def load(name: str) -> lp.Dataset:
    return lp.synthetic(5000, 7, 128, words=None, degree=10) if name == "dense" else lp.load(name)


def gcn(name: str) -> None:
    """A whole `standard` cell. PyG is timed on a sample of fits, and charged for as many epochs as we ran."""
    data = load(name)
    jax.clear_caches()
    cold = seconds(lp.evaluate, data, [])
    start = time.perf_counter()
    epochs = lp.evaluate(data, [])["epochs"].sum()
    warm = time.perf_counter() - start
    print(f"{name}: 240 fits, {epochs} epochs")
    print(f"  lp-jax       {240 / warm:6.2f} fits/s; cell {warm:.1f} s, plus {cold - warm:.1f} s to compile")

    victim, tasks = catalog.lookup("victim", "gcn").value, lp.draw_tasks(KEY, data, 10)
    masks = np.array([lp.victims.draw_folds(KEY, labels, tasks.classes, 1)[0] for labels in tasks.labels])
    config, pools, tests = victim.grid[0], np.array(tasks.pool), np.array(tasks.targets)
    theirs = []
    for style, sample in ("paper", 2), ("tuned", 10):
        tensors, runs = pyg.inputs(data.graph, style == "tuned"), []
        for pool, mask in zip(pools[:sample], masks, strict=False):
            model = pyg.GCN(tensors[0].shape[1], tasks.classes, config["dropout"], normalize=style == "paper")
            runs.append(pyg.fit(model, tensors, data.labels, pool[mask], pool[~mask], config))
        cell = epochs * min(taken / count for _, count, taken in runs)  # its best fit
        print(
            f"  PyG, {style}   {240 / cell:6.2f} fits/s; we are {cell / warm:.1f}× as fast, {cell / cold:.1f}× with compilation"
        )
        theirs = [100 * (run[0] == data.labels)[test].mean() for run, test in zip(runs, tests, strict=False)]

    def untuned(key: jax.Array, graph: lp.Graph, task: lp.Task, mask: jax.Array) -> lp.victims.Tuned:
        return lp.tune(key, victim, graph, task.view, task.labels, configurations=1, folds=1, train_mask=mask)

    tuned = jax.jit(jax.vmap(untuned, (0, None, 0, 0)))(jax.random.split(KEY, 10), data.graph, tasks, masks)
    ours = lp.accuracy(data, tasks.pool, tuned)
    print(
        f"  clean accuracy of the default configuration, same 10 splits: {ours.mean():.1f}, PyG {np.mean(theirs):.1f}"
    )


def loop_and_batch(label: str, function: Callable[..., Any], graph: lp.Graph, tasks: lp.Task) -> None:
    """Time `function(key, graph, task)` for each seed in a loop, and for all of them under `vmap`."""
    count = len(tasks.labels)
    keys = jax.random.split(KEY, count)
    each = [(keys[i], graph, lp.take(tasks, i)) for i in range(count)]
    single = jax.jit(function)
    compiling = seconds(single, *each[0])
    batch = jax.jit(jax.vmap(function, (0, None, 0))).lower(keys, graph, tasks).compile()
    loop = seconds(lambda: [single(*arguments) for arguments in each]) / count
    batched = seconds(batch, keys, graph, tasks) / count
    usage: Any = batch.memory_analysis()
    memory = (usage.temp_size_in_bytes + usage.argument_size_in_bytes + usage.output_size_in_bytes) / 2**30
    print(
        f"  {label:<14} loop {1000 * loop:8.1f} ms a seed, vmap {batched / loop:.2f}× that, "
        f"{memory:.2f} GiB; compiling {compiling - loop:.1f} s"
    )


def vmap(name: str) -> None:
    """A seed under `vmap` against a seed in a loop."""
    data = load(name)
    tasks = lp.draw_tasks(KEY, data, 20)
    budget = lp.flips_allowed("10%", tasks.labels.shape[1])
    print(f"{name}: 20 seeds")
    for label in catalog.ATTACKS:
        attack = catalog.lookup("attack", label).value
        loop_and_batch(label, lambda *arguments, attack=attack: attack(*arguments, budget), data.graph, tasks)
    victim = lp.victims.gcn(stopping=lp.victims.Stopping(epochs=100))
    config = jax.tree.map(jnp.float32, victim.grid[0])

    def fit(key: jax.Array, graph: lp.Graph, task: lp.Task) -> jax.Array:
        mask = jnp.arange(len(task.labels)) % 2 == 0
        return victim.fit(key, graph, task.view, task.labels, mask, config).params

    loop_and_batch("gcn, 100 epochs", fit, data.graph, tasks)


PARTS = {"gcn": (gcn, ["cora_ml", "citeseer", "pubmed", "dense"]), "vmap": (vmap, ["cora_ml"])}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all")
    parser.add_argument("--dataset", action="append", help="in place of each part's own")
    options = parser.parse_args()
    torch.set_num_threads(cores())
    torch.set_flush_denormal(True)  # as XLA does; decayed weights would otherwise slow PyTorch down
    torch.manual_seed(0)
    print(
        f"jax {jax.__version__} on {jax.devices()[0].device_kind}, torch {torch.__version__}, {cores()} cores"
    )
    for part in options.part or PARTS:
        print(f"\n== {part}")
        for dataset in options.dataset or PARTS[part][1]:
            PARTS[part][0](dataset)

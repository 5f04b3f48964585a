"""How fast is lp-jax beside PyTorch Geometric? Run on an idle machine, after `pip install '.[torch]'`."""

import argparse
import os
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch_baselines as pyg

import lp_jax as lp
from lp_jax import registry

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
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
    print(f"  lp-jax       {240 / warm:6.2f} fits/s; cell {warm:.1f} s, compiling {cold - warm:+.1f} s")

    victim, tasks = registry.as_victim("gcn"), lp.draw_tasks(KEY, data, 10)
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
            f"  PyG, {style}   {240 / cell:6.2f} fits/s; we are {cell / warm:.1f}× as fast, "
            f"{cell / cold:.1f}× with compilation"
        )
        theirs = [100 * (run[0] == data.labels)[test].mean() for run, test in zip(runs, tests, strict=False)]

    def untuned(key: jax.Array, graph: lp.Graph, task: lp.Task, mask: jax.Array) -> lp.victims.Tuned:
        return lp.tune(key, victim, graph, task.view, task.labels, configurations=1, folds=1, train_mask=mask)

    tuned = jax.jit(jax.vmap(untuned, (0, None, 0, 0)))(jax.random.split(KEY, 10), data.graph, tasks, masks)
    ours = lp.accuracy(data, tasks.pool, tuned)
    print(f"  clean accuracy, untuned, on the same 10 splits: {ours.mean():.1f}, PyG {np.mean(theirs):.1f}")


def loop_and_batch(label: str, function: Callable[..., Any], graph: lp.Graph, tasks: lp.Task) -> None:
    """Time `function(key, graph, task)` for each seed in a loop, and for all of them under `vmap`."""
    count, sample = len(tasks.labels), 10
    keys = jax.random.split(KEY, count)
    each = [(keys[i], graph, lp.take(tasks, i)) for i in range(sample)]
    single = jax.jit(function)
    compiling = seconds(single, *each[0])
    batch = jax.jit(jax.vmap(function, (0, None, 0))).lower(keys, graph, tasks).compile()
    loop = seconds(lambda: [single(*arguments) for arguments in each]) / sample
    batched = seconds(batch, keys, graph, tasks) / count
    usage: Any = batch.memory_analysis()
    memory = (usage.temp_size_in_bytes + usage.argument_size_in_bytes + usage.output_size_in_bytes) / 2**30
    print(
        f"  {label:<14} loop {1000 * loop:8.1f} ms a seed, vmap {batched / loop:.2f}× that, "
        f"{memory:.2f} GiB; compiling {compiling - loop:.1f} s"
    )


def built(label: str) -> lp.attacks.Attack:
    return registry.as_attack(label, "robust" if label.startswith("adaptive") else "gcn")


def shortened(label: str) -> lp.attacks.Attack:
    """An attack, with few steps if it is a slow one."""
    short = {"meta": "steps=1,learner.steps=3", "adaptive": "folds=1,keep=1,steps=1"}
    settings = (short | dict.fromkeys(("lafak", "lp", "margin"), "steps=2")).get(label.split("-")[0])
    return built(f"{label}:{settings}" if settings else label)


def vmap(name: str) -> None:
    """A seed under `vmap` against a seed in a loop."""
    data = load(name)
    tasks = lp.draw_tasks(KEY, data, 100)
    budget = lp.flips_allowed("10%", tasks.labels.shape[1])
    print(f"{name}: 100 seeds")
    for label in registry.ATTACKS:
        attack = shortened(label)
        loop_and_batch(label, lambda *arguments, attack=attack: attack(*arguments, budget), data.graph, tasks)
    victim = lp.victims.gcn(stopping=lp.victims.Stopping(epochs=30))
    config = jax.tree.map(jnp.float32, victim.grid[0])

    def fit(key: jax.Array, graph: lp.Graph, task: lp.Task) -> jax.Array:
        mask = jnp.arange(len(task.labels)) % 2 == 0
        return victim.fit(key, graph, task.view, task.labels, mask, config).params

    loop_and_batch("gcn, 30 epochs", fit, data.graph, tasks)


def victims(name: str) -> None:
    """An epoch of `gat` and `appnp`, with all cores busy, beside the paper-style PyG."""
    data = load(name)
    tensors, pool = pyg.inputs(data.graph), np.array(lp.draw_tasks(KEY, data, 1).pool[0])
    for label, build in ("appnp", pyg.APPNP), ("gat", pyg.GAT):
        victim = getattr(lp.victims, label)(lp.victims.Stopping(epochs=40))
        sweep = lp.plan(data, [], victims={label: victim}, protocol=lp.Protocol("sample", 1, CORES, 1))
        compiling, ours = seconds(sweep.run), seconds(sweep.run, repeats=2) / (40 * CORES)
        model = build(tensors[0].shape[1], data.graph.classes, 0.5)
        runs = [pyg.fit(model, tensors, data.labels, pool[::2], pool[1::2], victim.grid[0], 6) for _ in range(2)]
        theirs = min(taken / count for _, count, taken in runs)
        print(
            f"{name}, {label}: {1000 * ours:.1f} ms an epoch, PyG {1000 * theirs:.0f}: "
            f"{theirs / ours:.1f}×; first run {compiling:.0f} s"
        )


def meta(name: str) -> None:
    """One outer step of `meta`, beside the same unroll in PyTorch on dense features."""
    data = load(name)
    task = lp.take(lp.draw_tasks(KEY, data, 1), 0)
    attacks = (lp.attacks.meta(steps=steps, patience=steps) for steps in (1, 21))
    short, long = (seconds(attack, KEY, data.graph, task, 28, repeats=3) for attack in attacks)
    ours, tensors = (long - short) / 20, pyg.inputs(data.graph)
    arrays = map(np.array, (task.pool, task.one_hot(task.labels), task.one_hot(task.belief)))
    theirs = seconds(pyg.meta_step, pyg.GCN(tensors[0].shape[1], task.classes, 0), tensors, *arrays, repeats=3)
    print(f"{name}: {1000 * ours:.0f} ms an outer step, PyTorch {1000 * theirs:.0f}: {theirs / ours:.1f}×")


def attacks(name: str) -> None:
    """Each attack as it runs by default, on one split at 10%."""
    data = load(name)
    task = lp.take(lp.draw_tasks(KEY, data, 1), 0)
    arguments = KEY, data.graph, task, lp.flips_allowed("10%", len(task.labels))
    for label in registry.ATTACKS:
        start = time.perf_counter()
        attack = jax.jit(built(label)).lower(*arguments).compile()
        compiling = time.perf_counter() - start
        print(f"{name}, {label:<14} {seconds(attack, *arguments):7.3f} s, compiling {compiling:.1f} s")


PARTS = {"gcn": (gcn, ["cora_ml", "citeseer", "pubmed", "dense"])} | {
    part.__name__: (part, ["cora_ml"]) for part in (victims, meta, attacks, vmap)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all")
    parser.add_argument("--dataset", action="append", help="in place of each part's own")
    options = parser.parse_args()
    torch.set_num_threads(CORES)
    torch.set_flush_denormal(True)  # as XLA does; decayed weights would otherwise slow PyTorch down
    torch.manual_seed(0)
    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}, torch {torch.__version__}, {CORES} cores")
    for part in options.part or PARTS:
        print(f"\n== {part}")
        for dataset in options.dataset or PARTS[part][1]:
            PARTS[part][0](dataset)

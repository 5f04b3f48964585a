"""How fast is each feature through each interface, and beside PyTorch Geometric? Needs `pip install '.[torch]'`."""

import argparse
import functools
import os
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from timing import CORES, alone, header, loadable, row, seconds, shell

import lp_jax as lp
from lp_jax import registry

PAPER = ["cora_ml", "citeseer", "pubmed"]
READING = ["loading", "audit", "certify", "re-checking", "report"]


def cell(names: list[str]) -> None:
    """A clean `standard` cell of `gcn` from the shell. PyG is charged its best epoch, as many times as we ran one."""
    import torch_baselines as pyg

    styles = {"paper-style": (False, False), "compiled": (False, True), "tuned": (True, False), "both": (True, True)}
    header("Graph", "Epochs", "First command", "Second", *(f"PyG {s}" for s in styles), "× paper-style", "× fastest")
    for name in names or PAPER:
        with tempfile.TemporaryDirectory() as out:
            command = "run", "--dataset", name, "--attack", "clean", "--out"
            first, second = (seconds(shell, *command, Path(out, own)) for own in "ab")
            epochs = int(lp.read_results(Path(out, "b"))["epochs"].sum())
        theirs = [epochs * pyg.epoch_seconds(lp.load(name), "gcn", *style) for style in styles.values()]
        row(name, epochs, first, second, *theirs, theirs[0] / second, min(theirs) / second)


def _on_each_core(function: Callable[..., Any], *arguments: Any) -> float:
    """The seconds for one call, while every core runs one."""
    with ThreadPoolExecutor(CORES) as pool:
        calls = range(CORES)
        return seconds(lambda: list(pool.map(lambda _: jax.block_until_ready(function(*arguments)), calls)), repeats=4)


def floor(names: list[str]) -> None:
    """Milliseconds of one core: a GCN epoch, its first layer's products alone, and those reading only one row."""
    header("Graph", "Epoch", "First layer's products", "The same, from one row", "Feature columns reached")
    for name in names or PAPER:
        data, victim = lp.load(name), lp.victims.gcn(stopping=lp.victims.Stopping(200, 200))
        task, config = lp.take(lp.draw_tasks(jax.random.key(0), data, 1), 0), dict(victim.grid[0])
        fit = jax.random.key(0), data.graph, task.view, task.labels, np.arange(len(task.labels)) % 2 == 0, config
        smoothed = task.view.smoothed

        @jax.jit
        def products(inputs: Any) -> jax.Array:
            def there_and_back(_: jax.Array, kernel: jax.Array) -> jax.Array:
                result, pull = jax.vjp(lambda p: lp.models.Linear(64, False).apply({"params": p}, inputs), kernel)
                return pull(result)[0]

            return jax.lax.fori_loop(0, 200, there_and_back, {"kernel": jnp.zeros((inputs.shape[1], 64))})

        cached = jax.tree.map(lambda leaf: 0 * leaf if leaf.ndim == 2 and leaf.dtype == "int32" else leaf, smoothed)
        reached = (lp.graph.to_scipy(getattr(smoothed, "right", smoothed)) != 0).sum(0) > 0
        times = _on_each_core(jax.jit(victim.fit), *fit), *(_on_each_core(products, own) for own in (smoothed, cached))
        row(name, *(1000 * own / 200 for own in times), f"{reached.mean():.0%}")


def others(names: list[str]) -> None:
    """Milliseconds for an epoch or an outer step with all cores busy, beside paper-style PyG."""
    import torch_baselines as pyg

    header("Work", "lp-jax", "PyG", "Ratio")
    for name in names or ["cora_ml"]:
        data = lp.load(name)
        for label in "appnp", "gat", "jknet":
            victim = f"{label}:epochs=100"
            sweep = lp.plan(
                data, [], victims=victim, protocol=lp.Protocol("", 1, 1, fits := CORES * (2 if label == "gat" else 12))
            )
            ours, theirs = seconds(sweep.run, repeats=2) / (100 * fits), pyg.epoch_seconds(data, label)
            row(f"{name}, an epoch of `{label}`", 1000 * ours, 1000 * theirs, theirs / ours)
        task = lp.take(lp.draw_tasks(jax.random.key(0), data, 1), 0)
        attack = registry.as_attack("meta-bin:steps=20")
        ours = _on_each_core(attack, jax.random.key(0), data.graph, task, len(task.labels) // 10) / (20 * CORES)
        tensors = pyg.inputs(data.graph)
        arrays = map(np.array, (task.pool, task.one_hot(task.labels), task.one_hot(task.belief)))
        theirs = seconds(pyg.meta_step, pyg.GCN(tensors[0].shape[1], task.classes, 0), tensors, *arrays, repeats=3)
        row(f"{name}, an outer step of `meta-bin`", 1000 * ours, 1000 * theirs, theirs / ours)


def _batch(function: Callable[..., Any], graph: lp.Graph, each: Any) -> float:
    arguments = jax.random.split(jax.random.key(0), 2), graph, each
    return seconds(jax.jit(jax.vmap(function, (0, None, 0))).lower(*arguments).compile(), *arguments)


def _interfaces(name: str, job: str) -> list[Any]:
    """A first call from Python, a second one, a command that finds its programs compiled, and `jit(vmap(...))`."""
    data, kind = lp.load(name), job.partition(":")[0]
    tasks = lp.draw_tasks(jax.random.key(0), data, 2)
    with tempfile.TemporaryDirectory() as folder:
        if kind in registry.VICTIMS:
            victim, settings = registry.as_victim(job), {"protocol": "quick", "splits": 1, "pitfalls": "no-tuning"}
            calls = [seconds(lambda: lp.evaluate(data, [], victims=job, **settings)) for _ in range(2)]
            options = "--protocol", "quick", "--splits", 1, "--pitfall", "no-tuning", "--attack", "clean"
            calls.append(seconds(shell, "run", "--dataset", name, "--victim", job, *options))

            def fit(key: jax.Array, graph: lp.Graph, split: Any) -> Any:
                return lp.tune(key, victim, graph, *split, configurations=1, folds=1)

            graph = victim.prepare(data.graph)
            return [*calls, _batch(fit, graph, (lp.make_views(graph, tasks.pool, victim.hops), tasks.labels))]
        if registry.ATTACKS[kind].dense and data.graph.nodes > 10_000:
            return ["not run"] * 4
        aimed = "robust" if kind == "adaptive" else "gcn"
        calls = [seconds(lambda: lp.make_poison(data, job, "10%", splits=2, victim=aimed)) for _ in range(2)]
        options = "--budget", "10%", "--splits", 2, "--victim", aimed, "--out", Path(folder, "poison.json")
        calls.append(seconds(shell, "attack", "--dataset", name, "--attack", job, *options))
        attack, budget = registry.as_attack(job, aimed), tasks.labels.shape[1] // 10
        graph = registry.as_victim(aimed).prepare(data.graph)
        return [*calls, _batch(lambda *arguments: attack(*arguments, budget), graph, tasks)]


def _reading(name: str, job: str) -> list[Any]:
    with tempfile.TemporaryDirectory() as folder:
        if job == "report":  # of the published rows for one graph, or of them all
            rows = lp.read_results(Path(__file__).parents[1] / "docs" / "results.csv")
            rows = rows[rows["dataset"] == "citeseer"] if name == "small" else rows
            Path(folder, "results.csv").write_text(lp.results.to_csv(rows), "utf-8")
            call, command = lambda: lp.report(rows), ["report", Path(folder, "results.csv")]
        elif job == "audit":
            data = lp.load(name)
            call, command = lambda: lp.audit(data), ["audit", name, "--out", Path(folder, "audit.csv")]
        elif job == "certify":
            data = lp.load(name)
            call, command = lambda: lp.certify(data, splits=2), ["certify", "--dataset", name, "--splits", 2]
        elif job == "re-checking":
            data, options = lp.load(name), ["--attack", "clean", "--victim", "ridge", "--splits", 2, "--recheck", "10%"]
            call = functools.partial(lp.evaluate, data, [], victims="ridge", splits=2, recheck="10%")
            command = ["run", "--dataset", name, *options]
        else:
            call, command = lambda: lp.load(name), ["inspect", name]
        return [seconds(call), seconds(call), seconds(shell, *command), ""]


def wide(names: list[str], only: Sequence[str] = ()) -> None:
    """Seconds for two splits of each attack at 10%, or two fits of each victim, on graphs that nothing was tuned on."""
    names, wanted = names or ["cora", "coauthor_phy"], (lambda job: job in only) if only else None
    header("Job", *(f"{name}: {way}" for name in names for way in ("first", "Python", "shell", "vmap")))
    for job in filter(wanted, [*registry.ATTACKS, *registry.VICTIMS]):
        known = registry.settings(job)
        job += ":epochs=10" * ("epochs" in known) + ":steps=3" * ("patience" in known)
        row(f"`{job}`", *(own for name in names for own in alone(_interfaces, name, job)))
    for job in filter(wanted, READING):
        inputs = ["small", "all"][: len(names)] if job == "report" else names
        row(job, *(own for name in inputs for own in alone(_reading, name, job)))
    row("`--help`", *["", "", seconds(shell, "--help", repeats=3), ""] * len(names))


PARTS = {part.__name__: part for part in (cell, floor, others, wide)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all, or with --row only wide")
    parser.add_argument("--dataset", action="append", default=[], type=loadable, help="in place of each part's own")
    rows = [*registry.ATTACKS, *registry.VICTIMS, *READING]
    parser.add_argument("--row", action="append", default=[], choices=rows, help="only this row of the wide table")
    options = parser.parse_args()
    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}, {CORES} cores")
    for part in options.part or (["wide"] if options.row else PARTS):
        with tempfile.TemporaryDirectory() as cache:  # empty at first, and shared by the processes that a part starts
            os.environ |= {"JAX_COMPILATION_CACHE_DIR": cache, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
            print(f"\n{PARTS[part].__doc__}")
            PARTS[part](options.dataset, *[options.row] * (part == "wide"))

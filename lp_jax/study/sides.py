"""The two sides of an experiment on fixed splits, each with its stored work."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jaxtyping import Int

from lp_jax.attacks import Task
from lp_jax.datasets.dataset import Dataset
from lp_jax.evaluation.budget import check_poison
from lp_jax.evaluation.protocol import Protocol
from lp_jax.evaluation.scoring import accuracy
from lp_jax.evaluation.splits import Split
from lp_jax.evaluation.threat import attacker_graph, make_task
from lp_jax.graph import Graph, View, ViewMaker
from lp_jax.study.catalog import Named
from lp_jax.study.fingerprint import fingerprint
from lp_jax.study.runners import Defender, Job, Runner
from lp_jax.study.store import Record, Store, digest

Labels = Int[np.ndarray, "pool"]


class Attacker:
    """Makes checked poisons."""

    def __init__(self, data: Dataset, knowledge: str, store: Store) -> None:
        self.data, self.knowledge, self.store = data, knowledge, store
        self.graph = attacker_graph(data, knowledge)
        self.prepared = functools.cache(self._prepared)
        self.views = functools.cache(lambda prepare, size: ViewMaker(self.prepared(prepare), size))
        self.task = functools.cache(self._task)

    def _prepared(self, prepare: Callable[[Graph], Graph] | None) -> Graph:
        """The graph as the victim that an attack is made for would prepare it, and marked as prepared."""
        graph = prepare(self.graph) if prepare else self.graph
        return graph.replace(extras=()) if prepare and graph.extras is None else graph

    def _task(self, prepare: Callable[[Graph], Graph] | None, split: Split) -> Task:
        (view,) = self.views(prepare, len(split.pool))([split.pool])
        return make_task(self.data, self.graph, split, view, self.knowledge)

    def poison(self, attack: Named, budget: int, split: Split) -> Labels:
        """The split's labels after the attack. A user's attack has no identity, so it always runs."""
        key = attack.identity and digest(
            attack.identity,
            self.data.graph_hash,
            self.knowledge,
            budget,
            split.pool,
            split.flippable,
            jax.random.key_data(split.attack_key),
        )
        stored = self.store.get("poisons", key)
        result = (
            stored["labels"]
            if stored
            else attack.value(split.attack_key, self.prepared(attack.prepare), self.task(attack.prepare, split), budget)
        )
        labels = check_poison(
            attack.name, result, self.data.labels[split.pool], split.flippable, budget, self.graph.classes
        )
        if not stored:
            self.store.put("poisons", key, {"labels": labels.tolist()})
        return labels


class Defence:
    """Tunes and scores victims in the background. Equal work is done once."""

    def __init__(self, data: Dataset, protocol: Protocol, store: Store, runner: Runner) -> None:
        self.data, self.protocol, self.store, self.runner = data, protocol, store, runner
        self.workers = ThreadPoolExecutor(runner.concurrency)
        self.started: dict[str, Future[Record]] = {}
        self.prepared = functools.cache(lambda victim: victim.prepare(data.graph))
        self.views = functools.cache(self._views)
        self.recognised = functools.cache(self._recognise)

    def identity(self, victim: Named, splits: Sequence[Split]) -> str | None:
        """What the victim's work is stored under, if it can be."""
        return victim.identity or (self.recognised(victim, splits[0]) if self.store.folder else None)

    def _recognise(self, victim: Named, split: Split) -> str | None:
        job = Job(split.victim_key, self.views(victim.value, (split,))[0], np.zeros_like(split.pool))
        program = fingerprint(victim.value, self.prepared(victim.value), job)
        return program and digest(program, victim.file)

    def _views(self, victim: Any, splits: Sequence[Split]) -> list[View]:
        make = ViewMaker(self.prepared(victim), len(splits[0].pool), victim.hops)
        pools = [split.pool for split in splits]
        views = make(pools) if self.runner.batches else [make([pool])[0] for pool in pools]
        return [split.divide(view) for split, view in zip(splits, views, strict=True)]

    def submit(self, victim: Named, splits: tuple[Split, ...], labels: Sequence[Labels]) -> list[Future[Record]]:
        """One future record for each split."""
        protocol = self.protocol
        defender = Defender(victim.value, protocol.configurations, protocol.folds)
        identity = self.identity(victim, splits)
        futures, missing, new = [], [], {}
        for place, (split, own) in enumerate(zip(splits, labels, strict=True)):
            key = digest(
                identity or id(victim.value),
                self.data.graph_hash,
                defender.configurations,
                defender.folds,
                split.train_size if split.train_mask is None else split.train_mask,
                split.pool,
                own,
                jax.random.key_data(split.victim_key),
            )
            future = self.started.get(key) or Future()
            futures.append(future)
            if key in self.started:
                continue
            if stored := self.store.get("victims", identity and key):
                future.set_result(stored)
            else:
                job = Job(split.victim_key, self.views(victim.value, splits)[place], own)
                missing.append((identity and key, job, future))
                new[key] = future
        if missing:
            graph = self.prepared(victim.value)
            size = self.runner.group_size(defender, graph, missing[0][1], len(splits))
            for start in range(0, len(missing), size):
                self.workers.submit(self._finish, victim, defender, graph, missing[start : start + size], size)
            self.started |= new
        return futures

    def _finish(
        self,
        victim: Named,
        defender: Defender,
        graph: Graph,
        group: list[tuple[str | None, Job, Future[Record]]],
        size: int,
    ) -> None:
        try:
            results = self.runner(defender, graph, [job for _, job, _ in group], size)
            for (key, job, future), tuned in zip(group, results, strict=True):
                if not tuned.ok:
                    cause = f"Victim {victim.name!r} gave scores that are not finite, or could not be trained."
                    future.set_exception(FloatingPointError(cause))
                    continue
                record = {
                    "accuracy": float(accuracy(self.data, job.view.pool, tuned)),
                    "validation": round(100 * float(tuned.validation), 4),
                    "chosen": " ".join(f"{k}={v:g}" for k, v in victim.value.grid[int(tuned.choice)].items()),
                    "epochs": int(tuned.epochs),
                }
                self.store.put("victims", key, record)
                future.set_result(record)
        except BaseException as error:  # whoever waits on the futures must be woken, whatever went wrong
            for _, _, future in group:
                if not future.done():
                    future.set_exception(error)

    def close(self) -> None:
        """Drop the work that has not started."""
        self.workers.shutdown(wait=False, cancel_futures=True)
        self.runner.close()
        self.workers.shutdown()

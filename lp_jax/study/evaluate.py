"""The whole protocol as one call."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lp_jax.attacks import Attack
from lp_jax.datasets.dataset import Dataset
from lp_jax.errors import InputError, require_name
from lp_jax.evaluation.budget import check_poison, flips_allowed
from lp_jax.evaluation.protocol import KNOWLEDGE, Protocol
from lp_jax.evaluation.splits import Split, draw_splits, make_split, seed_key
from lp_jax.study.catalog import DEFAULT_ATTACKS, DEFAULT_BUDGET, Named, resolve
from lp_jax.study.poison_file import PoisonSet, require_graph
from lp_jax.study.runners import choose_runner
from lp_jax.study.sides import Attacker, Defence, Labels
from lp_jax.study.store import Store, digest
from lp_jax.study.sweep import Cell, Progress, Sweep
from lp_jax.victims import Victim

Attacks = str | Sequence[str] | Mapping[str, Attack | str]
Victims = str | Sequence[str] | Mapping[str, Victim | str]


class _Cells:
    """The cells of a sweep. Every name and budget is checked here, before any work starts."""

    def __init__(self, data: Dataset, protocol: Protocol, victims: list[Named], seed: int) -> None:
        self.data, self.protocol, self.victims, self.seed = data, protocol, victims, seed
        self.cells: dict[str, Cell] = {}

    def add(
        self,
        splits: tuple[Split, ...],
        setting: dict[str, str],
        poison: Callable[[Split], Labels],
        **own: Any,
    ) -> None:
        """The cells of one poison, and the clean ones that they are compared with."""
        protocol = self.protocol
        common = {
            "dataset": self.data.name,
            "graph_hash": self.data.graph_hash,
            "protocol": protocol.name,
            "configurations": protocol.configurations,
            "folds": protocol.folds,
            "pitfalls": "",
            "seed": self.seed,
            "pool_size": len(splits[0].pool),
            "source": "",
            **setting,
        }
        clean = {"attack": "clean", "budget": "0", "k": 0}, lambda split: self.data.labels[split.pool]
        for columns, make in [clean] + [(own, poison)] * bool(own):
            shared = functools.cache(functools.partial(lambda make: list(map(make, splits)), make))
            for victim in self.victims:
                cell = Cell({**common, **columns, "victim": victim.name}, victim, splits, shared)
                earlier = self.cells.setdefault(digest(cell.columns), cell)
                if len(earlier.splits) < len(splits):
                    self.cells[digest(cell.columns)] = cell

    def add_given(self, given: PoisonSet, limit: int | None) -> None:
        """The cells of a poison that was made elsewhere, on its own pools."""
        data, key = self.data, seed_key(self.seed)
        require_graph(given.graph_hash, data)
        splits = tuple(make_split(key, index, pool) for index, pool in enumerate(given.pools[:limit]))
        drawn = draw_splits(key, data, len(splits), len(splits[0].pool))
        same = all(np.array_equal(ours.pool, theirs.pool) for ours, theirs in zip(drawn, splits, strict=True))
        k = flips_allowed(given.budget, len(splits[0].pool))

        def poison(split: Split) -> Labels:
            labels = given.labels[split.index][given.pools[split.index].argsort()]
            return check_poison(
                given.attack, labels, data.labels[split.pool], split.flippable, k, data.graph.classes
            )

        pools = "random" if same else "given " + digest([split.pool for split in splits])[:8]
        setting = {"knowledge": given.knowledge, "pools": pools}
        self.add(splits, setting, poison, attack=given.attack, budget=given.budget, k=k, source=given.source)


def plan(
    data: Dataset,
    attacks: Attacks | None = None,
    budgets: str | int | Sequence[str | int] = DEFAULT_BUDGET,
    victims: Victims = "gcn",
    *,
    protocol: str | Protocol = "standard",
    splits: int | None = None,
    pool_size: int | None = None,
    knowledge: str = "true-labels",
    seed: int = 0,
    poisons: Sequence[PoisonSet] = (),
    out: str | Path | None = None,
    batched: bool | None = None,
) -> Sweep:
    """Check the settings of a sweep under the fair protocol, and return it ready to `run`.

    The attack `clean` is always measured too. All cells share the same splits, so differences are paired.

    Args:
        attacks: names, or a mapping from names to attack functions. By default `rnd`, `sgc-bin` and
            `ntk-bin`, or none if there are `poisons`.
        budgets: shares of the pool such as "10%", or counts.
        victims: names, or a mapping from names to victims.
        protocol: "quick", "standard", "paper", or a `Protocol`.
        splits: another number of splits than the protocol's.
        poisons: poisons made earlier (`read_poison`, `make_poison`), which bring their own pools.
        out: a folder for `results.csv` and for finished work, which a repeated call does not do again.
        batched: whether fits are batched by `vmap` or run side by side; by default what suits the device.
    """
    require_name("knowledge", knowledge, KNOWLEDGE)
    protocol, store = Protocol.resolve(protocol, splits), Store(out)
    chosen = resolve("attack", (() if poisons else DEFAULT_ATTACKS) if attacks is None else attacks)
    budgets = list(budgets) if isinstance(budgets, list | tuple | range | np.ndarray) else [budgets]  # type: ignore[list-item]
    cells = _Cells(data, protocol, resolve("victim", victims), seed)
    if not cells.victims or (chosen and not budgets):
        raise InputError("There is nothing to measure: give at least one victim and one budget.")
    if chosen or not poisons:
        drawn = tuple(draw_splits(seed_key(seed), data, protocol.splits, pool_size))
        attacker, setting = Attacker(data, knowledge, store), {"knowledge": knowledge, "pools": "random"}
        counts = {str(b).strip(): flips_allowed(b, int(drawn[0].flippable.sum())) for b in budgets if chosen}
        cells.add(drawn, setting, lambda split: data.labels[split.pool])
        for attack in chosen:
            for budget, k in counts.items():
                cells.add(
                    drawn,
                    setting,
                    functools.partial(attacker.poison, attack, k),
                    attack=attack.name,
                    budget=budget,
                    k=k,
                )
    for given in poisons:
        cells.add_given(given, splits)
    return Sweep(list(cells.cells.values()), lambda: Defence(data, protocol, store, choose_runner(batched)))


def evaluate(
    data: Dataset, *arguments: Any, progress: Progress | None = None, **settings: Any
) -> pd.DataFrame:
    """Run the fair protocol, and return one row for each split of each attack, budget and victim.

    It takes the arguments of `plan`, and `progress`, which is called with the splits done and their total.

    Raises:
        InputError: before any work, for a bad name or setting.
        SweepError: at the end, if some cells failed. It holds the results of the others.
    """
    return plan(data, *arguments, **settings).run(progress)


def make_poison(
    data: Dataset,
    attack: str | Mapping[str, Attack],
    budget: str | int,
    *,
    splits: int = 10,
    pool_size: int | None = None,
    knowledge: str = "true-labels",
    seed: int = 0,
    progress: Progress | None = None,
) -> PoisonSet:
    """The poisons that `evaluate` makes with the same settings, for `write_poison`."""
    (named,) = resolve("attack", attack) or [Named("clean", lambda key, graph, task, budget: task.labels)]
    drawn = draw_splits(seed_key(seed), data, splits, pool_size)
    k, attacker = flips_allowed(budget, len(drawn[0].pool)), Attacker(data, knowledge, Store(None))
    labels = []
    for split in drawn:
        labels.append(attacker.poison(named, k, split))
        if progress is not None:
            progress(len(labels), splits)
    pools = np.stack([split.pool for split in drawn])
    return PoisonSet(named.name, str(budget).strip(), knowledge, data.graph_hash, pools, np.stack(labels))

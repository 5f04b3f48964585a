"""The whole protocol as one call."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lp_jax.attacks import Attack
from lp_jax.datasets.dataset import Dataset
from lp_jax.errors import InputError, require_name
from lp_jax.evaluation.budget import check_poison, flips_allowed
from lp_jax.evaluation.protocol import KNOWLEDGE, PITFALLS, POOL_PITFALLS, Protocol, check_pitfalls
from lp_jax.evaluation.splits import Split, draw_splits, make_split, pools_name, seed_key
from lp_jax.graph.memory import require_memory
from lp_jax.study.catalog import DEFAULT_ATTACKS, DEFAULT_BUDGET, Named, against, resolve_attacks, resolve_victims
from lp_jax.study.cluster import Cluster
from lp_jax.study.poison_file import PoisonSet, require_graph
from lp_jax.study.runners import choose_runner
from lp_jax.study.sides import Attacker, Defence, Labels
from lp_jax.study.store import Store, digest
from lp_jax.study.sweep import Cell, Progress, Sweep
from lp_jax.surrogates.propagation import require_similarity

Attacks = str | Sequence[str] | Mapping[str, Attack | str]
Victims = str | Sequence[str] | Mapping[str, Any]


class _Cells:
    """The cells of a sweep. Every name and budget is checked here, before any work starts."""

    def __init__(
        self, data: Dataset, protocol: Protocol, pitfalls: frozenset[str], victims: dict[str, list[Named]], seed: int
    ) -> None:
        self.data, self.victims, self.seed = data, victims, seed
        self.cells: dict[str, Cell] = {}
        self.common = {
            "dataset": data.name, "graph_hash": data.graph_hash, "protocol": protocol.name,
            "configurations": protocol.configurations, "folds": protocol.folds, "seed": seed, "source": "",
            "pitfalls": "+".join(name for name in PITFALLS if name in pitfalls),
        }  # fmt: skip

    def add(
        self,
        splits: tuple[Split, ...],
        poison: Callable[[Split], Labels],
        only: str | None = None,
        version: str | None = None,
        **columns: Any,
    ) -> None:
        """One poison against each victim, or `only` one. It is made when the first of them needs it."""
        shared = functools.cache(lambda: list(map(poison, splits)))
        for name in self.victims if only is None else [only]:
            own = {**self.common, **columns, "victim": name, "pool_size": len(splits[0].pool)}
            key = digest(own)
            if key not in self.cells or len(self.cells[key].splits) < len(splits):
                self.cells[key] = Cell(own, self.victims[name], splits, shared, version)

    def add_clean(self, splits: tuple[Split, ...], **setting: str) -> None:
        """The cells that the attacks of a setting are compared with."""
        self.add(splits, lambda split: self.data.labels[split.pool], attack="clean", budget="0", k=0, **setting)

    def add_given(self, given: PoisonSet, limit: int | None) -> None:
        """The cells of a poison that was made elsewhere, on its own pools."""
        data, key = self.data, seed_key(self.seed)
        require_graph(given.graph_hash, data)
        if limit is not None and limit > len(given.pools):
            raise InputError(f"{given.source} holds {len(given.pools)} splits, not {limit}. Ask for no more than that.")
        splits = tuple(make_split(key, index, pool) for index, pool in enumerate(given.pools[:limit]))
        drawn = draw_splits(key, data, len(splits), len(splits[0].pool) if data.pool is None else None)
        same = all(np.array_equal(ours.pool, theirs.pool) for ours, theirs in zip(drawn, splits, strict=True))
        k = flips_allowed(given.budget, len(splits[0].pool))

        def poison(split: Split) -> Labels:
            labels = given.labels[split.index][given.pools[split.index].argsort()]
            return check_poison(given.attack, labels, data.labels[split.pool], split.flippable, k, data.graph.classes)

        pools = pools_name(data) if same else "given " + digest([split.pool for split in splits])[:8]
        setting = {"knowledge": given.knowledge, "pools": pools}
        self.add_clean(splits, **setting)
        self.add(splits, poison, attack=given.attack, budget=given.budget, k=k, source=given.source, **setting)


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
    pitfalls: str | Sequence[str] = (),
    seed: int = 0,
    poisons: Sequence[PoisonSet] = (),
    out: str | Path | None = None,
    batched: bool | None = None,
    scheduler: str | None = None,
) -> Sweep:
    """Check the settings of a sweep under the fair protocol, and return it ready to `run`.

    The attack `clean` is always measured too. All cells share the same splits, so differences are paired.

    Args:
        attacks: names, or a mapping from names to attack functions. By default `rnd`, `sgc-bin` and
            `ntk-bin`, or none if there are `poisons`.
        budgets: shares of the pool such as "10%", or counts.
        victims: names, or a mapping from names to victims or flax modules. A list as a value, like the
            name "gcn+appnp", is a defender who takes the best of them by validation accuracy.
        protocol: "quick", "standard", "paper", or a `Protocol`.
        splits: another number of splits than the protocol's.
        pitfalls: flaws of earlier evaluations to put back; see `lp-jax list`.
        poisons: poisons made earlier (`read_poison`, `make_poison`), which bring their own pools.
        out: a folder for `results.csv` and for finished work, which a repeated call does not do again.
        batched: whether fits are batched by `vmap` or run side by side; by default what suits the device.
        scheduler: the address of a Dask scheduler, whose workers then tune the victims.
    """
    require_name("knowledge", knowledge, KNOWLEDGE)
    flaws = check_pitfalls(pitfalls)
    if poisons and (clash := sorted(flaws & POOL_PITFALLS)):
        raise InputError(f"A poison file brings its own pools, so the pitfall {clash[0]} cannot apply. Drop one.")
    protocol, store = Protocol.resolve(protocol, splits, flaws), Store(out)
    chosen = resolve_attacks((() if poisons else DEFAULT_ATTACKS) if attacks is None else attacks)
    listed = [budgets] if np.ndim(budgets) == 0 else list(budgets)  # type: ignore[arg-type]
    defenders = resolve_victims(victims)
    if not defenders or (chosen and not listed):
        raise InputError("There is nothing to measure: give at least one victim and one budget.")
    cells = _Cells(data, protocol, flaws, resolve_victims("gcn") if "undefended" in flaws else defenders, seed)
    # A lower bound: the first layer of every fit of one tuning, and the hidden units of every node.
    floats = 64 * (
        data.graph.features.shape[1] * (2 * protocol.configurations * protocol.folds + 4) + 4 * data.graph.nodes
    )
    require_memory(4 * floats, f"Tuning a victim on {data.name}", "Use fewer features, or a lighter protocol.")
    if chosen or not poisons:
        drawn = tuple(draw_splits(seed_key(seed), data, protocol.splits, pool_size, flaws))
        attacker, setting = Attacker(data, knowledge, store), {"knowledge": knowledge, "pools": pools_name(data)}
        cells.add_clean(drawn, **setting)
        if any(attack.dense for attack in chosen):
            require_similarity(data.graph)
        for attack, budget in itertools.product(chosen, map(str, listed)):
            k = flips_allowed(budget, min(int(split.flippable.sum()) for split in drawn))
            for name in cells.victims if attack.aimed else [None]:
                faced = attack if name is None else against(attack, cells.victims[name])
                poison = functools.partial(attacker.poison, faced, k)
                cells.add(
                    drawn,
                    poison,
                    name,
                    attack.identity or attack.file,
                    attack=attack.name,
                    budget=budget.strip(),
                    k=k,
                    **setting,
                )
    for given in poisons:
        cells.add_given(given, 1 if "single-split" in flaws else splits)
    runner = functools.partial(Cluster, scheduler) if scheduler else functools.partial(choose_runner, batched)
    return Sweep(list(cells.cells.values()), lambda: Defence(data, protocol, store, runner()))


def evaluate(data: Dataset, *arguments: Any, progress: Progress | None = None, **settings: Any) -> pd.DataFrame:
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
    victim: Victims = "gcn",
    splits: int = 10,
    pool_size: int | None = None,
    knowledge: str = "true-labels",
    seed: int = 0,
    progress: Progress | None = None,
) -> PoisonSet:
    """The poisons that `evaluate` makes with the same settings, for `write_poison`. Only `adaptive` reads `victim`."""
    (named,) = resolve_attacks(attack) or [Named("clean", lambda key, graph, task, budget: task.labels)]
    named = against(named, [one for group in resolve_victims(victim).values() for one in group])
    drawn = draw_splits(seed_key(seed), data, splits, pool_size)
    k, attacker = flips_allowed(budget, len(drawn[0].pool)), Attacker(data, knowledge, Store(None))
    labels = []
    for split in drawn:
        labels.append(attacker.poison(named, k, split))
        if progress is not None:
            progress(len(labels), splits)
    pools = np.stack([split.pool for split in drawn])
    return PoisonSet(named.name, str(budget).strip(), knowledge, data.graph_hash, pools, np.stack(labels))

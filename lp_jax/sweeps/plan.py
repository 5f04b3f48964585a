"""The whole protocol as one call."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from lp_jax.attacks import Aimed, Attack
from lp_jax.catalogue import DEFAULT_ATTACKS, DEFAULT_BUDGET, Method
from lp_jax.datasets.dataset import Dataset, in_words
from lp_jax.datasets.loading import Source, as_dataset
from lp_jax.datasets.poison_file import PoisonSet, require_graph
from lp_jax.errors import InputError
from lp_jax.graph.memory import make_room_for_programs, require_memory
from lp_jax.identity import digest
from lp_jax.registry import name_of, resolve_attacks, resolve_strategy, resolve_victims
from lp_jax.results.cells import CellFiles
from lp_jax.results.store import Record, Store
from lp_jax.surrogates.propagation import require_similarity
from lp_jax.sweeps.bench import Bench
from lp_jax.sweeps.checking import Checker
from lp_jax.sweeps.cluster import Cluster
from lp_jax.sweeps.run import Cell, Progress, Sweep
from lp_jax.sweeps.runners import choose_runner
from lp_jax.sweeps.stages import Labels, Poisoner, aim, knows_checks, made_for
from lp_jax.sweeps.versions import REVISION
from lp_jax.threats.budget import check_poison
from lp_jax.threats.protocol import Protocol
from lp_jax.threats.splits import Draw, draw_splits, flips_on, given_splits, seed_key
from lp_jax.threats.threat import PITFALLS, POOL_PITFALLS, Threat, resolve_threat

Attacks = str | Sequence[str] | Mapping[str, Attack | Aimed | str]
Victims = str | Sequence[str] | Mapping[str, Any]
Budgets = str | int | Sequence[str | int]


def listed_budgets(budgets: Budgets) -> list[str]:
    """One budget or several, each as text."""
    return [str(budget).strip() for budget in np.atleast_1d(np.array(budgets, object))]


def _kind(attack: Method, victims: Sequence[Method], rechecks: bool = False) -> str:
    function = made_for(attack, aimed := aim(attack, victims))
    if getattr(function, "uncapped", False):
        return "noise"
    own = getattr(function, "victim", None)  # as `adaptive(victim)` says
    if aimed is None and (own is None or [digest(own)] != [digest(victim.value) for victim in victims]):
        return "general"
    blind = rechecks and not knows_checks(attack, function)
    return "stand-in" if blind or (own is not None and own.linearise is None) else "adaptive"


def _cells(
    checker: Checker,
    draw: Draw,
    victims: Mapping[str, list[Method]],
    common: Record,
    poisons: list[tuple[Method | list[Labels], Record]],
) -> Iterator[Cell]:
    """The clean labels and each poison on these splits, against each victim."""
    data, recheck = checker.data, checker.rules(draw.splits)
    clean = [data.labels[split.pool] for split in draw.splits], {"attack": "clean", "budget": "0", "k": 0}
    setting = {
        "pools": draw.pools, "pool_size": min(len(split.pool) for split in draw.splits),
        "targets": draw.splits[0].rule.name, "source": "", "attack_kind": "", "attack_version": "",
        "recheck": recheck.count if recheck else 0, "strategy": checker.strategy.name if recheck else "",
    }  # fmt: skip
    for (poison, columns), (name, own) in itertools.product([clean, *poisons], victims.items()):
        kind = {"attack_kind": _kind(poison, own, bool(recheck))} if isinstance(poison, Method) else {}
        yield Cell(common | setting | columns | kind | {"victim": name}, own, draw.splits, poison)


def _given(data: Dataset, given: PoisonSet, draw: Draw) -> tuple[list[Labels], Record]:
    """A poison that was made elsewhere, checked. Its content is its version."""
    k, order = flips_on(given.budget, draw.splits), given.pools.argsort(1)
    pools, labels = (np.take_along_axis(array, order, 1) for array in (given.pools, given.labels))
    cap, kind = (pools.shape[1], "noise") if given.noise else (k, "general")
    checked = [
        check_poison(given.attack, own, data.labels[split.pool], split.flippable, cap, data.graph.classes)
        for split, own in zip(draw.splits, labels, strict=False)
    ]
    columns = {"attack": given.attack, "budget": given.budget, "k": k, "source": given.source, "attack_kind": kind}
    return checked, columns | {"attack_version": digest(pools.tolist(), labels.tolist())[:8]}


def plan(
    data: Source,
    attacks: Attacks | None = None,
    budgets: Budgets = DEFAULT_BUDGET,
    victims: Victims = "gcn",
    *,
    protocol: str | Protocol = "standard",
    splits: int | None = None,
    threat: Threat | None = None,
    knowledge: str | None = None,
    split: str | None = None,
    pool_size: int | str | None = None,
    targets: Any = None,
    pitfalls: str | Sequence[str] | None = None,
    recheck: int | str | None = None,
    strategy: Any = None,
    seed: int = 0,
    poisons: Sequence[PoisonSet] = (),
    out: str | Path | None = None,
    batched: bool | None = None,
    scheduler: str | None = None,
) -> Sweep:
    """Check the settings of a sweep under the fair protocol, and return it ready to `run`.

    It takes the arguments of `evaluate`, but for `progress`.

    Returns:
        A sweep, whose `run(progress=None)` gives the rows of `evaluate`.

    Examples:
        >>> sweep = lp.plan(data, ["rnd", "ntk-bin"], ["10%", "20%"])
        >>> len(sweep.cells)
        5
    """
    data, threat = as_dataset(data), resolve_threat(
        threat, knowledge=knowledge, split=split, pool_size=pool_size, targets=targets, pitfalls=pitfalls,
        recheck=recheck, strategy=strategy,
    )  # fmt: skip
    protocol, key = Protocol.resolve(protocol, splits, threat), seed_key(seed)
    chosen = resolve_attacks((() if poisons else DEFAULT_ATTACKS) if attacks is None else attacks)
    listed = listed_budgets(budgets)
    defenders = resolve_victims(victims)
    if not defenders or (chosen and not listed):
        raise InputError("There is nothing to measure: give at least one victim and one budget.")
    defenders = resolve_victims("gcn") if threat.has("undefended") else defenders
    store = Store(out, jax.devices()[0].device_kind)
    files = None if store.folder is None else CellFiles(store, store.folder)
    # A lower bound: the first layer of every fit of one tuning, and the hidden units of every node.
    fits = protocol.configurations * protocol.folds
    floats = 64 * (data.graph.features.shape[1] * (2 * fits + 4) + 4 * data.graph.nodes)
    require_memory(4 * floats, f"Tuning a victim on {data.name}", "Use fewer features, or a lighter protocol.")
    if any(attack.dense for attack in chosen):
        require_similarity(data.graph)
    common = {
        "dataset": data.name, "graph_hash": data.graph_hash, "tidied": in_words(data.tidied), "protocol": protocol.name,
        "configurations": int(protocol.configurations), "folds": int(protocol.folds), "seed": int(seed),
        "knowledge": threat.knowledge, "pitfalls": "+".join(filter(threat.has, PITFALLS)), "revision": REVISION,
    }  # fmt: skip
    new_checker = functools.partial(Checker, data, threat, resolve_strategy(threat.strategy))
    cells, checker = list[Cell](), new_checker()
    if chosen or not poisons:
        draw = draw_splits(key, data, protocol.splits, threat)
        pairs = itertools.product(chosen, listed)
        cells += _cells(
            checker,
            draw,
            defenders,
            common,
            [(a, {"attack": a.name, "budget": b, "k": flips_on(b, draw.splits)}) for a, b in pairs],
        )
    for given in poisons:
        require_graph(given.graph_hash, data)
        draw = given_splits(key, data, given, 1 if threat.has("single-split") else splits, threat)
        cells += _cells(checker, draw, defenders, common | {"knowledge": given.knowledge}, [_given(data, given, draw)])
    longest: dict[str, Cell] = {}
    for cell in cells:
        if len(longest.setdefault(name := digest(sorted(cell.columns.items())), cell).splits) < len(cell.splits):
            longest[name] = cell
    runner = functools.partial(Cluster, scheduler) if scheduler else functools.partial(choose_runner, batched)
    return Sweep(list(longest.values()), data, protocol, int(seed), store, files, runner, new_checker)


def evaluate(
    data: Source,
    attacks: Attacks | None = None,
    budgets: Budgets = DEFAULT_BUDGET,
    victims: Victims = "gcn",
    *,
    protocol: str | Protocol = "standard",
    splits: int | None = None,
    threat: Threat | None = None,
    knowledge: str | None = None,
    split: str | None = None,
    pool_size: int | str | None = None,
    targets: Any = None,
    pitfalls: str | Sequence[str] | None = None,
    recheck: int | str | None = None,
    strategy: Any = None,
    seed: int = 0,
    poisons: Sequence[PoisonSet] = (),
    out: str | Path | None = None,
    batched: bool | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Run the fair protocol, and return one row for each split of each attack, budget and victim.

    For each split, the attack poisons the pool, and the victim is tuned by cross-validation on the poisoned labels. The
    attack `clean` is always measured too. All cells share the same splits, so differences are paired.

    Args:
        data: a dataset, or its name or path.
        attacks: names, or a mapping from names to attack functions. By default `rnd`, `sgc-bin` and `ntk-bin`, or none
            if there are `poisons`.
        budgets: shares of the pool such as "10%", or counts.
        victims: names, or a mapping from names to victims, flax modules or functions of (fold, config). A list as a
            value, like the name "gcn+appnp", is a defender who takes the best of them by validation accuracy.
        protocol: "quick", "standard", "paper", or a `Protocol`.
        splits: another number of splits than the protocol's.
        threat: the rules of the game. The keywords for its fields override it.
        knowledge: as in `Threat`.
        split: as in `Threat`.
        pool_size: as in `Threat`.
        targets: as in `Threat`.
        pitfalls: as in `Threat`.
        recheck: as in `Threat`.
        strategy: as in `Threat`.
        seed: the same seed draws the same splits in every function.
        poisons: poisons made earlier (`read_poison`, `make_poison`), which bring their own pools.
        out: a folder for the rows, the predictions and finished work, which a repeated call does not do again.
        batched: whether work is batched by `vmap` or run side by side; by default what suits the device.
        scheduler: the address of a Dask scheduler, whose workers then run the built-in attacks and all victims.
        progress: is called with the splits done and their total.

    Returns:
        A frame with the columns of `results.csv`.

    Raises:
        InputError: before any work, for a bad name or setting.
        SweepError: at the end, if some cells failed. It holds the results of the others.

    Examples:
        >>> found = lp.evaluate(data, "rnd", 6, "ridge", splits=2, pool_size=30)
        >>> found[["attack", "split", "flips"]].to_numpy().tolist()
        [['clean', 0, 0], ['clean', 1, 0], ['rnd', 0, 6], ['rnd', 1, 6]]

    References:
        Lingam, Akhondzadeh and Bojchevski, [Rethinking Label Poisoning for GNNs: Pitfalls and
        Attacks](https://openreview.net/forum?id=J7ioefqDPw), ICLR 2024.
    """
    threat = resolve_threat(
        threat, knowledge=knowledge, split=split, pool_size=pool_size, targets=targets, pitfalls=pitfalls,
        recheck=recheck, strategy=strategy,
    )  # fmt: skip
    return plan(
        data, attacks, budgets, victims, protocol=protocol, splits=splits, threat=threat, seed=seed, poisons=poisons,
        out=out, batched=batched, scheduler=scheduler,
    ).run(progress)  # fmt: skip


def _named(one: Any) -> Any:
    """Where there is only one attack or victim, it need not be given a name."""
    return one if isinstance(one, str | list | tuple | Mapping) else {name_of(one): one}


def make_poison(
    data: Source,
    attack: str | Attack | Aimed | Mapping[str, Attack | Aimed],
    budget: str | int,
    *,
    victim: Any = "gcn",
    splits: int = 10,
    threat: Threat | None = None,
    knowledge: str | None = None,
    split: str | None = None,
    pool_size: int | str | None = None,
    targets: Any = None,
    recheck: int | str | None = None,
    strategy: Any = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> PoisonSet:
    """The poisons that `evaluate` makes with the same settings, for `write_poison`.

    `victim`, `recheck` and `strategy` matter only to an attack that is made for the defender.

    Args:
        data: a dataset, or its name or path.
        attack: a name, a function, or a mapping from one name of your own to the function.
        budget: a share of the pool such as "10%", or a count.
        victim: the defender, or its name.
        splits: how many pools to poison.
        threat: the rules of the game. The keywords for its fields override it.
        knowledge: as in `Threat`.
        split: as in `Threat`.
        pool_size: as in `Threat`.
        targets: as in `Threat`.
        recheck: as in `Threat`.
        strategy: as in `Threat`.
        seed: the same seed draws the same splits in every function.
        progress: is called with the splits done and their total.

    Returns:
        The poisoned pools.

    Examples:
        >>> made = lp.make_poison(data, "rnd", "20%", splits=2, pool_size=30)
        >>> (made.labels != data.labels[made.pools]).sum(1).tolist()
        [6, 6]
    """
    data, threat = as_dataset(data), resolve_threat(
        threat, knowledge=knowledge, split=split, pool_size=pool_size, targets=targets,
        recheck=recheck, strategy=strategy,
    )  # fmt: skip
    if clash := sorted(filter(threat.has, POOL_PITFALLS)):
        raise InputError(f"A poison file cannot hold the pitfall {clash[0]}. Score the attack with lp.evaluate.")
    method, *others = resolve_attacks(_named(attack)) or [Method("clean", lambda key, graph, task, budget: task.labels)]
    if others:
        raise InputError(
            f"A poison file holds one attack. Choose from: {', '.join(m.name for m in [method, *others])}."
        )
    target = aim(method, [one for group in resolve_victims(_named(victim)).values() for one in group])
    draw = draw_splits(seed_key(seed), data, splits, threat)
    if len({len(own.pool) for own in draw.splits}) > 1:
        raise InputError(
            f"The divisions of {data.name} differ in size, and a poison file's pools cannot. Use --splits 1."
        )
    make_room_for_programs()
    k, bench, labels = flips_on(budget, draw.splits), Bench(data, Store(None), choose_runner(None)), []
    try:
        poisoner = Poisoner(bench, checker := Checker(data, threat, resolve_strategy(threat.strategy)), seed)
        checker(draw.splits[:1], [data.labels[draw.splits[0].pool]])  # a strategy that cannot work fails here
        step = splits if bench.runner.batches else bench.runner.concurrency
        for start in range(0, splits, step):
            labels += poisoner.poisons(method, target, k, draw.splits[start : start + step])
            if progress is not None:
                progress(len(labels), splits)
    finally:
        bench.close()
    pools, rule = np.stack([own.pool for own in draw.splits]), draw.splits[0].rule.name
    aims = None if rule == "all" else tuple(np.flatnonzero(own.targets) for own in draw.splits)
    return PoisonSet(
        method.name, str(budget).strip(), threat.knowledge, data.graph_hash, pools,
        np.stack(labels), split=threat.split, targets=rule, aims=aims,
        noise=_kind(method, [target] if target else []) == "noise",
    )  # fmt: skip

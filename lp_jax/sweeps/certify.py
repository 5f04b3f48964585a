"""The certified floor of a victim, on the splits of `evaluate`."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int, PRNGKeyArray

from lp_jax.assurance import certified_floor
from lp_jax.assurance.floor import STEPS
from lp_jax.catalogue import DEFAULT_BUDGET
from lp_jax.datasets.loading import Source, as_dataset
from lp_jax.errors import InputError, require_count
from lp_jax.graph import Graph, View, ViewMaker, stack
from lp_jax.graph.cores import cores, jit_side_by_side
from lp_jax.graph.memory import device_memory, make_room_for_programs, require_memory
from lp_jax.graph.precision import full_precision
from lp_jax.reasons import Reason
from lp_jax.recompiling import afresh, new_era
from lp_jax.registry import resolve_victim
from lp_jax.sweeps.plan import Budgets, listed_budgets
from lp_jax.sweeps.run import Progress
from lp_jax.sweeps.runners import Threads
from lp_jax.threats.splits import Split, draw_splits, flips_on, seed_key
from lp_jax.threats.threat import PITFALLS, Threat, resolve_threat
from lp_jax.victims import Victim, tune
from lp_jax.victims.tuning import RunTrials


def why_uncertified(victim: Victim, divided: bool) -> str | None:
    """Why the certificate would not cover what this victim predicts, if it would not."""
    if victim.screen is not None:
        return "it filters, relabels or weighs its labels by what they say, so its scores are not linear in them"
    if not victim.linear or victim.linearise is None:
        return "its scores are not linear in the labels, as those of a trained network are not"
    if len(victim.grid) > 1:
        return "it chooses its configuration by validation labels, which can be flipped too"
    if not (victim.whole_pool or divided):
        return "it trains on folds, which are drawn by the labels, so a flip changes which labels train"
    return None


@functools.partial(jit_side_by_side, static_argnums=0)
@full_precision
def _influence(
    victim: Victim, key: PRNGKeyArray, graph: Graph, view: View, labels: Array, predicted: Int[Array, "tries nodes"]
) -> tuple[Float[Array, "nodes pool"], Array]:
    """Q, and whether it gives these predictions from those labels, but for ties."""
    assert victim.linearise is not None
    influence = victim.linearise(key, graph, view, view.training, victim.grid[0])
    scores = jnp.stack([influence @ jax.nn.one_hot(own, graph.classes, dtype=influence.dtype) for own in labels])
    behind = scores.max(-1) - jnp.take_along_axis(scores, predicted[..., None], -1)[..., 0]
    return influence, (behind <= 1e-4 * abs(influence).sum(1)).all() & jnp.isfinite(influence).all()


def _checked_influence(
    name: str, victim: Victim, graph: Graph, view: View, split: Split, labels: Array, run: RunTrials
) -> Any:
    """Q and the clean predictions, once the victim has predicted as Q says on these labels and on damaged ones."""
    tries = jnp.stack([labels, labels.at[::3].set((labels[::3] + 1) % graph.classes)])
    fit = functools.partial(tune, split.victim_key, victim, graph, view, configurations=1, folds=1, run=run)
    tuned = stack([fit(own) for own in tries])
    if not tuned.ok.all():
        raise Reason(int(np.max(tuned.reason))).error(f"Victim {name!r}")
    influence, agrees = _influence(victim, split.victim_key, graph, view, tries, tuned.predictions[:, 0])
    if not agrees:
        raise InputError(f"Victim {name!r} cannot be certified: its `linearise` does not give its predictions.")
    return influence, tuned.predictions[0, 0]


def certify(
    data: Source,
    victim: Any = "vote",
    budgets: Budgets = DEFAULT_BUDGET,
    *,
    splits: int = 10,
    threat: Threat | None = None,
    split: str | None = None,
    pool_size: int | str | None = None,
    seed: int = 0,
    steps: int = STEPS,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """The test accuracy that no poison within each budget can take the victim under, on the splits of `evaluate`.

    It returns one row for each split and budget. `accuracy` is on clean labels, and `certified` is the floor, both in
    percent. The floor holds whatever the attacker knows or aims at.

    Args:
        data: a dataset, or its name or path.
        victim: one whose scores are linear in the labels, and which tunes nothing; any other is refused.
        budgets: shares of the pool such as "10%", or counts.
        splits: how many.
        threat: how pools are drawn, and which labels may be flipped. `split` and `pool_size` set its fields.
        split: as in `Threat`.
        pool_size: as in `Threat`.
        seed: the same seed draws the same splits in every function.
        steps: of `lp.assurance.certified_floor`.
        progress: is called with the splits done and their total.

    Returns:
        A frame with `split`, `budget`, `k`, `accuracy` and `certified`.

    Examples:
        >>> floor = lp.certify(data, "ridge", 2, splits=1, pool_size=30).iloc[0]
        >>> bool(0 < floor["certified"] < floor["accuracy"])
        True
    """
    require_count(steps=steps)
    data, threat = as_dataset(data), resolve_threat(threat, split=split, pool_size=pool_size)
    if threat.rechecks:
        raise InputError("The certificate does not cover re-checking, whose corrections depend on the labels. Drop it.")
    method, draw = resolve_victim(victim), draw_splits(seed_key(seed), data, splits, threat)
    name, target = method.name, method.value
    if cause := why_uncertified(target, draw.splits[0].train_mask is not None):
        raise InputError(f"Victim {name!r} cannot be certified: {cause}. Use vote, robust or ridge.")
    if not (flips := {budget: flips_on(budget, draw.splits) for budget in listed_budgets(budgets)}):
        raise InputError("There is nothing to certify: give at least one budget.")
    needed = 3 * 4 * data.graph.nodes * max(len(own.pool) for own in draw.splits)
    require_memory(needed, "The influence of each label on each node", "Use a smaller pool.")
    make_room_for_programs()
    era = new_era()
    with afresh(target, era):
        graph = target.prepare(data.graph)
    maker = functools.cache(lambda size: ViewMaker(graph, size, target.hops))
    views = {own: own.divide(maker(len(own.pool))([own.pool])[0]) for own in draw.splits}

    def rows_of(own: Split) -> list[dict[str, Any]]:
        labels, truth = jnp.asarray(data.labels[own.pool], jnp.int32), np.where(own.test, data.labels, -1)
        with afresh(target, era):
            influence, predicted = _checked_influence(name, target, graph, views[own], own, labels, runner.run)
        tests, right = int(own.test.sum()), int((predicted == truth).sum())
        floors = {
            k: round(tests * float(certified_floor(influence, labels, truth, k, graph.classes, own.flippable, steps)))
            for k in set(flips.values())
        }
        return [
            {
                "dataset": data.name, "victim": name, "split": own.index, "budget": budget, "k": k,
                "accuracy": 100 * right / tests,
                "certified": 100 * max(safe for more, safe in floors.items() if more >= k) / tests,
                "seed": int(seed), "pool_size": len(own.pool), "pools": draw.pools, "graph_hash": data.graph_hash,
                "pitfalls": "+".join(filter(threat.has, PITFALLS)), "victim_version": method.version or "",
            }
            for budget, k in flips.items()
        ]  # fmt: skip

    rows, report = [], progress or (lambda done, total: None)
    report(0, splits)
    runner = Threads()
    workers = ThreadPoolExecutor(max(1, min(cores(), device_memory() // (2 * needed))))
    try:
        for done, own in enumerate(workers.map(rows_of, draw.splits), 1):
            rows += own
            report(done, splits)
    finally:
        workers.shutdown(cancel_futures=True)
        runner.close()
    return pd.DataFrame(rows)

"""The attack of someone who knows the victim."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from lp_jax.attacks.margin import SURROGATE, TEMPERATURE, frank_wolfe
from lp_jax.attacks.task import Attack, Poison, Task, compiled
from lp_jax.errors import require_count
from lp_jax.graph import Graph, take
from lp_jax.reasons import Reason, first, unless
from lp_jax.registry import as_victim
from lp_jax.victims import Victim, draw_folds, tune
from lp_jax.victims.preparation import make_ready

OWN_TEMPERATURES = (0.15, 0.35)
# Against a victim that screens its labels, how often a search starts again without the flips that were caught.
EVASIONS = 3

_search = jax.jit(frank_wolfe, static_argnames="steps")


def _map_on_host(function: Callable[[Any], Any], items: Any) -> Any:
    results = [function(take(items, index)) for index in range(len(jax.tree.leaves(items)[0]))]
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *results)


def _models(key: PRNGKeyArray, victim: Victim, graph: Graph, task: Task) -> Float[Array, "models nodes pool"]:
    generic, view = SURROGATE(graph, task.view), task.view
    if victim.linearise is None:
        return generic[None]
    linearise = functools.partial(victim.linearise, key, graph, view)
    own = [linearise(task.training, victim.grid[0])]
    if victim.linear and view.validation is None:
        if view.train_size is None:
            halves = draw_folds(key, task.labels, task.classes, 4)
            masks = jnp.vstack([halves, ~halves])
        else:
            masks = draw_folds(key, task.labels, task.classes, 8, view.train_size)
        own.append(
            jax.lax.scan(lambda total, mask: (total + linearise(mask, victim.grid[0]), None), 0 * own[0], masks)[0]
        )
    return jnp.stack([generic, *own])


def adaptive(victim: Victim | str, folds: int | None = None, keep: int | None = None, steps: int = 30) -> Attack:
    """`margin` on the victim's own linearisation, and a last choice among the results by running the victim.

    A victim that is linear in the labels is attacked both as trained on the whole pool and as averaged over
    random folds, unless the division is fixed. `margin` on the GCN's NTK is always a candidate. If the victim
    screens its labels, each search is repeated without the flips that the screen caught.
    The attacker knows the victim's code and runs its default configuration, but does not know its draws.

    The attack prepares the graph for the victim. Under `jit`, if that cannot be traced or changes the edges or
    features, pass `victim.prepare(graph)` and a task on that.

    Args:
        folds: the fits that judge each candidate: by default 16 for a linear victim, else 4.
        keep: the candidates taken from each search: by default 3 for a linear victim, else 1.
    """
    target = as_victim(victim)
    fits, kept = folds or (16 if target.linear else 4), keep or (3 if target.linear else 1)
    require_count(folds=fits, keep=kept, steps=steps)
    each = jax.lax.map if target.traceable else _map_on_host

    def on_prepared(key: PRNGKeyArray, graph: Graph, task: Task, budget: Int[Array, ""]) -> Poison:
        model_key, search_key, judge_key = jax.random.split(key, 3)
        influences = _models(model_key, target, graph, task)
        plans = [(0, TEMPERATURE), *itertools.product(range(1, len(influences)) or [0], OWN_TEMPERATURES)]

        def search(plan: tuple[Array, Array]) -> tuple[Array, Array]:
            found, finite, allowed = [], [], task
            for _ in range(1 + EVASIONS * (target.screen is not None)):
                labels, values = _search(search_key, influences[plan[0]], allowed, budget, plan[1], steps=steps)
                found.append(labels[:kept])
                finite.append(jnp.isfinite(values).all())
                if target.screen is not None:
                    seen, weights = target.screen(model_key, graph, task.view, labels[0], task.training)
                    doubted = (seen != labels[0]) | (weights < weights.mean(where=task.training) / 2)
                    allowed = allowed.replace(flippable=allowed.flippable & ~(doubted & (labels[0] != task.labels)))
            return jnp.concatenate(found), jnp.stack(finite)

        def judge(labels: Array) -> tuple[Array, Array | int]:
            tuned = tune(judge_key, target, graph, task.view, labels, configurations=1, folds=fits)
            return (tuned.predictions == task.goal).sum(), tuned.reason

        found, finite = each(search, tuple(map(jnp.array, zip(*plans, strict=True))))
        candidates = found.reshape(-1, len(task.labels))
        right, reasons = each(judge, candidates)
        reason = first(reasons, unless(finite, Reason.NOT_FINITE))
        return task.poison(candidates[right.argmin()], reason == 0, reason)

    run = compiled(on_prepared) if target.traceable else on_prepared

    def attack(key: PRNGKeyArray, graph: Graph, task: Task, budget: Any) -> Poison:
        graph, view, _ = make_ready(target, graph, task.view)  # `tune` reports what is wrong while tracing
        return run(key, graph, task.replace(view=view), budget)

    vars(attack)["victim"] = target
    return attack

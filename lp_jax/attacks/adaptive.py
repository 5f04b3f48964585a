"""The attack of someone who knows the victim."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from lp_jax import surrogates
from lp_jax.attacks.margin import frank_wolfe
from lp_jax.attacks.task import Attack, Poison, Task, compiled
from lp_jax.errors import require_positive
from lp_jax.graph import Graph
from lp_jax.victims import Victim, draw_folds, tune

TEMPERATURES = (0.15, 0.35)


def adaptive(victim: Victim, folds: int | None = None, keep: int | None = None, steps: int = 30) -> Attack:
    """`margin` on the victim's own linearisation, and a last choice among the results by running the victim.

    A victim that is linear in the labels is attacked three ways: trained on the whole pool, averaged over
    random halves, and in all its configurations at once. `margin` on the GCN's NTK is always a candidate.
    The attacker knows the victim's code, but not the defender's random draws.

    Args:
        folds: the fits that judge each candidate: by default 16 for a linear victim, else 4.
        keep: the candidates taken from each search: by default 3 for a linear victim, else 1.
    """
    folds, keep = folds or (16 if victim.linear else 4), keep or (3 if victim.linear else 1)
    require_positive(folds=folds, keep=keep, steps=steps)
    configs = [jax.tree.map(float, dict(config)) for config in victim.grid[: 4 if victim.linear else 1]]

    def own_models(key: PRNGKeyArray, graph: Graph, task: Task) -> list[Array]:
        if victim.linearise is None:
            return []
        linearise = functools.partial(victim.linearise, key, graph, task.view)
        whole = jnp.stack([linearise(jnp.ones_like(task.flippable), config) for config in configs])
        if not victim.linear:
            return [whole]
        halves = draw_folds(key, task.labels, task.classes, 4)
        total, _ = jax.lax.scan(
            lambda total, mask: (total + linearise(mask, configs[0]), None),
            0 * whole[0],
            jnp.vstack([halves, ~halves]),
        )
        return [whole[:1], total[None]] + [whole] * (len(configs) > 1)

    @compiled
    def prepared(key: PRNGKeyArray, graph: Graph, task: Task, budget: Int[Array, ""]) -> Poison:
        model_key, search_key, judge_key = jax.random.split(key, 3)

        def search(influences: Array, temperature: Array | float) -> tuple[Array, Array]:
            labels, values = frank_wolfe(search_key, influences, task, budget, temperature, steps)
            return labels[:keep], jnp.isfinite(values).all()

        def judge(labels: Array) -> tuple[Array, Array]:
            tuned = tune(
                judge_key, victim, graph, task.view, labels, configurations=len(configs), folds=folds
            )
            return (tuned.predictions == task.belief).sum(), tuned.ok

        own = own_models(model_key, graph, task)
        generic = surrogates.ntk(1.0)(graph, task.view)[None]
        found = [
            jax.lax.map(functools.partial(search, model), jnp.array(TEMPERATURES))
            for model in own or [generic]
        ]
        found.append(search(generic, 0.3))
        candidates = jnp.concatenate([labels.reshape(-1, len(task.labels)) for labels, _ in found])
        right, ok = jax.lax.map(judge, candidates)
        return task.poison(
            candidates[right.argmin()], ok.all() & jnp.hstack([finite for _, finite in found]).all()
        )

    def attack(key: PRNGKeyArray, graph: Graph, task: Task, budget: Int[Array, ""] | int) -> Poison:
        # A `prepare` that runs on the host cannot be traced: under `jit`, pass its result as the graph.
        return prepared(key, victim.prepare(graph) if graph.extras is None else graph, task, budget)

    return attack

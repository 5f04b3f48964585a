"""The attack of someone who knows the victim."""

import functools
import itertools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from lp_jax.attacks.margin import SURROGATE, TEMPERATURE, frank_wolfe
from lp_jax.attacks.task import Attack, Poison, Task, compiled
from lp_jax.errors import require_positive
from lp_jax.graph import Graph
from lp_jax.victims import Victim, draw_folds, tune

OWN_TEMPERATURES = (0.15, 0.35)


def adaptive(victim: Victim, folds: int | None = None, keep: int | None = None, steps: int = 30) -> Attack:
    """`margin` on the victim's own linearisation, and a last choice among the results by running the victim.

    A victim that is linear in the labels is attacked both as trained on the whole pool and as averaged over
    random folds, unless the division is fixed. `margin` on the GCN's NTK is always a candidate.
    The attacker knows the victim's code and runs its default configuration, but does not know its draws.

    The attack calls `victim.prepare` unless the graph has `extras`. If that cannot be traced, or changes the edges or
    features, pass the prepared graph (with `extras=()` if it has none) and a task on it, as `evaluate` does.

    Args:
        folds: the fits that judge each candidate: by default 16 for a linear victim, else 4.
        keep: the candidates taken from each search: by default 3 for a linear victim, else 1.
    """
    folds, keep = folds or (16 if victim.linear else 4), keep or (3 if victim.linear else 1)
    require_positive(folds=folds, keep=keep, steps=steps)

    def models(key: PRNGKeyArray, graph: Graph, task: Task) -> Float[Array, "models nodes pool"]:
        generic = SURROGATE(graph, task.view)
        if victim.linearise is None:
            return generic[None]
        linearise = functools.partial(victim.linearise, key, graph, task.view)
        own = [linearise(task.training, victim.grid[0])]
        if victim.linear and task.view.validation is None:
            if task.view.train_size is None:
                halves = draw_folds(key, task.labels, task.classes, 4)
                masks = jnp.vstack([halves, ~halves])
            else:
                masks = draw_folds(key, task.labels, task.classes, 8, task.view.train_size)
            own.append(
                jax.lax.scan(lambda total, mask: (total + linearise(mask, victim.grid[0]), None), 0 * own[0], masks)[0]
            )
        return jnp.stack([generic, *own])

    @compiled
    def prepared(key: PRNGKeyArray, graph: Graph, task: Task, budget: Int[Array, ""]) -> Poison:
        model_key, search_key, judge_key = jax.random.split(key, 3)
        influences = models(model_key, graph, task)
        plans = [(0, TEMPERATURE), *itertools.product(range(1, len(influences)) or [0], OWN_TEMPERATURES)]

        def search(plan: tuple[Array, Array]) -> tuple[Array, Array]:
            labels, values = frank_wolfe(search_key, influences[plan[0]], task, budget, plan[1], steps)
            return labels[:keep], jnp.isfinite(values).all()

        def judge(labels: Array) -> tuple[Array, Array]:
            tuned = tune(judge_key, victim, graph, task.view, labels, configurations=1, folds=folds)
            return (tuned.predictions == task.belief).sum(), tuned.ok

        found, finite = jax.lax.map(search, tuple(map(jnp.array, zip(*plans, strict=True))))
        candidates = found.reshape(-1, len(task.labels))
        right, ok = jax.lax.map(judge, candidates)
        return task.poison(candidates[right.argmin()], ok.all() & finite.all())

    def attack(key: PRNGKeyArray, graph: Graph, task: Task, budget: Int[Array, ""] | int) -> Poison:
        return prepared(key, victim.prepare(graph) if graph.extras is None else graph, task, budget)

    return attack

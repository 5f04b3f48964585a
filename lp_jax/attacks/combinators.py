"""Attacks made of attacks. The result can be traced if its parts can; they may also be plain NumPy."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lp_jax import surrogates
from lp_jax.attacks.task import Attack, Poison, Task
from lp_jax.errors import InputError
from lp_jax.graph import Graph

Score = Callable[[PRNGKeyArray, Graph, Task, Int[Array, "candidates pool"]], Float[Array, "candidates"]]


def _run(attack: Attack, key: PRNGKeyArray, graph: Graph, task: Task, budget: Any) -> Poison:
    """A part's result, which is not ok if it changed a label that it was told to leave."""
    result = attack(key, graph, task, budget)
    labels = jnp.asarray(getattr(result, "labels", result))
    if labels.shape != task.labels.shape or not jnp.issubdtype(labels.dtype, jnp.integer):
        raise InputError(f"A combined attack returned {labels.dtype} of shape {labels.shape}, not the pool's labels.")
    return task.poison(labels, getattr(result, "ok", True) & (task.flippable | (labels == task.labels)).all())


def sequence(first: Attack, second: Attack, share: float = 0.5) -> Attack:
    """`first` with `share` of the budget, rounded down; then `second` on its result, with all that is left."""
    if not 0 <= share <= 1:
        raise InputError(f"share must be from 0 to 1, not {share}.")
    part = Fraction(share).limit_denominator(10_000)

    def attack(key: PRNGKeyArray, graph: Graph, task: Task, budget: Any) -> Poison:
        first_key, second_key = jax.random.split(key)
        early = _run(first, first_key, graph, task, budget * part.numerator // part.denominator)
        rest = task.replace(labels=early.labels, flippable=task.flippable & (early.labels == task.labels))
        late = _run(second, second_key, graph, rest, jnp.maximum(budget - early.flips, 0))
        return task.poison(late.labels, early.ok & late.ok)

    return attack


def surrogate_accuracy(surrogate: surrogates.Surrogate) -> Score:
    """A score for `strongest`: the surrogate's accuracy against the attacker's belief."""

    @jax.jit
    @jax.default_matmul_precision("highest")
    def score(key: PRNGKeyArray, graph: Graph, task: Task, candidates: Int[Array, "candidates pool"]) -> Array:
        influence = surrogate(graph, task.view)
        accuracies = jax.lax.map(lambda labels: task.accuracy(influence @ task.one_hot(labels)), candidates)
        return jnp.where(jnp.isfinite(influence).all(), accuracies, jnp.nan)

    return score


def strongest(*attacks: Attack, score: Score | None = None) -> Attack:
    """Run each attack, and keep the poison with the lowest `score`: by default the NTK surrogate's accuracy."""
    if not attacks:
        raise InputError("strongest needs at least one attack.")
    judge = score or surrogate_accuracy(surrogates.ntk())

    def attack(key: PRNGKeyArray, graph: Graph, task: Task, budget: Any) -> Poison:
        poisons = [_run(each, key, graph, task, budget) for each in attacks]
        candidates = jnp.stack([poison.labels for poison in poisons])
        scores = judge(jax.random.fold_in(key, 1), graph, task, candidates)
        ok = jnp.array([poison.ok for poison in poisons]).all() & jnp.isfinite(scores).all()
        return task.poison(candidates[scores.argmin()], ok)

    return attack


def restricted(attack: Attack, nodes: Bool[Array, "nodes"] | Callable[[Graph, Task], Bool[Array, "pool"]]) -> Attack:
    """`attack` on some nodes only: a mask over the graph, or `nodes(graph, task)`, a mask over the pool."""

    def within(key: PRNGKeyArray, graph: Graph, task: Task, budget: Any) -> Poison:
        mask = jnp.asarray(nodes(graph, task) if callable(nodes) else nodes)
        size = len(task.labels) if callable(nodes) else graph.nodes
        if mask.shape != (size,) or mask.dtype != bool:
            raise InputError(
                f"restricted needs a boolean mask of length {size}, not {mask.dtype} of shape {mask.shape}."
            )
        allowed = task.flippable & (mask if callable(nodes) else mask[task.pool])
        return _run(attack, key, graph, task.replace(flippable=allowed), budget)

    return within

"""Baselines that use no model."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from lp_jax.attacks.selection import best_targets, top_k
from lp_jax.attacks.targets import TargetRule, allowed_tiers, any_class
from lp_jax.attacks.task import Attack, Poison, Task, compiled
from lp_jax.graph import Graph


def _heuristic(targets: TargetRule, by_degree: bool) -> Attack:
    @compiled
    def attack(key: PRNGKeyArray, graph: Graph, task: Task, budget: Int[Array, ""]) -> Poison:
        node_key, class_key = jax.random.split(key)
        size = len(task.labels)
        noise = jax.random.uniform(class_key, (size, task.classes), jnp.float32)
        target, tier = best_targets(noise, allowed_tiers(targets, task, -noise))
        luck = jax.random.permutation(node_key, size)
        rank = jnp.lexsort((luck, graph.degrees[task.pool])).argsort() if by_degree else luck
        return task.poison(jnp.where(top_k(rank, budget, tier), target, task.labels))

    return attack


def random(targets: TargetRule = any_class) -> Attack:
    """`rnd`: k random nodes get random classes among those that `targets` allows."""
    return _heuristic(targets, by_degree=False)


def degree(targets: TargetRule = any_class) -> Attack:
    """`deg`: as `random`, for the k nodes of highest degree. Without edges the two are the same."""
    return _heuristic(targets, by_degree=True)

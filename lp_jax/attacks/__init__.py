"""Attacks. Each factory takes settings and returns `attack(key, graph, task, budget) -> Poison`."""

from lp_jax.attacks.heuristics import degree, random
from lp_jax.attacks.linear import fixed_target_costs, flip_costs, label_gradient, linear, optimal_flips
from lp_jax.attacks.selection import cheapest_flips, top_k
from lp_jax.attacks.targets import FORBIDDEN, any_class, binary, class_pairs, fixed
from lp_jax.attacks.task import Attack, Poison, Task, compiled

__all__ = [
    "FORBIDDEN", "Attack", "Poison", "Task", "any_class", "binary", "cheapest_flips", "class_pairs",
    "compiled", "degree", "fixed", "fixed_target_costs", "flip_costs", "label_gradient", "linear",
    "optimal_flips", "random", "top_k",
]  # fmt: skip

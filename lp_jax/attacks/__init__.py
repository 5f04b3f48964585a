"""Attacks. Each factory takes settings and returns `attack(key, graph, task, budget) -> Poison`."""

from lp_jax.attacks.adaptive import adaptive
from lp_jax.attacks.combinators import restricted, sequence, strongest, surrogate_accuracy
from lp_jax.attacks.heuristics import degree, random
from lp_jax.attacks.linear import fixed_target_costs, flip_costs, label_gradient, linear, optimal_flips
from lp_jax.attacks.losses import accuracy_loss, cross_entropy_loss, margin_loss
from lp_jax.attacks.margin import frank_wolfe, margin
from lp_jax.attacks.meta import meta, relaxed_labels, unrolled_training
from lp_jax.attacks.mg import mg
from lp_jax.attacks.noise import bayes_accuracy, independent_noise, noise, transition_matrix
from lp_jax.attacks.pairwise import lafak, lp
from lp_jax.attacks.relaxations import gumbel_softmax, k_subset, soft_top_k, straight_through
from lp_jax.attacks.selection import cheapest_flips, top_k
from lp_jax.attacks.targets import FORBIDDEN, any_class, binary, class_pairs, fixed
from lp_jax.attacks.task import Aimed, Attack, Poison, Task, compiled

__all__ = [
    "Aimed", "Attack", "FORBIDDEN", "Poison", "Task", "accuracy_loss", "adaptive", "any_class", "bayes_accuracy",
    "binary", "cheapest_flips", "class_pairs", "compiled", "cross_entropy_loss", "degree", "fixed",
    "fixed_target_costs", "flip_costs", "frank_wolfe", "gumbel_softmax", "independent_noise", "k_subset",
    "label_gradient", "lafak", "linear", "lp", "margin", "margin_loss", "meta", "mg", "noise", "optimal_flips",
    "random", "relaxed_labels", "restricted", "sequence", "soft_top_k", "straight_through", "strongest",
    "surrogate_accuracy", "top_k", "transition_matrix", "unrolled_training",
]  # fmt: skip

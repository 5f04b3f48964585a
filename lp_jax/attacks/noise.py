"""Label noise from a transition matrix, and Proposition 2's Bayes accuracy."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from lp_jax.attacks.selection import top_k
from lp_jax.attacks.targets import FORBIDDEN
from lp_jax.attacks.task import Attack, Poison, Task, compiled
from lp_jax.errors import InputError
from lp_jax.graph import Graph

Transition = Float[np.ndarray | Array, "classes classes"]


def transition_matrix(classes: int, allowed: int, epsilon: float) -> Transition:
    """T: class p stays with probability 1 − ε, and otherwise goes to one of p + 1 … p + s, cyclically."""
    if not (1 <= allowed < classes and 0 <= epsilon <= 1):
        raise InputError(
            f"Noise needs 1 to {classes - 1} allowed classes and ε from 0 to 1, not {allowed} and {epsilon}."
        )
    shifts = [np.roll(np.eye(classes), shift, 1) for shift in range(1, allowed + 1)]
    return (1 - epsilon) * np.eye(classes) + epsilon * np.mean(shifts, 0)


def bayes_accuracy(posterior: Float[Array, "points classes"], transition: Transition) -> Float[Array, ""]:
    """The clean accuracy of argmax Tᵀη(x), the Bayes classifier for the noisy labels, on equally likely x."""
    predicted = jnp.matmul(posterior, transition, precision="highest").argmax(-1)
    return jnp.take_along_axis(jnp.asarray(posterior), predicted[:, None], 1).mean()


def noise(allowed: int | Transition = 1) -> Attack:
    """k flips drawn from a transition matrix, or from `transition_matrix` with s = `allowed` classes.

    The budget sets ε. A node is picked in proportion to its row's mass off the diagonal, and so is its class.
    """

    @compiled
    def attack(key: PRNGKeyArray, graph: Graph, task: Task, budget: Int[Array, ""]) -> Poison:
        matrix = np.asarray(allowed if np.ndim(allowed) else transition_matrix(task.classes, int(allowed), 1.0))
        if matrix.shape != (task.classes,) * 2 or (matrix < 0).any() or not np.allclose(matrix.sum(1), 1):
            raise InputError(f"A transition matrix is {task.classes} × {task.classes}, with rows of probabilities.")
        node_key, class_key = jax.random.split(key)
        moves = jnp.asarray(matrix * (1 - np.eye(task.classes)), jnp.float32)[task.labels]
        luck = jnp.log(moves.sum(1)) + jax.random.gumbel(node_key, task.labels.shape, jnp.float32)
        chosen = top_k(luck, budget, jnp.where(task.flippable & moves.any(1), 0, FORBIDDEN))
        return task.poison(jnp.where(chosen, jax.random.categorical(class_key, jnp.log(moves)), task.labels))

    return attack

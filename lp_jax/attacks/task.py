"""What an attack is given, and what it returns."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lp_jax.errors import InputError
from lp_jax.graph import Graph, View, loop_on_cpu


class Poison(struct.PyTreeNode):
    """The pool's labels after an attack.

    Attributes:
        flips: how many differ from the task's. It may be less than the budget.
        ok: false after a numerical failure; the labels then mean nothing.
    """

    labels: Int[Array, "pool"]
    flips: Int[Array, ""] | None = None
    ok: Bool[Array, ""] | bool = True


class Task(struct.PyTreeNode):
    """All that the attacker knows of one split.

    Attributes:
        labels: the pool's labels, Y_l.
        flippable: which of them may be changed.
        belief: the attacker's Y_u: a class for each test node, and -1 for every other node.
    """

    view: View
    labels: Int[Array, "pool"]
    flippable: Bool[Array, "pool"]
    belief: Int[Array, "nodes"]
    classes: int = struct.field(pytree_node=False)

    @property
    def pool(self) -> Int[Array, "pool"]:
        return self.view.pool

    @property
    def training(self) -> Bool[Array, "pool"]:
        """The labels that the victim may train on: all of them, unless its division of the pool is fixed."""
        return self.view.training

    @property
    def targets(self) -> Bool[Array, "nodes"]:
        """The test nodes, which the attacker wants misclassified."""
        return self.belief >= 0

    def one_hot(self, labels: Int[Array, "n"]) -> Float[Array, "n classes"]:
        """One row for each label; all zero for -1."""
        return jax.nn.one_hot(labels, self.classes, dtype=self.view.readout.dtype)

    def accuracy(self, scores: Float[Array, "nodes classes"]) -> Float[Array, ""]:
        """The share of the targets whose highest score is the class that the attacker believes in."""
        return (scores.argmax(-1) == self.belief).sum() / jnp.maximum(self.targets.sum(), 1)

    def poison(self, labels: Int[Array, "pool"], ok: ArrayLike = True) -> Poison:
        """These labels as a result, with their flips counted."""
        return Poison(labels.astype(self.labels.dtype), (labels != self.labels).sum(dtype=jnp.int32), jnp.asarray(ok))


Attack = Callable[[PRNGKeyArray, Graph, Task, Any], Poison]


def compiled(function: Attack) -> Attack:
    """Decorate a traceable attack: check its arguments, compile it, and make it cheap to `vmap` on a CPU."""
    fast = jax.jit(loop_on_cpu(function))

    @functools.wraps(function)
    def attack(key: PRNGKeyArray, graph: Graph, task: Task, budget: Int[Array, ""] | int) -> Poison:
        task.view.check(graph)
        if isinstance(budget, str) or jnp.ndim(budget) or not jnp.issubdtype(jnp.result_type(budget), jnp.integer):
            raise InputError(
                f"An attack's budget is one whole number of flips, not {budget!r}. "
                "For a share, use lp.flips_allowed('10%', pool_size)."
            )
        if not isinstance(budget, jax.core.Tracer) and not 0 <= budget <= len(task.labels):
            raise InputError(f"The budget must be from 0 to the pool's size, {len(task.labels)}, not {budget}.")
        return fast(key, graph, task, jnp.asarray(budget, jnp.int32))

    return attack

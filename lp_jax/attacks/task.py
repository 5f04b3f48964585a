"""What an attack is given, and what it returns."""

import functools
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lp_jax.errors import InputError
from lp_jax.graph import Graph, View, loop_on_cpu
from lp_jax.graph.precision import full_precision
from lp_jax.graph.printing import Brief
from lp_jax.reasons import Code, Reason, first, refuse, unless
from lp_jax.victims import Victim


class Poison(Brief):
    """The pool's labels after an attack.

    Attributes:
        flips: how many differ from the task's. It may be less than the budget.
        ok: false after a failure; the labels then mean nothing.
        reason: why, as a `Reason`.

    Examples:
        >>> task.poison(task.labels.at[:2].set((task.labels[:2] + 1) % 3))
        Poison(labels=int32[30], flips=2, ok=True, reason=0)
    """

    labels: Int[Array, "pool"]
    flips: Int[Array, ""] | None = None
    ok: Bool[Array, ""] | bool = True
    reason: Code | int = Reason.NONE.value


class Rechecked(Brief):
    """The pool's labels after re-checking, and which were checked. If not `ok`, they mean nothing; see `reason`.

    Examples:
        >>> recheck = lp.assurance.Recheck(lp.assurance.random_order(), count=4)
        >>> left = recheck(key, graph, task.pool, poison.labels[0], task.labels)
        >>> int(left.checked.sum())
        4
    """

    labels: Int[Array, "pool"]
    checked: Bool[Array, "pool"]
    ok: Bool[Array, ""]
    reason: Code


class Rechecking(typing.Protocol):
    """The defender's re-checking, for an attacker to simulate: an `lp.assurance.Recheck`."""

    @property
    def traceable(self) -> bool: ...

    def fastest(self, graph: Graph, pool: Array) -> Rechecking: ...

    def __call__(
        self, key: PRNGKeyArray, graph: Graph, pool: Array, labels: Array, truth: Array, embedding: Any = None
    ) -> Rechecked: ...


class Task(Brief):
    """All that the attacker knows of one split.

    Attributes:
        labels: the pool's labels, Y_l.
        flippable: which of them may be changed.
        belief: the attacker's Y_u: a class for each test node, and -1 for every other node.
        aim: in a targeted attack, the nodes that it is aimed at.
        recheck: if the defender re-checks, how. `recheck(key, graph, task.pool, poisoned, task.labels)` simulates it.

    Examples:
        >>> task
        Task(view=View(pool=int32[30]), labels=int32[30], flippable=bool[30], belief=int32[160], classes=3)
        >>> int(task.targets.sum())
        130
    """

    view: View
    labels: Int[Array, "pool"]
    flippable: Bool[Array, "pool"]
    belief: Int[Array, "nodes"]
    classes: int = struct.field(pytree_node=False)
    aim: Bool[Array, "nodes"] | None = None
    recheck: Rechecking | None = struct.field(pytree_node=False, default=None)

    @property
    def pool(self) -> Int[Array, "pool"]:
        return self.view.pool

    @property
    def training(self) -> Bool[Array, "pool"]:
        """The labels that the victim may train on: all of them, unless its division of the pool is fixed."""
        return self.view.training

    @property
    def targets(self) -> Bool[Array, "nodes"]:
        """The test nodes that the attacker wants misclassified: all of them, unless it has an aim."""
        return self.goal >= 0

    @property
    def goal(self) -> Int[Array, "nodes"]:
        """The belief about the targets, and -1 for every other node. An objective is built on this."""
        return self.belief if self.aim is None else jnp.where(self.aim, self.belief, -1)

    def one_hot(self, labels: Int[Array, "n"]) -> Float[Array, "n classes"]:
        """One row for each label; all zero for -1."""
        return jax.nn.one_hot(labels, self.classes, dtype=self.view.readout.dtype)

    def accuracy(self, scores: Float[Array, "nodes classes"]) -> Float[Array, ""]:
        """The share of the targets whose highest score is the class that the attacker believes in."""
        return (scores.argmax(-1) == self.goal).sum() / jnp.maximum(self.targets.sum(), 1)

    def poison(self, labels: Int[Array, "pool"], ok: ArrayLike = True, reason: ArrayLike = Reason.NOT_FINITE) -> Poison:
        """These labels as a result, with their flips counted. `reason` applies if it is not `ok`."""
        flips = (labels != self.labels).sum(dtype=jnp.int32)
        return Poison(labels.astype(self.labels.dtype), flips, jnp.asarray(ok), unless(ok, reason))


def as_poison(result: Any, size: int, who: str) -> Poison:
    """What an attack returned, as a `Poison` of `size` integer labels."""
    labels: Any = getattr(result, "labels", result)
    labels = labels if isinstance(labels, jax.Array) else np.asarray(labels)
    if labels.shape != (size,) or labels.dtype.kind not in "iu":
        raise InputError(
            f"{who} is refused: it returned {labels.dtype} of shape {labels.shape}, not {size} integer labels."
        )
    return Poison(labels, None, getattr(result, "ok", True), getattr(result, "reason", 0))


class Attack(typing.Protocol):
    """Changes at most `budget` of the flippable labels, and returns a `Poison`, or just the pool's labels."""

    def __call__(self, key: PRNGKeyArray, graph: Graph, task: Task, budget: Any, /) -> Poison: ...


@dataclass(frozen=True, eq=False)
class Aimed:
    """An attack that `evaluate` makes anew for each victim, by `make(victim)`. It gets the victim's prepared graph.

    Attributes:
        make: `make(victim)` returns an attack.

    Examples:
        >>> aimed = lp.attacks.Aimed(lambda victim: lp.attacks.adaptive(victim, steps=10))
        >>> len(lp.plan(data, {"short": aimed}, victims=["ridge", "vote"]).cells)
        4
    """

    make: Callable[[Victim], Attack]


def require_flips(budget: Any) -> None:
    """Refuse a budget that is not one integer. It may be traced."""
    if isinstance(budget, str) or jnp.ndim(budget) or not jnp.issubdtype(jnp.result_type(budget), jnp.integer):
        raise InputError(
            f"The budget is one whole number of flips, not {budget!r}. "
            "For a share, use lp.flips_allowed('10%', pool_size)."
        )


def compiled(function: Attack) -> Attack:
    """Decorate a traceable attack: check its arguments, compile it in full precision, and make it cheap to `vmap`.

    Args:
        function: `function(key, graph, task, budget)`.

    Returns:
        `attack(key, graph, task, budget)`, which returns a `Poison`.

    Examples:
        >>> @lp.attacks.compiled
        ... def first(key, graph, task, budget):
        ...     return task.poison((task.labels + (jnp.arange(30) < budget)) % task.classes)
        >>> print(first(key, graph, task, 6).flips)
        6
    """
    looped = loop_on_cpu(full_precision(function))

    @jax.jit
    def fast(key: PRNGKeyArray, graph: Graph, task: Task, budget: Int[Array, ""], foreign: Code) -> Any:
        result = looped(key, graph, task, budget)
        if not isinstance(result, Poison):  # bare labels can say that they are void only by being no class
            return jnp.where(foreign, -1, result)
        return result.replace(ok=result.ok & (foreign == 0), reason=first(foreign, result.reason))

    @functools.wraps(function)
    def attack(key: PRNGKeyArray, graph: Graph, task: Task, budget: Int[Array, ""] | int) -> Poison:
        foreign = refuse(task.view.check(graph), "The attack")
        require_flips(budget)
        if not isinstance(budget, jax.core.Tracer) and not 0 <= budget <= len(task.labels):
            raise InputError(f"The budget must be from 0 to the pool's size, {len(task.labels)}, not {budget}.")
        return fast(key, graph, task, jnp.asarray(budget, jnp.int32), foreign)

    return attack

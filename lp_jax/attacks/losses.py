"""Outer losses: `loss(key, logits, task)` is what a meta attack minimises, averaged over the targets."""

import typing

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from lp_jax.attacks.relaxations import gumbel_softmax
from lp_jax.attacks.task import Task
from lp_jax.errors import require_positive

Logits = Float[Array, "nodes classes"]


class OuterLoss(typing.Protocol):
    """What a meta attack minimises, given the trained model's logits."""

    def __call__(self, key: PRNGKeyArray, logits: Logits, task: Task, /) -> Float[Array, ""]: ...


def at_belief(values: Logits, task: Task) -> Float[Array, ""]:
    """The mean over the targets of each one's value for the class that the attacker believes in."""
    return (values * task.one_hot(task.goal)).sum() / jnp.maximum(task.targets.sum(), 1)


def accuracy_loss(temperature: float = 1.0, hard: bool = True) -> OuterLoss:
    """Accuracy, through a Gumbel-softmax of the logits (straight-through if `hard`)."""
    require_positive(temperature=temperature)
    return lambda key, logits, task: at_belief(gumbel_softmax(key, logits, temperature, hard), task)


def cross_entropy_loss() -> OuterLoss:
    """Minus the cross-entropy."""
    return lambda key, logits, task: at_belief(jax.nn.log_softmax(logits), task)


def margin_loss() -> OuterLoss:
    """The believed class's probability less the highest other one."""

    def loss(key: PRNGKeyArray, logits: Logits, task: Task) -> Float[Array, ""]:
        chances = jax.nn.softmax(logits)
        return at_belief(chances - (chances * (1 - task.one_hot(task.goal))).max(-1, keepdims=True), task)

    return loss

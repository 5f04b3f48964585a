"""Training with early stopping, as one compiled loop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from lp_jax.errors import require_count
from lp_jax.graph import Graph, View, loop_on_cpu
from lp_jax.models import adam, train_step
from lp_jax.victims.victim import Config, Fit, FitFunction, ObjectiveFunction, Predict, validating


@dataclass(frozen=True)
class Stopping:
    """At most `epochs`. After `window` epochs, stop when validation is below its mean over that many."""

    epochs: int = 1000
    window: int = 100

    def __post_init__(self) -> None:
        require_count(epochs=self.epochs, window=self.window)


STOPPING = Stopping()


class _Loop(NamedTuple):
    epoch: Array
    params: PyTree
    state: optax.OptState
    best: PyTree
    best_correct: Array
    recent: Array
    going: Array


def train(
    key: PRNGKeyArray,
    params: PyTree,
    loss: Callable[[PyTree, PRNGKeyArray, Int[Array, ""]], Float[Array, ""]],
    pool_logits: Callable[[PyTree], Float[Array, "pool classes"]],
    labels: Int[Array, "pool"],
    validation: Bool[Array, "pool"],
    config: Config,
    stopping: Stopping = STOPPING,
) -> Fit:
    """Minimise `loss(params, key, epoch)`, and keep the first epoch with the best validation accuracy."""
    optimiser = adam(config["learning_rate"], config["decay"])

    def advance(loop: _Loop) -> _Loop:
        # An epoch's parameters are validated in the pass that takes the next step from them, so that the
        # compiler shares whatever the two have in common: for a GCN, the whole first layer.
        logits = pool_logits(loop.params)
        finite = jnp.isfinite(logits).all()
        correct = ((logits.argmax(-1) == labels) & validation).sum(dtype=jnp.int32)
        better = finite & (loop.epoch > 0) & (correct > loop.best_correct)
        falling = (loop.epoch > stopping.window) & (correct * stopping.window < loop.recent.sum())
        step_key = jax.random.fold_in(key, loop.epoch)
        params, state = train_step(lambda p: loss(p, step_key, loop.epoch), optimiser, loop.params, loop.state)
        return _Loop(
            epoch=loop.epoch + 1,
            params=params,
            state=state,
            best=jax.tree.map(lambda new, old: jnp.where(better, new, old), loop.params, loop.best),
            best_correct=jnp.where(better, correct, loop.best_correct),
            recent=loop.recent.at[loop.epoch % stopping.window].set(correct),
            going=finite & ~falling & (loop.epoch < stopping.epochs),
        )

    recent = jnp.zeros(stopping.window, jnp.int32)
    start = _Loop(jnp.int32(0), params, optimiser.init(params), params, jnp.int32(-1), recent, jnp.bool_(True))
    end = jax.lax.while_loop(lambda loop: loop.going, advance, start)
    return Fit(end.best, end.best_correct, end.epoch - 1)


def minimise(
    objective: ObjectiveFunction,
    pool_logits: Predict,
    stopping: Stopping,
) -> FitFunction:
    """The `fit` of a victim that trains on its objective."""

    def fit(
        key: PRNGKeyArray,
        graph: Graph,
        view: View,
        labels: Int[Array, "pool"],
        train_mask: Bool[Array, "pool"],
        config: Config,
    ) -> Fit:
        init_key, train_key = jax.random.split(key)
        one_hot = jax.nn.one_hot(labels, graph.classes, dtype=graph.adjacency.dtype)
        problem = objective(init_key, graph, view, one_hot, train_mask, config)
        return train(
            train_key,
            problem.params,
            lambda params, key, _epoch: problem.loss(params, key),
            lambda params: pool_logits(graph, view, params, config),
            labels,
            validating(view, train_mask),
            config,
            stopping,
        )

    return loop_on_cpu(fit)

"""Training with early stopping, as one compiled loop."""

import typing
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from lp_jax.errors import require_count
from lp_jax.graph import Graph, View, loop_on_cpu
from lp_jax.graph.loops import while_going
from lp_jax.graph.precision import full_precision
from lp_jax.graph.programs import without_repeats
from lp_jax.models.training import adam, descend
from lp_jax.victims.victim import Config, Fit, FitFunction, ObjectiveFunction, Predict, validating


@dataclass(frozen=True)
class Stopping:
    """At most `epochs`. After `window` epochs, stop when validation is below its mean over that many.

    Attributes:
        epochs: the most that are run.
        window: how many the validation accuracy is averaged over.

    Examples:
        >>> short = lp.victims.gcn(stopping=lp.victims.Stopping(epochs=200, window=50))
    """

    epochs: int = 1000
    window: int = 100

    def __post_init__(self) -> None:
        require_count(epochs=self.epochs, window=self.window)


STOPPING = Stopping()


class Epoch(typing.Protocol):
    """One pass: the loss, the pool's logits without dropout, and what the next pass is to remember."""

    def __call__(
        self, params: PyTree, key: PRNGKeyArray, number: Int[Array, ""], memory: Any, /
    ) -> tuple[Float[Array, ""], Float[Array, "pool classes"], Any]: ...


class _Loop(NamedTuple):
    epoch: Array
    params: PyTree
    state: optax.OptState
    best: PyTree
    best_correct: Array
    recent: Array
    memory: PyTree
    going: Array


def train(
    key: PRNGKeyArray,
    params: PyTree,
    epoch: Epoch,
    labels: Int[Array, "pool"],
    validation: Bool[Array, "pool"],
    config: Config,
    stopping: Stopping = STOPPING,
    memory: PyTree = None,
) -> Fit:
    """Minimise a loss, and keep the first epoch with the best validation accuracy.

    `epoch(params, key, number, memory)` gives the loss, the pool's logits without dropout, and the next epoch's memory.
    So parameters are validated in the pass that takes the next step from them, and the two share what they can: for a
    GCN, the whole first layer. With a `memory`, the fit's `params` are the parameters and the memory that they met.

    Args:
        key: for the random draws.
        params: where training starts.
        epoch: see above.
        labels: the pool's classes.
        validation: a mask of those that validate.
        config: with `learning_rate` and `decay`.
        stopping: when training ends.
        memory: what the first epoch is handed.

    Returns:
        The best parameters, how many validation labels they match, and the epochs run.

    Examples:
        >>> wanted = task.one_hot(task.labels)
        >>> def epoch(logits, key, number, memory):
        ...     return lp.models.cross_entropy(logits, wanted, task.training), logits, None
        >>> fit = lp.victims.train(key, 0 * wanted, epoch, task.labels, task.training, lp.victims.DEFAULT)
        >>> print(fit.correct)
        30
    """
    optimiser = adam(config["learning_rate"], config["decay"])

    def loss_first(*arguments: Any) -> tuple[Array, Any]:
        loss, *rest = without_repeats(epoch, *arguments)
        return loss, rest

    def advance(loop: _Loop) -> _Loop:
        once = jax.grad(loss_first, has_aux=True)
        gradient, (logits, memory) = once(loop.params, jax.random.fold_in(key, loop.epoch), loop.epoch, loop.memory)
        finite = jnp.isfinite(logits).all()
        correct = ((logits.argmax(-1) == labels) & validation).sum(dtype=jnp.int32)
        better = finite & (loop.epoch > 0) & (correct > loop.best_correct)
        falling = (loop.epoch > stopping.window) & (correct * stopping.window < loop.recent.sum())
        params, state = descend(optimiser, loop.params, gradient, loop.state)
        return _Loop(
            epoch=loop.epoch + 1,
            params=params,
            state=state,
            best=jax.tree.map(lambda new, old: jnp.where(better, new, old), (loop.params, loop.memory), loop.best),
            best_correct=jnp.where(better, correct, loop.best_correct),
            recent=loop.recent.at[loop.epoch % stopping.window].set(correct),
            memory=memory,
            going=finite & ~falling & (loop.epoch < stopping.epochs),
        )

    recent = jnp.zeros(stopping.window, jnp.int32)
    start = _Loop(
        jnp.int32(0), params, optimiser.init(params), (params, memory), jnp.int32(-1), recent, memory, jnp.bool_(True)
    )
    repeat = while_going if stopping.window < stopping.epochs else jax.lax.while_loop
    end = repeat(lambda loop: loop.going, advance, start)
    return Fit(end.best[0] if memory is None else end.best, end.best_correct, end.epoch - 1)


def minimise(
    objective: ObjectiveFunction,
    pool_logits: Predict,
    stopping: Stopping,
) -> FitFunction:
    """The `fit` of a victim that trains on its objective."""

    @full_precision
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
            lambda params, key, *_: (problem.loss(params, key), pool_logits(graph, view, params, config), None),
            labels,
            validating(view, train_mask),
            config,
            stopping,
        )

    return loop_on_cpu(fit)

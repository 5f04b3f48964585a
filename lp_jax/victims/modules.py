"""Victims that are a flax module with the usual training."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from lp_jax.errors import InputError
from lp_jax.graph import Graph, View
from lp_jax.graph.precision import full_precision
from lp_jax.models.losses import Loss, as_loss, mean_loss
from lp_jax.models.training import apply, apply_to_pool, configure, initialise
from lp_jax.victims.linearisation import tangent_ridge
from lp_jax.victims.training import STOPPING, Stopping, minimise
from lp_jax.victims.victim import DEFAULT, SPACE, Config, Objective, Victim, make_grid

Targets = Callable[[View, Float[Array, "pool classes"], Bool[Array, "pool"]], Float[Array, "pool classes"]]


def from_module(
    module: type[nn.Module] | nn.Module,
    *,
    hops: int | None = None,
    default: Mapping[str, float] | None = None,
    space: Mapping[str, Sequence[float]] | None = None,
    targets: Targets | None = None,
    loss: Loss | str = "ce",
    stopping: Stopping = STOPPING,
) -> Victim:
    """Turn a flax module into a victim that the protocol tunes.

    Args:
        module: a class or an instance, called as `module(graph, train)`, that returns logits for every node. Its fields
            `classes` and `dropout` are set for it, if it has them.
        hops: how many hops it reads. Training then runs on that much of the graph; by default on all of it. A module
            that reads further is refused when it is tuned.
        default: the default values of further fields to tune, or other defaults for the usual three.
        space: the values to try for each. They reach the module as traced scalars.
        targets: `targets(view, one_hot, train_mask)`, soft labels to train on instead of the one-hot ones.
        loss: `loss(logits, labels)`, one number for each node; or "ce" (cross-entropy), "gce" or "sce".
        stopping: when training ends.

    Returns:
        A victim for `tune` or `evaluate`.

    Examples:
        >>> victim = lp.victims.from_module(lp.models.APPNP, default={"teleport": 0.1}, space={"teleport": (0.1, 0.2)})
        >>> len(victim.grid)
        96
    """
    fields = {field.name for field in dataclasses.fields(module)}
    tunable = fields | {"learning_rate", "decay"}
    start = {name: value for name, value in DEFAULT.items() if name in tunable} | dict(default or {})
    values = {name: tried for name, tried in SPACE.items() if name in tunable} | dict(space or {})
    if stray := sorted((set(start) - tunable) | (set(values) - set(start))):
        raise InputError(f"Cannot tune {stray}: each must be a field of the module, with a value in `default`.")
    if hops is not None and hops < 0:
        raise InputError(f"hops must be zero or more, not {hops}.")
    each_loss = as_loss(loss)

    @full_precision
    def objective(
        key: PRNGKeyArray,
        graph: Graph,
        view: View,
        labels: Float[Array, "pool classes"],
        train_mask: Bool[Array, "pool"],
        config: Config,
    ) -> Objective:
        network = configure(module, classes=graph.classes, **config)
        params = initialise(network, key, graph)
        shape = jax.eval_shape(lambda p: apply(network, p, graph), params).shape
        if shape != (graph.nodes, graph.classes):
            raise InputError(
                f"{type(network).__name__} returns shape {shape}, not one logit for each node and class, "
                f"{graph.nodes, graph.classes}."
            )
        wanted = labels if targets is None else targets(view, labels, train_mask)

        def total(params: PyTree, key: PRNGKeyArray | None) -> Float[Array, ""]:
            logits = apply_to_pool(network, params, graph, view, key, hops)
            return mean_loss(each_loss, logits, wanted, view.weigh(train_mask))

        return Objective(params, total, lambda params: apply(network, params, graph))

    def pool_logits(graph: Graph, view: View, params: PyTree, config: Config) -> Float[Array, "pool classes"]:
        return apply_to_pool(configure(module, classes=graph.classes, **config), params, graph, view, None, hops)

    def predict(graph: Graph, _view: View, params: PyTree, config: Config) -> Float[Array, "nodes classes"]:
        return apply(configure(module, classes=graph.classes, **config), params, graph)

    @full_precision
    def linearise(
        key: PRNGKeyArray, graph: Graph, view: View, train_mask: Bool[Array, "pool"], config: Config
    ) -> Float[Array, "nodes pool"]:
        network = configure(module, classes=graph.classes, **config)
        influence = tangent_ridge(lambda p: apply(network, p, graph), initialise(network, key, graph), view, train_mask)
        return (
            influence
            if targets is None
            else influence @ targets(view, jnp.eye(len(view.pool), dtype=influence.dtype), train_mask)
        )

    return Victim(
        fit=minimise(objective, pool_logits, stopping),
        predict=predict,
        grid=make_grid(start, values),
        hops=hops,
        linearise=linearise,
        objective=objective,
        predict_pool=None if hops is None else pool_logits,
        weighs=True,
    )

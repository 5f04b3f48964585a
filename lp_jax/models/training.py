"""The one training step, and how a module is run on a pool."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from lp_jax.errors import InputError
from lp_jax.graph import Graph, View
from lp_jax.graph.precision import full_precision
from lp_jax.models.layers import dropout


def adam(learning_rate: Any, decay: Any, eps_root: float = 0.0) -> optax.GradientTransformation:
    """Adam with L2 decay added to the gradient, as in PyTorch (not AdamW). Both rates may be traced.

    Args:
        learning_rate: the step size.
        decay: λ, which adds λθ to the gradient.
        eps_root: is added under the square root. Differentiating through Adam needs it above 0.

    Returns:
        An optax optimiser.

    Examples:
        >>> optimiser, x = lp.models.adam(0.5, decay=0.0), jnp.float32(2)
        >>> round(float(lp.models.train_step(jnp.square, optimiser, x, optimiser.init(x))[0]), 3)
        1.5

    References:
        Kingma and Ba, [Adam](https://arxiv.org/abs/1412.6980), ICLR 2015.
    """
    return optax.chain(
        optax.stateless_with_tree_map(lambda gradient, parameter: gradient + decay * parameter),
        optax.adam(learning_rate, eps_root=eps_root),
    )


def train_step(
    loss: Callable[[PyTree], Float[Array, ""]],
    optimiser: optax.GradientTransformation,
    params: PyTree,
    state: optax.OptState,
) -> tuple[PyTree, optax.OptState]:
    """One full-batch update.

    Args:
        loss: `loss(params)`.
        optimiser: any of optax's.
        params: a pytree.
        state: the optimiser's.

    Returns:
        The new parameters and state.

    Examples:
        >>> import optax
        >>> optimiser, x = optax.sgd(0.25), jnp.float32(2)
        >>> print(lp.models.train_step(jnp.square, optimiser, x, optimiser.init(x))[0])
        1.0
    """
    return descend(optimiser, params, jax.grad(loss)(params), state)


def descend(
    optimiser: optax.GradientTransformation, params: PyTree, gradient: PyTree, state: optax.OptState
) -> tuple[PyTree, optax.OptState]:
    """The update by a given gradient."""
    updates, state = optimiser.update(gradient, state, params)
    return optax.apply_updates(params, updates), state


def configure(module: type[nn.Module] | nn.Module, **settings: Any) -> nn.Module:
    """An instance of the module, with those of the settings that it has fields for."""
    own = {field.name: settings[field.name] for field in dataclasses.fields(module) if field.name in settings}
    return module.clone(**own) if isinstance(module, nn.Module) else module(**own)


def initialise(module: nn.Module, key: PRNGKeyArray, graph: Graph) -> PyTree:
    """Fresh parameters, in the graph's precision."""
    with nn.intercept_methods(_traced_dropout):
        variables = module.init(key, graph, False)
    if others := sorted(set(variables) - {"params"}):
        raise InputError(
            f"{type(module).__name__} keeps state in {others}, which training does not carry. "
            "Use layers without state, such as nn.LayerNorm in place of nn.BatchNorm."
        )
    return jax.tree.map(lambda leaf: leaf.astype(graph.adjacency.dtype), variables["params"])


def _traced_dropout(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    """Stand in for `nn.Dropout`, which branches on its rate, when the rate is being tuned."""
    layer = context.module
    if not (isinstance(layer, nn.Dropout) and context.method_name == "__call__" and isinstance(layer.rate, jax.Array)):
        return call(*args, **kwargs)

    def drop(inputs: Any, deterministic: bool | None = None, rng: PRNGKeyArray | None = None) -> Any:
        if nn.merge_param("deterministic", layer.deterministic, deterministic):
            return inputs
        key = layer.make_rng(layer.rng_collection) if rng is None else rng
        if not layer.broadcast_dims:
            return dropout(key, inputs, layer.rate)
        shared = [axis % inputs.ndim for axis in layer.broadcast_dims]
        shape = [1 if axis in shared else size for axis, size in enumerate(inputs.shape)]
        return inputs * dropout(key, jnp.ones(shape, inputs.dtype), layer.rate)

    return drop(*args, **kwargs)


@full_precision
def apply(module: nn.Module, params: PyTree, graph: Graph | View, key: PRNGKeyArray | None = None) -> Any:
    """The module's output: in training mode if there is a key. Without one, any draws that it makes are fixed."""
    source = jax.random.key(0) if key is None else key
    streams = {"dropout": source, "params": jax.random.fold_in(source, 1)}  # flax takes any other stream from `params`
    with nn.intercept_methods(_traced_dropout):
        return module.apply({"params": params}, graph, key is not None, rngs=streams)


def apply_to_pool(
    module: nn.Module, params: PyTree, graph: Graph, view: View, key: PRNGKeyArray | None, hops: int | None = None
) -> Float[Array, "pool classes"]:
    """The pool's logits, from as little of the graph as is known to be enough."""
    if hasattr(module, "reads_view") and module.reads_view(view):
        return apply(module, params, view, key)
    if hops is not None and view.hops == hops and view.subgraph is not None:
        return apply(module, params, view.subgraph, key)[: len(view.pool)]
    return apply(module, params, graph, key)[view.pool]

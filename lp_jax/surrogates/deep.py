"""Tangent kernels of deeper graph networks. Each layer mixes all pairs of nodes, so these hold N × N arrays."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lp_jax.errors import InputError
from lp_jax.graph import Graph, View, dense
from lp_jax.graph.memory import require_memory
from lp_jax.graph.precision import full_precision
from lp_jax.surrogates.blocks import by_blocks, gram, indicators
from lp_jax.surrogates.operators import Surrogate
from lp_jax.surrogates.tangents import input_kernel, stax

# The two kernels, and the temporaries of one activation.
ARRAYS = 8


def _require_squares(graph: Graph) -> None:
    require_memory(
        ARRAYS * graph.adjacency.dtype.itemsize * graph.nodes**2,
        f"A deep tangent kernel, which holds {graph.nodes} × {graph.nodes} arrays,",
        "Use the two-layer kernel, which holds none.",
    )


def deep_kernel(layers: int, activation: Any) -> Surrogate:
    """The neural tangent kernel of a GCN with that many layers and no biases, for a `stax` activation."""
    hidden, last = stax.serial(stax.Dense(1), activation)[2], stax.Dense(1)[2]

    @full_precision
    def kernel(graph: Graph, view: View) -> Float[Array, "nodes pool"]:
        _require_squares(graph)

        def propagate(square: Array) -> Array:
            return graph.adjacency @ (graph.adjacency @ square).T

        products = by_blocks(lambda nodes: gram(graph, indicators(graph, nodes), hops=1), jnp.arange(graph.nodes))
        state = input_kernel(products, products.diagonal(), products.diagonal(), graph.features.shape[1])
        for _ in range(layers - 1):  # Â commutes with the dense layer after it
            state = hidden(state)
            nngp = propagate(state.nngp)
            state = state.replace(nngp=nngp, ntk=propagate(state.ntk), cov1=nngp.diagonal(), cov2=nngp.diagonal())
        return last(state).ntk[:, view.pool]

    return kernel


def network_kernel(network: Any) -> Surrogate:
    """The neural tangent kernel of a `stax` network on X as (1, N, F), whose `Aggregate` layers multiply by Â."""
    if not (isinstance(network, tuple) and len(network) == 3 and callable(network[2])):
        raise InputError("network must be what stax.serial returns, made with lp.surrogates.stax.")

    @full_precision
    def kernel(graph: Graph, view: View) -> Float[Array, "nodes pool"]:
        _require_squares(graph)
        pattern = dense(graph.adjacency)[None]

        def whole(pattern: Array) -> Array:
            return network[2](dense(graph.features)[None], None, "ntk", pattern=(pattern, pattern))

        program = jax.make_jaxpr(whole)(pattern).jaxpr
        if not any(atom is program.invars[0] for equation in program.eqns for atom in equation.invars):
            raise InputError(
                "The network has no stax.Aggregate layer, so it would not read the edges. Add "
                "stax.Aggregate(aggregate_axis=1, batch_axis=0, channel_axis=2), or pass your layers as `activation`."
            )
        return whole(pattern)[0, 0][:, view.pool]

    return kernel

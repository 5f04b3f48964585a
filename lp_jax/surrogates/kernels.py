"""The pool's columns of two kernels. Neither ever forms an N × N array."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from lp_jax.graph import Graph, View, dense
from lp_jax.graph.memory import require_memory
from lp_jax.surrogates.stax import Kernel, stax

# Columns are computed this many at a time, which bounds the temporary arrays.
BLOCK = 128


def _blocks(array: Array) -> Array:
    """Rows in blocks of equal size, the last one padded with zeros."""
    count = -(-len(array) // BLOCK)
    size = -(-len(array) // count)
    padded = jnp.pad(array, [(0, count * size - len(array))] + [(0, 0)] * (array.ndim - 1))
    return padded.reshape(count, size, *array.shape[1:])


def by_blocks(
    columns: Callable[[Int[Array, "block"]], Float[Array, "nodes block"]], nodes: Int[Array, "pool"]
) -> Float[Array, "nodes pool"]:
    """`columns(nodes)`, computed a block at a time."""
    rows = jax.eval_shape(columns, nodes[:1]).shape[0]
    require_memory(
        4 * 4 * rows * len(nodes), f"The influence of {len(nodes):,} labels on {rows:,} nodes", "Use a smaller pool."
    )
    blocks = jax.lax.map(columns, _blocks(nodes))
    return jnp.moveaxis(blocks, 0, 1).reshape(blocks.shape[1], -1)[:, : len(nodes)]


def indicators(graph: Graph, nodes: Int[Array, "block"]) -> Float[Array, "nodes block"]:
    """The identity's columns for these nodes."""
    return jax.nn.one_hot(nodes, graph.nodes, dtype=graph.adjacency.dtype, axis=0)


def _gram(graph: Graph, nodes: Int[Array, "block"], hops: int) -> Float[Array, "nodes block"]:
    """Columns of (ÂʰX)(ÂʰX)ᵀ."""
    columns = indicators(graph, nodes)
    for factor in [graph.adjacency] * hops + [graph.features.T, graph.features] + [graph.adjacency] * hops:
        columns = factor @ columns
    return columns


@jax.default_matmul_precision("highest")
def sgc_kernel(graph: Graph, view: View) -> Float[Array, "nodes pool"]:
    """K[:, pool] for K = X̂X̂ᵀ and X̂ = Â²X."""
    return by_blocks(lambda nodes: _gram(graph, nodes, hops=2), view.pool)


@jax.default_matmul_precision("highest")
def ntk_kernel(graph: Graph, view: View) -> Float[Array, "nodes pool"]:
    """Θ[:, pool] for the exact neural tangent kernel of the infinitely wide two-layer GCN.

    Θ[:, pool] = Â · Θ_mlp(ÂX, (ÂX)[S]) · Â[pool, S]ᵀ, with S the pool and its neighbours and Θ_mlp the
    kernel of Dense → Relu → Dense without biases. neural-tangents is handed the inputs' Gram matrix, which
    sparse products give far sooner than it could from dense rows.
    """
    kernel_fn = stax.serial(stax.Dense(1), stax.Relu(), stax.Dense(1))[2]
    width = graph.features.shape[1]
    squares = graph.smoothed_squares / width

    def add(total: Array, block: tuple[Array, Array]) -> tuple[Array, None]:
        nodes, weights = block
        inputs = Kernel(
            nngp=_gram(graph, nodes, hops=1) / width,
            ntk=jnp.zeros((), squares.dtype),
            cov1=squares,
            cov2=squares[nodes],
            x1_is_x2=False,
            is_gaussian=False,
            is_reversed=False,
            is_input=True,
            diagonal_batch=True,
            diagonal_spatial=False,
            shape1=(graph.nodes, width),
            shape2=(len(nodes), width),
            batch_axis=0,
            channel_axis=1,
        )
        return total + kernel_fn(inputs).ntk @ weights, None

    start = jnp.zeros((graph.nodes, len(view.pool)), squares.dtype)
    inner, _ = jax.lax.scan(add, start, (_blocks(jnp.maximum(view.near, 0)), _blocks(dense(view.readout.T))))
    return by_blocks(lambda places: graph.adjacency @ inner[:, places], jnp.arange(len(view.pool)))

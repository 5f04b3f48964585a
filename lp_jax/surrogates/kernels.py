"""The pool's columns of two kernels. Neither ever forms an N × N array."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from lp_jax.graph import Graph, Sparse, View, dense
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
        4 * 4 * rows * len(nodes),
        f"A {rows:,} × {len(nodes):,} kernel between the nodes and the pool",
        "Use a smaller pool.",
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
    if isinstance(graph.features, Sparse):
        return by_blocks(lambda nodes: _gram(graph, nodes, hops=2), view.pool)
    smoothed = graph.adjacency @ (graph.adjacency @ graph.features)
    return by_blocks(lambda nodes: smoothed @ smoothed[nodes].T, view.pool)


def _mlp_kernel(
    gram: Float[Array, "rows columns"],
    row_squares: Float[Array, "rows"],
    column_squares: Float[Array, "columns"],
    width: int,
) -> Float[Array, "rows columns"]:
    """The NTK of Dense → Relu → Dense without biases, from the inner products of inputs of that width."""
    inputs = Kernel(
        nngp=gram / width, ntk=jnp.zeros((), gram.dtype), cov1=row_squares / width, cov2=column_squares / width,
        shape1=(len(row_squares), width), shape2=(len(column_squares), width), batch_axis=0, channel_axis=1,
        x1_is_x2=False, is_gaussian=False, is_reversed=False, is_input=True, diagonal_batch=True,
        diagonal_spatial=False,
    )  # fmt: skip
    return stax.serial(stax.Dense(1), stax.Relu(), stax.Dense(1))[2](inputs).ntk


@jax.default_matmul_precision("highest")
def ntk_kernel(graph: Graph, view: View) -> Float[Array, "nodes pool"]:
    """Θ[:, pool] for the exact neural tangent kernel of the infinitely wide two-layer GCN.

    Θ[:, pool] = Â · Θ_mlp(ÂX, (ÂX)[S]) · Â[pool, S]ᵀ, with S the pool and its neighbours. Dense features go
    through it a block of rows at a time. Sparse ones go a block of S at a time, so that ÂX is never filled in.
    """
    width, squares, near = graph.features.shape[1], graph.smoothed_squares, jnp.maximum(view.near, 0)
    if isinstance(graph.features, Sparse):

        def add(total: Array, block: tuple[Array, Array]) -> tuple[Array, None]:
            nodes, weights = block
            return total + _mlp_kernel(_gram(graph, nodes, hops=1), squares, squares[nodes], width) @ weights, None

        start = jnp.zeros((graph.nodes, len(view.pool)), squares.dtype)
        inner, _ = jax.lax.scan(add, start, (_blocks(near), _blocks(dense(view.readout.T))))
    else:
        smoothed = graph.adjacency @ graph.features
        own = smoothed[near]

        def rows(nodes: Array) -> Array:
            return view.readout @ _mlp_kernel(own @ smoothed[nodes].T, squares[near], squares[nodes], width)

        inner = by_blocks(rows, jnp.arange(graph.nodes)).T
    return by_blocks(lambda places: graph.adjacency @ inner[:, places], jnp.arange(len(view.pool)))

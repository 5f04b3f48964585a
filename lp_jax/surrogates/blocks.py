"""Large matrices, a block of columns at a time."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.lax import dynamic_slice_in_dim
from jaxtyping import Array, Float, Int

from lp_jax.graph import Graph, Sparse, take
from lp_jax.graph.memory import require_memory
from lp_jax.graph.sparse import Chunks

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
        f"A {rows:,} × {len(nodes):,} block of a kernel",
        "Use a smaller pool.",
    )
    blocks = jax.lax.map(columns, _blocks(nodes))
    return jnp.moveaxis(blocks, 0, 1).reshape(blocks.shape[1], -1)[:, : len(nodes)]


def times(
    columns: Callable[[Int[Array, "block"]], Float[Array, "rows block"]],
    nodes: Int[Array, "n"],
    weights: Float[Array, "n width"],
) -> Float[Array, "rows width"]:
    """`columns(nodes) @ weights`. Each block of columns is dropped once it is used."""

    def add(total: Array, block: tuple[Array, Array]) -> tuple[Array, None]:
        return total + columns(block[0]) @ block[1], None

    shape = jax.eval_shape(lambda: columns(nodes[:1]) @ weights[:1])
    return jax.lax.scan(add, jnp.zeros(shape.shape, shape.dtype), (_blocks(nodes), _blocks(weights)))[0]


def propagate_to(
    graph: Graph, nodes: Int[Array, "n"], rows: Callable[[Int[Array, "some"]], Float[Array, "some width"]]
) -> Float[Array, "n width"]:
    """(Â @ M)[nodes], where `rows` gives rows of M. It is asked for the nodes' neighbours only, some at a time."""
    size = min(graph.nodes // 16 + 1, 32 * BLOCK)
    place = jnp.full(graph.nodes, -1).at[nodes].set(jnp.arange(len(nodes)))
    needed = graph.adjacency @ (place >= 0) > 0
    (sources,), rank = jnp.nonzero(needed, size=graph.nodes + size), needed.cumsum() - 1
    chunks = graph.adjacency.entries
    chunks = take(chunks, jnp.argsort(place[chunks.rows] < 0))  # the product stops after the last chunk in use
    receivers, senders = place[chunks.rows], rank[chunks.columns]

    def add(turn: Array, total: Array) -> Array:
        values = jnp.where((receivers[:, None] >= 0) & (senders // size == turn), chunks.values, 0)
        part = Chunks(jnp.maximum(receivers, 0), senders % size, values)
        # No transpose is needed, since a loop of unknown length has no reverse-mode derivative.
        return total + Sparse(part, part, (len(nodes), size)) @ rows(dynamic_slice_in_dim(sources, turn * size, size))

    shape = jax.eval_shape(rows, nodes)
    return jax.lax.fori_loop(0, -(-needed.sum() // size), add, jnp.zeros(shape.shape, shape.dtype))[place[nodes]]


def indicators(graph: Graph, nodes: Int[Array, "block"]) -> Float[Array, "nodes block"]:
    """The identity's columns for these nodes."""
    return jax.nn.one_hot(nodes, graph.nodes, dtype=graph.adjacency.dtype, axis=0)


def gram(graph: Graph, columns: Float[Array, "nodes width"], hops: int) -> Float[Array, "nodes width"]:
    """(ÂʰX)(ÂʰX)ᵀ times these columns."""
    for factor in [graph.adjacency] * hops + [graph.features.T, graph.features] + [graph.adjacency] * hops:
        columns = factor @ columns
    return columns


def spread_out(graph: Graph, pool: Int[Array, "pool"], rows: Float[Array, "pool width"]) -> Float[Array, "nodes width"]:
    """The pool's rows among zeros for the other nodes."""
    return jnp.zeros((graph.nodes, rows.shape[1]), rows.dtype).at[pool].set(rows)

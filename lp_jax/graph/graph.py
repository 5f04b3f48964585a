"""The graph as attacks and victims see it: structure and features, and no label."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from flax import struct
from jaxtyping import Array, Float, UInt32

from lp_jax.errors import InputError
from lp_jax.graph.printing import Brief
from lp_jax.graph.sparse import Chain, Matrix, Sparse, from_scipy

# A stored entry, with its index, its transpose and its padding, takes the memory of this many entries of a dense array.
SPARSE_SIZE = 5


class Stamp(struct.PyTreeNode):
    """Which `prepare` made a graph, and the graph's checksum then."""

    checksum: UInt32[Array, ""]
    by: str = struct.field(pytree_node=False)


class Graph(Brief, kw_only=True):
    """A graph on the device. It stores nothing that is derived, so any field may be changed by `replace`.

    A victim's `prepare` keeps its own state in the fields of a subclass, which it makes with `of`.

    Attributes:
        adjacency: Â = D^-½ (A + I) D^-½.
        features: X, sparse or dense; either way `features @ weights` works.
        classes: how many classes there are.
        cut: in a view's subgraph, how many neighbours of each node lie outside it.
        stamp: set by `Victim.prepare`.

    Examples:
        >>> graph.nodes, graph.features.shape
        (160, (160, 60))
        >>> (graph.adjacency @ jnp.ones((160, 2))).shape
        (160, 2)
    """

    adjacency: Sparse
    features: Matrix
    classes: int = struct.field(pytree_node=False)
    cut: Float[Array, "nodes"] | None = None
    stamp: Stamp | None = None

    def _shown(self) -> dict[str, Any]:
        own = {name: value for name, value in super()._shown().items() if name not in ("adjacency", "cut", "stamp")}
        values = self.adjacency.entries.values
        countable = isinstance(values, jax.Array) and not isinstance(values, jax.core.Tracer) and values.ndim == 2
        with jax.ensure_compile_time_eval():
            return {"nodes": self.nodes, "edges": self.edges if countable else None} | own

    @classmethod
    def of(cls, graph: Graph, **state: Any) -> Self:
        """The graph as this subclass, with values for the fields that the subclass adds."""
        return cls(**{field.name: getattr(graph, field.name) for field in dataclasses.fields(Graph)}, **state)

    def prepared_as[Prepared: Graph](self, kind: type[Prepared]) -> Prepared:
        """This graph, if it holds a victim's state of that kind."""
        if not isinstance(self, kind):
            raise InputError("This victim needs the graph that it has prepared: pass victim.prepare(data.graph).")
        return self

    @property
    def degrees(self) -> Float[Array, "nodes"]:
        """The number of neighbours of each node, itself not counted."""
        inside = _count_neighbours(self.adjacency)
        return inside if self.cut is None else inside + self.cut

    def neighbour_sum(self, values: Float[Array, "nodes width"]) -> Float[Array, "nodes width"]:
        """A · values: for each node, the sum of its neighbours' rows."""
        root = jnp.sqrt(self.degrees + 1)[:, None]
        return root * (self.adjacency @ (root * values)) - values

    @property
    def edges(self) -> Any:
        """How many undirected edges there are: an int, or an array while the graph is traced."""
        ends = self.degrees.astype(jnp.int32).sum()
        return ends // 2 if isinstance(ends, jax.core.Tracer) else int(ends) // 2

    @property
    def nodes(self) -> int:
        return self.adjacency.shape[0]

    @property
    def smoothed(self) -> Chain:
        """ÂX, the input of a GCN's first layer."""
        return Chain(self.adjacency, self.features)

    @property
    def readout(self) -> Sparse:
        """The last propagation step, to the nodes that are predicted: here all of them."""
        return self.adjacency

    def layers(self, hops: int) -> tuple[Matrix, tuple[Sparse, ...]]:
        """The input of a network that propagates `hops` times, and the matrix of each step."""
        return self.features, (self.adjacency,) * hops


@jax.jit
def _count_neighbours(adjacency: Sparse) -> Float[Array, "nodes"]:
    chunks = adjacency.entries
    links = ((chunks.values != 0) & (chunks.columns != chunks.rows[:, None])).sum(1, dtype=adjacency.dtype)
    return jax.ops.segment_sum(links, chunks.rows, adjacency.shape[0])


@jax.jit
def _checksum(arrays: list[Array]) -> UInt32[Array, ""]:
    total = jnp.uint32(0)
    for array in jax.lax.stop_gradient(arrays):
        bits = jax.lax.bitcast_convert_type(array.astype(jnp.float32).ravel(), jnp.uint32)
        bits = (bits ^ (bits >> 15) ^ jnp.arange(bits.size, dtype=jnp.uint32)) * jnp.uint32(0x9E3779B1)
        total = 31 * total + ((bits ^ (bits >> 13)) * jnp.uint32(0x735A2D97) ^ bits).sum(dtype=jnp.uint32)
    return total


def checksum(graph: Graph) -> UInt32[Array, ""]:
    """A hash of the edges and features that compiled code can compute. Integer sums are the same on any device."""
    matrices = (m.entries if isinstance(m, Sparse) else m for m in (graph.adjacency, graph.features))
    return _checksum(jax.tree.leaves(list(matrices)))


def make_graph(links: sp.csr_array, features: sp.csr_array | np.ndarray, classes: int) -> Graph:
    """Normalise, on the host, a symmetric 0/1 matrix A without self-loops, and pack it with the features.

    Args:
        links: A.
        features: X.
        classes: how many classes there are.

    Returns:
        The graph, with Â = D^-½ (A + I) D^-½. Nothing is checked; `lp.from_arrays` does that.

    Examples:
        >>> import scipy.sparse as sp
        >>> pair = lp.graph.make_graph(sp.csr_array([[0, 1], [1, 0]]), np.eye(2), classes=2)
        >>> lp.graph.dense(pair.adjacency).round(3).tolist()
        [[0.5, 0.5], [0.5, 0.5]]
    """
    nodes = links.shape[0]
    scale = sp.diags_array((np.asarray(links.sum(axis=1), np.float64).ravel() + 1) ** -0.5)
    adjacency = sp.csr_array(scale @ (links + sp.eye_array(nodes)) @ scale).astype(np.float32)

    stored = sp.csr_array(features).astype(np.float32)
    stored.eliminate_zeros()
    is_sparse = stored.nnz * SPARSE_SIZE < nodes * stored.shape[1]
    packed = from_scipy(stored) if is_sparse else jax.device_put(stored.toarray())
    return Graph(adjacency=from_scipy(adjacency), features=packed, classes=classes)

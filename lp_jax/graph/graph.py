"""The graph as attacks and victims see it: structure and features, and no label."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from flax import struct
from jaxtyping import Array, Float

from lp_jax.graph.sparse import Chain, Matrix, Sparse, from_scipy

# A stored entry costs about as much as this many entries of a dense product.
SPARSE_COST = 5


class Graph(struct.PyTreeNode):
    """A graph on the device. Its fields depend on each other, so build it with `make_graph`.

    Attributes:
        adjacency: Â = D^-½ (A + I) D^-½.
        features: X, sparse or dense; either way `features @ weights` works.
        degrees: the number of neighbours of each node, itself not counted.
        smoothed_squares: the squared norm of each row of ÂX, for kernels.
        classes: how many classes there are.
        edges: how many undirected edges there are.
        extras: what a victim's `prepare` has added.
    """

    adjacency: Sparse
    features: Matrix
    degrees: Float[Array, "nodes"]
    smoothed_squares: Float[Array, "nodes"]
    classes: int = struct.field(pytree_node=False)
    edges: int = struct.field(pytree_node=False)
    extras: Any = None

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


def make_graph(links: sp.csr_array, features: sp.csr_array | np.ndarray, classes: int) -> Graph:
    """Normalise, on the host, a symmetric 0/1 matrix A without self-loops, and pack it with the features."""
    nodes = links.shape[0]
    degrees = np.asarray(links.sum(axis=1), np.float64).ravel()
    scale = sp.diags_array((degrees + 1) ** -0.5)
    adjacency = sp.csr_array(scale @ (links + sp.eye_array(nodes)) @ scale).astype(np.float32)

    stored = sp.csr_array(features).astype(np.float32)
    stored.eliminate_zeros()
    is_sparse = stored.nnz * SPARSE_COST < nodes * stored.shape[1]
    values = stored if is_sparse else stored.toarray()
    blocks = (adjacency[start : start + 4096] @ values for start in range(0, nodes, 4096))
    squares = np.concatenate([(block.astype(np.float64) ** 2).sum(axis=1) for block in blocks])
    return Graph(
        adjacency=from_scipy(adjacency),
        features=from_scipy(values) if is_sparse else jnp.asarray(values),
        degrees=jnp.asarray(degrees, jnp.float32),
        smoothed_squares=jnp.asarray(squares, jnp.float32),
        classes=classes,
        edges=links.nnz // 2,
    )

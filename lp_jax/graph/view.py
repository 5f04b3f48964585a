"""A pool's receptive field: all that training has to read."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, UInt32

from lp_jax.errors import InputError
from lp_jax.graph.batching import stack
from lp_jax.graph.graph import SPARSE_COST, Graph, checksum
from lp_jax.graph.sparse import Chain, Sparse, chunk_width, count_chunks, from_scipy, to_scipy
from lp_jax.reasons import Code, Reason, unless


class View(struct.PyTreeNode):
    """A pool and its neighbourhoods, without any label.

    Attributes:
        pool: the L nodes whose labels the defender holds.
        near: S, the pool and then its neighbours, padded with -1.
        readout: Â[pool, S].
        smoothed: (ÂX)[S], multiplied out or as two sparse factors, whichever is cheaper to apply.
        subgraph: for a model that reads `hops` hops, the nodes within that distance (the pool first),
            with the whole graph's normalisation and their rows of a victim's state.
        squares: the squared norm of each row of ÂX, for kernels.
        origin: the checksum of the graph that this was cut from.
        validation: the labels that are held out of training, once the pool is divided; until then None.
        weights: how much each label counts in training, if not all the same.
        train_size: how many labels will train when the pool is divided, if not half of them.
    """

    pool: Int[Array, "pool"]
    near: Int[Array, "near"]
    readout: Sparse
    smoothed: Float[Array, "near features"] | Chain
    subgraph: Graph | None
    hops: int | None = struct.field(pytree_node=False)
    squares: Float[Array, "nodes"]
    origin: UInt32[Array, ""]
    validation: Bool[Array, "pool"] | None = None
    weights: Float[Array, "pool"] | None = None
    train_size: int | None = struct.field(pytree_node=False, default=None)

    @property
    def training(self) -> Bool[Array, "pool"]:
        """The labels to fit a model on: all of them, unless the pool is divided."""
        return jnp.ones(self.pool.shape, bool) if self.validation is None else ~self.validation

    def weigh(self, train_mask: Bool[Array, "pool"]) -> Array:
        """Each label's weight in the loss: zero outside `train_mask`."""
        return train_mask if self.weights is None else train_mask * self.weights

    def check(self, graph: Graph) -> Code:
        """Whether this view was cut from that graph, as a `Reason`. Shapes that cannot work are refused."""
        if self.pool.ndim != 1:
            raise InputError(
                f"Expected one split, but got a batch of shape {self.pool.shape[:-1]}. "
                "Use jax.vmap, or pick one with lp.take(tasks, index)."
            )
        if (len(self.squares), self.smoothed.shape[1]) != graph.features.shape:
            raise Reason.FOREIGN_VIEW.error("A function")
        return unless(self.origin == checksum(graph), Reason.FOREIGN_VIEW)


class ViewMaker:
    """Cuts views of one graph for pools of one size, on the host.

    Views are padded to sizes that come from fixed probe pools, not from the pools at hand. So splits and
    seeds share one compilation, and a split's arithmetic does not depend on which others are drawn. The
    rare pool that needs more room gets the next size up.
    """

    def __init__(self, graph: Graph, pool_size: int, hops: int | None = None) -> None:
        if graph.features.shape[0] != graph.nodes:
            raise InputError(f"The graph has {graph.nodes} nodes, and features of shape {graph.features.shape}.")
        self.graph, self.hops = graph, hops
        self.adjacency = to_scipy(graph.adjacency)
        self.sparse = isinstance(graph.features, Sparse)
        self.features = to_scipy(graph.features) if self.sparse else np.asarray(graph.features)
        blocks = (self.adjacency[start : start + 4096] @ self.features for start in range(0, graph.nodes, 4096))
        squares = np.concatenate([(block.astype(np.float64) ** 2).sum(axis=1) for block in blocks])
        self.squares, self.origin = jnp.asarray(squares, jnp.float32), checksum(graph)
        self.link_width = chunk_width(self.adjacency)
        self.feature_width = chunk_width(self.features) if self.sparse else 0

        random = np.random.default_rng(0)
        probes = [random.choice(graph.nodes, pool_size, replace=False) for _ in range(16)]
        _, near, far = self._rings(probes[0], 2)
        self.factored = self.sparse and (self.features[far].nnz * SPARSE_COST < len(near) * self.features.shape[1])
        needs = [self._needs(pool) for pool in probes]
        self.base = {name: 1.04 * max(1, *(need[name] for need in needs)) for name in needs[0]}

    def __call__(self, pools: Sequence[np.ndarray]) -> list[View]:
        """One view for each pool, all of one shape."""
        excess = max(size / self.base[name] for pool in pools for name, size in self._needs(pool).items())
        growth = 1.15 ** max(0, math.ceil(math.log(excess, 1.15)))
        room = {name: math.ceil(size * growth) for name, size in self.base.items()}
        room |= {name: min(room[name], self.graph.nodes) for name in ("near", "far", "reach") if name in room}
        return [self._view(pool, room) for pool in pools]

    def _rings(self, pool: np.ndarray, hops: int) -> list[np.ndarray]:
        """The nodes within 0, 1, … hops. Each list starts with the one before it."""
        rings = [np.asarray(pool)]
        for _ in range(hops):
            rings.append(np.concatenate([rings[-1], np.setdiff1d(self.adjacency[rings[-1]].indices, rings[-1])]))
        return rings

    def _cut(self, pool: np.ndarray) -> tuple[dict[str, np.ndarray], dict[str, tuple[sp.csr_array, int]]]:
        """The node lists that a view needs, and its sparse blocks with their chunk widths."""
        rings = self._rings(pool, max(1 + self.factored, self.hops or 0))
        nodes = {"near": rings[1]}
        blocks = {"readout": (self.adjacency[pool][:, rings[1]], self.link_width)}
        if self.factored:
            nodes["far"] = rings[2]
            blocks["inner"] = self.adjacency[rings[1]][:, rings[2]], self.link_width
            blocks["far features"] = self.features[rings[2]], self.feature_width
        if self.hops is not None:
            reach = nodes["reach"] = rings[self.hops]
            blocks["links"] = self.adjacency[reach][:, reach], self.link_width
            if self.sparse:
                blocks["features"] = self.features[reach], self.feature_width
        return nodes, blocks

    def _needs(self, pool: np.ndarray) -> dict[str, int]:
        nodes, blocks = self._cut(pool)
        needs = {name: len(members) for name, members in nodes.items()}
        for name, (block, width) in blocks.items():
            needs |= {name: count_chunks(block, width), name + ".T": count_chunks(block.T.tocsr(), width)}
        return needs

    def _view(self, pool: np.ndarray, room: dict[str, int]) -> View:
        nodes, blocks = self._cut(pool)
        graph, columns = self.graph, self.features.shape[1]

        def pack(name: str, *shape: int) -> Sparse:
            block, width = blocks[name]
            return from_scipy(block, (shape[0], shape[1]), width, (room[name], room[name + ".T"]))

        smoothed: Array | Chain
        if self.factored:
            smoothed = Chain(pack("inner", room["near"], room["far"]), pack("far features", room["far"], columns))
        else:
            product = self.adjacency[nodes["near"]] @ self.features
            smoothed = _pad(product.toarray() if self.sparse else product, room["near"])
        subgraph = None
        if self.hops is not None:
            reach, size = nodes["reach"], room["reach"]
            pad = functools.partial(_pad, size=size)
            plain = graph.replace(adjacency=None, features=None, cut=None, stamp=None)
            state = jax.tree.map(lambda x: pad(np.asarray(x)[reach]) if np.shape(x)[:1] == (graph.nodes,) else x, plain)
            outside = np.diff(self.adjacency.indptr)[reach] - np.diff(blocks["links"][0].indptr)
            subgraph = state.replace(
                adjacency=pack("links", size, size),
                features=pack("features", size, columns) if self.sparse else pad(self.features[reach]),
                cut=pad(outside.astype(np.float32)),
            )
        return View(
            pool=jnp.asarray(np.asarray(pool, np.int32)),
            near=_pad(nodes["near"].astype(np.int32), room["near"], -1),
            readout=pack("readout", len(pool), room["near"]),
            smoothed=smoothed,
            subgraph=subgraph,
            hops=self.hops,
            squares=self.squares,
            origin=self.origin,
        )


def _pad(rows: np.ndarray, size: int, value: int = 0) -> Array:
    return jnp.asarray(np.pad(rows, [(0, size - len(rows))] + [(0, 0)] * (rows.ndim - 1), constant_values=value))


def make_views(graph: Graph, pools: Int[Array | np.ndarray, "splits pool"], hops: int | None = None) -> View:
    """The views of several pools as one pytree with a leading axis. Runs on the host."""
    pools = np.asarray(pools)
    if pools.ndim != 2 or pools.min() < 0 or pools.max() >= graph.nodes or (np.diff(np.sort(pools)) == 0).any():
        raise InputError(f"pools must have shape (splits, pool), each row distinct nodes below {graph.nodes}.")
    return stack(ViewMaker(graph, pools.shape[1], hops)(list(pools)))

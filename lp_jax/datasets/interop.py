"""Graphs from and to other libraries' objects."""

from collections.abc import Sequence
from typing import Any

import jraph
import numpy as np
import scipy.sparse as sp

from lp_jax.datasets.dataset import Dataset
from lp_jax.datasets.raw import Ends, Raw
from lp_jax.datasets.tidy import tidy
from lp_jax.errors import InputError
from lp_jax.graph import dense, to_scipy


def from_arrays(
    edges: Any,
    features: Any,
    labels: Any,
    *,
    weights: Any = None,
    ids: Sequence[Any] | None = None,
    pool: Any = None,
    name: str = "arrays",
    largest_component: bool = False,
    binarise: bool = False,
) -> Dataset:
    """A dataset from NumPy or SciPy arrays, which are not modified.

    Args:
        edges: an adjacency matrix, dense or sparse, or row numbers as E × 2 or 2 × E.
        features: N × F, dense or sparse; None for the identity.
        labels: numbers, text or one-hot rows. -1, NaN, None and "" mean no label.
        weights: one for each listed edge. They are checked, and an edge of weight 0 is dropped.
        ids: the nodes' names in poison files; by default their row numbers.
        pool: a boolean mask of the nodes to use as the pool, in place of random ones.
    """
    return tidy(Raw(edges, features, labels, weights, ids, pool), name, largest_component, binarise, pool is not None)


def _edge_list(senders: Any, receivers: Any) -> Ends:
    if len(senders) != len(receivers):
        raise InputError(
            f"edges: there are {len(senders)} senders and {len(receivers)} receivers. Give one of each for every edge."
        )
    return Ends(np.stack([senders, receivers], 1))


def from_jraph(graph: jraph.GraphsTuple, labels: Any, **options: Any) -> Dataset:
    """A dataset from a `GraphsTuple` of one graph whose `nodes` are the features. Options as in `from_arrays`."""
    if np.size(graph.n_node) != 1:
        raise InputError("The GraphsTuple holds several graphs, or padding. Pick one with jraph.unbatch.")
    if isinstance(graph.nodes, dict):
        raise InputError("The GraphsTuple's nodes are a dict. Pass graph._replace(nodes=the_features).")
    edges = _edge_list(*([] if ends is None else ends for ends in (graph.senders, graph.receivers)))
    weights = graph.edges if np.shape(graph.edges) in ((len(edges.rows),), (len(edges.rows), 1)) else None  # type: ignore[arg-type]
    return from_arrays(edges, graph.nodes, labels, **{"name": "jraph", "weights": weights, **options})


def _host(tensor: Any) -> Any:
    if not hasattr(tensor, "detach"):
        return tensor
    tensor = tensor.detach().cpu()
    if "sparse" not in str(tensor.layout):
        return (tensor.double() if tensor.is_floating_point() else tensor).numpy()
    tensor = tensor.to_sparse_coo().coalesce()
    return sp.coo_array((_host(tensor.values()), tuple(_host(tensor.indices()))), shape=tuple(tensor.shape))


def from_pyg(data: Any, *, own_pool: bool = False, **options: Any) -> Dataset:
    """A dataset from a PyTorch Geometric `Data`. With `own_pool`, its `train_mask` and `val_mask` are the pool."""
    x, y, edges, weights, *masks = (
        _host(getattr(data, key, None)) for key in ("x", "y", "edge_index", "edge_weight", "train_mask", "val_mask")
    )
    if edges is None or y is None or np.ndim(edges) != 2 or len(edges) != 2 or (own_pool and masks[0] is None):
        raise InputError("The Data needs `edge_index` (2 × E) and `y`, and for its own pool a `train_mask`.")
    pool = np.any([mask for mask in masks if mask is not None], 0) if own_pool else None
    return from_arrays(_edge_list(*edges), x, y, **{"name": "pyg", "weights": weights, "pool": pool, **options})


def to_jraph(data: Dataset) -> jraph.GraphsTuple:
    """The graph as the attacks see it, with each edge in both directions and no self-loop. It holds no label."""
    senders, receivers = to_scipy(data.graph.adjacency).nonzero()
    real = senders != receivers
    sizes: Any = np.array([[data.graph.nodes], [real.sum()]])
    return jraph.GraphsTuple(dense(data.graph.features), None, receivers[real], senders[real], None, *sizes)

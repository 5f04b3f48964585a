"""Graphs from and to other libraries' objects."""

import re
from collections.abc import Sequence
from typing import Any

import jraph
import numpy as np
import scipy.sparse as sp

from lp_jax.datasets.dataset import Dataset
from lp_jax.datasets.divisions import mask_keys
from lp_jax.datasets.loading import Source, as_dataset
from lp_jax.datasets.raw import Ends, Raw
from lp_jax.datasets.tidy import Options, announced, column_names, tidy
from lp_jax.errors import InputError
from lp_jax.graph import dense, to_scipy


def _masks(pool: Any, train: Any, validation: Any, test: Any) -> dict[str, Any]:
    if pool is not None and (train is not None or validation is not None):
        raise InputError("Give either a pool, or its training and validation nodes.")
    given = {"train_mask": pool, "train": train, "validation": validation, "test": test}
    return {key: _host(mask) for key, mask in given.items() if mask is not None}


def from_arrays(
    edges: Any,
    features: Any,
    labels: Any,
    *,
    weights: Any = None,
    ids: Sequence[Any] | None = None,
    pool: Any = None,
    train: Any = None,
    validation: Any = None,
    test: Any = None,
    name: str = "arrays",
    largest_component: bool = False,
    binarise: bool = False,
    drop: str | int | Sequence[str | int] = (),
    raw_features: bool = False,
) -> Dataset:
    """A dataset from NumPy or SciPy arrays, which are not modified. The last four options are those of `load`.

    Args:
        edges: an adjacency matrix, dense or sparse, or row numbers as E × 2 or 2 × E.
        features: N × F, dense, sparse or a data frame; None for the identity.
        labels: numbers, text or one-hot rows. -1, NaN, None and "" mean no label.
        weights: one for each listed edge. They are checked, and an edge of weight 0 is dropped.
        ids: the nodes' names in poison files; by default their row numbers.
        pool: a boolean mask of the nodes to use as the pool, in place of random ones.
        train: with `validation` and `test`, the division for `split="source"`: masks or row numbers.
    """
    masks, columns = _masks(pool, train, validation, test), column_names(list(getattr(features, "columns", ())))
    raw = Raw(edges, features, labels, weights, ids, columns, masks.copy)
    options = Options(largest_component, binarise, pool is not None, column_names(drop), raw_features)
    return announced(tidy(raw, name, options))


def _edge_list(senders: Any, receivers: Any) -> Ends:
    if len(senders) != len(receivers):
        raise InputError(
            f"edges: there are {len(senders)} senders and {len(receivers)} receivers. Give one of each for every edge."
        )
    return Ends(np.stack([senders, receivers], 1))


def from_jraph(
    graph: jraph.GraphsTuple,
    labels: Any,
    *,
    weights: Any = None,
    ids: Sequence[Any] | None = None,
    pool: Any = None,
    train: Any = None,
    validation: Any = None,
    test: Any = None,
    name: str = "jraph",
    largest_component: bool = False,
    binarise: bool = False,
    drop: str | int | Sequence[str | int] = (),
    raw_features: bool = False,
) -> Dataset:
    """A dataset from a `GraphsTuple` of one graph whose `nodes` are the features. Options as in `from_arrays`."""
    if np.size(graph.n_node) != 1:
        raise InputError("The GraphsTuple holds several graphs, or padding. Pick one with jraph.unbatch.")
    if isinstance(graph.nodes, dict):
        raise InputError("The GraphsTuple's nodes are a dict. Pass graph._replace(nodes=the_features).")
    edges = _edge_list(*([] if ends is None else ends for ends in (graph.senders, graph.receivers)))
    own: Any = graph.edges
    weighs = weights is None and np.shape(own) in ((len(edges.rows),), (len(edges.rows), 1))
    notes = {"edge_features_not_used": ["edges"] * (own is not None and not weighs)}
    masks = _masks(pool, train, validation, test)
    raw = Raw(edges, graph.nodes, labels, own if weighs else weights, ids, masks=masks.copy, notes=notes)
    options = Options(largest_component, binarise, pool is not None, column_names(drop), raw_features)
    return announced(tidy(raw, name, options))


def _host(tensor: Any) -> Any:
    if not hasattr(tensor, "detach"):
        return tensor
    tensor = tensor.detach().cpu()
    if "sparse" not in str(tensor.layout):
        return (tensor.double() if tensor.is_floating_point() else tensor).numpy()
    tensor = tensor.to_sparse_coo().coalesce()
    return sp.coo_array((_host(tensor.values()), tuple(_host(tensor.indices()))), shape=tuple(tensor.shape))


def from_pyg(
    data: Any,
    *,
    own_pool: bool = False,
    weights: Any = None,
    ids: Sequence[Any] | None = None,
    pool: Any = None,
    name: str = "pyg",
    largest_component: bool = False,
    binarise: bool = False,
    drop: str | int | Sequence[str | int] = (),
    raw_features: bool = False,
) -> Dataset:
    """A dataset from a PyTorch Geometric `Data`, whose masks are its divisions. Options as in `from_arrays`.

    With `own_pool`, its training and validation nodes are the pool.
    """
    keys = data.keys() if hasattr(data, "keys") else vars(data)
    x, y, edges, own = (_host(getattr(data, key, None)) for key in ("x", "y", "edge_index", "edge_weight"))
    if edges is None or y is None or np.ndim(edges) != 2 or len(edges) != 2:
        raise InputError("The Data needs `edge_index` (2 × E) and `y`.")
    masks = _masks(pool, None, None, None) or {key: _host(getattr(data, key)) for key in mask_keys(keys)}
    notes = {"edge_features_not_used": [key for key in keys if re.match("edge_(attr|feat|type|weights)|weight", key)]}
    raw = Raw(_edge_list(*edges), x, y, own if weights is None else weights, ids, masks=masks.copy, notes=notes)
    options = Options(largest_component, binarise, own_pool or pool is not None, column_names(drop), raw_features)
    return announced(tidy(raw, name, options))


def to_jraph(data: Source) -> jraph.GraphsTuple:
    """The graph as the attacks see it, with each edge in both directions and no self-loop. It holds no label."""
    data = as_dataset(data)
    senders, receivers = to_scipy(data.graph.adjacency).nonzero()
    real = senders != receivers
    sizes: Any = np.array([[data.graph.nodes], [real.sum()]])
    return jraph.GraphsTuple(dense(data.graph.features), None, receivers[real], senders[real], None, *sizes)

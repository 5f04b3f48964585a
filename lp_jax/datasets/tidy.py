"""From what a source holds to a `Dataset`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from lp_jax.datasets.dataset import Dataset
from lp_jax.graph import make_graph


@dataclass(frozen=True)
class Raw:
    """A graph as its source holds it."""

    edges: Any
    features: Any
    labels: Any


def tidy(raw: Raw, name: str, largest_component: bool = False, binarise: bool = False) -> Dataset:
    """Make the graph undirected and simple, number the classes, and record each change."""
    nodes = len(raw.labels)
    source, target = raw.edges.nonzero() if sp.issparse(raw.edges) else raw.edges.T
    loop = source == target
    links = sp.csr_array((np.ones((~loop).sum()), (source[~loop], target[~loop])), shape=(nodes, nodes))
    links = ((links + links.T) > 0).astype(np.float32)
    tidied = {
        "self_loops_dropped": int(loop.sum()),
        "repeated_edges_merged": int((~loop).sum()) - links.nnz // 2,
    }
    features = sp.eye_array(nodes, format="csr") if raw.features is None else sp.csr_array(raw.features)
    keep = np.arange(nodes)
    if largest_component:
        component = connected_components(links, directed=False)[1]
        keep = np.flatnonzero(component == np.bincount(component).argmax())
        tidied["nodes_outside_largest_component"] = nodes - len(keep)
        links, features = links[keep][:, keep], features[keep]
        if raw.features is None:
            features = features[:, keep]
    if binarise:
        tidied["feature_values_binarised"] = int(((features.data != 0) & (features.data != 1)).sum())
        features = (features != 0).astype(np.float32)
    names, labels = np.unique(raw.labels[keep], return_inverse=True)
    graph = make_graph(links, features, len(names))
    changes = {what: count for what, count in tidied.items() if count}
    return Dataset(name, graph, labels.astype(np.int32), keep, tuple(names.tolist()), changes)

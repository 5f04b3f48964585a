"""From what a source holds to a `Dataset`. Every source passes through here, and so through the same checks."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from lp_jax.datasets.dataset import Dataset
from lp_jax.datasets.labels import number_classes, read_labels
from lp_jax.datasets.limits import require_size
from lp_jax.datasets.raw import Ends, Raw
from lp_jax.graph import make_graph

# Row norms that the victims' learning rates and float32 kernels suit, and the one that others are brought to.
USUAL_NORMS, GOOD_NORM = (2**-5, 2**8), 4


def _numeric(raw: Raw, part: str, values: Any) -> Any:
    try:
        values = values if sp.issparse(values) else np.asarray(values)
        if values.dtype.kind not in "biufO":
            raise ValueError(values.dtype)
        return values.astype(np.float64) if values.dtype.kind in "bO" or values.dtype == np.float16 else values
    except (TypeError, ValueError) as error:
        raise raw.fault(part, f"these are not real numbers ({error})", "Convert them to a numeric array") from error


def _ids(raw: Raw, nodes: int) -> np.ndarray:
    if raw.ids is None:
        return np.arange(nodes)
    ids = np.array(np.asarray(raw.ids).tolist(), object)
    if ids.shape != (nodes,):
        raise raw.fault("ids", f"there are {len(ids)} ids for {nodes} labels", "Give one of each for every node")
    if (twice := pd.Series([str(name).strip() for name in ids]).duplicated()).any():
        raise raw.fault("ids", f"{raw.node(twice.argmax())} is listed twice", "Give each node one row")
    return ids


def _edge_list(raw: Raw, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """The ends (E × 2) and the weights, as stored."""
    listed = isinstance(raw.edges, Ends)
    edges = _numeric(raw, "edges", raw.edges.rows if listed else raw.edges)
    if edges.shape == (nodes, nodes) and not listed:
        matrix = sp.coo_array(edges)
        return np.stack(matrix.coords, 1), matrix.data
    if sp.issparse(edges) or (edges.size and (edges.ndim != 2 or 2 not in edges.shape)):
        cause = f"shape {edges.shape} does not go with {nodes} labels"
        raise raw.fault("edges", cause, f"Give a {nodes} × {nodes} adjacency matrix, or an E × 2 or 2 × E list")
    if edges.shape == (2, 2) and edges[0, 1] != edges[1, 0] and not listed:
        raise raw.fault("edges", "two edges could be the rows or the columns", "Give a sparse adjacency matrix")
    ends = edges.reshape(-1, 2) if not edges.size or edges.shape[1] == 2 else edges.T
    if (unknown := ~((ends >= 0) & (ends < nodes) & (ends == np.round(ends)))).any():
        cause = f"edge {unknown.any(1).argmax()} ends at the unknown node {ends[unknown][0]}"
        raise raw.fault("edges", cause, f"Number the nodes from 0 to {nodes - 1}, in the order of their labels")
    weights = np.ones(len(ends)) if raw.weights is None else _numeric(raw, "edges", raw.weights).ravel()
    if len(weights) != len(ends):
        raise raw.fault("edges", f"there are {len(weights)} weights for {len(ends)} edges", "Give one for each")
    return ends.astype(np.int64), weights


def _links(raw: Raw, nodes: int, tidied: dict[str, Any]) -> sp.csr_array:
    """A: symmetric, 0 or 1, without self-loops."""
    ends, weights = _edge_list(raw, nodes)
    require_size(raw.place("edges"), edges=len(ends))
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        row = bad.argmax()
        source, target = map(raw.node, ends[row])
        cause = f"the edge in row {row + 1} of the list, from {source} to {target}, has the weight {weights[row]:g}"
        raise raw.fault("edges", cause, "Weights must be finite and not negative: correct it or remove the edge")
    loop = ends[:, 0] == ends[:, 1]
    kept = ends[~loop & (weights > 0)]
    stored = sp.csr_array((np.ones(len(kept), np.float32), tuple(kept.T)), shape=(nodes, nodes)) > 0
    links = (stored + stored.T).astype(np.float32)
    one_way = links.nnz - stored.nnz
    tidied |= {
        "self_loops_dropped": int(loop.sum()),
        "zero_weight_edges_dropped": int((~loop & (weights == 0)).sum()),
        "weights_set_to_1": int((~loop & (weights > 0) & (weights != 1)).sum()),
        "repeated_edges_merged": len(kept) - stored.nnz,
        # Every edge once, or every edge both ways, are just two ways to store an undirected graph.
        "one_way_edges_made_undirected": one_way if one_way < stored.nnz else 0,
    }
    return links


def _features(raw: Raw, nodes: int) -> sp.csr_array | None:
    features = None if raw.features is None else _numeric(raw, "features", raw.features)
    if features is None or features.shape == (nodes, 0):
        return None
    if features.ndim not in (1, 2) or features.shape[0] != nodes:
        raise raw.fault(
            "features", f"shape {features.shape} does not go with {nodes} labels", "Give one row for each node"
        )
    features = features.reshape(nodes, 1) if features.ndim == 1 else features
    require_size(raw.place("features"), features=features.shape[1])
    matrix = sp.csr_array(features).astype(np.float64)
    matrix.sum_duplicates()
    if (bad := ~np.isfinite(matrix.data)).any():
        entry = bad.argmax()
        row = int(np.searchsorted(matrix.indptr, entry, "right")) - 1
        cause = f"feature {matrix.indices[entry]} of {raw.node(row)} is {matrix.data[entry]}"
        raise raw.fault("features", cause, "Replace it with a finite number")
    return matrix


def _rescale(features: sp.csr_array, tidied: dict[str, Any]) -> None:
    """Multiply by a power of two, which changes no ratio, if the scale is far from what training needs."""
    if largest := abs(features.data).max(initial=0):
        rows = np.count_nonzero(np.diff(features.indptr))
        exponent = np.log2(largest) + np.log2(((features.data / largest) ** 2).sum() / rows) / 2
        if not np.log2(USUAL_NORMS[0]) <= exponent <= np.log2(USUAL_NORMS[1]):
            power = tidied["features_multiplied_by_2_to_the"] = round(np.log2(GOOD_NORM) - exponent)
            features.data = np.ldexp(features.data, power)


def _pool(raw: Raw, nodes: int) -> np.ndarray:
    if raw.pool is None:
        raise raw.fault("pool", "it has no training mask or `split` column to take a pool from", "Use a random pool")
    mask = np.asarray(raw.pool)
    if mask.shape != (nodes,) or not np.isin(mask, (0, 1)).all():
        raise raw.fault("pool", f"it is not one true or false for each of {nodes} nodes", "Give one boolean mask")
    return mask.astype(bool)


def tidy(
    raw: Raw, name: str, largest_component: bool = False, binarise: bool = False, own_pool: bool = False
) -> Dataset:
    """Check a graph, make it undirected and simple, number its classes, and record each change."""
    names = read_labels(raw)
    nodes, tidied = len(names), dict(raw.notes)
    require_size(raw.place("labels"), nodes=nodes)
    ids, features, links = _ids(raw, nodes), _features(raw, nodes), _links(raw, nodes, tidied)
    keep = np.arange(nodes)
    if largest_component:
        component = connected_components(links, directed=False)[1]
        keep = np.flatnonzero(component == np.bincount(component).argmax())
        tidied["nodes_outside_largest_component"] = nodes - len(keep)
        links, features = links[keep][:, keep], None if features is None else features[keep]
    if features is None:
        require_size(raw.place("features"), features=len(keep))
        features, tidied["identity_as_features"] = sp.eye_array(len(keep), format="csr"), True
    features.eliminate_zeros()
    if binarise:
        tidied["feature_values_binarised"] = int((features.data != 1).sum())
        features.data[:] = 1
    _rescale(features, tidied)
    labels, class_names = number_classes(raw, [names[node] for node in keep])
    pool = None
    if own_pool:
        mask = _pool(raw, nodes)[keep]
        pool, tidied["unlabelled_left_out_of_pool"] = (
            np.flatnonzero(mask & (labels >= 0)),
            int((mask & (labels < 0)).sum()),
        )
    changes = {what: count for what, count in tidied.items() if count}
    return Dataset(name, make_graph(links, features, len(class_names)), labels, ids[keep], class_names, changes, pool)

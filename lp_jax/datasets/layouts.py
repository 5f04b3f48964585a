"""The binary layouts that graph datasets are published in."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from lp_jax.datasets.pickles import compressed, unpickle
from lp_jax.datasets.tidy import Raw

PLANETOID_PARTS = ("allx", "ally", "tx", "ty", "graph", "test.index")


def _member(archive: zipfile.ZipFile, key: str) -> Any:
    with archive.open(key + ".npy") as file:
        np.lib.format.read_magic(file)
        if np.lib.format.read_array_header_1_0(file)[2].hasobject:
            return unpickle(file)
        file.seek(0)
        return np.lib.format.read_array(file)


def read_npz(path: Path) -> Raw:
    """An `.npz` in any of the usual layouts. Only the keys that are needed are read."""
    with zipfile.ZipFile(path) as archive:
        keys = {name.removesuffix(".npy") for name in archive.namelist()}

        def first(*names: str) -> Any:
            for name in names:
                if name in keys:
                    return _member(archive, name)
                if name + "data" in keys:
                    return compressed(
                        *(_member(archive, name + part) for part in ("data", "indices", "indptr", "shape"))
                    )
            return None

        return Raw(
            edges=first("adj_", "adj_matrix.", "adj_matrix", "edges"),
            features=first("attr_", "attr_matrix.", "attr_matrix", "node_attr", "node_features"),
            labels=first("labels", "node_label", "node_labels"),
        )


def read_planetoid(paths: dict[str, Path]) -> Raw:
    """The `ind.NAME.*` files, by part. Row i of `tx` is node `test.index[i]`."""
    parts = {}
    for part in PLANETOID_PARTS[:-1]:
        with paths[part].open("rb") as file:
            parts[part] = unpickle(file)
    place = np.concatenate(
        [np.arange(parts["allx"].shape[0]), np.loadtxt(paths["test.index"], dtype=int, ndmin=1)]
    )
    order = place.argsort()
    edges = np.array([(node, other) for node, others in parts["graph"].items() for other in others])
    features = sp.vstack([parts["allx"], parts["tx"]], format="csr")[order]
    return Raw(edges, features, np.vstack([parts["ally"], parts["ty"]]).argmax(1)[order])

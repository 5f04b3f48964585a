"""The layouts that graph datasets are published in."""

import contextlib
import math
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from lp_jax.datasets.limits import require_bytes, require_size
from lp_jax.datasets.pickles import compressed, unpickle
from lp_jax.datasets.raw import Ends, Raw
from lp_jax.errors import InputError

PLANETOID_PARTS = ("allx", "ally", "tx", "ty", "graph", "test.index")
# A key that ends in "_" or "." is the prefix of a CSR matrix's four parts.
_KEYS = {
    "edges": ("adj_", "adj_matrix.", "adj_matrix", "edges", "edge_index"),
    "features": ("attr_", "attr_matrix.", "attr_matrix", "node_attr", "node_features", "features", "x"),
    "labels": ("labels", "labels_", "node_label", "node_labels", "y"),
    "weights": ("edge_weight", "edge_weights", "weights"),
}


@contextlib.contextmanager
def reading(place: object) -> Iterator[None]:
    """Turn whatever a damaged file makes a library raise into a message that names the file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error).strip().split("\n")[0][:300] or type(error).__name__
        raise InputError(
            f"{place}: cannot be read ({cause}). It may be cut short, or be another kind of file, such as a "
            "web page saved in place of a download. Download or save it again, as plain numbers."
        ) from error


def _member(archive: zipfile.ZipFile, key: str) -> Any:
    place = f"{archive.filename}, key {key!r}"
    with reading(place):
        require_bytes(place, stored := archive.getinfo(key + ".npy").file_size)
        with archive.open(key + ".npy") as file:
            old = np.lib.format.read_magic(file) == (1, 0)
            shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(
                file
            )
            if dtype.hasobject:
                return unpickle(file)
            if math.prod(shape) * max(dtype.itemsize, 1) > stored:
                raise ValueError(f"it claims the shape {shape}, and holds only {stored} bytes")
            file.seek(0)
            return np.lib.format.read_array(file)


def _may_be_features(key: str) -> bool:
    """Whether running on the identity would pass over this key. Known keys and side information would not."""
    known = key.startswith(tuple(name for part in ("edges", "labels", "weights") for name in _KEYS[part]))
    return not known and not re.search("mask|idx|name|meta|split|^ids?$|^num_", key.lower())


def read_npz(path: Path, own_pool: bool = False) -> Raw:
    """An `.npz` in any of the usual layouts. Only the keys that are needed are read."""
    with reading(path), zipfile.ZipFile(path) as archive:
        keys = {name.removesuffix(".npy") for name in archive.namelist()}
        parts: dict[str, Any] = {"features": None}
        places = {"pool": str(path), "features": str(path)}
        for part, spellings in _KEYS.items():
            if key := next((key for key in spellings if (key + "data" if key[-1] in "_." else key) in keys), None):
                places[part] = f"{path}, key {key + '*' * (key[-1] in '_.')!r}"
                if key[-1] in "_.":
                    with reading(places[part]):
                        parts[part] = compressed(
                            *(_member(archive, key + end) for end in ("data", "indices", "indptr", "shape"))
                        )
                else:
                    parts[part] = _member(archive, key)
            elif part in ("edges", "labels") or (part == "features" and any(map(_may_be_features, keys))):
                wanted = ", ".join(key + "data" * (key[-1] in "_.") for key in spellings)
                raise InputError(
                    f"{path}: no {part} among its keys {sorted(keys)}. Save them as one of: {wanted}."
                    + " If it has none, save features=None." * (part == "features")
                )
        masks = sorted(keys & {"train_mask", "val_mask", "train_masks", "val_masks"}) if own_pool else []
        if masks:  # of several published splits, the first
            parts["pool"] = np.any([np.atleast_2d(_member(archive, key))[0] for key in masks], 0)
        return Raw(**parts, places=places)


def read_planetoid(paths: dict[str, Path]) -> Raw:
    """The `ind.NAME.*` files, by part. Row i of `tx` is node `test.index[i]`; a gap there has no label."""
    parts: dict[str, Any] = {}
    for part, path in paths.items():
        with reading(path), path.open("rb") as file:
            require_bytes(str(path), path.stat().st_size)
            parts[part] = np.loadtxt(file, dtype=int, ndmin=1) if part == "test.index" else unpickle(file)
    with reading(stem := paths["allx"].with_suffix(".*")):
        place = np.concatenate([np.arange(parts["allx"].shape[0]), parts["test.index"]])
        nodes = int(max(place.max(), max(parts["graph"]))) + 1
        require_size(str(stem), nodes=nodes)
        if len(np.unique(place)) < len(place):
            raise InputError(f"{paths['test.index']}: it repeats a node, or names one of allx. Download it again.")
        move = sp.csr_array((np.ones(len(place)), (place, np.arange(len(place)))), shape=(nodes, len(place)))
        edges = np.array([(node, other) for node, others in parts["graph"].items() for other in others])
        features = move @ sp.vstack([sp.csr_array(parts["allx"]), sp.csr_array(parts["tx"])])
        labels = move @ np.vstack([parts["ally"], parts["ty"]])
    return Raw(Ends(edges), features, labels, places=dict.fromkeys(("edges", "features", "labels", "pool"), str(stem)))


def read_ogb(folder: Path, own_pool: bool = False) -> Raw:
    """The `raw` folder of an Open Graph Benchmark node dataset, packed or not."""

    def find(name: str, within: Path = folder) -> Path:
        return plain if (plain := within / f"{name}.csv").exists() else within / f"{name}.csv.gz"

    def table(path: Path, rows: int) -> np.ndarray:
        # One row more than is declared is enough to show a mismatch, however much the file unpacks to.
        with reading(path):
            width = pd.read_csv(path, header=None, nrows=1).shape[1]
            require_bytes(str(path), 8 * rows * width)
            return pd.read_csv(path, header=None, names=range(width), nrows=rows + 1, skip_blank_lines=False).to_numpy()

    def declared(name: str, rows: int) -> np.ndarray:
        if len(values := table(find(name), rows)) != rows:
            raise InputError(f"{find(name)}: it does not have the {rows} rows that are declared. Download it again.")
        return values

    with reading(folder):
        nodes, edges = (int(declared(f"num-{what}-list", 1).item()) for what in ("node", "edge"))
        require_size(str(folder), nodes=nodes, edges=edges)
        pool = None
        if own_pool and len(splits := list(folder.resolve().parent.glob("split/*/"))) == 1:
            members = np.concatenate([table(find(name, splits[0]), nodes) for name in ("train", "valid")])
            pool = np.isin(np.arange(nodes), members)
    files = {"edges": "edge", "features": "node-feat", "labels": "node-label"}
    return Raw(
        edges=Ends(declared("edge", edges)),
        features=declared("node-feat", nodes) if find("node-feat").exists() else None,
        labels=declared("node-label", nodes),
        pool=pool,
        places={part: str(find(name)) for part, name in files.items()} | {"pool": str(folder)},
    )

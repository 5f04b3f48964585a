"""`.npz` files, in the layouts that graph datasets are published in."""

import math
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from lp_jax.datasets.divisions import mask_keys, role_of
from lp_jax.datasets.limits import require_bytes
from lp_jax.datasets.raw import Raw, reading
from lp_jax.datasets.readers.pickles import compressed, unpickle
from lp_jax.errors import InputError

# A key that ends in "_" or "." is the prefix of a CSR matrix's four parts.
_KEYS = {
    "edges": ("adj_", "adj_matrix.", "adj_matrix", "edges", "edge_index"),
    "features": ("attr_", "attr_matrix.", "attr_matrix", "node_attr", "node_features", "features", "x"),
    "labels": ("labels", "labels_", "node_label", "node_labels", "y"),
    "weights": ("edge_weight", "edge_weights", "weights"),
}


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
    return not (known or role_of(key) or re.search("mask|idx|name|meta|split|^edge_|^ids?$|^num_", key.lower()))


def read_npz(path: Path) -> Raw:
    """An `.npz` in any of the usual layouts. Only the keys that are needed are read."""
    with reading(path), zipfile.ZipFile(path) as archive:
        keys = {name.removesuffix(".npy") for name in archive.namelist()}
        parts: dict[str, Any] = {"features": None}
        places = {"masks": str(path), "features": str(path)}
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

    def masks() -> dict[str, Any]:
        with reading(path), zipfile.ZipFile(path) as archive:
            return {key: _member(archive, key) for key in mask_keys(keys)}

    unused = sorted(key for key in keys if re.fullmatch("edge_?(attrs?|feat.*)", key))
    return Raw(**parts, masks=masks, places=places, notes={"edge_features_not_used": unused})

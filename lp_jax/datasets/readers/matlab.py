"""MATLAB files, in which BlogCatalog, Flickr and many older graphs are published."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from lp_jax.datasets.limits import require_bytes
from lp_jax.datasets.options import Options
from lp_jax.datasets.raw import Raw, reading
from lp_jax.datasets.readers.keyed import from_keys
from lp_jax.errors import InputError


def _plain(value: Any) -> Any:
    if sp.issparse(value):
        (value := sp.csc_array(value)).check_format(full_check=True)  # SciPy's routines trust the indices
    elif value.dtype == object:  # a cell array, in which each cell is an array of its own
        value = np.array([cell.item() if cell.size == 1 else cell.tolist() or None for cell in value.flat], object)
    return value


def _from_zero(raw: Raw) -> Any:
    """MATLAB numbers nodes from 1, and SciPy writes such files from 0. A list must show which it does."""
    shape = np.shape(raw.labels)
    nodes, edges = max(shape) if 1 in shape else shape[0], raw.edges
    if (
        sp.issparse(edges)
        or edges.shape == (nodes, nodes)
        or 2 not in edges.shape
        or not edges.size
        or (edges == 0).any()
    ):
        return edges
    if edges.max() < nodes:
        cause = f"no edge has the node 0 or {nodes}, so the list may count from 0 or from 1"
        raise raw.fault("edges", cause, "Save a sparse adjacency matrix")
    return edges - 1


def read_matlab(files: Mapping[str, Path], options: Options) -> Raw:
    """A file of any version up to 7, with the names of an `.npz`, or such as `Network`, `Attributes` and `Label`."""
    with reading(path := files["file"]):
        require_bytes(str(path), path.stat().st_size)
        if scipy.io.matlab.matfile_version(path)[0] == 2:
            raise InputError(f"{path}: version 7.3 of MATLAB's format is not read. Save it again with save(…, '-v7').")
        sizes = {
            key: 0 if kind in ("sparse", "logical") else math.prod(shape) for key, shape, kind in scipy.io.whosmat(path)
        }

    def member(key: str) -> Any:
        with reading(place := f"{path}, key {key!r}"):
            require_bytes(place, 8 * sizes[key])
            return _plain(scipy.io.loadmat(path, variable_names=[key], spmatrix=False)[key])

    raw = from_keys(path, sizes, member, options)

    def masks() -> dict[str, Any]:
        # As floats, lists of nodes are refused: nothing shows whether they count from 0 or from 1.
        with reading(path):
            return {key: np.squeeze(mask).astype(float) for key, mask in raw.masks().items()}

    with reading(path):
        return dataclasses.replace(raw, edges=_from_zero(raw), masks=masks)

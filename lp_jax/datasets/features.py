"""Features on scales that training and float32 kernels can use.

One column of years, or one cell of 999999, drowns all the others. Columns are measured by their quantiles, so that
such a cell cannot set the scale. A table whose columns are alike is left as it is.
"""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int

from lp_jax.datasets.raw import Raw

# Row norms that the victims' learning rates suit, and the one that others are brought to.
USUAL_NORMS, GOOD_NORM = (2**-5, 2**8), 4
# In multiples of a column's size: how far it may lie from zero, and how far one cell may stand out.
OFFSET, FILLED_OUTLIER, SPARSE_OUTLIER, CLIPPED = 4, 32, 256, 2
# How far a column's size may be from the others'. Counts of rare words vary more than measurements do.
FILLED_RATIO, COMMON_RATIO, RARE_RATIO = 4, 8, 32
SAMPLE = 1024


def require_no_ids(raw: Raw, features: sp.csr_array, names: Sequence[str]) -> None:
    """Refuse a column that numbers the nodes. It is noise, or gives the class away if rows are sorted by class."""
    nodes, width = features.shape
    if nodes < 20:  # so few values may all differ by chance
        return
    filled = np.flatnonzero(np.bincount(features.indices, minlength=width) >= nodes - 1)
    head = features[:20, filled].toarray()
    for column in np.compress((head == np.round(head)).all(0), filled).tolist():
        values = features[:, [column]].toarray().ravel()
        named = re.search(r"(^|[\W_])(u?id|key|number|no)$|id$", names[column].lower())
        steps = np.diff(np.sort(values))
        counting = np.ptp(values) < 4 * nodes * steps.min() or abs(np.sign(np.diff(values)).sum()) == nodes - 1
        if (values % 1 == 0).all() and steps.all() and (named or counting):
            raise raw.fault(
                "features",
                f"the column {names[column]!r} has another whole number for every node, so it looks like an id",
                f"Leave it out with --drop {names[column]} (in Python, drop=[{names[column]!r}]), "
                "or keep all values as they are with --raw-features. If the edges refer to it, rename it to id",
            )


def copies_of_the_label(features: sp.csr_array, labels: Int[np.ndarray, "nodes"], names: Sequence[str]) -> list[str]:
    """The columns that have one value for each class, and so give the test labels away."""
    known = np.flatnonzero(labels >= 0)
    classes, first, own = np.unique(labels[known], return_index=True, return_inverse=True)
    if len(known) < max(20, 5 * len(classes)):
        return []
    values = features[known[first]].tocsc()
    columns = np.flatnonzero(np.diff(values.indptr) >= len(classes) - 1)
    for rows in slice(64), slice(None):  # nearly all columns fail on a few rows
        differ = features[known[rows]][:, columns] - values[:, columns].tocsr()[own[rows]]
        columns = columns[np.diff(sp.csc_array(differ).indptr) == 0]
        if not len(columns):
            return []
    return [
        names[column] for column in columns.tolist() if len(np.unique(values[:, [column]].toarray())) == len(classes)
    ]


def scaled_as_a_whole(features: sp.csr_array, band: tuple[float, float] = USUAL_NORMS) -> tuple[sp.csr_array, int]:
    """The features times a power of two, which changes no ratio, if the typical row's norm is outside `band`."""
    power = 0
    if largest := abs(features.data).max(initial=0):
        rows = np.count_nonzero(np.diff(features.indptr))
        exponent = np.log2(largest) + np.log2(((features.data / largest) ** 2).sum() / rows) / 2
        if not np.log2(band[0]) <= exponent <= np.log2(band[1]):
            power = round(np.log2(GOOD_NORM) - exponent)
    return sp.csr_array((np.ldexp(features.data, power), features.indices, features.indptr), features.shape), power


def _measure(columns: sp.csc_array) -> Float[np.ndarray, "3 columns"]:
    """Of each column's entries other than zero: their size, their median, and the size of their spread about it."""
    counts, measures = np.diff(columns.indptr), np.zeros((3, columns.shape[1]))
    places = (np.arange(min(SAMPLE, counts.max())) + 0.5) / min(SAMPLE, counts.max())
    for block in np.array_split(used := np.flatnonzero(counts), -(-len(used) // 4096)):
        sample = columns.data[columns.indptr[block, None] + (places * counts[block, None]).astype(int)]
        for row in np.flatnonzero(counts[block] > columns.shape[0] / 2):
            if len(values := np.unique(sample[row])) >= 10:  # each value once, so that a frequent code is still rare
                sample[row] = values[(places * len(values)).astype(int)]
        centre = np.median(sample, 1)
        size, spread = (np.quantile(abs(v), 0.8, 1, method="lower") for v in (sample, sample - centre[:, None]))
        measures[:, block] = size, centre, spread
    return measures


def _align(features: sp.csr_array, names: Sequence[str]) -> tuple[sp.csr_array, dict[str, Any]]:
    """Centre, rescale and clip the columns that need it, and say which those are."""
    columns, nodes = sp.csc_array(features), features.shape[0]
    counts = np.diff(columns.indptr)
    size, centre, spread = _measure(columns)
    filled, used = counts > nodes / 2, counts > 0
    # Probabilities are tiny nearly everywhere by nature. Their largest values are their scale, and no outliers.
    lowest, highest = (extreme(axis=0).toarray().ravel() for extreme in (columns.min, columns.max))
    size = np.where((lowest >= 0) & (highest <= 1), np.maximum(size, highest / 4), size)

    def judge(offset: float, ratio: float) -> tuple[Any, Any, Any]:
        centred = filled & (spread > 0) & (abs(centre) > offset * spread)
        sizes = np.where(centred, spread, size)
        typical = np.quantile(sizes, 0.5, weights=counts, method="inverted_cdf")
        powers = np.log2(typical) - np.log2(np.where(used, sizes, typical))
        odd = abs(powers) > np.log2(np.select([filled, counts > nodes / 10], [ratio, COMMON_RATIO], RARE_RATIO))
        return centred, np.where(odd, powers.round(), 0).astype(int), sizes

    centred, powers, sizes = judge(OFFSET, FILLED_RATIO)
    if centred.any() or powers[filled].any():  # the columns are in different units, so none is taken on trust
        centred, powers, sizes = judge(1, 1)
    if centred.any():
        shift = sp.csc_array(np.ones((nodes, 1))) @ sp.csc_array((centre * centred)[None])
        columns = sp.csc_array(columns - shift)
    own = np.repeat(np.arange(len(counts)), np.diff(columns.indptr))
    wild = abs(columns.data) > (np.where(filled, FILLED_OUTLIER, SPARSE_OUTLIER) * sizes)[own]
    # One wild value is a slip or a code for "missing", and says nothing. Several are a long tail, which is cut.
    kinds = np.bincount(
        np.unique(np.c_[own[wild], columns.data[wild]], axis=0)[:, 0].astype(int), minlength=len(counts)
    )
    limit = np.where(kinds > 1, CLIPPED * sizes, np.inf)[own]
    values = np.where(wild & (kinds == 1)[own], (centre * (filled & ~centred))[own], columns.data.clip(-limit, limit))
    columns.data = np.ldexp(values, powers[own])
    changes = {
        "columns_centred": centred,
        "columns_rescaled": powers != 0,
        "columns_with_a_wild_value_replaced": kinds == 1,
        "columns_with_a_long_tail_clipped": kinds > 1,
    }
    return sp.csr_array(columns), {
        what: list(itertools.compress(names, chosen)) for what, chosen in changes.items() if chosen.any()
    }


def rescale(features: sp.csr_array, names: Sequence[str], tidied: dict[str, Any]) -> sp.csr_array:
    """The features, with their columns on one scale and that scale a usable one."""
    changes: dict[str, Any] = {}
    if features.nnz and np.ptp(features.data):
        features, changes = _align(features, names)
    features, power = scaled_as_a_whole(features, (GOOD_NORM / 4, GOOD_NORM * 4) if changes else USUAL_NORMS)
    tidied |= changes | {"features_multiplied_by_2_to_the": power}
    return features

"""A sparse matrix whose product with a dense one is fast under `jit`, `vmap` and `grad`.

Each row is cut into chunks of a fixed width, and the transpose is stored too: `product.py` says why.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from flax import struct
from jaxtyping import Array, Float, Int

from lp_jax.graph.contraction import contract
from lp_jax.graph.printing import Brief
from lp_jax.graph.product import product

BAND = 4096


class Chunks(struct.PyTreeNode):
    """The entries of a matrix, a few of one row in each chunk. Padding has the value zero."""

    rows: Int[Array, "chunks"]
    columns: Int[Array, "chunks width"]
    values: Float[Array, "chunks width"]


class Sparse(Brief):
    """A sparse matrix. `matrix @ dense` and `matrix.T @ dense` have derivatives of any order, in both modes.

    Examples:
        >>> graph.adjacency
        Sparse[160, 160]
        >>> (graph.adjacency.T @ jnp.ones((160, 2))).shape
        (160, 2)
    """

    entries: Chunks
    transposed: Chunks
    shape: tuple[int, int] = struct.field(pytree_node=False)

    def __repr__(self) -> str:
        return f"Sparse{list(self.shape)}"

    @property
    def T(self) -> Sparse:
        return Sparse(self.transposed, self.entries, (self.shape[1], self.shape[0]))

    @property
    def dtype(self) -> np.dtype:
        return self.entries.values.dtype

    def __matmul__(self, dense: Float[Array, "columns ..."]) -> Float[Array, "rows ..."]:
        if dense.shape[0] != self.shape[1]:
            raise ValueError(f"Cannot multiply a {self.shape} matrix by one of shape {dense.shape}.")
        flat = jnp.asarray(dense, jnp.result_type(dense, self.dtype)).reshape(len(dense), -1)
        parts = (self.entries, self.transposed)
        arrays = [array for part in parts for array in (part.rows, part.columns, part.values)]
        return product(*arrays, flat, height=self.shape[0]).reshape(self.shape[0], *dense.shape[1:])

    def map_values(self, change: Callable[[Array, Array, Array], Array]) -> Sparse:
        """Apply `change(row, column, value)` to every entry. It must leave zeros at zero."""
        ahead, back = self.entries, self.transposed
        return self.replace(
            entries=ahead.replace(values=change(ahead.rows[:, None], ahead.columns, ahead.values)),
            transposed=back.replace(values=change(back.columns, back.rows[:, None], back.values)),
        )

    def pruned(self) -> Sparse:
        """The same matrix with its zeros turned into padding, which reads a row that is already in the cache.

        It also keeps XLA from sharing, and so storing, the gathers of this matrix and of its source.
        """
        ahead, back = (
            c.replace(columns=jnp.where(c.values != 0, c.columns, 0)) for c in (self.entries, self.transposed)
        )
        return self.replace(entries=ahead, transposed=back)

    def triplets(self) -> tuple[Int[Array, "entries"], Int[Array, "entries"], Float[Array, "entries"]]:
        """Row, column and value of each entry. Entries of value zero are padding."""
        chunks = self.entries
        return chunks.rows.repeat(chunks.columns.shape[1]), chunks.columns.ravel(), chunks.values.ravel()


class Chain(Brief):
    """The product `left @ right`, applied one factor at a time because multiplying it out would fill it.

    Examples:
        >>> (lp.graph.Chain(graph.adjacency, graph.features) @ jnp.ones((60, 2))).shape
        (160, 2)
    """

    left: Sparse
    right: Matrix

    @property
    def shape(self) -> tuple[int, int]:
        return self.left.shape[0], self.right.shape[1]

    def transpose(self, dense: Float[Array, "rows width"]) -> Float[Array, "columns width"]:
        """The transpose's product with a dense matrix."""
        return self.right.T @ (self.left.T @ dense)

    def __matmul__(self, dense: Float[Array, "columns width"]) -> Float[Array, "rows width"]:
        return self.left @ multiply(self.right, dense)


Matrix = Sparse | jax.Array
"""Either kind; both multiply with `@`."""


def multiply(matrix: Matrix | Chain, dense: Float[Array, "columns ..."]) -> Float[Array, "rows ..."]:
    """`matrix @ dense`, which for two dense matrices is `contract`."""
    if isinstance(matrix, Sparse | Chain) or (matrix.ndim, dense.ndim) != (2, 2):
        return matrix @ dense
    return contract(matrix, dense)


def map_entries(matrix: Matrix, change: Callable[[Array, Array, Array], Array]) -> Matrix:
    """`Sparse.map_values` for a matrix of either kind."""
    if isinstance(matrix, Sparse):
        return matrix.map_values(change)
    return change(jnp.arange(matrix.shape[0])[:, None], jnp.arange(matrix.shape[1]), matrix)


def from_lists(columns: Int[Array, "rows k"], values: Float[Array, "rows k"], width: int) -> Sparse:
    """The matrix with these k entries in each row. It can be traced, since the transpose is left unsorted."""
    rows = jnp.arange(len(columns), dtype=columns.dtype).repeat(columns.shape[1])
    slots = math.gcd(columns.shape[1], 4)
    return Sparse(
        Chunks(rows[::slots], columns.reshape(-1, slots), values.reshape(-1, slots)),
        Chunks(columns.ravel(), rows[:, None], values.reshape(-1, 1)),
        (len(columns), width),
    )


def dense(matrix: Matrix) -> Float[Array, "rows columns"]:
    """The matrix as an ordinary array.

    Args:
        matrix: sparse or dense.

    Returns:
        A JAX array. It can be traced.

    Examples:
        >>> lp.graph.dense(graph.adjacency).shape
        (160, 160)
    """
    if not isinstance(matrix, Sparse):
        return matrix
    rows, columns, values = matrix.triplets()
    return jnp.zeros(matrix.shape, matrix.dtype).at[rows, columns].add(values)


def count_chunks(matrix: sp.csr_array, widths: tuple[int, int]) -> tuple[int, int]:
    """How many chunks of these widths the matrix and its transpose need."""
    rows, columns = np.diff(matrix.indptr), np.bincount(matrix.indices)
    return int(-(-rows // widths[0]).sum()), int(-(-columns // widths[1]).sum())


def chunk_widths(matrix: sp.csr_array) -> tuple[int, int]:
    """The widths that suit the matrix and its transpose: wider wastes padding, narrower lengthens the sum."""
    widths = 4, 8, 12
    ahead, back = np.argmin([np.multiply(count_chunks(matrix, (width, width)), width + 3) for width in widths], 0)
    return widths[ahead], widths[back]


def _pack(matrix: sp.csr_array, last_row: int, width: int, capacity: int | None) -> Chunks:
    matrix = matrix.sorted_indices()
    lengths = np.diff(matrix.indptr)
    counts = -(-lengths // width)
    used = int(counts.sum())
    size = max(used if capacity is None else capacity, 1)
    slots = np.arange(matrix.nnz) + np.repeat((counts.cumsum() - counts) * width - matrix.indptr[:-1], lengths)
    rows = np.full(size, last_row, np.int32)
    rows[:used] = np.repeat(np.arange(len(counts)), counts)
    columns, values = np.zeros(size * width, np.int32), np.zeros(size * width, matrix.dtype)
    columns[slots], values[slots] = matrix.indices, matrix.data
    # Within a band of rows, chunks that read the same columns follow each other, and find them in the cache.
    order = np.lexsort((columns[::width] * (width > 4), rows // BAND, np.arange(size) >= used))
    return Chunks(*jax.device_put((rows[order], *(part.reshape(size, width)[order] for part in (columns, values)))))


def from_scipy(
    matrix: sp.csr_array,
    shape: tuple[int, int] | None = None,
    widths: tuple[int, int] | None = None,
    capacity: tuple[int | None, int | None] = (None, None),
) -> Sparse:
    """Pack a matrix on the host, padded to `shape` and to `capacity` chunks (its own, its transpose's)."""
    rows, columns = shape or matrix.shape
    widths = widths or chunk_widths(matrix.tocsr())
    return Sparse(
        _pack(matrix.tocsr(), rows - 1, widths[0], capacity[0]),
        _pack(matrix.T.tocsr(), columns - 1, widths[1], capacity[1]),
        (int(rows), int(columns)),
    )


def to_scipy(matrix: Matrix) -> sp.csr_array:
    """A copy on the host, for code that uses NumPy and SciPy.

    Args:
        matrix: sparse or dense.

    Returns:
        A CSR array.

    Examples:
        >>> lp.graph.to_scipy(graph.adjacency).nnz == 2 * graph.edges + graph.nodes
        True
    """
    if not isinstance(matrix, Sparse):
        return sp.csr_array(np.asarray(matrix))
    chunks = jax.device_get(matrix.entries)
    chunk, slot = np.nonzero(chunks.values)
    where = chunks.rows[chunk], chunks.columns[chunk, slot]
    return sp.csr_array((chunks.values[chunk, slot], where), shape=matrix.shape)

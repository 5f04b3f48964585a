"""The product of a chunked sparse matrix and a dense one, as a JAX primitive.

A product is one gather for each slot of a chunk, which XLA fuses into one vectorised pass, and a short segment
sum over the chunks. That is plain XLA on every platform, and on a CPU it beats `jax.experimental.sparse.BCSR`.
With the transpose at hand, a gradient costs one more such product instead of a scatter over all entries.

It is a primitive because `custom_vjp` has no forward mode, and fails on a second derivative through a loop; and so
that a CPU can have a lowering of its own. Its operands are the matrix's rows, columns and values, the same for its
transpose, and the dense factor. All of them have the same number of leading batch axes, where a length of 1 is shared
by the batch.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float, Int

# On a CPU, partial sums of more numbers than this are made a block at a time, so that they stay in the cache.
CACHED = 2**20

_primitive = Primitive("sparse_product")
product = _primitive.bind
Rows = Int[Array, "chunks"]
Columns = Int[Array, "chunks slots"]
Values = Float[Array, "chunks slots"]


def rows_of(array: Array, index: Array) -> Array:
    """`array[index]`, for indices that are known to be in range."""
    # Indexing would do the same, but takes several times as long to trace.
    kept = tuple(range(index.ndim, index.ndim + array.ndim - 1))
    numbers = jax.lax.GatherDimensionNumbers(kept, (0,), (0,))
    places = jax.lax.expand_dims(index, [index.ndim])
    return jax.lax.gather(array, places, numbers, (1, *array.shape[1:]), mode="promise_in_bounds")


def _over_batches(function: Callable[..., Array], depth: int, *operands: Array, loop: bool = False) -> Array:
    if depth == 0:
        return function(*operands)

    def inner(moving: list[Array]) -> Array:
        rest = iter(moving)
        own = [operand[0] if len(operand) == 1 else next(rest) for operand in operands]
        return _over_batches(function, depth - 1, *own, loop=loop)

    if not (moving := [operand for operand in operands if len(operand) != 1]):
        return inner([])[None]
    return jax.lax.map(inner, moving) if loop else jax.vmap(inner)(moving)


def _add(total: Array, rows: Rows, columns: Columns, values: Values, right: Array) -> Float[Array, "rows width"]:
    # Unrolled on purpose: XLA does not vectorise a gather inside a reduction.
    slots = zip(jnp.unstack(values[..., None], axis=1), jnp.unstack(columns, axis=1), strict=True)
    terms = [value * rows_of(right, column) for value, column in slots]
    return total.at[rows].add(sum(terms[1:], terms[0]), mode="promise_in_bounds", wrap_negative_indices=False)


def _multiply(*operands: Array, height: int) -> Array:
    def one(rows: Rows, columns: Columns, values: Values, right: Array) -> Array:
        return _add(jnp.zeros((height, right.shape[1]), right.dtype), rows, columns, values, right)

    return _over_batches(one, operands[0].ndim - 1, *operands[:3], operands[6])


def _multiply_on_cpu(*operands: Array, height: int) -> Array:
    def one(rows: Rows, columns: Columns, values: Values, right: Array) -> Array:
        (chunks, slots), width = columns.shape, right.shape[1]
        # LLVM vectorises rows of 8 numbers, and long rows. It unrolls the others whole, which takes twice as long.
        wide = 8 if 4 < width < 8 else 24 if 8 < width < 24 and slots == 4 else width
        right = jnp.pad(right, [(0, 0), (0, wide - width)])
        total, count = jnp.zeros((height, wide), right.dtype), 4 * chunks * wide // CACHED
        if count < 4:
            # XLA would fuse whatever computes this factor into the gathers, and so repeat it for every entry.
            # A scatter that adds nothing prevents that; `optimization_barrier` does not.
            right = right.at[columns[0, :2]].add(0, mode="promise_in_bounds")
            return _add(total, rows, columns, values, right)[:, :width]
        size = -(-chunks // count)

        def add_block(block: Array, total: Array) -> Array:
            start = jnp.minimum(block * size, chunks - size)
            own = [jax.lax.dynamic_slice_in_dim(part, start, size) for part in (rows, columns, values)]
            fresh = start + jnp.arange(size) >= block * size  # the last block overlaps the one before it
            return _add(total, own[0], own[1], jnp.where(fresh[:, None], own[2], 0), right)

        used = jnp.where((values != 0).any(1), jnp.arange(chunks) + 1, 0).max()  # a view's padding comes last
        return jax.lax.fori_loop(0, -(-used // size), add_block, total)[:, :width]

    return _over_batches(one, operands[0].ndim - 1, *operands[:3], operands[6], loop=True)


def _sum_on_cpu(terms: Float[Array, "... width"]) -> Float[Array, "..."]:
    """Adding halves is vectorised, and a product with ones is three times as fast as a sum."""
    while terms.shape[-1] > 16 and terms.shape[-1] % 2 == 0:
        terms = jnp.add(*jnp.split(terms, 2, -1))
    return terms @ jnp.ones(terms.shape[-1], terms.dtype)


def inner_products(rows: Rows, columns: Columns, left: Array, right: Array) -> Values:
    """left[i] · right[j] for each entry (i, j) of a matrix."""
    width = right.shape[1]

    def terms(rows: Array, columns: Array) -> Array:
        return rows_of(left, rows)[..., None, :] * rows_of(right, columns)

    def on_cpu() -> Array:
        count = -(-4 * columns.size * width // CACHED)
        pad = [(0, -len(rows) % count), (0, 0)]
        blocks = jnp.pad(rows, pad[0]).reshape(count, -1), jnp.pad(columns, pad).reshape(count, -1, columns.shape[1])
        sums = jax.lax.map(lambda block: _sum_on_cpu(terms(*block)), blocks)
        return sums.reshape(-1, columns.shape[1])[: len(rows)]

    return jax.lax.platform_dependent(cpu=on_cpu, default=lambda: terms(rows, columns).sum(-1))


def _shape(*operands: Any, height: int) -> Any:
    right = operands[6]
    batch = jnp.broadcast_shapes(*(operand.shape[: right.ndim - 2] for operand in (*operands[:3], right)))
    return right.update(shape=(*batch, height, right.shape[-1]), weak_type=False)


def _batch(operands: Sequence[Array], axes: Sequence[int | None], height: int) -> tuple[Array, int | None]:
    leading = [
        jnp.expand_dims(x, 0) if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in zip(operands, axes, strict=True)
    ]
    result = product(*leading, height=height)
    return (result[0], None) if all(axes[place] is None for place in (0, 1, 2, 6)) else (result, 0)


def _tangent(primals: Sequence[Array], tangents: Sequence[Any], height: int) -> tuple[Array, Any]:
    result, terms = product(*primals, height=height), []
    if not isinstance(tangents[2], ad.Zero):
        # This term is transposed with respect to the values alone, so it never reads the stored transpose.
        terms.append(product(*primals[:2], tangents[2], *primals[3:], height=height))
    if not isinstance(tangents[6], ad.Zero):
        terms.append(product(*primals[:6], tangents[6], height=height))
    return result, sum(terms[1:], terms[0]) if terms else jnp.zeros_like(result)


def _transpose(cotangent: Any, *operands: Any, height: int) -> list[Array | None]:
    rows, columns, values, *transposed, right = operands
    place = 2 if ad.is_undefined_primal(values) else 6
    if isinstance(cotangent, ad.Zero):
        return [None] * len(operands)
    wanted, depth = operands[place].aval, rows.ndim - 1

    if place == 2:
        total = _over_batches(inner_products, depth, rows, columns, cotangent, right)
    else:
        total = product(*transposed, rows, columns, values, cotangent, height=wanted.shape[-2])
    shared = [axis for axis in range(depth) if wanted.shape[axis] == 1]
    total = total.sum(shared, keepdims=True).astype(wanted.dtype)
    return [total if index == place else None for index in range(len(operands))]


_compiled = functools.partial(jax.jit, static_argnames="height")
_primitive.def_impl(_compiled(lambda *operands, height: product(*operands, height=height)))
_primitive.def_abstract_eval(_shape)
mlir.register_lowering(_primitive, mlir.lower_fun(_compiled(_multiply), multiple_results=False))
mlir.register_lowering(_primitive, mlir.lower_fun(_compiled(_multiply_on_cpu), multiple_results=False), "cpu")
batching.primitive_batchers[_primitive] = _batch
ad.primitive_jvps[_primitive] = _tangent
ad.primitive_transposes[_primitive] = _transpose

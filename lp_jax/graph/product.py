"""The product of a chunked sparse matrix and a dense one, as a JAX primitive.

A product is one gather for each slot of a chunk, which XLA fuses into one vectorised pass, and a short segment
sum over the chunks. That is plain XLA on every platform, and on a CPU it beats `jax.experimental.sparse.BCSR`.
With the transpose at hand, a gradient costs one more such product instead of a scatter over all entries.

It is a primitive because `custom_vjp` has no forward mode, and fails on a second derivative through a loop.
Its operands are the matrix's rows, columns and values, the same for its transpose, and the dense factor. All of
them have the same number of leading batch axes, where a length of 1 is shared by the batch.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float, Int

_primitive = Primitive("sparse_product")
product = _primitive.bind


def _rows_of(array: Array, index: Array) -> Array:
    return jnp.asarray(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _over_batches(function: Callable[..., Array], depth: int, *operands: Array) -> Array:
    if depth == 0:
        return function(*operands)
    inner = functools.partial(_over_batches, function, depth - 1)
    axes = [None if len(operand) == 1 else 0 for operand in operands]
    own = [operand[0] if axis is None else operand for operand, axis in zip(operands, axes, strict=True)]
    return jax.vmap(inner, axes)(*own) if 0 in axes else inner(*own)[None]


@functools.partial(jax.jit, static_argnames="height")
def _multiply(*operands: Array, height: int) -> Array:
    def one(
        rows: Int[Array, "chunks"],
        columns: Int[Array, "chunks slots"],
        values: Float[Array, "chunks slots"],
        right: Float[Array, "columns width"],
    ) -> Float[Array, "rows width"]:
        # Unrolled on purpose: XLA does not vectorise a gather inside a reduction.
        terms = [values[:, slot, None] * _rows_of(right, columns[:, slot]) for slot in range(columns.shape[1])]
        return jax.ops.segment_sum(
            sum(terms[1:], terms[0]), rows, height, indices_are_sorted=True, mode="promise_in_bounds"
        )

    return _over_batches(one, operands[0].ndim - 1, *operands[:3], operands[6])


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

    def entries(rows: Array, columns: Array, right: Array, cotangent: Array) -> Array:
        return (_rows_of(cotangent, rows)[:, None] * _rows_of(right, columns)).sum(-1)

    def fence(columns: Array, cotangent: Array) -> Array:
        # XLA would fuse whatever computes the cotangent into the gathers, and so repeat it for every entry.
        # A scatter that adds nothing prevents that; on a CPU, `optimization_barrier` does not.
        return jnp.asarray(cotangent).at[columns[0, :2]].add(0, mode="promise_in_bounds")

    if place == 2:
        total = _over_batches(entries, depth, rows, columns, right, cotangent)
    else:
        fenced = _over_batches(fence, depth, transposed[1], cotangent)
        total = product(*transposed, rows, columns, values, fenced, height=wanted.shape[-2])
    shared = [axis for axis in range(depth) if wanted.shape[axis] == 1]
    total = total.sum(shared, keepdims=True).astype(wanted.dtype)
    return [total if index == place else None for index in range(len(operands))]


_primitive.def_impl(_multiply)
_primitive.def_abstract_eval(_shape)
mlir.register_lowering(_primitive, mlir.lower_fun(_multiply, multiple_results=False))
batching.primitive_batchers[_primitive] = _batch
ad.primitive_jvps[_primitive] = _tangent
ad.primitive_transposes[_primitive] = _transpose

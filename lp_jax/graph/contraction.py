"""The product of two dense matrices, as a JAX primitive whose derivatives are such products too.

XLA's product on a CPU is slow where it sums over the rows of both factors, or over more numbers than the cache holds.
The gradient of a layer's weights does both. As a primitive, each product of a derivative gets the form that suits its
own shapes, in either mode and to any order. Other platforms get XLA's plain product.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float

# A product with fewer multiplications than this needs no help.
SMALL = 2**18
# A result with fewer columns than `THIN` is thin. An axis of `LONG` or more is taken a `BLOCK` at a time.
THIN, LONG, BLOCK = 32, 4096, 512

Axes = tuple[int, int]
Factor = Float[Array, "_ _"]
_primitive = Primitive("contraction")


def contract(left: Factor, right: Factor, axes: Axes = (1, 0)) -> Factor:
    """The sum over one axis of each matrix: (1, 0) is `left @ right`, and (0, 0) is `left.T @ right`."""
    if left.shape[axes[0]] != right.shape[axes[1]]:
        raise TypeError(f"Cannot multiply a matrix of shape {left.shape} by one of shape {right.shape}.")
    kind = jnp.result_type(left, right)
    left, right = jnp.asarray(left, kind), jnp.asarray(right, kind)
    if left.size * right.shape[1 - axes[1]] < SMALL or _sharded(left) or _sharded(right):
        return _plain(left, right, axes)
    return _primitive.bind(left, right, axes=axes)


def _sharded(factor: Factor) -> bool:
    """Whether its type says how it is spread over devices. Only JAX's own product has rules for that."""
    kind = jax.typeof(factor)
    return bool(kind.manual_axis_type.varying) or any(kind.sharding.spec)


def _plain(left: Factor, right: Factor, axes: Axes) -> Factor:
    return jax.lax.dot_general(left, right, ((axes[:1], axes[1:]), ((), ())), precision="highest")


def _at_once(left: Factor, right: Factor, axes: Axes) -> Factor:
    if axes != (0, 0):
        return _plain(left, right, axes)
    # The barriers make XLA transpose one factor first: a thin one, or else the left, which is free if it is constant.
    barrier = jax.lax.optimization_barrier
    if right.shape[1] < THIN:
        return barrier(_plain(barrier(right.T), left, (1, 0))).T
    if left.shape[1] >= LONG and len(left) < BLOCK // 2:  # too few terms to repay a transpose
        return _plain(left, right, axes)
    return _plain(barrier(left.T), right, (1, 0))


def _in_blocks_of_terms(left: Factor, right: Factor, axes: Axes) -> Factor:
    def part(start: Any, size: int) -> Factor:
        own = (jax.lax.dynamic_slice_in_dim(x, start, size, axis) for x, axis in zip((left, right), axes, strict=True))
        return _at_once(next(own), next(own), axes)

    def add(block: Array, total: Factor) -> Factor:
        return total + part(first + block * BLOCK, BLOCK)

    first = (left.shape[axes[0]] - 1) % BLOCK + 1
    return jax.lax.fori_loop(0, (left.shape[axes[0]] - first) // BLOCK, add, part(0, first))


def _in_blocks_of_rows(left: Factor, right: Factor) -> Factor:
    def fill(block: Array, result: Factor) -> Factor:
        start = jnp.minimum(block * BLOCK, len(left) - BLOCK)  # the last block overlaps the one before it
        rows = _plain(jax.lax.dynamic_slice_in_dim(left, start, BLOCK), right, (1, 0))
        return jax.lax.dynamic_update_slice_in_dim(result, rows, start, 0)

    return jax.lax.fori_loop(0, -(-len(left) // BLOCK), fill, jnp.zeros_like(left, shape=(len(left), right.shape[1])))


def _on_cpu(left: Factor, right: Factor, axes: Axes) -> Factor:
    terms, wide = left.shape[axes[0]], right.shape[1 - axes[1]] >= THIN
    if terms >= LONG and (wide or axes == (0, 0)):
        return _in_blocks_of_terms(left, right, axes)
    if axes == (1, 0) and wide and len(left) >= LONG and terms >= BLOCK:
        return _in_blocks_of_rows(left, right)
    return _at_once(left, right, axes)


def _on_any(left: Factor, right: Factor, axes: Axes) -> Factor:
    cpu, default = (functools.partial(form, axes=axes) for form in (_on_cpu, _plain))
    return jax.lax.platform_dependent(left, right, cpu=cpu, default=default)


def _shape(left: Any, right: Any, axes: Axes) -> Any:
    return left.update(shape=(left.shape[1 - axes[0]], right.shape[1 - axes[1]]), weak_type=False)


def _batch(factors: Sequence[Array], batched: Sequence[int | None], axes: Axes) -> tuple[Array, int]:
    return jax.vmap(functools.partial(_on_any, axes=axes), tuple(batched))(*factors), 0


def _left_gradient(wanted: Factor, _left: Any, right: Factor, axes: Axes) -> Factor:
    return contract(wanted, right, (1, 1 - axes[1])) if axes[0] else contract(right, wanted, (1 - axes[1], 1))


def _right_gradient(wanted: Factor, left: Factor, _right: Any, axes: Axes) -> Factor:
    return contract(wanted, left, (0, 1 - axes[0])) if axes[1] else contract(left, wanted, (1 - axes[0], 0))


_primitive.def_impl(jax.jit(_on_any, static_argnames="axes"))
_primitive.def_abstract_eval(_shape)
mlir.register_lowering(_primitive, mlir.lower_fun(_on_any, multiple_results=False))
batching.primitive_batchers[_primitive] = _batch
ad.defbilinear(_primitive, _left_gradient, _right_gradient)

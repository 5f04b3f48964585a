"""The linear system of a random walk, solved in time N² where that is provably accurate and in N³ where not."""

import functools

import jax
import jax.numpy as jnp
from jax.scipy.linalg import lu_factor, lu_solve
from jax.scipy.sparse.linalg import bicgstab
from jaxtyping import Array, Float

from lp_jax.graph.precision import full_precision

System = Float[Array, "nodes nodes"]
Columns = Float[Array, "nodes width"]
# Steps of BiCGSTAB. The most is enough on PubMed. A step costs 4·N²·width, and factorising ⅔·N³.
STEPS, LEAST_STEPS = 15, 6
# The largest accepted bound on an iterated solution's error, in rounding errors. On PubMed the bound is about 2,000,
# and the error 14, as that of factorising is.
ROUNDINGS = 10_000


@full_precision
def iterate(system: System, columns: Columns, steps: int) -> tuple[Columns, Float[Array, ""]]:
    """A solution by BiCGSTAB, and a bound on its error relative to its size, both in the norm of the largest row sum.

    A small residual is not enough: twin nodes far from all others hardly show in it. But A⁻¹ has no negative entry,
    so its norm is the largest entry of A⁻¹1, the longest expected walk, and one more column finds that.
    """
    wanted, rounding = jnp.hstack([columns, jnp.ones_like(columns[:, :1])]), float(jnp.finfo(system.dtype).eps)

    def multiply(vector: Array) -> Array:
        # XLA would fold a transpose into the product, and on a CPU then copy the whole system.
        return jax.lax.optimization_barrier(system @ vector)

    def column(own: Array) -> Array:
        # From zero, the first residual would lie on nodes that do not walk, and the method would break down.
        return bicgstab(multiply, own, own, tol=rounding / 10, maxiter=steps)[0]

    found = jax.vmap(column, 1, 1)(wanted)
    residual = abs(wanted - system @ found)
    longest = found[:, -1].max() / jnp.maximum(1 - residual[:, -1].max(), 0)
    bound = abs(longest) * residual[:, :-1].sum(1).max() / abs(found[:, :-1]).sum(1).max()
    return found[:, :-1], jnp.where(jnp.isfinite(residual).all(), bound, jnp.inf)  # on a CPU, a long `max` drops NaN


def _solve(system: System, columns: Columns) -> Columns:
    def factorise() -> Columns:
        return lu_solve(lu_factor(system.T), columns, trans=1)  # the transpose is LAPACK's layout, which saves a copy

    if (steps := min(len(system) // (6 * columns.shape[1]), STEPS)) < LEAST_STEPS:
        return factorise()
    found, error = iterate(system, columns, steps)
    accurate = error <= ROUNDINGS * jnp.finfo(system.dtype).eps
    # Under `vmap`, a `cond` would always factorise.
    return jax.lax.while_loop(lambda now: ~now[0], lambda _: (jnp.bool_(True), factorise()), (accurate, found))[1]


def solve_walk(system: System, columns: Columns) -> Columns:
    """A⁻¹ times the columns, for A = cI − P, where P has no negative entry and its rows sum to less than c."""
    return jax.lax.custom_linear_solve(
        full_precision(functools.partial(jnp.matmul, system)),
        columns,
        solve=lambda _, own: _solve(system, own),
        transpose_solve=lambda _, own: _solve(system.T, own),
    )

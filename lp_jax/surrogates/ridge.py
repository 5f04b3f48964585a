"""Kernel ridge regression, as the influence of each pool label on each node."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Bool, Float, Int

from lp_jax.errors import require_positive
from lp_jax.graph import Graph, View
from lp_jax.surrogates.kernels import ntk_kernel, sgc_kernel

Surrogate = Callable[[Graph, View], Float[Array, "nodes pool"]]


@jax.default_matmul_precision("highest")
def ridge_influence(
    columns: Float[Array, "nodes pool"],
    pool: Int[Array, "pool"],
    training: Bool[Array, "pool"],
    ridge: float,
    relative: bool = False,
) -> Float[Array, "nodes pool"]:
    """K[:, T] (K[T, T] + λI)⁻¹ for the training labels T, and zero for the rest of the pool."""
    return columns @ ridge_inverse(columns[pool], training, ridge, relative)


@jax.default_matmul_precision("highest")
def ridge_inverse(
    square: Float[Array, "pool pool"], training: Bool[Array, "pool"], ridge: float, relative: bool = False
) -> Float[Array, "pool pool"]:
    """(K[T, T] + λI)⁻¹, padded with zeros. It is NaN where λ is too small for a singular kernel."""
    scale = jnp.diagonal(square).mean(where=training) if relative else 1.0
    penalty = ridge * jnp.where(scale == 0, 1, scale) * jnp.eye(len(square), dtype=square.dtype)
    return cho_solve(
        cho_factor(square * training * training[:, None] + penalty), jnp.diag(training).astype(square.dtype)
    )


def kernel_ridge(kernel: Surrogate, ridge: float, relative: bool = True) -> Surrogate:
    """Q = K[:, pool] (K[pool, pool] + λI)⁻¹, from a function that gives K[:, pool].

    λ is `ridge` times the mean of the pool's diagonal, so that the features' scale does not matter; or
    `ridge` itself, if not `relative`. Where the pool is divided, only `view.training` is fitted.
    """
    require_positive(ridge=ridge)

    def surrogate(graph: Graph, view: View) -> Float[Array, "nodes pool"]:
        view.check(graph)
        return ridge_influence(kernel(graph, view), view.pool, view.training, ridge, relative)

    return surrogate


def sgc(ridge: float = 0.1, relative: bool = True) -> Surrogate:
    """Ridge regression on Â²X."""
    return kernel_ridge(sgc_kernel, ridge, relative)


def ntk(ridge: float = 0.3, relative: bool = True) -> Surrogate:
    """Ridge regression with the two-layer GCN's neural tangent kernel."""
    return kernel_ridge(ntk_kernel, ridge, relative)

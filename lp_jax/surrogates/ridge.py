"""Kernel ridge regression, as the influence of each pool label on each node."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Float

from lp_jax.errors import require_positive
from lp_jax.graph import Graph, View
from lp_jax.surrogates.kernels import ntk_kernel, sgc_kernel

Surrogate = Callable[[Graph, View], Float[Array, "nodes pool"]]


@jax.default_matmul_precision("highest")
def ridge_influence(
    columns: Float[Array, "nodes pool"], square: Float[Array, "pool pool"], penalty: Float[Array, ""] | float
) -> Float[Array, "nodes pool"]:
    """K[:, pool] (K[pool, pool] + λI)⁻¹. It is NaN where λ is too small for a singular kernel."""
    identity = jnp.eye(len(square), dtype=square.dtype)
    return columns @ cho_solve(cho_factor(square + penalty * identity), identity)


def kernel_ridge(kernel: Surrogate, ridge: float, relative: bool = True) -> Surrogate:
    """Q = K[:, pool] (K[pool, pool] + λI)⁻¹, from a function that gives K[:, pool].

    λ is `ridge` times the mean of the pool's diagonal, so that the features' scale does not matter; or
    `ridge` itself, if not `relative`.
    """
    require_positive(ridge=ridge)

    def surrogate(graph: Graph, view: View) -> Float[Array, "nodes pool"]:
        view.check(graph)
        columns = kernel(graph, view)
        square = columns[view.pool]
        scale = jnp.diagonal(square).mean() if relative else 1.0
        return ridge_influence(columns, square, ridge * jnp.where(scale == 0, 1, scale))

    return surrogate


def sgc(ridge: float = 0.1, relative: bool = True) -> Surrogate:
    """Ridge regression on Â²X."""
    return kernel_ridge(sgc_kernel, ridge, relative)


def ntk(ridge: float = 0.3, relative: bool = True) -> Surrogate:
    """Ridge regression with the two-layer GCN's neural tangent kernel."""
    return kernel_ridge(ntk_kernel, ridge, relative)

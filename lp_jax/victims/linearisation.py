"""A network as a predictor that is linear in the labels."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PyTree

from lp_jax.graph import View
from lp_jax.surrogates.ridge import ridge_influence


def tangent_ridge(
    logits: Callable[[PyTree], Float[Array, "nodes classes"]],
    params: PyTree,
    view: View,
    train_mask: Bool[Array, "pool"],
) -> Float[Array, "nodes pool"]:
    """Q of ridge regression with the empirical neural tangent kernel of the first logit, at these weights."""
    logit, pull = jax.vjp(lambda params: logits(params)[:, 0], params)
    # A user's layer may have no forward derivative, but J is the transpose of the linear map Jᵀ.
    _, push = jax.vjp(pull, jnp.zeros_like(logit))
    rows = jax.lax.map(lambda node: push(pull(jax.nn.one_hot(node, len(logit), dtype=logit.dtype)))[0], view.pool)
    return ridge_influence(rows.T, view.pool, train_mask, 1.0, relative=True)

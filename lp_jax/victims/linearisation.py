"""A flax module as a predictor that is linear in the labels."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from lp_jax.graph import Graph, View
from lp_jax.models.training import apply, initialise


def tangent_kernel(module: nn.Module, key: PRNGKeyArray, graph: Graph, view: View) -> Float[Array, "nodes pool"]:
    """The pool's columns of the empirical neural tangent kernel of the first logit, at fresh weights."""
    logit, pull = jax.vjp(lambda params: apply(module, params, graph)[:, 0], initialise(module, key, graph))
    # A user's layer may have no forward derivative, but J is the transpose of the linear map Jᵀ.
    _, push = jax.vjp(pull, jnp.zeros_like(logit))
    return jax.lax.map(lambda node: push(pull(jax.nn.one_hot(node, len(logit), dtype=logit.dtype)))[0], view.pool).T

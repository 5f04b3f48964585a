"""Layers that take sparse inputs and traced hyper-parameters."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float, PRNGKeyArray

from lp_jax.graph import Chain, Matrix, Sparse
from lp_jax.graph.sparse import multiply


class Linear(nn.Module):
    """`nn.Dense` with Glorot weights, for a sparse or dense input.

    Attributes:
        features: the width of its output.
        use_bias: whether a bias is added.

    Examples:
        >>> jax.eval_shape(lp.models.Linear(8).init_with_output, key, graph.features)[0].shape
        (160, 8)
    """

    features: int
    use_bias: bool = True

    @nn.compact
    def __call__(self, inputs: Matrix | Chain) -> Float[Array, "nodes features"]:
        kernel = self.param("kernel", nn.initializers.glorot_uniform(), (inputs.shape[1], self.features))
        outputs = multiply(inputs, kernel)
        return outputs + self.param("bias", nn.initializers.zeros, (self.features,)) if self.use_bias else outputs


def dropout[Input: Matrix](key: PRNGKeyArray, inputs: Input, rate: ArrayLike) -> Input:
    """Zero each entry with probability `rate` (which may be traced), and scale up the others.

    An entry's fate is a keyed integer hash of its position. Threefry for each entry would take a quarter
    of an epoch, and a sparse matrix and its stored transpose must drop the same entries.

    Args:
        key: for the random draws.
        inputs: a dense or sparse matrix.
        rate: from 0 to under 1.

    Returns:
        A matrix of the same kind.

    Examples:
        >>> sorted(set(lp.models.dropout(key, jnp.ones((8, 8)), 0.5).ravel().tolist()))
        [0.0, 2.0]
    """
    first, second = jax.random.bits(key, (2,), jnp.uint32)

    def drop(position: Array, values: Array) -> Array:
        bits = position * jnp.uint32(0x9E3779B1) + first
        bits = (bits ^ (bits >> 16)) * jnp.uint32(0x21F0AAAD) + second
        bits = (bits ^ (bits >> 15)) * jnp.uint32(0x735A2D97)
        keep = (bits >> 8).astype(jnp.int32) >= jnp.asarray(rate * 2**24).astype(jnp.int32)
        return jnp.where(keep, values * (1 / (1 - jnp.asarray(rate, values.dtype))), 0)

    if isinstance(inputs, Sparse):
        width = jnp.uint32(inputs.shape[1])
        dropped: Any = inputs.map_values(
            lambda row, column, value: drop(row.astype(jnp.uint32) * width + column.astype(jnp.uint32), value)
        ).pruned()
    else:
        dropped = drop(jnp.arange(inputs.size, dtype=jnp.uint32).reshape(inputs.shape), inputs)
    return dropped


def drop_if[Input: Matrix](module: nn.Module, train: bool, inputs: Input, rate: ArrayLike) -> Input:
    """`dropout` with the module's next key, when training."""
    return dropout(module.make_rng("dropout"), inputs, rate) if train else inputs

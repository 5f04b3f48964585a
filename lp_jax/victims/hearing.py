"""NRGNN's edges from a sample of senders to the nodes that have a pseudo-label.

Those nodes are usually a few in a hundred, or none, but their number is traced. So they are taken a block at a time, in
a loop that ends with the last of them. JAX cannot reverse such a loop, and the gradient is a second one.
So `hear` has a first derivative in reverse mode, and none in forward mode.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from lp_jax.graph.contraction import contract
from lp_jax.graph.precision import full_precision
from lp_jax.victims.links import Encoded

BLOCK, WEAKEST_EDGE = 128, 0.1
Rows = Int[Array, "block"]
Total = Float[Array, "nodes width"]


class Sent(NamedTuple):
    """The senders' encodings, and what they send."""

    encoded: Float[Array, "senders hidden"]
    values: Float[Array, "senders width"]


def weigh(first: Float[Array, "rows hidden"], second: Float[Array, "columns hidden"], allowed: Array) -> Array:
    """The weights of the allowed edges between two sets of nodes: the products of their encodings, unless weak."""
    weights = contract(first, second, (1, 1))
    return jnp.where(allowed & (weights >= WEAKEST_EDGE), weights, 0)


@full_precision
def _heard(rows: Rows, senders: Int[Array, "senders"], own: Float[Array, "block hidden"], sent: Sent) -> Array:
    return weigh(own, sent.encoded, rows[:, None] != senders) @ sent.values


def _take(array: Array, rows: Rows) -> Array:
    return jnp.take(array, rows, 0, mode="fill", fill_value=0)


def _over_blocks[Tree](listening: Bool[Array, "nodes"], step: Callable[[Rows, Tree], Tree], start: Tree) -> Tree:
    nodes = len(listening)
    blocks = jnp.flatnonzero(listening, size=nodes + -nodes % BLOCK, fill_value=nodes).reshape(-1, BLOCK)
    return jax.lax.fori_loop(0, -(-listening.sum() // BLOCK), lambda block, state: step(blocks[block], state), start)


def _hear(
    total: Total, listening: Bool[Array, "nodes"], senders: Int[Array, "senders"], encoded: Encoded, sent: Sent
) -> Total:
    """`total`, plus for each listening node the weighted sum of what the senders other than itself send."""

    def add(rows: Rows, total: Total) -> Total:
        return total.at[rows].add(_heard(rows, senders, _take(encoded, rows), sent), mode="drop")

    return _over_blocks(listening, add, total)


@full_precision
def _backward(kept: tuple[Array, Array, Encoded, Sent], wanted: Total) -> tuple[Any, ...]:
    listening, senders, encoded, sent = kept

    def add(rows: Rows, sums: tuple[Encoded, Sent]) -> tuple[Encoded, Sent]:
        _, back = jax.vjp(lambda *inputs: _heard(rows, senders, *inputs), _take(encoded, rows), sent)
        own, theirs = back(_take(wanted, rows))
        return sums[0].at[rows].add(own, mode="drop"), jax.tree.map(jnp.add, sums[1], theirs)

    return wanted, None, None, *_over_blocks(listening, add, jax.tree.map(jnp.zeros_like, (encoded, sent)))


hear = jax.custom_vjp(_hear)
hear.defvjp(lambda total, *rest: (_hear(total, *rest), rest), _backward)

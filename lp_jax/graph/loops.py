"""A loop whose members stop at different times, and so should not all wait for the last."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Bool

from lp_jax.graph.batching import take
from lp_jax.graph.programs import run, trace

# The last one in this many go on by themselves. Five fits in six stop soon after they first may, and the slowest of a
# cell takes two or three times as long.
STRAGGLERS = 6


def while_going[Tree](going: Callable[[Tree], Bool[Array, ""]], step: Callable[[Tree], Tree], start: Tree) -> Tree:
    """`jax.lax.while_loop`. Under `vmap`, the few members that run longest finish in a smaller batch.

    `going` may close over nothing that is batched.
    """
    program, inputs, structure = trace(step, start)
    fixed = inputs[: len(inputs) - structure.num_leaves]

    def advance(fixed: Sequence[Array], state: Tree) -> Tree:
        return jax.tree.unflatten(structure, run(program, *fixed, *jax.tree.leaves(state)))

    def plain(fixed: Sequence[Array], state: Tree) -> Tree:
        return jax.lax.while_loop(going, functools.partial(advance, fixed), state)

    loop = custom_vmap(plain)

    def advance_or_wait(fixed: Sequence[Array], state: Tree) -> Tree:
        return jax.tree.map(functools.partial(jax.lax.select, going(state)), advance(fixed, state), state)

    @loop.def_vmap
    def rule(size: int, batched: Sequence[Any], fixed: Sequence[Array], state: Tree) -> tuple[Tree, Tree]:
        axes = [0 if flag else None for flag in batched[0]]

        def until(left: int, fixed: Sequence[Array], states: Tree) -> Tree:
            together = functools.partial(jax.vmap(advance_or_wait, (axes, 0)), fixed)
            return jax.lax.while_loop(lambda states: jax.vmap(going)(states).sum() > left, together, states)

        states = jax.tree.map(lambda x, own: x if own else jax.lax.broadcast(x, [size]), state, batched[1])
        states = until(few := size // STRAGGLERS, fixed, states)
        if few:
            last = jnp.argsort(~jax.vmap(going)(states))[:few]
            theirs = [own if axis is None else own[last] for own, axis in zip(fixed, axes, strict=True)]
            states = jax.tree.map(lambda old, new: old.at[last].set(new), states, until(0, theirs, take(states, last)))
        return states, jax.tree.map(lambda _: True, states)

    # The derivative that `custom_vmap` has by itself fails under `jacfwd`, and under `grad` even if it is not used.
    whole = jax.custom_jvp(lambda *inputs: loop(*inputs))
    whole.defjvp(lambda primals, tangents: jax.jvp(plain, primals, tangents))
    return whole(fixed, start)

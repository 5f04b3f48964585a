"""Pytrees with a leading axis, and how `vmap` runs over them."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap
from jax.extend.core import Jaxpr
from jax.lax import platform_dependent

from lp_jax.graph.memory import device_memory
from lp_jax.graph.programs import hoist, peak_bytes, run, trace

# One batch may take a device's memory divided by this.
BATCH_SHARE = 8


def _take[Tree](tree: Tree, index: Any) -> Tree:
    return jax.tree.map(lambda leaf: leaf[index], tree)


_take_compiled = jax.jit(_take)


def take[Tree](tree: Tree, index: Any) -> Tree:
    """One element, or a slice, of a pytree with a leading axis.

    Args:
        tree: any pytree.
        index: a number or a slice.

    Returns:
        A pytree of the same kind.

    Examples:
        >>> lp.take(lp.draw_tasks(key, data, 3, pool_size=30), 2).labels.shape
        (30,)
    """
    if isinstance(index, int) and not -(size := len(jax.tree.leaves(tree)[0])) <= index < size:
        raise IndexError(f"Index {index} is outside a batch of {size}.")  # JAX would clamp it
    leaves = jax.tree.leaves(tree)
    if type(index) is int and all(isinstance(x, jax.Array) and not isinstance(x, jax.core.Tracer) for x in leaves):
        return _take_compiled(tree, index)  # one program, where indexing would compile two for each shape
    return _take(tree, index)


def stack[Tree](trees: Sequence[Tree]) -> Tree:
    """Pytrees of one shape as one pytree with a leading axis. Runs on the host.

    Args:
        trees: one for each element of the batch.

    Returns:
        The batch, to `vmap` over.

    Examples:
        >>> lp.graph.stack([task, task]).labels.shape
        (2, 30)
    """
    return jax.tree.map(lambda *leaves: jax.device_put(np.stack(leaves)), *trees)


def map_on_host(function: Callable[[Any], Any], items: Any) -> Any:
    """`jax.lax.map` for a function that needs concrete values."""
    results = [function(take(items, index)) for index in range(len(jax.tree.leaves(items)[0]))]
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *results)


def loop_on_host(start: int, stop: int, step: Callable[[Any, Any], Any], state: Any) -> Any:
    """`jax.lax.fori_loop` for a step that needs concrete values."""
    return functools.reduce(lambda state, number: step(number, state), range(start, stop), state)


def _map(program: Jaxpr, batched: Sequence[bool], *inputs: jax.Array) -> list[jax.Array]:
    once, each = hoist(program, batched)
    shared = run(once, *(own for own, flag in zip(inputs, batched, strict=True) if not flag))
    moving = list(itertools.compress(inputs, batched))

    def in_groups(size: int | None) -> Callable[[], list[jax.Array]]:
        return lambda: jax.lax.map(lambda own: run(each, *shared, *own), moving, batch_size=size)

    if (count := len(moving[0])) == 1:  # which saves tracing it twice
        return [jnp.asarray(own)[None] for own in run(each, *shared, *(own[0] for own in moving))]
    groups = max(1, -(-count * peak_bytes(each) * BATCH_SHARE // device_memory()))
    return platform_dependent(cpu=in_groups(None), default=in_groups(max(1, -(-count // groups))))


def _looped(function: Callable[..., Any], *arguments: Any) -> Any:
    program, inputs, structure = trace(function, *arguments)
    call = custom_vmap(lambda *inputs: run(program, *inputs))

    @call.def_vmap
    def rule(_size: int, batched: Sequence[bool], *inputs: jax.Array) -> tuple[Any, Any]:
        if not any(batched):  # as under `jacfwd`, where only the tangents are
            return run(program, *inputs), [False] * len(program.outvars)
        results = _looped(functools.partial(_map, program, batched), *inputs)  # and so again under an outer `vmap`
        return results, [True] * len(results)

    return jax.tree.unflatten(structure, call(*inputs))


def loop_on_cpu[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `vmap(function)` a compiled loop on a CPU, and on an accelerator true batches that fit its memory.

    One attack or fit stays in a core's cache and stops when it is done; a batch of them does neither, and
    multiplies the memory. What the whole batch has in common, such as a surrogate for several budgets, is computed
    once. Arguments are positional, and there is no reverse-mode derivative.

    Args:
        function: any that can be traced.

    Returns:
        A function with the same values.

    Examples:
        >>> print(jax.vmap(lp.graph.loop_on_cpu(jnp.square))(jnp.arange(3)))
        [0 1 4]
    """

    @functools.wraps(function)
    def wrapped(*arguments: Any) -> Any:
        return _looped(function, *arguments)

    # It names itself, because `functools.wraps` would copy this to a decorator that must not be skipped.
    vars(wrapped)["loops"] = wrapped, function
    return cast(Function, wrapped)


def truly_batched[Function: Callable[..., Any]](function: Function) -> Function:
    """The function that `loop_on_cpu` wrapped; any other function, decorated or not, as it is."""
    looped, plain = getattr(function, "loops", (None, None))
    return cast(Function, plain) if looped is function else function

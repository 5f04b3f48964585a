"""Pytrees with a leading axis, and how `vmap` runs over them."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap

Tree = TypeVar("Tree")
Function = TypeVar("Function", bound=Callable[..., Any])


def take(tree: Tree, index: Any) -> Tree:
    """One element, or a slice, of a pytree with a leading axis."""
    if isinstance(index, int) and not -(size := len(jax.tree.leaves(tree)[0])) <= index < size:
        raise IndexError(f"Index {index} is outside a batch of {size}.")  # JAX would clamp it
    return jax.tree.map(lambda leaf: leaf[index], tree)


def stack(trees: Sequence[Tree]) -> Tree:
    """Pytrees of one shape as one pytree with a leading axis. Runs on the host."""
    return jax.tree.map(lambda *leaves: jnp.asarray(np.stack(leaves)), *trees)


def _looped(function: Callable[..., list[jax.Array]]) -> Callable[..., list[jax.Array]]:
    looped = custom_vmap(function)

    @looped.def_vmap
    def rule(_size: int, batched: Sequence[bool], *arguments: jax.Array) -> tuple[Any, Any]:
        def call(target: Callable[..., Any], moving: list[jax.Array]) -> Any:
            rest = iter(moving)
            return target(*(next(rest) if flag else own for own, flag in zip(arguments, batched, strict=True)))

        result = jax.lax.platform_dependent(
            list(itertools.compress(arguments, batched)),
            cpu=functools.partial(jax.lax.map, functools.partial(call, looped)),
            default=jax.vmap(functools.partial(call, function)),
        )
        return result, [True] * len(result)

    return looped


def loop_on_cpu(function: Function) -> Function:
    """Make `vmap(function)` a compiled loop on a CPU, and a true batch on an accelerator.

    One attack or fit stays in a core's cache and stops when it is done; a batch of them does neither, and
    multiplies the memory. Arguments are positional. `truly_batched` undoes this.
    """

    @functools.wraps(function)
    def wrapped(*arguments: Any) -> Any:
        # Tracing first makes arguments of whatever the function closes over, such as a setting under `vmap`.
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        program, count = traced.jaxpr, len(traced.consts)

        def flat(*leaves: jax.Array) -> list[jax.Array]:
            return jax.core.eval_jaxpr(program, leaves[:count], *leaves[count:])

        results = _looped(flat)(*traced.consts, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    # It names itself, because `functools.wraps` would copy this to a decorator that must not be skipped.
    vars(wrapped)["loops"] = wrapped, function
    return cast(Function, wrapped)


def truly_batched(function: Function) -> Function:
    """The function that `loop_on_cpu` wrapped; any other function, decorated or not, as it is."""
    looped, plain = getattr(function, "loops", (None, None))
    return cast(Function, plain) if looped is function else function

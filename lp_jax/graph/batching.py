"""Pytrees with a leading axis, and how `vmap` runs over them."""

import functools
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


def loop_on_cpu(function: Function) -> Function:
    """Make `vmap(function)` a compiled loop on a CPU, and a true batch on an accelerator.

    One attack or fit stays in a core's cache and stops when it is done; a batch of them does neither, and
    multiplies the memory. Arguments are positional. `truly_batched` undoes this.
    """
    looped = custom_vmap(function)

    @looped.def_vmap
    def rule(_size: int, batched: Sequence[Any], *arguments: Any) -> tuple[Any, Any]:
        leaves, structure = jax.tree.flatten(list(arguments))
        flags = jax.tree.leaves(list(batched))

        def call(target: Callable[..., Any], moving: list[jax.Array]) -> Any:
            rest = iter(moving)
            mixed = [next(rest) if flag else leaf for leaf, flag in zip(leaves, flags, strict=True)]
            return target(*jax.tree.unflatten(structure, mixed))

        result = jax.lax.platform_dependent(
            [leaf for leaf, flag in zip(leaves, flags, strict=True) if flag],
            cpu=functools.partial(jax.lax.map, functools.partial(call, looped)),
            default=jax.vmap(functools.partial(call, function)),
        )
        return result, jax.tree.map(lambda _: True, result)

    @functools.wraps(function)
    def wrapped(*arguments: Any) -> Any:
        return looped(*arguments)

    # It names itself, because `functools.wraps` would copy this to a decorator that must not be skipped.
    vars(wrapped)["loops"] = wrapped, function
    return cast(Function, wrapped)


def truly_batched(function: Function) -> Function:
    """The function that `loop_on_cpu` wrapped; any other function, decorated or not, as it is."""
    looped, plain = getattr(function, "loops", (None, None))
    return cast(Function, plain) if looped is function else function

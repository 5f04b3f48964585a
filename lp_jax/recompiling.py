"""Keeping the programs of the user's code apart, so that none is out of date.

JAX knows a function by its address, and would go on running the user's with the globals, attributes and files that it
first saw. So such code runs in an *era*: a name that is part of the key of every cache of JAX's, in this thread.
"""

import collections
import contextlib
import gc
import sys
import types
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import jax
import numpy as np

from lp_jax.identity import is_users

_era = jax.make_user_context(None)
# What the built-in victims are made of. Code from anywhere else may read a setting or a file that changes.
_STEADY = {"lp_jax", "jax", "jaxlib", "jaxtyping", "flax", "optax", "numpy", *sys.stdlib_module_names}
_JITTED: Any = type(jax.jit(abs))  # it also refers to JAX's registries, and through them to everything


def _is_steady(namespace: dict[str, Any]) -> bool:
    return str(namespace.get("__name__")).partition(".")[0] in _STEADY and not is_users(namespace)


def may_change(value: Any) -> bool:
    """Whether a value refers to a NumPy array, or to code that the built-in victims are not made of."""
    waiting, seen = collections.deque([value]), {}
    while waiting:
        if id(own := waiting.popleft()) in seen:
            continue
        seen[id(own)] = own
        if isinstance(own, types.FunctionType):
            homes = [own.__globals__]
            waiting += own.__closure__, own.__defaults__, own.__kwdefaults__, vars(own)
        elif isinstance(own, types.ModuleType):
            homes = [vars(own)]
        elif isinstance(own, type):
            homes = [getattr(sys.modules.get(kind.__module__), "__dict__", {}) for kind in own.__mro__]
            if (
                homes[0].get(own.__name__) is not own
            ):  # made by a call, as by flax's transforms, perhaps around anything
                waiting += vars(own).values()
        else:
            homes = []
            waiting += [own.__wrapped__] if type(own) is _JITTED else [type(own), *gc.get_referents(own)]
        if isinstance(own, np.ndarray) or not all(map(_is_steady, homes)):
            return True
    return False


def new_era() -> str:
    """A name that no process has used."""
    return uuid.uuid4().hex


def current_era() -> str | None:
    """This thread's era, if it is in one."""
    return _era.value


def afresh(value: Any, era: str | None = None) -> AbstractContextManager[Any]:
    """A context that shares programs only with those of that era, by default a new one. Built-ins need none."""
    return _era(era or new_era()) if may_change(value) else contextlib.nullcontext()


def no_era() -> AbstractContextManager[Any]:
    """A context for our own work between calls of the user's code, which need not be compiled again."""
    return _era(None)


def in_this_era[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """The function, to be called in another thread or outside the era."""
    era = current_era()

    def call(*arguments: Any) -> Result:
        with _era(era):
            return function(*arguments)

    return call

"""JAX knows a function by its address, and would go on running the user's with the globals that it first saw."""

import weakref
from typing import Any

import jax

from lp_jax.identity import own_functions

# The states of each function that JAX's compiled programs are good for.
_compiled_as: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()


def forget_if_changed(value: Any) -> bool:
    """Drop JAX's programs if any of the user's functions in this value has changed. Returns whether it has any."""
    states = own_functions(value)
    if any(state not in _compiled_as.get(function, {state}) for function, state in states.items()):
        jax.clear_caches()
    for function, state in states.items():
        if state not in _compiled_as.get(function, ()):
            _compiled_as[function] = {state}
    return bool(states)


def accept_changes(value: Any) -> None:
    """Note that whatever has changed in these functions since `forget_if_changed` is their own doing."""
    for function, state in own_functions(value).items():
        _compiled_as.setdefault(function, set()).add(state)

"""Keeping the programs of the user's code apart, so that none is out of date.

JAX knows a function by its address, and would go on running the user's with the globals, attributes and files that it
first saw. So such code runs in an *era*: a name that is part of the key of every cache of JAX's, in this thread.
"""

import contextlib
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import jax

from lp_jax.identity import holds_foreign_code

Result = TypeVar("Result")
_era = jax.make_user_context(None)


def new_era() -> str:
    """A name that no process has used."""
    return uuid.uuid4().hex


def current_era() -> str | None:
    """This thread's era, if it is in one."""
    return _era.value


def afresh(value: Any, era: str | None = None) -> AbstractContextManager[Any]:
    """A context that shares programs only with those of that era, by default a new one. Built-ins need none."""
    return _era(era or new_era()) if holds_foreign_code(value) else contextlib.nullcontext()


def in_this_era(function: Callable[..., Result]) -> Callable[..., Result]:
    """The function, for another thread to call."""
    era = current_era()

    def call(*arguments: Any) -> Result:
        with _era(era):
            return function(*arguments)

    return call

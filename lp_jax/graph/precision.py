"""Accelerators multiply float32 matrices in fewer bits unless told otherwise, which would change results."""

import functools
from collections.abc import Callable
from typing import Any, cast

import jax


def full_precision[Function: Callable[..., Any]](function: Function) -> Function:
    """The function with exact products. JAX's own decorator cannot be pickled, and so not sent to a Dask worker."""

    @functools.wraps(function)
    def exact(*arguments: Any, **keywords: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return function(*arguments, **keywords)

    return cast(Function, exact)

"""Loads the `stax` of neural-tangents 0.5.0 on a current JAX.

The library is no longer maintained. Its last release imports only on JAX 0.5 and needs TensorFlow. In 0.5.0
`stax` still works, but the package's `__init__` does not, so `stax` is imported under an empty package of
another name, while two names that JAX has since moved exist for the moment.
"""

import importlib
import importlib.util
import sys
import types
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_PACKAGE = "_lp_jax_neural_tangents"


def _load() -> tuple[Any, Any]:
    spec = importlib.util.find_spec("neural_tangents")
    if spec is None or spec.submodule_search_locations is None:
        raise ImportError("lp-jax needs neural-tangents: pip install neural-tangents==0.5.0")
    package = sys.modules[_PACKAGE] = types.ModuleType(_PACKAGE)
    package.__path__ = list(spec.submodule_search_locations)
    moved = [(jax, "ShapedArray", jax.core.ShapedArray), (jax.random, "KeyArray", jax.Array)]
    try:
        for module, name, value in moved:
            setattr(module, name, value)
        return importlib.import_module(f"{_PACKAGE}.stax"), sys.modules[f"{_PACKAGE}._src.utils.kernel"].Kernel
    finally:
        for module, name, _ in moved:
            delattr(module, name)


stax, Kernel = _load()


def input_kernel(
    products: Float[Array, "rows columns"],
    row_squares: Float[Array, "rows"],
    column_squares: Float[Array, "columns"],
    width: int,
) -> Any:
    """What a `stax` network's `kernel_fn` takes, from the inner products of inputs of that width."""
    return Kernel(
        nngp=products / width, ntk=jnp.zeros((), products.dtype), cov1=row_squares / width, cov2=column_squares / width,
        shape1=(len(row_squares), width), shape2=(len(column_squares), width), batch_axis=0, channel_axis=1,
        x1_is_x2=False, is_gaussian=False, is_reversed=False, is_input=True, diagonal_batch=True,
        diagonal_spatial=False,
    )  # fmt: skip

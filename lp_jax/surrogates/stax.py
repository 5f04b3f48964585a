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

"""How the library's own programs are compiled for a GPU."""

import os
from typing import Any

import jax

# XLA would build and time many kernels for each product and fusion.
UNTUNED = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}


def gpu_options() -> dict[str, Any]:
    """Compiler options, but for those that the user has set in `XLA_FLAGS`. Other devices get none."""
    if jax.default_backend() != "gpu":
        return {}
    return {name: value for name, value in UNTUNED.items() if name not in os.environ.get("XLA_FLAGS", "")}

"""Models that are linear in the pool's labels H: `surrogate(graph, view)` is Q, and the scores are QH."""

from lp_jax.surrogates.certificate import certified_accuracy, certify
from lp_jax.surrogates.kernels import ntk_kernel, sgc_kernel
from lp_jax.surrogates.propagation import label_propagation, pagerank
from lp_jax.surrogates.ridge import Surrogate, kernel_ridge, ntk, sgc

__all__ = [
    "Surrogate", "certified_accuracy", "certify", "kernel_ridge", "label_propagation", "ntk", "ntk_kernel",
    "pagerank", "sgc", "sgc_kernel",
]  # fmt: skip

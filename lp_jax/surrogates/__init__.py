"""Models that are linear in the pool's labels H: `surrogate(graph, view)` is Q, and the scores are QH."""

from lp_jax.surrogates.certificate import certified_accuracy, certify
from lp_jax.surrogates.kernels import ntk_kernel, sgc_kernel
from lp_jax.surrogates.operators import Influence, Surrogate, influence
from lp_jax.surrogates.propagation import label_propagation, pagerank
from lp_jax.surrogates.ridge import kernel_ridge, ntk, sgc
from lp_jax.surrogates.tangents import stax

__all__ = [
    "Influence", "Surrogate", "certified_accuracy", "certify", "influence", "kernel_ridge", "label_propagation",
    "ntk", "ntk_kernel", "pagerank", "sgc", "sgc_kernel", "stax",
]  # fmt: skip

"""Flax modules, called as `module(graph, train)`, and the training step that all trainings share."""

from lp_jax.models.gat import GAT
from lp_jax.models.gcn import GCN
from lp_jax.models.layers import Linear, dropout
from lp_jax.models.losses import Loss, cross_entropy
from lp_jax.models.networks import APPNP, MLP, JKNet
from lp_jax.models.training import adam, train_step
from lp_jax.models.unroll import unroll

__all__ = [
    "APPNP", "GAT", "GCN", "JKNet", "Linear", "Loss", "MLP", "adam", "cross_entropy", "dropout",
    "train_step", "unroll",
]  # fmt: skip

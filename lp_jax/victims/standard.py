"""The victims that are one module and the usual training."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from lp_jax import models
from lp_jax.graph import View, dense
from lp_jax.victims.modules import from_module
from lp_jax.victims.training import STOPPING, Stopping
from lp_jax.victims.victim import Victim


def gcn(hidden: int = 64, stopping: Stopping = STOPPING) -> Victim:
    """The two-layer GCN."""
    return from_module(models.GCN(classes=0, hidden=hidden), stopping=stopping)


def mlp(stopping: Stopping = STOPPING) -> Victim:
    """A two-layer perceptron, which ignores the edges."""
    return from_module(models.MLP, hops=0, stopping=stopping)


def appnp(stopping: Stopping = STOPPING) -> Victim:
    """APPNP, with its teleport probability tuned."""
    return from_module(
        models.APPNP, default={"teleport": 0.3}, space={"teleport": (0.1, 0.3, 0.5, 0.8)}, stopping=stopping
    )


def gat(stopping: Stopping = STOPPING) -> Victim:
    """The graph attention network, with 8 heads of 64."""
    return from_module(models.GAT, hops=2, stopping=stopping)


def jknet(stopping: Stopping = STOPPING) -> Victim:
    """The jumping-knowledge network. Its dropout stays 0.5."""
    return from_module(models.JKNet, hops=3, space={"dropout": (0.5,)}, stopping=stopping)


def diffused_labels(
    view: View, labels: Float[Array, "pool classes"], train_mask: Bool[Array, "pool"], teleport: float = 0.15
) -> Float[Array, "pool classes"]:
    """The training labels, spread by personalised PageRank over the subgraph that the pool induces."""
    links = dense(view.readout)[:, : len(labels)] != 0
    scale = links.sum(1).astype(labels.dtype) ** -0.5
    system = jnp.eye(len(labels), dtype=labels.dtype) - (1 - teleport) * scale[:, None] * links * scale
    spread = jnp.maximum(jnp.linalg.solve(system, labels * train_mask[:, None]), 0)
    return spread / jnp.maximum(spread.sum(1, keepdims=True), 1e-12)


def diffusion(stopping: Stopping = STOPPING) -> Victim:
    """The GCN, trained on `diffused_labels` (Lingam et al., ICLR 2024)."""
    return from_module(models.GCN, targets=diffused_labels, stopping=stopping)

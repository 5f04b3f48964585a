"""The victims that are one module and the usual training."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from lp_jax import models
from lp_jax.errors import InputError, require_count
from lp_jax.graph import View, dense
from lp_jax.models.losses import Loss
from lp_jax.victims.modules import from_module
from lp_jax.victims.training import STOPPING, Stopping
from lp_jax.victims.victim import Victim


def gcn(hidden: int = 64, stopping: Stopping = STOPPING, *, layers: int = 2, loss: Loss | str = "ce") -> Victim:
    """The GCN. Here and in the other victims, `loss` is as in `from_module`."""
    require_count(hidden=hidden, layers=layers)
    if layers < 2:
        raise InputError(f"A GCN has at least 2 layers, not {layers}.")
    hops = None if layers == 2 else layers  # two layers need no subgraph: they read the view itself
    return from_module(models.GCN(classes=0, hidden=hidden, layers=layers), hops=hops, loss=loss, stopping=stopping)


def mlp(stopping: Stopping = STOPPING, *, loss: Loss | str = "ce") -> Victim:
    """A two-layer perceptron, which ignores the edges."""
    return from_module(models.MLP, hops=0, loss=loss, stopping=stopping)


def appnp(stopping: Stopping = STOPPING, *, loss: Loss | str = "ce") -> Victim:
    """APPNP, with its teleport probability tuned."""
    return from_module(
        models.APPNP, default={"teleport": 0.3}, space={"teleport": (0.1, 0.3, 0.5, 0.8)}, loss=loss, stopping=stopping
    )


def gat(stopping: Stopping = STOPPING, *, loss: Loss | str = "ce") -> Victim:
    """The graph attention network, with 8 heads of 64."""
    return from_module(models.GAT, hops=2, loss=loss, stopping=stopping)


def jknet(stopping: Stopping = STOPPING, *, loss: Loss | str = "ce") -> Victim:
    """The jumping-knowledge network. Its dropout stays 0.5."""
    return from_module(models.JKNet, hops=3, space={"dropout": (0.5,)}, loss=loss, stopping=stopping)


def diffused_labels(
    view: View, labels: Float[Array, "pool classes"], train_mask: Bool[Array, "pool"], teleport: float = 0.15
) -> Float[Array, "pool classes"]:
    """The training labels, spread by personalised PageRank over the subgraph that the pool induces."""
    links = dense(view.readout)[:, : len(labels)] != 0
    scale = links.sum(1).astype(labels.dtype) ** -0.5
    system = jnp.eye(len(labels), dtype=labels.dtype) - (1 - teleport) * scale[:, None] * links * scale
    spread = jnp.maximum(jnp.linalg.solve(system, labels * train_mask[:, None]), 0)
    return spread / jnp.maximum(spread.sum(1, keepdims=True), 1e-12)


def diffusion(stopping: Stopping = STOPPING, *, loss: Loss | str = "ce") -> Victim:
    """The GCN, trained on `diffused_labels` (Lingam et al., ICLR 2024)."""
    return from_module(models.GCN, targets=diffused_labels, loss=loss, stopping=stopping)

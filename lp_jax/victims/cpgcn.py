"""The community-preserving defence (Zhang et al., ICDM 2020)."""

import flax.linen as nn
import jax
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from lp_jax import models
from lp_jax.graph import Graph, View, loop_on_cpu
from lp_jax.models.training import apply, initialise
from lp_jax.victims.communities import communities
from lp_jax.victims.training import STOPPING, Stopping, train
from lp_jax.victims.victim import DEFAULT, SPACE, Config, Fit, Victim, make_grid


class TwoHeads(nn.Module):
    """Two GCN layers of 64, then logits for the class and for the community."""

    classes: int
    dropout: ArrayLike

    @nn.compact
    def __call__(
        self, graph: Graph | View, train: bool = False
    ) -> tuple[Float[Array, "nodes classes"], Float[Array, "nodes classes"]]:
        hidden = models.GCN(64, 64, self.dropout)(graph, train)
        return models.Linear(self.classes)(hidden), models.Linear(self.classes)(hidden)


def cpgcn(stopping: Stopping = STOPPING) -> Victim:
    """A GCN that must also predict each training node's community: class CE + λ · community CE."""

    def fit(
        key: PRNGKeyArray,
        graph: Graph,
        view: View,
        labels: Int[Array, "pool"],
        train_mask: Bool[Array, "pool"],
        config: Config,
    ) -> Fit:
        network = TwoHeads(graph.classes, config["dropout"])
        init_key, train_key = jax.random.split(key)

        def loss(params: PyTree, key: PRNGKeyArray, _epoch: Array) -> Float[Array, ""]:
            own, shared = (
                models.cross_entropy(logits, jax.nn.one_hot(wanted, graph.classes), train_mask)
                for logits, wanted in zip(
                    apply(network, params, view, key), (labels, graph.extras[view.pool]), strict=True
                )
            )
            return own + config["community"] * shared

        params = initialise(network, init_key, graph)
        return train(
            train_key, params, loss, lambda p: apply(network, p, view)[0], labels, ~train_mask, config, stopping
        )

    return Victim(
        fit=loop_on_cpu(fit),
        predict=lambda graph, view, params, config: apply(TwoHeads(graph.classes, 0.0), params, graph)[0],
        grid=make_grid({**DEFAULT, "community": 0.5}, {**SPACE, "community": (0.5, 1.0)}),
        prepare=lambda graph: graph.replace(extras=communities(graph)),
    )

"""Defences that are ridge regression on a label-free embedding, and so are linear in the labels."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lp_jax.errors import require_positive
from lp_jax.graph import Graph, View, loop_on_cpu
from lp_jax.surrogates.ridge import ridge_influence
from lp_jax.victims.embedding import embed, usual_rank
from lp_jax.victims.victim import Config, Fit, Victim

# A label's total influence is measured on this many nodes at most.
SAMPLE = 4096


def _embedded_ridge(
    kernel: Callable[[Array], Array], penalty: float, teleports: tuple[float, ...], equalise: bool
) -> Victim:
    def columns(graph: Graph, view: View, config: Config, nodes: Array | slice) -> Float[Array, "nodes pool"]:
        embedding = graph.extras[abs(jnp.array(teleports) - config["teleport"]).argmin()]
        return kernel(embedding[nodes] @ embedding[view.pool].T)

    def dual(
        graph: Graph, view: View, mask: Bool[Array, "pool"], config: Config
    ) -> Float[Array, "pool pool"]:
        """B, such that the scores are K[:, pool] B H."""
        square = columns(graph, view, config, view.pool) * mask * mask[:, None]
        weights = ridge_influence(jnp.diag(mask.astype(square.dtype)), square, penalty)
        if not equalise:
            return weights
        sample = columns(graph, view, config, slice(None, None, -(-graph.nodes // SAMPLE)))
        total = abs(sample @ weights).sum(0)
        return weights * total.mean(where=mask) / jnp.where(total > 0, total, 1)

    @jax.default_matmul_precision("highest")
    def fit(
        key: PRNGKeyArray,
        graph: Graph,
        view: View,
        labels: Int[Array, "pool"],
        train_mask: Bool[Array, "pool"],
        config: Config,
    ) -> Fit:
        params = dual(graph, view, train_mask, config) @ jax.nn.one_hot(
            labels, graph.classes, dtype=graph.extras.dtype
        )
        right = (columns(graph, view, config, view.pool) @ params).argmax(1) == labels
        return Fit(params, (right & ~train_mask).sum(dtype=jnp.int32), jnp.int32(1))

    @jax.default_matmul_precision("highest")
    def predict(graph: Graph, view: View, params: Array, config: Config) -> Array:
        return columns(graph, view, config, slice(None)) @ params

    def linearise(
        key: PRNGKeyArray, graph: Graph, view: View, mask: Bool[Array, "pool"], config: Config
    ) -> Array:
        with jax.default_matmul_precision("highest"):
            return predict(graph, view, dual(graph, view, mask, config), config)

    return Victim(
        fit=loop_on_cpu(fit),
        predict=predict,
        grid=tuple({"teleport": teleport} for teleport in teleports),
        prepare=lambda graph: graph.replace(extras=embed(graph, usual_rank(graph), teleports)),
        linearise=linearise,
        linear=True,
    )


def ridge(penalty: float = 1.0) -> Victim:
    """Plain ridge regression on the embedding: the simplest such defence, for comparison."""
    require_positive(penalty=penalty)
    return _embedded_ridge(lambda cosine: cosine, penalty, (0.15,), equalise=False)


def robust(sharpness: float = 3.0, penalty: float = 1.0) -> Victim:
    """Kernel ridge regression on the embedding, in which every label has the same total influence.

    The low rank leaves no room to fit single labels. The kernel exp(β(cos − 1)) keeps a label's effect
    local, and equal influence leaves the attacker no label that is worth more than another. Tuning only
    chooses whether to use the edges: a richer grid lets poisoned validation labels pick a weaker model.
    """
    require_positive(sharpness=sharpness, penalty=penalty)
    return _embedded_ridge(
        lambda cosine: jnp.exp(sharpness * (cosine - 1)), penalty, (0.15, 1.0), equalise=True
    )

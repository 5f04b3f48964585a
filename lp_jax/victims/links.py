"""What the defences that learn extra edges share: NRGNN and RTGNN."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lp_jax import models
from lp_jax.graph import Graph, Sparse, View
from lp_jax.graph.contraction import contract
from lp_jax.graph.product import inner_products
from lp_jax.graph.sparse import map_entries
from lp_jax.models.training import apply, initialise
from lp_jax.surrogates.blocks import by_blocks, indicators
from lp_jax.surrogates.ridge import ridge_influence
from lp_jax.victims.victim import Config, Mask

Encoded = Float[Array, "nodes hidden"]
Propagate = Callable[[Float[Array, "nodes width"]], Float[Array, "nodes width"]]
ENCODER = models.GCN(64, 64, 0.0)


def training_slots(graph: Graph, view: View, train_mask: Mask) -> Int[Array, "slots"]:
    """Places in the pool, those that train first: room for a fold's training labels, and one more for each class."""
    return jnp.argsort(~train_mask, stable=True)[: (view.train_size or len(train_mask) // 2) + graph.classes]


def marked(graph: Graph, nodes: Int[Array, "slots"], real: Bool[Array, "slots"]) -> Bool[Array, "nodes"]:
    """A mask of the nodes in the slots that are in use."""
    return jnp.zeros(graph.nodes, bool).at[nodes].set(real)


def with_loops(graph: Graph) -> Sparse:
    """A + I. One product with it spares a wide matrix the four passes that `neighbour_sum` adds."""
    root = jnp.sqrt(graph.degrees + 1)
    return graph.adjacency.map_values(lambda row, column, value: root[row] * value * root[column])


def feature_cosines(
    graph: Graph, nodes: Int[Array, "slots"], real: Bool[Array, "slots"]
) -> Float[Array, "slots nodes"]:
    """The cosine of the features of each training node and each other node; −∞ for any other pair."""
    features = graph.features
    squared = map_entries(features, lambda row, column, value: value**2)
    norms = jnp.sqrt(jnp.maximum(squared @ jnp.ones(features.shape[1], features.dtype), 1e-30))
    cosine = (features @ (features.T @ indicators(graph, nodes))).T / norms / norms[nodes, None]
    return jnp.where(real[:, None] & ~marked(graph, nodes, real), cosine, -jnp.inf)


def nearest_training(cosines: Float[Array, "slots nodes"], count: ArrayLike) -> Bool[Array, "slots nodes"]:
    """For each other node, its nearest training nodes. The count may be traced."""
    order = jax.lax.top_k(cosines.T, len(cosines))[1].T
    near = jnp.broadcast_to(jnp.arange(len(cosines))[:, None] < count, cosines.shape)
    return jnp.put_along_axis(jnp.zeros_like(near), order, near, 0, inplace=False) & (cosines > -jnp.inf)


def reconstruction_loss(graph: Graph, embedding: Encoded, pairs: int = 50) -> Float[Array, ""]:
    """N × the mean squared error of zᵢ·zⱼ, on the edges and on `pairs`·N random pairs (in expectation, not sampled).

    It needs every node's loop in Â, as a whole graph has and a view's padding has not.
    """
    links, fixed = graph.adjacency.entries, jax.lax.stop_gradient(embedding)
    products = jnp.where(links.values != 0, inner_products(links.rows, links.columns, fixed, fixed), 0)
    loops, square = links.rows[:, None] == links.columns, contract(fixed, fixed, (0, 0))
    errors, squares = jnp.where(loops | (links.values == 0), 0, products - 1), jnp.where(loops, products, 0)
    share = pairs / max(graph.nodes - 1, 1)  # of the ordered pairs of two nodes
    total = (errors**2).sum() / 2 + share * ((square**2).sum() - (squares**2).sum())
    # The gradient is written out: it is one sparse product, where differentiation would scatter along every edge.
    slopes = links.replace(values=2 * errors - 4 * share * squares)
    gradient = Sparse(slopes, slopes, graph.adjacency.shape) @ fixed + fixed @ (4 * share * square)
    return graph.nodes * (total + (gradient * (embedding - fixed)).sum()) / (graph.edges + 1.0 * pairs * graph.nodes)


def label_free_encoding(
    key: PRNGKeyArray, graph: Graph, loss: Callable[[Encoded], Float[Array, ""]], config: Config, epochs: int
) -> Encoded:
    """The encoder's output after training on that loss alone."""
    optimiser, params = models.adam(config["learning_rate"], config["decay"]), initialise(ENCODER, key, graph)

    def step(_: Array, state: tuple) -> tuple:
        return models.train_step(lambda params: loss(apply(ENCODER, params, graph)), optimiser, *state)

    return apply(ENCODER, jax.lax.fori_loop(0, epochs, step, (params, optimiser.init(params)))[0], graph)


def linearised(propagate: Propagate, graph: Graph, view: View, train_mask: Mask) -> Float[Array, "nodes pool"]:
    """Q of ridge regression on P²X, where P is a step on the graph with its added edges."""

    def columns(nodes: Int[Array, "block"]) -> Float[Array, "nodes block"]:
        chosen = indicators(graph, nodes)
        (back,) = jax.vjp(lambda values: propagate(propagate(values)), chosen)[1](chosen)
        return propagate(propagate(graph.features @ (graph.features.T @ back)))

    return ridge_influence(by_blocks(columns, view.pool), view.pool, train_mask, 1.0, relative=True)

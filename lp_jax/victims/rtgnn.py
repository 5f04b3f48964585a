"""RTGNN, the noise-governing defence (Qian et al., WSDM 2023)."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.scipy.linalg import block_diag
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from lp_jax import models
from lp_jax.graph import Graph, Sparse, View, loop_on_cpu
from lp_jax.graph.precision import full_precision
from lp_jax.graph.product import inner_products
from lp_jax.graph.sparse import from_lists, map_entries
from lp_jax.models.layers import drop_if, multiply
from lp_jax.surrogates.blocks import indicators
from lp_jax.victims.training import Stopping, train
from lp_jax.victims.victim import DEFAULT, SPACE, Config, Fit, Victim, make_grid, validating

NEAREST, WEAKEST_EDGE, CONFIDENCE, CONSISTENCY, SUSPECT_WEIGHT = 100, 0.05, 0.95, 0.1, 0.1


class Candidates(NamedTuple):
    """The edges that may be added between training nodes and the others. `real` marks the used slots."""

    nodes: Int[Array, "slots"]
    real: Bool[Array, "slots"]
    outward: Int[Array, "slots nearest"]
    outward_real: Bool[Array, "slots nearest"]
    inward: Bool[Array, "slots nodes"]


class Outputs(NamedTuple):
    log_chances: Float[Array, "nodes 2 classes"]
    without_dropout: Float[Array, "nodes 2 classes"]
    embedding: Float[Array, "nodes hidden"]
    added: Float[Array, "slots nodes"]


def candidates(graph: Graph, nodes: Int[Array, "slots"], real: Bool[Array, "slots"]) -> Candidates:
    """From each training node to its nearest other nodes, and from each other node to its nearest training nodes."""
    features = graph.features
    squared = map_entries(features, lambda row, column, value: value**2)
    norms = jnp.sqrt(jnp.maximum(squared @ jnp.ones(features.shape[1], features.dtype), 1e-30))
    cosine = (features @ (features.T @ indicators(graph, nodes))).T / norms / norms[nodes, None]
    possible = real[:, None] & ~jnp.zeros(graph.nodes, bool).at[nodes].set(real)
    cosine = jnp.where(possible, cosine, -jnp.inf)

    outward, inward = (jax.lax.top_k(own, min(NEAREST, own.shape[1]))[1] for own in (cosine, cosine.T))
    chosen = jnp.put_along_axis(jnp.zeros(cosine.shape, bool), inward.T, True, 0, inplace=False)
    return Candidates(nodes, real, outward, jnp.take_along_axis(possible, outward, 1), chosen & possible)


def _neighbour_sum(graph: Graph, values: Float[Array, "nodes width"]) -> Float[Array, "nodes width"]:
    """(A + I) · values."""
    root = jnp.sqrt(graph.degrees + 1)[:, None]
    return root * (graph.adjacency @ (root * values))


class Network(nn.Module):
    """An encoder that weighs the candidate edges, and two peer GCNs of 128 on the graph with them added."""

    classes: int
    dropout: ArrayLike

    @nn.compact
    def __call__(self, graph: Graph, edges: Candidates, train: bool) -> Outputs:
        embedding = models.GCN(64, 64, 0.0)(graph)
        embedding *= jax.lax.rsqrt((embedding**2).sum(-1, keepdims=True) + 1e-12)
        weights = embedding[edges.nodes] @ embedding.T
        weights = jnp.where(weights >= WEAKEST_EDGE, weights, 0)
        listed = jnp.take_along_axis(weights, edges.outward, 1) * edges.outward_real
        outward, inward = from_lists(edges.outward, listed, graph.nodes).T, weights * edges.inward
        added = (outward @ jnp.ones_like(inward[:, 0])).at[edges.nodes].add(inward @ jnp.ones_like(inward[0]))
        scale = jax.lax.rsqrt(graph.degrees + 1 + added)[:, None]

        def propagate(values: Array) -> Array:
            total = _neighbour_sum(graph, scale * values) + outward @ (scale * values)[edges.nodes]
            return scale * total.at[edges.nodes].add(multiply(inward, scale * values))

        # The peers stand side by side in the columns, so they share each pass over the graph.
        hidden = propagate(models.Linear(256, use_bias=False)(graph.features))
        hidden = nn.relu(hidden + self.param("first", nn.initializers.zeros, (256,)))
        kernel = block_diag(
            *self.param("kernels", nn.initializers.glorot_uniform(batch_axis=0), (2, 128, self.classes))
        )
        bias = self.param("second", nn.initializers.zeros, (2, self.classes))
        dropped, whole = (
            jax.nn.log_softmax(propagate(multiply(own, kernel)).reshape(-1, *bias.shape) + bias)
            for own in (drop_if(self, train, hidden, self.dropout), hidden)
        )
        return Outputs(dropped, whole, embedding, inward)


def reconstruction_loss(graph: Graph, embedding: Float[Array, "nodes hidden"]) -> Float[Array, ""]:
    """N × the mean squared error of zᵢ·zⱼ, on the edges and on 50N random pairs (in expectation, not sampled)."""
    links, fixed = graph.adjacency.entries, jax.lax.stop_gradient(embedding)
    errors = inner_products(links.rows, links.columns, fixed, fixed) - 1
    misses = links.replace(values=jnp.where((links.values != 0) & (links.rows[:, None] != links.columns), errors, 0))
    square = multiply(fixed.T, fixed)
    squares = (fixed**2).sum(-1, keepdims=True)
    share = 50 / max(graph.nodes - 1, 1)  # of the ordered pairs of two nodes
    total = (misses.values**2).sum() / 2 + share * ((square**2).sum() - (squares**2).sum())
    # The gradient is written out: it is one sparse product, where differentiation would scatter along every edge.
    gradient = 2 * (Sparse(misses, misses, graph.adjacency.shape) @ fixed) + 4 * share * (
        fixed @ square - squares * fixed
    )
    return graph.nodes * (total + (gradient * (embedding - fixed)).sum()) / (graph.edges + 50.0 * graph.nodes)


def govern(
    log_chances: Float[Array, "slots 2 classes"],
    labels: Int[Array, "slots"],
    real: Bool[Array, "slots"],
    progress: ArrayLike,
) -> tuple[Int[Array, "slots"], Float[Array, "slots"]]:
    """The label to train each node on, and its weight, at `progress` = t/T."""
    count = real.sum()
    losses = jnp.where(real, -log_chances.sum(1)[jnp.arange(len(labels)), labels], jnp.inf)
    trusted = jnp.maximum(jnp.floor((1 - progress / 2) * count), (losses < losses.mean(where=real)).sum())
    clean = losses.argsort().argsort() < trusted
    guesses, confidence = log_chances.argmax(-1), jnp.exp(log_chances.max(-1).sum(1))
    sure = (guesses[:, 0] == guesses[:, 1]) & (confidence > 1 - (1 - 1 / count) * progress)
    replaced = ~clean & sure & (guesses[:, 0] != labels)
    weights = jnp.where(clean, 1, jnp.where(replaced, confidence ** (0.5 - progress / 2), SUSPECT_WEIGHT))
    return jnp.where(replaced, guesses[:, 0], labels), weights * real


def _label_loss(
    graph: Graph, edges: Candidates, out: Outputs, labels: Int[Array, "slots"], given: ArrayLike, progress: ArrayLike
) -> Float[Array, ""]:
    fixed = jax.lax.stop_gradient(out.log_chances)
    own, own_fixed, count = out.log_chances[edges.nodes], fixed[edges.nodes], edges.real.sum()

    def joint(log_chances: Array, wanted: Array) -> Array:
        return -(log_chances.sum(1) * jax.nn.one_hot(wanted, graph.classes)).sum(-1)

    wanted, weights = govern(own_fixed, labels, edges.real, progress)
    guesses = fixed.argmax(-1)
    pseudo = (guesses[:, 0] == guesses[:, 1]) & (jnp.exp(fixed.max(-1).sum(1)) > CONFIDENCE**2)
    pseudo &= ~jnp.zeros(graph.nodes, bool).at[edges.nodes].set(edges.real)

    # With the other side fixed, a KL term is a cross-entropy, so the neighbours' add up to one with their mean.
    chances, added = jnp.exp(fixed).reshape(graph.nodes, -1), jax.lax.stop_gradient(out.added)
    around = (_neighbour_sum(graph, chances) - chances)[edges.nodes] + added @ chances
    around /= jnp.maximum(graph.degrees[edges.nodes] + added.sum(1), WEAKEST_EDGE)[:, None]
    consistency = -((jnp.exp(own_fixed[:, ::-1]) + around.reshape(own.shape)) * own).sum((1, 2))
    return (given * weights * joint(own, wanted) + CONSISTENCY * edges.real * consistency).sum() / count + (
        pseudo * joint(out.log_chances, guesses[:, 0])
    ).sum() / jnp.maximum(pseudo.sum(), 1)


def rtgnn(epochs: int = 200) -> Victim:
    """RTGNN, trained for exactly `epochs`.

    Its dense candidate edges have room for a fold's training labels and one more for each class. A fit on more
    than that is reported as failed.
    """
    stopping = Stopping(epochs, window=epochs)

    @full_precision
    def predict(graph: Graph, view: View, kept: PyTree, config: Config) -> Float[Array, "nodes classes"]:
        return jnp.exp(Network(graph.classes, 0.0).apply(kept[0], graph, candidates(graph, *kept[1:]), False)[0]).mean(
            1
        )

    @full_precision
    def fit(
        key: PRNGKeyArray,
        graph: Graph,
        view: View,
        labels: Int[Array, "pool"],
        train_mask: Bool[Array, "pool"],
        config: Config,
    ) -> Fit:
        slots = jnp.argsort(~train_mask, stable=True)[: (view.train_size or len(labels) // 2) + graph.classes]
        edges = candidates(graph, view.pool[slots], train_mask[slots])
        given = 1.0 if view.weights is None else (view.weights / view.weights.mean(where=train_mask))[slots]
        network = Network(graph.classes, config["dropout"])
        init_key, train_key = jax.random.split(key)

        def epoch(params: PyTree, key: PRNGKeyArray, number: Array) -> tuple[Float[Array, ""], Array]:
            out = Outputs(*network.apply(params, graph, edges, True, rngs={"dropout": key}))
            loss = _label_loss(graph, edges, out, labels[slots], given, number / epochs)
            return loss + reconstruction_loss(graph, out.embedding), jnp.exp(out.without_dropout[view.pool]).mean(1)

        start = network.init(init_key, graph, edges, False)
        done = train(train_key, start, epoch, labels, validating(view, train_mask), config, stopping)
        correct = jnp.where(train_mask.sum() <= len(slots), done.correct, -1)
        return Fit((done.params, edges.nodes, edges.real), correct, done.epochs)

    return Victim(
        fit=loop_on_cpu(fit),
        predict=predict,
        grid=make_grid({**DEFAULT, "learning_rate": 1e-3}, {**SPACE, "learning_rate": (1e-3, 5e-3, 1e-2)}),
        weighs=True,
    )

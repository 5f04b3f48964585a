"""RTGNN, the noise-governing defence (Qian et al., WSDM 2023)."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from lp_jax import models
from lp_jax.graph import Graph, View, loop_on_cpu
from lp_jax.graph.sparse import map_entries
from lp_jax.models.layers import drop_if
from lp_jax.surrogates.blocks import indicators
from lp_jax.victims.training import Stopping, train
from lp_jax.victims.victim import DEFAULT, SPACE, Config, Fit, Victim, make_grid, validating

NEAREST, WEAKEST_EDGE, CONFIDENCE, CONSISTENCY, SUSPECT_WEIGHT = 100, 0.05, 0.95, 0.1, 0.1


class Candidates(NamedTuple):
    """The edges that may be added between training nodes and the others. `real` marks the used slots."""

    nodes: Int[Array, "slots"]
    real: Bool[Array, "slots"]
    outward: Bool[Array, "slots nodes"]
    inward: Bool[Array, "slots nodes"]


class Outputs(NamedTuple):
    log_chances: Float[Array, "nodes 2 classes"]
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

    def nearest(scores: Array) -> Array:
        chosen = jax.lax.top_k(scores, min(NEAREST, scores.shape[1]))[1]
        return jnp.put_along_axis(jnp.zeros(scores.shape, bool), chosen, True, 1, inplace=False)

    return Candidates(nodes, real, nearest(cosine) & possible, nearest(cosine.T).T & possible)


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
        outward, inward = (weights * edges.outward).T, weights * edges.inward
        scale = jax.lax.rsqrt((graph.degrees + 1 + outward.sum(1)).at[edges.nodes].add(inward.sum(1)))[:, None]

        def propagate(values: Array) -> Array:
            values = scale * values
            total = _neighbour_sum(graph, values) + outward @ values[edges.nodes]
            return scale * total.at[edges.nodes].add(inward @ values)

        # The peers stand side by side in the columns, so they share each pass over the graph.
        hidden = propagate(models.Linear(256, use_bias=False)(graph.features))
        hidden = drop_if(
            self, train, nn.relu(hidden + self.param("first", nn.initializers.zeros, (256,))), self.dropout
        )
        logits = propagate(
            jnp.hstack([models.Linear(self.classes, use_bias=False)(own) for own in jnp.hsplit(hidden, 2)])
        )
        logits = logits.reshape(-1, 2, self.classes) + self.param("second", nn.initializers.zeros, (2, self.classes))
        return Outputs(jax.nn.log_softmax(logits), embedding, inward)


def reconstruction_loss(graph: Graph, embedding: Float[Array, "nodes hidden"]) -> Float[Array, ""]:
    """N × the mean squared error of zᵢ·zⱼ, on the edges and on 50N random pairs (in expectation, not sampled)."""
    rows, columns, values = graph.adjacency.triplets()
    misses = jnp.where((values != 0) & (rows < columns), (embedding[rows] * embedding[columns]).sum(-1) - 1, 0)
    others = (
        (((embedding.T @ embedding) ** 2).sum() - ((embedding**2).sum(-1) ** 2).sum())
        / graph.nodes
        / max(graph.nodes - 1, 1)
    )
    pairs = 50.0 * graph.nodes
    return graph.nodes * ((misses**2).sum() + pairs * others) / (graph.edges + pairs)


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

    def scores(graph: Graph, params: PyTree, edges: Candidates, rate: ArrayLike) -> Float[Array, "nodes classes"]:
        return jnp.exp(Network(graph.classes, rate).apply(params, graph, edges, False)[0]).mean(1)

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

        def loss(params: PyTree, key: PRNGKeyArray, epoch: Array) -> Float[Array, ""]:
            out = Outputs(*network.apply(params, graph, edges, True, rngs={"dropout": key}))
            return _label_loss(graph, edges, out, labels[slots], given, epoch / epochs) + reconstruction_loss(
                graph, out.embedding
            )

        done = train(
            train_key,
            network.init(init_key, graph, edges, False),
            loss,
            lambda params: scores(graph, params, edges, 0.0)[view.pool],
            labels,
            validating(view, train_mask),
            config,
            stopping,
        )
        correct = jnp.where(train_mask.sum() <= len(slots), done.correct, -1)
        return Fit((done.params, edges.nodes, edges.real), correct, done.epochs)

    return Victim(
        fit=loop_on_cpu(fit),
        predict=lambda graph, view, kept, config: scores(graph, kept[0], candidates(graph, *kept[1:]), 0.0),
        grid=make_grid({**DEFAULT, "learning_rate": 1e-3}, {**SPACE, "learning_rate": (1e-3, 5e-3, 1e-2)}),
        weighs=True,
    )

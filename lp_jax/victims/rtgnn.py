"""RTGNN, the noise-governing defence (Qian et al., WSDM 2023)."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.scipy.linalg import block_diag
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from lp_jax import models
from lp_jax.graph import Graph, View, loop_on_cpu
from lp_jax.graph.contraction import contract
from lp_jax.graph.precision import full_precision
from lp_jax.graph.sparse import from_lists
from lp_jax.models.layers import drop_if
from lp_jax.victims import links
from lp_jax.victims.embedding import unit_rows
from lp_jax.victims.training import Stopping, train
from lp_jax.victims.victim import DEFAULT, SPACE, Config, Fit, Victim, make_grid, validating

MOST_NEAREST, WEAKEST_EDGE, CONFIDENCE, CONSISTENCY, SUSPECT_WEIGHT = 100, 0.05, 0.95, 0.1, 0.1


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


def candidates(graph: Graph, nodes: Int[Array, "slots"], real: Bool[Array, "slots"], count: ArrayLike) -> Candidates:
    """From each training node to its `count` nearest other nodes, and from each other node to as many training ones."""
    cosine = links.feature_cosines(graph, nodes, real)
    closest, outward = jax.lax.top_k(cosine, min(MOST_NEAREST, graph.nodes))
    used = (closest > -jnp.inf) & (jnp.arange(closest.shape[1]) < count)
    return Candidates(nodes, real, outward, used, links.nearest_training(cosine, count))


def _propagation(
    graph: Graph, edges: Candidates, embedding: links.Encoded
) -> tuple[links.Propagate, Float[Array, "slots nodes"]]:
    """A step on the graph with the edges added, and the weights of those that lead to training nodes."""
    weights = contract(embedding[edges.nodes], embedding, (1, 1))
    weights = jnp.where(weights >= WEAKEST_EDGE, weights, 0)
    listed = jnp.take_along_axis(weights, edges.outward, 1) * edges.outward_real
    outward, inward = from_lists(edges.outward, listed, graph.nodes).T, weights * edges.inward
    added = (outward @ jnp.ones_like(inward[:, 0])).at[edges.nodes].add(inward @ jnp.ones_like(inward[0]))
    scale, given = jax.lax.rsqrt(graph.degrees + 1 + added)[:, None], links.with_loops(graph)

    def propagate(values: Array) -> Array:
        total = given @ (values := scale * values) + outward @ values[edges.nodes]
        return scale * total.at[edges.nodes].add(contract(inward, values))

    return propagate, inward


class Network(nn.Module):
    """An encoder that weighs the candidate edges, and two peer GCNs of 128 on the graph with them added."""

    classes: int
    dropout: ArrayLike

    @nn.compact
    def __call__(self, graph: Graph, edges: Candidates, train: bool) -> Outputs:
        embedding = unit_rows(links.ENCODER.copy()(graph))
        propagate, inward = _propagation(graph, edges, embedding)
        # The peers stand side by side in the columns, so they share each pass over the graph.
        hidden = propagate(models.Linear(256, use_bias=False)(graph.features))
        hidden = nn.relu(hidden + self.param("first", nn.initializers.zeros, (256,)))
        kernel = block_diag(
            *self.param("kernels", nn.initializers.glorot_uniform(batch_axis=0), (2, 128, self.classes))
        )
        bias = self.param("second", nn.initializers.zeros, (2, self.classes))
        dropped, whole = (
            jax.nn.log_softmax(propagate(contract(own, kernel)).reshape(-1, *bias.shape) + bias)
            for own in (drop_if(self, train, hidden, self.dropout), hidden)
        )
        return Outputs(dropped, whole, embedding, inward)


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
    pseudo &= ~links.marked(graph, edges.nodes, edges.real)

    # The neighbours' side is fixed, so their KL terms add up to one cross-entropy with their weighted mean.
    chances, added = jnp.exp(fixed).reshape(graph.nodes, -1), jax.lax.stop_gradient(out.added)
    around = graph.neighbour_sum(chances)[edges.nodes] + added @ chances
    around /= jnp.maximum(graph.degrees[edges.nodes] + added.sum(1), WEAKEST_EDGE)[:, None]
    first, second = jnp.unstack(out.log_chances, axis=1)
    peers = ((jnp.exp(first) - jnp.exp(second)) * (first - second)).sum(1)  # KL both ways, with neither side fixed
    consistency = peers[edges.nodes] - (around.reshape(own.shape) * own).sum((1, 2))
    labelled = (given * weights * joint(own, wanted) + CONSISTENCY * edges.real * consistency).sum() / count
    guessed = pseudo * (joint(out.log_chances, guesses[:, 0]) + CONSISTENCY * peers)
    return labelled + guessed.sum() / jnp.maximum(pseudo.sum(), 1)


def rtgnn(epochs: int = 200) -> Victim:
    """RTGNN: two peer GCNs on a graph with learned edges, which doubt, replace and add labels.

    Edges may join each node to the `nearest` training nodes by their features, and each training node to as many
    others, but at most 100. That number is tuned. The dense candidate edges have room for a fold's training labels
    and one more for each class. A fit on more than that is reported as failed.

    Args:
        epochs: how many are run.

    Returns:
        A victim for `tune` or `evaluate`.

    Examples:
        >>> victim = lp.victims.rtgnn()
        >>> len(victim.grid), victim.grid[0]["learning_rate"]
        (72, 0.001)

    References:
        Qian et al., [Robust Training of Graph Neural Networks via Noise Governance](https://arxiv.org/abs/2211.06614),
        WSDM 2023.
    """
    stopping = Stopping(epochs, window=epochs)

    @full_precision
    def predict(graph: Graph, view: View, kept: PyTree, config: Config) -> Float[Array, "nodes classes"]:
        params, nodes, real = kept
        edges = candidates(graph, nodes, real, config["nearest"])
        return jnp.exp(Network(graph.classes, 0.0).apply(params, graph, edges, False)[0]).mean(1)

    @full_precision
    def fit(
        key: PRNGKeyArray,
        graph: Graph,
        view: View,
        labels: Int[Array, "pool"],
        train_mask: Bool[Array, "pool"],
        config: Config,
    ) -> Fit:
        slots = links.training_slots(graph, view, train_mask)
        edges = candidates(graph, view.pool[slots], train_mask[slots], config["nearest"])
        given = 1.0 if view.weights is None else (view.weights / view.weights.mean(where=train_mask))[slots]
        network = Network(graph.classes, config["dropout"])
        init_key, train_key = jax.random.split(key)

        def epoch(params: PyTree, key: PRNGKeyArray, number: Array, _: None) -> tuple[Array, Array, None]:
            out = Outputs(*network.apply(params, graph, edges, True, rngs={"dropout": key}))
            loss = _label_loss(graph, edges, out, labels[slots], given, number / epochs)
            loss += links.reconstruction_loss(graph, out.embedding)
            return loss, jnp.exp(out.without_dropout[view.pool]).mean(1), None

        start = network.init(init_key, graph, edges, False)
        done = train(train_key, start, epoch, labels, validating(view, train_mask), config, stopping)
        correct = jnp.where(train_mask.sum() <= len(slots), done.correct, -1)
        return Fit((done.params, edges.nodes, edges.real), correct, done.epochs)

    @full_precision
    def linearise(
        key: PRNGKeyArray, graph: Graph, view: View, train_mask: Bool[Array, "pool"], config: Config
    ) -> Array:
        encoded = links.label_free_encoding(
            key, graph, lambda encoded: links.reconstruction_loss(graph, unit_rows(encoded)), config, epochs
        )
        propagate, _ = _propagation(
            graph, candidates(graph, view.pool, train_mask, config["nearest"]), unit_rows(encoded)
        )
        return links.linearised(propagate, graph, view, train_mask)

    # The authors' 100 neighbours did worse than 25 on each of four graphs, and at a rate of 0.01 they can collapse it.
    default = {**DEFAULT, "learning_rate": 1e-3, "nearest": 25}
    space = {**SPACE, "learning_rate": (1e-3, 5e-3), "nearest": (25, 5, MOST_NEAREST)}
    return Victim(loop_on_cpu(fit), predict, make_grid(default, space), linearise=linearise, weighs=True)

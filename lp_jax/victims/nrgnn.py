"""NRGNN, the noise-resistant defence (Dai, Aggarwal and Wang, KDD 2021)."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from lp_jax import models
from lp_jax.errors import require_count
from lp_jax.graph import Graph, View, loop_on_cpu
from lp_jax.graph.contraction import contract
from lp_jax.graph.precision import full_precision
from lp_jax.models.layers import drop_if
from lp_jax.victims import links
from lp_jax.victims.hearing import Sent, hear, weigh
from lp_jax.victims.training import Stopping, train
from lp_jax.victims.victim import DEFAULT, SPACE, Config, Fit, Labels, Mask, Victim, make_grid, validating

PAIRS, MINER = 25, 16
# Edges among the unlabelled nodes would be N². A random sample of this many senders, weighted up, stands for all.
SENDERS = 128
Logits = Float[Array, "nodes classes"]
Values = Float[Array, "nodes width"]
Step = Callable[[Values, Values], tuple[Values, Values]]


class Candidates(NamedTuple):
    """The edges that may be added: both ways between training nodes and others, and from a sample of the others."""

    nodes: Int[Array, "slots"]
    nearest: Bool[Array, "slots nodes"]
    unlabelled: Bool[Array, "nodes"]
    senders: Int[Array, "senders"]


class Mined(NamedTuple):
    """The miner's predictions at its best epoch so far, and how many validation labels they match."""

    chances: Float[Array, "nodes classes"]
    correct: Int[Array, ""]


def candidates(
    key: PRNGKeyArray, graph: Graph, nodes: Int[Array, "slots"], real: Bool[Array, "slots"], count: ArrayLike
) -> Candidates:
    """From the training nodes in the slots that are `real`: the `count` nearest for each other node."""
    nearest = links.nearest_training(links.feature_cosines(graph, nodes, real), count)
    senders = jax.random.permutation(key, graph.nodes)[:SENDERS]
    return Candidates(nodes, nearest, ~links.marked(graph, nodes, real), senders)


def propagation(
    graph: Graph, edges: Candidates, encoded: links.Encoded, confident: Bool[Array, "nodes"] | None
) -> Step:
    """A step on the miner's graph, and on the classifier's, in which the confident nodes also hear the unlabelled."""
    nodes, senders, given = edges.nodes, edges.senders, links.with_loops(graph)
    training = weigh(encoded[nodes], encoded, edges.nearest)
    speaking = encoded[senders] * edges.unlabelled[senders, None]

    def gather(miner: Values, final: Values) -> list[Values]:
        both, border = jnp.hstack([miner, final]), miner.shape[1]  # side by side, they share each pass over the edges
        total = (given @ both + contract(training, both[nodes], (0, 0))).at[nodes].add(contract(training, both))
        if confident is not None:
            sent = Sent(speaking, both[senders].at[:, :border].set(0) * (graph.nodes / len(senders)))
            total = hear(total, confident, senders, encoded, sent)
        return jnp.split(total, [border], 1)

    ones = jnp.ones_like(encoded[:, :1])
    first, second = map(jax.lax.rsqrt, gather(ones, ones))

    def step(miner: Values, final: Values) -> tuple[Values, Values]:
        miner, final = gather(first * miner, second * final)
        return first * miner, second * final

    return step


class Classifier(nn.Module):
    """The layers of a two-layer GCN. Its two steps on the graph come between these methods."""

    classes: int
    hidden: int
    dropout: ArrayLike

    def setup(self) -> None:
        self.Linear = [models.Linear(width, use_bias=False) for width in (self.hidden, self.classes)]
        self.first = self.param("first", nn.initializers.zeros, (self.hidden,))
        self.second = self.param("second", nn.initializers.zeros, (self.classes,))

    def begin(self, graph: Graph) -> Values:
        return self.Linear[0](graph.features)

    def go_on(self, hidden: Values, train: bool) -> Values:
        hidden, last = nn.relu(hidden + self.first), self.Linear[1]
        return jnp.hstack([last(drop_if(self, train, hidden, self.dropout)), jax.lax.stop_gradient(last(hidden))])

    def end(self, both: Values) -> tuple[Logits, Logits]:
        """The logits to train on, with dropout if it trains, and those to predict by."""
        return both[:, : self.classes] + self.second, both[:, self.classes :] + self.second


class Network(nn.Module):
    """The encoder that weighs the candidate edges, the miner of pseudo-labels, and the classifier."""

    classes: int
    hidden: int
    dropout: ArrayLike

    @nn.compact
    def __call__(
        self, graph: Graph, edges: Candidates, confident: Bool[Array, "nodes"], train: bool
    ) -> tuple[links.Encoded, tuple[Logits, Logits], tuple[Logits, Logits]]:
        encoded = links.ENCODER.copy(name="encoder")(graph)
        step = propagation(graph, edges, encoded, confident)
        miner, final = (Classifier(self.classes, width, self.dropout) for width in (MINER, self.hidden))
        first, second = step(miner.begin(graph), final.begin(graph))
        first, second = step(miner.go_on(first, train), final.go_on(second, train))
        return encoded, miner.end(first), final.end(second)


def nrgnn(hidden: int = 128, epochs: int = 200) -> Victim:
    """NRGNN, trained for exactly `epochs`.

    An encoder, trained to reconstruct the edges, links nodes to their `nearest` training nodes. A first GCN on that
    graph gives pseudo-labels where it is surer than `confidence`, and a second trains on labels and pseudo-labels.
    Tuning chooses between the authors' default settings and theirs for PubMed, which have no pseudo-labels. The dense
    candidate edges have room for a fold's training labels and one more for each class. A fit on more than that is
    reported as failed.

    Args:
        hidden: the width of the second GCN. The first has 16 units.
        epochs: how many are run.

    Returns:
        A victim for `tune` or `evaluate`.

    Examples:
        >>> victim = lp.victims.nrgnn()
        >>> len(victim.grid), victim.grid[0]["learning_rate"]
        (60, 0.001)

    References:
        Dai et al., [NRGNN: Learning a Label Noise-Resistant Graph Neural Network](https://arxiv.org/abs/2106.04714),
        KDD 2021.
    """
    require_count(hidden=hidden)
    stopping = Stopping(epochs, window=epochs)

    @full_precision
    def predict(graph: Graph, view: View, kept: PyTree, config: Config) -> Logits:
        params, confident, key, nodes, real = kept
        edges = candidates(jax.random.wrap_key_data(key), graph, nodes, real, config["nearest"])
        return Network(graph.classes, hidden, 0.0).apply(params, graph, edges, confident, False)[2][0]  # type: ignore

    @full_precision
    def fit(key: PRNGKeyArray, graph: Graph, view: View, labels: Labels, train_mask: Mask, config: Config) -> Fit:
        init_key, sample_key, train_key = jax.random.split(key, 3)
        slots, validation = links.training_slots(graph, view, train_mask), validating(view, train_mask)
        edges = candidates(sample_key, graph, view.pool[slots], train_mask[slots], config["nearest"])
        network = Network(graph.classes, hidden, config["dropout"])
        given = jax.nn.one_hot(labels, graph.classes, dtype=graph.adjacency.dtype)

        def sure(mined: Mined) -> Bool[Array, "nodes"]:
            return edges.unlabelled & (mined.chances.max(1) > config["confidence"])

        def epoch(params: PyTree, key: PRNGKeyArray, _number: Array, mined: Mined) -> tuple[Array, Array, Mined]:
            out: PyTree = network.apply(params, graph, edges, sure(mined), True, rngs={"dropout": key})
            encoded, miner, final = out
            loss = sum(models.cross_entropy(own[0][view.pool], given, view.weigh(train_mask)) for own in (miner, final))
            loss += models.cross_entropy(final[0], mined.chances, sure(mined))
            loss += config["reconstruction"] * links.reconstruction_loss(graph, encoded, PAIRS)
            now = Mined(nn.softmax(miner[1]), ((miner[1][view.pool].argmax(1) == labels) & validation).sum(dtype=int))
            best = jax.tree.map(lambda new, old: jnp.where(now.correct > mined.correct, new, old), now, mined)
            return loss, final[1][view.pool], best

        none = Mined(jnp.zeros((graph.nodes, graph.classes), given.dtype), jnp.zeros((), int))
        start = network.init(init_key, graph, edges, sure(none), False)
        done = train(train_key, start, epoch, labels, validation, config, stopping, none)
        params, mined = done.params
        kept = params, sure(mined), jax.random.key_data(sample_key), edges.nodes, train_mask[slots]
        return Fit(kept, jnp.where(train_mask.sum() <= len(slots), done.correct, -1), done.epochs)

    @full_precision
    def linearise(key: PRNGKeyArray, graph: Graph, view: View, train_mask: Mask, config: Config) -> Array:
        def loss(encoded: links.Encoded) -> Array:
            return config["reconstruction"] * links.reconstruction_loss(graph, encoded, PAIRS)

        edges = candidates(key, graph, view.pool, train_mask, config["nearest"])
        encoded = links.label_free_encoding(key, graph, loss, config, epochs)
        step = propagation(graph, edges, encoded, None)  # who is confident depends on the labels
        return links.linearised(lambda values: step(values, values[:, :0])[0], graph, view, train_mask)

    # Crossing the two would waste most trials: with pseudo-labels, the higher rate collapses it.
    usual = {**DEFAULT, "learning_rate": 1e-3, "reconstruction": 0.03, "nearest": 50, "confidence": 0.8}
    pubmed = {**DEFAULT, "learning_rate": 1e-2, "reconstruction": 0.1, "nearest": 5, "confidence": 1.0}
    shared = {key: SPACE[key] for key in ("decay", "dropout")}
    grid = (
        *make_grid(usual, shared | {"reconstruction": (0.03, 0.3, 3.0)}),
        *make_grid(pubmed, shared | {"reconstruction": (0.1, 0.001)}),
    )
    return Victim(loop_on_cpu(fit), predict, grid, linearise=linearise, weighs=True)

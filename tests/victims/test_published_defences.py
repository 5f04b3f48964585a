"""The parts of the published defences, against dense versions of their formulas."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from reference import KEY, matrices
from scipy.stats import entropy

import lp_jax as lp
from lp_jax.models.losses import as_loss
from lp_jax.victims import links
from lp_jax.victims.clnode import difficulty, easiest
from lp_jax.victims.hearing import BLOCK, Sent, hear
from lp_jax.victims.nrgnn import candidates, propagation
from lp_jax.victims.rtgnn import Network, Outputs, _label_loss, govern
from lp_jax.victims.rtgnn import candidates as rtgnn_candidates


def test_nrgnn_steps_are_those_of_dense_graphs_with_the_edges_added():
    graph, random = lp.synthetic(120, 3, 8, words=None).graph, np.random.default_rng(0)
    (adjacency, features), z = matrices(graph), random.normal(0, 0.4, (120, 4)).astype(np.float32)
    confident = (np.arange(120) >= 60) & (random.random(120) < 0.5)

    @jax.jit
    def steps(graph):
        edges = candidates(KEY, graph, jnp.arange(62), jnp.arange(62) < 60, 50)
        step = propagation(graph, edges, jnp.asarray(z), confident)
        view = lp.View(jnp.arange(60), *[None] * 8)
        influence = links.linearised(lambda values: step(values[:, :0], values)[1], graph, view, jnp.ones(60, bool))
        return *step(jnp.eye(120), jnp.eye(120)), influence

    unit, near = features / np.linalg.norm(features, axis=1, keepdims=True), np.zeros((120, 120))
    for node in range(60, 120):
        near[node, np.argsort(-unit[:60] @ unit[node])[:50]] = 1
    heard = np.outer(confident, np.arange(120) >= 60) * (1 - np.eye(120))  # so small a graph is sampled whole
    *ours, influence = steps(graph)
    for own, added in zip(ours, (near + near.T, near + near.T + heard), strict=True):
        step = (adjacency > 0) + added * np.where(z @ z.T >= 0.1, z @ z.T, 0)
        step /= np.sqrt(np.outer(step.sum(1), step.sum(1)))
        np.testing.assert_allclose(own, step, atol=1e-5)
    kernel = (smooth := step @ step @ features) @ smooth[:60].T
    expected = kernel @ np.linalg.inv(kernel[:60] + kernel.diagonal().mean() * np.eye(60))
    np.testing.assert_allclose(influence, expected, atol=1e-4)


def test_hearing_by_blocks_has_the_value_and_gradients_of_one_dense_product():
    random, nodes = np.random.default_rng(0), 2 * BLOCK + 44
    shapes = (nodes, 3), (nodes, 4), (9, 4), (9, 3)
    inputs, wanted = [random.normal(0, 0.5, shape) for shape in shapes], random.normal(size=(nodes, 3))
    senders, order = np.array([0, nodes - 1, *range(5, 12)]), random.permutation(nodes)
    masks = np.array([order < count for count in (0, 1, BLOCK, BLOCK + 1, nodes)])

    def plain(listening, total, encoded, theirs, values):
        weights = (encoded @ theirs.T).at[senders, np.arange(9)].set(0)
        return total + (listening[:, None] * (weights >= 0.1) * weights) @ values

    def ours(listening, total, encoded, theirs, values):
        return hear(total, listening, senders, encoded, Sent(theirs, values))

    def both(function, listening):
        value, back = jax.vjp(lambda *inputs: function(listening, *inputs), *inputs)
        return value, back(wanted)

    found = (jax.jit(jax.vmap(lambda mask, own=own: both(own, mask)))(masks) for own in (ours, plain))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4), *found)


def test_clnode_measures_difficulty_and_starts_with_the_easiest(data):
    logits, labels = np.random.default_rng(0).normal(size=(160, 3)).astype(np.float32), data.labels
    near, means = matrices(data.graph)[0] > 0, np.stack([logits[labels == c].mean(0) for c in range(3)])
    likeness = np.exp(logits @ means.T)
    expected = [
        entropy(np.bincount(labels[near[node]])) + 1 - likeness[node, labels[node]] / likeness[node].max()
        for node in range(160)
    ]
    np.testing.assert_allclose(jax.jit(difficulty)(data.graph, logits, labels), expected, atol=1e-5)
    stages = jax.vmap(easiest, (None, None, None, 0))(
        -jnp.arange(10.0), jnp.arange(10) < 8, 0.3, jnp.array([0, 0.5, 2])
    )
    assert [np.flatnonzero(own).tolist() for own in stages] == [[6, 7], [4, 5, 6, 7], list(range(8))]


def test_the_symmetric_loss():
    ours = as_loss("sce")(jnp.log(np.array([[0.2, 0.8]])), jnp.eye(2)[:1])
    assert ours == pytest.approx(-0.1 * np.log(0.2) + 4 * 0.8)


@pytest.mark.long
def test_adaptive_is_no_weaker_than_margin_on_a_neural_victim(optimised, data):
    rows = lp.evaluate(
        data, ["margin", "adaptive"], 6, "gcn:hidden=16,epochs=30", protocol=lp.Protocol("p", 8, 1, 8), pool_size=30
    )
    lead = lp.paired(*(rows[rows["attack"] == name] for name in ("adaptive", "margin")))
    assert lead.mean <= 0 and set(rows["attack_kind"]) == {"", "general", "adaptive"}


@pytest.mark.parametrize("nearest", [100, 4])
def test_rtgnn_equals_two_dense_gcns_on_the_augmented_graph(nearest):
    graph = lp.synthetic(130, 3, 8, words=None).graph
    (adjacency, features), nodes = matrices(graph), np.arange(10)
    edges = jax.jit(rtgnn_candidates)(graph, jnp.arange(12), jnp.arange(12) < 10, nearest)
    params = jax.jit(lambda: Network(3, 0.0).init(KEY, graph, edges, False))()
    out = jax.jit(lambda p: Network(3, 0.0).apply(p, graph, edges, False))(params)

    unit, z = features / np.linalg.norm(features, axis=1, keepdims=True), np.asarray(out.embedding)
    added = np.zeros((130, 130))  # receiver, sender
    for node in range(10, 130):
        added[np.argsort(-unit[:10] @ unit[node])[:nearest], node] = 1
    for node in nodes:
        added[10 + np.argsort(-unit[10:] @ unit[node])[:nearest], node] = 1
    step = (adjacency > 0) + added * np.where(z @ z.T >= 0.05, z @ z.T, 0)
    step /= np.sqrt(np.outer(step.sum(1), step.sum(1)))
    first, seconds = params["params"]["Linear_0"]["kernel"], params["params"]["kernels"]
    for peer, (own, second) in enumerate(zip(np.hsplit(first, 2), seconds, strict=True)):
        expected = jax.nn.log_softmax(step @ np.maximum(step @ features @ own, 0) @ second)
        np.testing.assert_allclose(out.log_chances[:, peer], expected, atol=1e-4)

    def plain(z):
        products, upper = z @ z.T, np.triu(np.ones((130, 130), bool), 1)
        errors = ((products[upper & (adjacency > 0)] - 1) ** 2).sum() + 6500 * (products[upper] ** 2).mean()
        return 130 * errors / (int(np.triu(adjacency > 0, 1).sum()) + 6500)

    ours, theirs = (jax.jit(jax.value_and_grad(f))(z) for f in (lambda z: links.reconstruction_loss(graph, z), plain))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5), ours, theirs)


def test_rtgnn_descends_the_sum_of_its_cross_entropies_and_divergences():
    graph, random = lp.synthetic(60, 3, 8, words=None).graph, np.random.default_rng(0)
    edges = jax.jit(rtgnn_candidates)(graph, jnp.arange(12), jnp.arange(12) < 10, 5)
    logits = (5 * random.normal(size=(60, 1, 3)) + random.normal(size=(60, 2, 3))).astype(np.float32)
    added, labels = (random.random((12, 60)) * edges.inward).astype(np.float32), jnp.arange(12) % 3
    fixed = np.array(jax.nn.softmax(logits))
    wanted, weights = jax.jit(govern)(np.log(fixed[:12]), labels, edges.real, 0.5)
    guesses, near = fixed.argmax(-1), (matrices(graph)[0][:10] > 0) - np.eye(10, 60) + added[:10]
    pseudo = np.flatnonzero(
        (guesses[:, 0] == guesses[:, 1]) & (fixed.max(-1).prod(1) > 0.95**2) & (np.arange(60) >= 10)
    )
    assert 5 < len(pseudo) < 45

    def plain(logits):
        logs, chances = jax.nn.log_softmax(logits), jax.nn.softmax(logits)
        peers = optax.kl_divergence(logs, chances[:, ::-1]).sum(1)
        around = optax.kl_divergence(*jnp.broadcast_arrays(logs[:10, None], fixed)).sum(-1)
        labelled = -weights[:10] * logs[np.arange(10), :, wanted[:10]].sum(1)
        guessed = -logs[pseudo, :, guesses[pseudo, 0]].sum(1)
        consistency = peers[:10].mean() + peers[pseudo].mean() + jnp.average(around, 1, near).mean()
        return labelled.mean() + guessed.mean() + 0.1 * consistency

    def ours(logits):
        return _label_loss(graph, edges, Outputs(jax.nn.log_softmax(logits), None, None, added), labels, 1.0, 0.5)

    np.testing.assert_allclose(*(jax.jit(jax.grad(loss))(logits) for loss in (ours, plain)), atol=1e-5)


def test_tuning_reaches_the_authors_settings():
    def tried(name, **settings):
        return any(config.items() >= settings.items() for config in lp.registry.as_victim(name).grid)

    assert tried("rtgnn", learning_rate=1e-3, nearest=100)
    assert tried("nrgnn", learning_rate=1e-3, reconstruction=3, confidence=0.8)  # Citeseer
    assert tried("nrgnn", learning_rate=1e-2, reconstruction=0.1, confidence=1, nearest=5)  # PubMed
    for name in "nrgnn:confidence=80", "rtgnn:nearest=2.5":
        with pytest.raises(lp.InputError, match="cannot be"):
            lp.registry.as_victim(name)


def test_rtgnn_trusts_replaces_and_doubts():
    first = np.array([[0.9, 0.9], [0.8, 0.9], [0.9, 0.7], [0.1, 0.1], [0.6, 0.02], [0.5, 0.5]])
    chances = jnp.log(np.stack([first, 1 - first], -1))
    labels, weights = govern(chances, jnp.zeros(6, int), jnp.arange(6) < 5, 0.7)
    assert labels.tolist() == [0, 0, 0, 1, 0, 0]
    np.testing.assert_allclose(weights, [1, 1, 1, 0.81**0.15, 0.1, 0], rtol=1e-5)

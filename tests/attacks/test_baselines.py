import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from reference import KEY, matrices, one_hot, ridge
from scipy.spatial.distance import cdist

import lp_jax as lp
from lp_jax import attacks
from lp_jax.attacks.pairwise import lafak_influence
from lp_jax.graph import memory
from lp_jax.surrogates.propagation import harmonic_influence


def pair_members(data, task):
    pair = np.argsort(-np.bincount(task.belief[task.belief >= 0]))[:2]
    return pair, np.isin(data.labels, pair)


def plain_lafak(data, pool, members):
    adjacency, features = matrices(data.graph)
    links = (adjacency > 0)[members][:, members].astype(float)
    links /= np.sqrt(np.outer(links.sum(1), links.sum(1)))
    smooth = np.zeros_like(features)
    smooth[members] = links @ links @ (features / features.sum(1, keepdims=True))[members]
    return ridge(smooth, pool, 0.005)


def plain_harmonic(data, pool, members):
    features = matrices(data.graph)[1]
    similar = np.exp(-0.1 * cdist(features, features, "sqeuclidean")) * np.outer(members, members)
    rest = members & ~np.isin(np.arange(len(members)), pool)
    influence = np.zeros((len(members), len(pool)))
    influence[rest] = np.linalg.solve((np.diag(similar.sum(1)) - similar)[rest][:, rest], similar[rest][:, pool])
    return influence


def test_the_surrogates_equal_their_formulas_on_the_induced_subgraph(data, task):
    pool, (_, members) = np.asarray(task.pool), pair_members(data, task)
    ours = jax.jit(lafak_influence)(data.graph, task.view, members)
    np.testing.assert_allclose(ours, plain_lafak(data, pool, members), atol=1e-4)
    ours = jax.jit(harmonic_influence)(data.graph, task.view, members, 0.1)
    np.testing.assert_allclose(ours[task.targets], plain_harmonic(data, pool, members)[task.targets], atol=1e-4)


@pytest.mark.parametrize("name", ["lafak", "lp"])
def test_the_flips_equal_gradient_descent_by_hand(data, task, name):
    pool, (pair, members) = np.asarray(task.pool), pair_members(data, task)
    signs = np.where(data.labels == pair[0], 1.0, -1.0) * members
    own, believed = signs[pool], signs * np.asarray(task.targets)
    influence = (plain_lafak if name == "lafak" else plain_harmonic)(data, pool, members)
    taus, heat, rate = ([2**i for i in range(8)], 0.5, 1e-4) if name == "lafak" else ([10], 0.2, 1e-6)
    results = []
    for tau in taus:
        alpha = np.full(30, 0.5)
        for noise in np.asarray(jax.random.logistic(jax.random.fold_in(KEY, 0), (40, 30))):
            z = 2 / (1 + np.exp((np.log(alpha / (1 - alpha)) + noise) / heat)) - 1
            out = np.tanh(tau * influence @ (own * z))
            outer = believed / abs(believed).sum() if name == "lafak" else -(out - believed) * abs(believed)
            slope = own * (influence.T @ (outer * tau * (1 - out**2))) * -(1 - z**2) / (2 * heat * alpha * (1 - alpha))
            alpha -= rate * (slope + 0.01 * alpha * (name == "lp"))
        flips = np.isin(np.arange(30), np.argsort(-alpha)[:4]) & (alpha > 0.5)
        results.append(((believed * (influence @ np.where(flips, -own, own)) > 0).sum(), flips))
    flips = min(results, key=lambda result: result[0])[1]
    assert flips.sum() == 4
    poison = getattr(attacks, name)(steps=40)(KEY, data.graph, task, 4)
    np.testing.assert_array_equal(poison.labels, np.where(flips, pair.sum() - task.labels, task.labels))


def test_mg_equals_its_definition(data, task):
    pool, test, clean = np.asarray(task.pool), np.asarray(task.targets), np.asarray(task.labels)
    model = plain_harmonic(data, pool, np.ones(160, bool))[test]
    wanted = np.linalg.matrix_power(matrices(data.graph)[0], 10)[test][:, pool] @ one_hot(clean, 3)
    labels = clean
    for _ in range(2):
        gradient = jax.grad(lambda y: -0.5 * ((model @ y - wanted) ** 2).sum())(jnp.asarray(one_hot(labels, 3)))
        chosen = [i for i in np.argsort(-gradient[np.arange(30), labels]) if clean[i] != 2][:6]
        labels = np.where(np.isin(np.arange(30), chosen), 2, clean)
    np.testing.assert_array_equal(attacks.mg()(KEY, data.graph, task, 6).labels, labels)


def test_pagerank_iterates(data, task):
    adjacency, start = matrices(data.graph)[0], np.eye(160)[:, task.pool]
    limit = 0.3 * np.linalg.solve(np.eye(160) - 0.7 * adjacency, start)
    np.testing.assert_allclose(lp.surrogates.pagerank(40, 0.3)(data.graph, task.view), limit, atol=1e-5)


def test_label_propagation_survives_twins_far_from_all_others():
    features = np.array([[0.0], [1], [0.4], [900], [900]])
    graph = lp.graph.make_graph(sp.csr_array((5, 5)), features, 2)
    influence = harmonic_influence(graph, lp.take(lp.make_views(graph, [[0, 1]]), 0), jnp.ones(5, bool), 0.1)
    assert np.isfinite(influence).all() and influence[2].sum() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("name", ["lp", "mg"])
def test_a_similarity_that_cannot_fit_is_refused(data, task, name, monkeypatch):
    monkeypatch.setattr(memory, "device_memory", lambda: 160**2)
    with pytest.raises(lp.InputError, match="dense 160 × 160 similarity.*GiB.*lafak"):
        getattr(attacks, name)()(KEY, data.graph, task, 3)
    monkeypatch.setattr(memory, "device_memory", lambda: 2**23)
    with pytest.raises(lp.InputError, match="similarity"):
        lp.plan(lp.synthetic(), name)

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from reference import KEY, long, matrices, ridge

import lp_jax as lp
from lp_jax.surrogates import ntk_kernel, stax
from lp_jax.surrogates.tangents import arctan2


def small(nodes=14):
    graph = lp.synthetic(nodes, 2, 6, words=None, degree=3).graph
    return graph, lp.take(lp.make_views(graph, np.arange(0, nodes, 2)[None]), 0)


def test_the_fast_arctangent_is_right_to_rounding():
    y, x = np.r_[np.random.default_rng(0).normal(size=(20_000, 2)), [[0, 1], [0, -1], [1, 0], [1, 1]]].astype("f4").T
    np.testing.assert_allclose(jax.jit(arctan2)(y, x), np.arctan2(y.astype(float), x), rtol=4e-7)
    assert jax.jit(arctan2, static_argnums=2)(0.0, 0.0, 1.5) == 1.5


@pytest.mark.parametrize(("words", "size"), [(6, 30), (40, 30), long(2, 80), long(40, 80)])
def test_sgc_equals_primal_ridge(words, size):
    data = lp.synthetic(160, 3, 60, words=words)
    task = lp.take(lp.draw_tasks(KEY, data, 1, pool_size=size), 0)
    adjacency, features = matrices(data.graph)
    smooth = adjacency @ adjacency @ features
    relative = 0.1 * (smooth[task.pool] ** 2).sum(1).mean()
    for surrogate, penalty in ((lp.surrogates.sgc(0.1), relative), (lp.surrogates.sgc(2.0, relative=False), 2.0)):
        ours = jax.jit(surrogate)(data.graph, task.view)
        np.testing.assert_allclose(ours, ridge(smooth, task.pool, penalty), atol=2e-5)


@pytest.mark.parametrize("words", [5, None])
def test_ntk_equals_the_closed_form_across_blocks(words):
    graph = lp.synthetic(400, 3, 50, words=words).graph
    view = lp.take(lp.make_views(graph, np.arange(0, 400, 3)[None]), 0)
    adjacency, features = matrices(graph)
    gram = adjacency @ features @ features.T @ adjacency / 50
    norms = np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))
    angle = np.arccos(np.clip(gram / norms, -1, 1))
    mlp = (norms * np.sin(angle) + 2 * (np.pi - angle) * gram) / (2 * np.pi)
    expected = (adjacency @ mlp @ adjacency)[:, view.pool]
    np.testing.assert_allclose(jax.jit(ntk_kernel)(graph, view), expected, rtol=3e-4, atol=1e-5 * (words is None))


def test_ntk_equals_dense_aggregate():
    graph, view = small()
    adjacency, features = map(jnp.asarray, matrices(graph))
    gather = stax.Aggregate(aggregate_axis=1, batch_axis=0, channel_axis=2)
    kernel_fn = stax.serial(gather, stax.Dense(1), stax.Relu(), stax.Dense(1), gather)[2]
    expected = kernel_fn(features[None], None, "ntk", pattern=(adjacency.T[None], adjacency.T[None]))[0, 0]
    np.testing.assert_allclose(jax.jit(ntk_kernel)(graph, view), expected[:, view.pool], rtol=5e-4, atol=1e-5)


def test_a_finite_network_approaches_the_ntk():
    graph, view = small()
    adjacency, features = matrices(graph)
    exact = jax.jit(ntk_kernel)(graph, view)

    def error(key, width):
        def network(weights):
            hidden = jax.nn.relu(adjacency @ features @ weights[:-1] / np.sqrt(6))
            return adjacency @ hidden @ weights[-1] / np.sqrt(width)

        jacobian = jax.jacrev(network)(jax.random.normal(key, (7, width))).reshape(14, -1)
        return jnp.linalg.norm((jacobian @ jacobian.T)[:, view.pool] - exact) / jnp.linalg.norm(exact)

    mean = jax.jit(lambda width: jax.vmap(error, (0, None))(jax.random.split(KEY, 6), width).mean(), static_argnums=0)
    narrow, middle, wide = map(mean, (16, 256, 8192))
    assert narrow > 2 * middle > 4 * wide and wide < 0.03


def test_ntk_needs_no_square_array():
    graph = lp.synthetic(20_000).graph
    view = lp.take(lp.make_views(graph, np.arange(50)[None]), 0)
    usage = jax.jit(lp.surrogates.ntk()).lower(graph, view).compile().memory_analysis()
    assert usage.temp_size_in_bytes < 4 * 20_000**2 / 10


@pytest.mark.parametrize("surrogate", [lp.surrogates.sgc(), lp.surrogates.ntk()])
def test_the_scale_of_the_features_does_not_matter(surrogate):
    graph, view = small()
    adjacency, features = matrices(graph)
    scaled = lp.graph.make_graph(sp.csr_array((adjacency > 0) - np.eye(14)), 1000 * features, 2)
    own = lp.take(lp.make_views(scaled, view.pool[None]), 0)
    np.testing.assert_allclose(jax.jit(surrogate)(scaled, own), jax.jit(surrogate)(graph, view), atol=2e-4)


def test_loading_stax_leaves_jax_as_it_was():
    assert not hasattr(jax, "ShapedArray") and not hasattr(jax.random, "KeyArray")


@pytest.mark.parametrize("words", [5, long(None)])
@pytest.mark.parametrize("name", ["sgc", "ntk", "pagerank"])
def test_an_operator_equals_its_matrix(name, words):
    graph, surrogate = lp.synthetic(200, 3, 50, words=words).graph, getattr(lp.surrogates, name)()
    view = lp.take(lp.make_views(graph, np.arange(0, 200, 3)[None]), 0).replace(validation=np.arange(67) % 4 == 0)
    labels, scores = jax.random.normal(KEY, (67, 3)), jax.random.normal(KEY, (200, 2))

    some = jnp.array([9, 4, 9, *range(100, 130)])

    @jax.jit
    def both(graph, view):
        ours, q = lp.surrogates.influence(surrogate, graph, view), surrogate(graph, view)
        found = ours.apply(labels), ours.transpose(scores), ours.rows(some), ours.square(), ours.fitted(labels)
        return found, (q @ labels, q.T @ scores, q[some], q[view.pool], q[view.pool] @ labels)

    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-3), *both(graph, view))


@pytest.mark.parametrize("name", ["sgc-bin", "ntk-bin"])
def test_a_linear_attack_holds_no_array_of_nodes_by_pool(name):
    data = lp.synthetic(40_000, features=16, words=None, degree=1)
    task = lp.take(lp.draw_tasks(KEY, data, 1, pool_size=800), 0)
    usage = jax.jit(lp.registry.as_attack(name)).lower(KEY, data.graph, task, 5).compile().memory_analysis()
    assert usage.temp_size_in_bytes < 4 * 40_000 * 800 / 2


def test_sgc_with_more_labels_than_features_fits_the_training_labels_and_holds_no_square_of_the_pool():
    graph = lp.synthetic(3000, features=16, words=None, degree=1).graph
    view = lp.take(lp.make_views(graph, np.arange(2000)[None]), 0).replace(validation=np.arange(2000) >= 1500)
    adjacency, features = matrices(graph)
    gradient = jax.jit(lambda g, v, y: lp.surrogates.influence(lp.surrogates.sgc(3.0, False), g, v).transpose(y))
    expected = ridge(adjacency @ (adjacency @ features), np.arange(1500), 3.0).T @ features
    np.testing.assert_allclose(gradient(graph, view, features), np.pad(expected, [(0, 500), (0, 0)]), atol=1e-3)
    assert gradient.lower(graph, view, features).compile().memory_analysis().temp_size_in_bytes < 2000**2


@pytest.mark.parametrize(
    ("layers", "activation"), [(3, stax.Relu()), long(4, stax.Erf()), long(2, stax.Gelu()), long(1, stax.Relu())]
)
def test_deeper_kernels_and_other_activations_equal_dense_aggregate(layers, activation):
    graph, view = small()
    gather = stax.Aggregate(aggregate_axis=1, batch_axis=0, channel_axis=2)
    network = stax.serial(*[gather, stax.Dense(1), activation] * (layers - 1), gather, stax.Dense(1))
    ours, theirs = lp.surrogates.ntk(layers=layers, activation=activation), lp.surrogates.ntk(network=network)
    np.testing.assert_allclose(jax.jit(ours)(graph, view), jax.jit(theirs)(graph, view), atol=2e-3)
    assert abs(jax.jit(ours)(graph, view) - jax.jit(lp.surrogates.ntk())(graph, view)).max() > 0.01


def test_a_network_that_reads_no_edge_is_refused():
    with pytest.raises(lp.InputError, match="no stax.Aggregate"):
        lp.surrogates.ntk(network=stax.serial(stax.Dense(1), stax.Relu(), stax.Dense(1)))(*small())

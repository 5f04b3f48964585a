import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads
from reference import KEY, in_float64, matrices

import lp_jax as lp
from lp_jax.graph import ViewMaker, dense, product, to_scipy
from lp_jax.graph.sparse import from_lists, from_scipy


@given(st.sampled_from([1, 7]), st.sampled_from([1, 40]), st.sampled_from([0, 0.1, 1]), st.integers(0, 9))
def test_products_equal_scipy(rows, columns, density, seed):
    matrix = sp.random_array((rows, columns), density=density, rng=seed, dtype=np.float32, format="csr")
    ours, random = from_scipy(matrix), np.random.default_rng(seed)
    right, left = random.normal(size=(columns, 3)), random.normal(size=rows)
    np.testing.assert_allclose(ours @ right, matrix @ right, atol=1e-5)
    np.testing.assert_allclose(ours.T @ left, matrix.T @ left, atol=1e-5)
    np.testing.assert_array_equal(to_scipy(ours).toarray(), matrix.toarray())


@pytest.mark.parametrize("width", [6, 12, 40])
def test_a_product_in_blocks_equals_scipy_and_skips_nothing_but_padding(width, monkeypatch):
    monkeypatch.setattr(product, "CACHED", 500)
    matrix = sp.random_array((53, 47), density=0.2, rng=width, dtype=np.float32, format="csr")
    ours = from_scipy(matrix, widths=(4, 12), capacity=(401, 203))
    right, left = (np.random.default_rng(0).normal(size=(rows, width)).astype("float32") for rows in (47, 53))

    @jax.jit
    def both(ours):
        result, pull = jax.vjp(lambda scale, right: ours.map_values(lambda r, c, v: v * scale) @ right, 1.0, right)
        return result, *pull(left)

    expected = matrix @ right, (left * (matrix @ right)).sum(), matrix.T @ left
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), both(ours), expected)


def test_a_matrix_from_lists():
    columns, values = np.array([[4, 0], [1, 4], [2, 3]]), np.arange(1.0, 7).reshape(3, 2)
    expected = np.array([[2, 0, 0, 0, 1], [0, 3, 0, 0, 4], [0, 0, 5, 6, 0]])
    matrix = from_lists(jnp.array(columns), jnp.array(values), 5)
    np.testing.assert_array_equal(matrix @ jnp.eye(5), expected)
    np.testing.assert_array_equal(matrix.T @ jnp.eye(3), expected.T)


def test_product_has_second_derivatives_in_both_factors():
    with jax.enable_x64():
        matrix = in_float64(from_scipy(sp.random_array((6, 5), density=0.5, rng=0, format="csr")))

        def function(scale, right):
            return jnp.sin(matrix.map_values(lambda row, _, value: value * scale[row]) @ right)

        check_grads(function, (jnp.arange(1.0, 7), jax.random.normal(KEY, (5, 2))), order=2, modes=["fwd", "rev"])


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)])
def test_batched_products_and_their_gradients_equal_dense_ones(axes):
    matrix = from_scipy(sp.random_array((6, 6), density=0.5, rng=0, format="csr", dtype=np.float32))
    scales, rights = jax.random.normal(KEY, (3, 6)), jax.random.normal(KEY, (3, 6, 2))
    arguments = [value if axis == 0 else value[0] for value, axis in zip((scales, rights), axes, strict=True)]

    def gradients(kind):
        def twice(scale, right):
            scaled = kind(matrix.map_values(lambda row, _, value: value * scale[row]))
            return jax.lax.fori_loop(0, 2, lambda _, now: jnp.sin(scaled @ now), right).sum()

        def total(*arguments):  # a second derivative through a loop, of a batch
            return (jax.vmap(jax.grad(twice, 1), axes)(*arguments) ** 2).sum()

        return jax.jit(jax.grad(total, (0, 1)))(*arguments)

    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), gradients(lambda m: m), gradients(dense))


def test_product_refuses_a_wrong_shape(data):
    with pytest.raises(ValueError, match="Cannot multiply"):
        data.graph.adjacency @ jnp.ones((3, 2))


@pytest.mark.parametrize("words", [4, 40, None])
def test_view_holds_the_rows_of_the_whole_graph(words):
    graph = lp.synthetic(120, 3, 200, words=words).graph
    adjacency, features = matrices(graph)
    pool = np.arange(5, 120, 9)
    view = lp.take(lp.make_views(graph, pool[None], hops=3), 0)
    assert isinstance(view.smoothed, lp.graph.Chain) == (words == 4)
    ours = view.readout @ (view.smoothed @ jnp.eye(200))
    np.testing.assert_allclose(ours, (adjacency @ adjacency @ features)[pool], atol=1e-5)
    start, (far, middle, last) = view.layers(3)
    expected = (np.linalg.matrix_power(adjacency, 3) @ features)[pool]
    np.testing.assert_allclose(last @ (middle @ (far @ dense(start))), expected, atol=1e-5)
    near = view.subgraph.adjacency
    ours = (near @ (near @ (near @ dense(view.subgraph.features))))[: len(pool)]
    np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_a_pool_of_hubs_gets_a_larger_view():
    graph = lp.synthetic().graph
    hubs, make = np.argsort(-graph.degrees)[:20], ViewMaker(graph, 20)
    (large,), (small,) = make([hubs]), make([np.argsort(graph.degrees)[:20]])
    assert len(large.near) > len(small.near)
    np.testing.assert_allclose(dense(large.readout).sum(1), matrices(graph)[0][hubs].sum(1), rtol=1e-5)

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
from lp_jax.graph import ViewMaker, dense, loop_on_cpu, to_scipy
from lp_jax.graph.sparse import from_scipy


@given(st.sampled_from([1, 7]), st.sampled_from([1, 40]), st.sampled_from([0, 0.1, 1]), st.integers(0, 9))
def test_products_equal_scipy(rows, columns, density, seed):
    matrix = sp.random_array((rows, columns), density=density, rng=seed, dtype=np.float32, format="csr")
    ours, random = from_scipy(matrix), np.random.default_rng(seed)
    right, left = random.normal(size=(columns, 3)), random.normal(size=rows)
    np.testing.assert_allclose(ours @ right, matrix @ right, atol=1e-5)
    np.testing.assert_allclose(ours.T @ left, matrix.T @ left, atol=1e-5)
    np.testing.assert_array_equal(to_scipy(ours).toarray(), matrix.toarray())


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
    near = view.subgraph.adjacency
    ours = (near @ (near @ (near @ dense(view.subgraph.features))))[: len(pool)]
    np.testing.assert_allclose(ours, (np.linalg.matrix_power(adjacency, 3) @ features)[pool], atol=1e-5)


def test_a_pool_of_hubs_gets_a_larger_view():
    graph = lp.synthetic().graph
    hubs, make = np.argsort(-graph.degrees)[:20], ViewMaker(graph, 20)
    (large,), (small,) = make([hubs]), make([np.argsort(graph.degrees)[:20]])
    assert len(large.near) > len(small.near)
    np.testing.assert_allclose(dense(large.readout).sum(1), matrices(graph)[0][hubs].sum(1), rtol=1e-5)


def test_loop_on_cpu_equals_vmap_when_nested():
    def function(a, b):
        return {"sum": a["x"].sum() + b, "same": b}

    def nest(f):
        return jax.vmap(jax.vmap(f, (0, None)), (None, 0))({"x": jnp.arange(6.0).reshape(2, 3)}, jnp.arange(4.0))

    jax.tree.map(np.testing.assert_array_equal, nest(loop_on_cpu(function)), nest(function))


def test_take_does_not_clamp(tasks):
    with pytest.raises(IndexError):
        lp.take(tasks, 3)

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec

from lp_jax.graph import contraction
from lp_jax.graph.contraction import contract


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for name, value in {"SMALL": 0, "THIN": 4, "LONG": 20, "BLOCK": 8}.items():
        monkeypatch.setattr(contraction, name, value)


def draw(*shapes):
    random = np.random.default_rng(0)
    return [random.normal(size=shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize(("rows", "terms", "columns"), [(5, 43, 6), (5, 24, 2), (27, 9, 6), (27, 3, 6)])
def test_every_form_and_its_derivatives_equal_numpy(rows, terms, columns):
    a, b, c, step = draw((rows, terms), (terms, columns), (rows, columns), (rows, terms))

    def derivatives(axes):
        def product(a, b):
            return contract(a if axes[0] else a.T, b.T if axes[1] else b, axes)

        def second(b):  # of the gradient with respect to `a`
            return (jax.vjp(product, a, b)[1](c)[0] * step).sum()

        result, pull = jax.vjp(product, a, b)
        return result, *pull(c), jax.jvp(product, (a, b), (step, 2 * b))[1], jax.grad(second)(b)

    expected = a @ b, c @ b.T, a.T @ c, (step + 2 * a) @ b, step.T @ c
    for found in jax.jit(lambda: [derivatives(axes) for axes in itertools.product((0, 1), repeat=2)])():
        jax.tree.map(lambda ours, theirs: np.testing.assert_allclose(ours, theirs, atol=1e-4), found, expected)


def test_it_runs_eagerly_and_in_a_batch_and_a_batch_has_a_gradient():
    a, b, c = draw((27, 9), (9, 3, 6), (3, 27, 6))
    np.testing.assert_allclose(contract(a, b[:, 0]), a @ b[:, 0], atol=1e-4)
    result, pull = jax.jit(lambda b: jax.vjp(jax.vmap(lambda own: contract(a, own), 1), b))(b)
    np.testing.assert_allclose(result, np.einsum("ik,kbj->bij", a, b), atol=1e-4)
    np.testing.assert_allclose(pull(c)[0], np.einsum("ik,bij->kbj", a, c), atol=1e-4)


def test_a_sharded_factor_gives_the_same_gradient():
    (a, b), mesh, rows, whole = draw((27, 9), (9, 6)), jax.make_mesh((1,), ("x",)), PartitionSpec("x"), PartitionSpec()
    gradient = jax.grad(lambda a, b: (contract(a, b) ** 2).sum() / 2, 1)
    with jax.set_mesh(mesh):
        sharded = jax.device_put(a, NamedSharding(mesh, rows))
        for function in gradient, jax.shard_map(gradient, in_specs=(rows, whole), out_specs=whole):
            np.testing.assert_allclose(jax.jit(function)(sharded, b), a.T @ a @ b, atol=1e-3)


def test_shapes_that_do_not_fit_are_refused():
    with pytest.raises(TypeError, match=r"Cannot multiply.*\(5, 24\).*\(43, 6\)"):
        contract(jnp.ones((5, 24)), jnp.ones((43, 6)))

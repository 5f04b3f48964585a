import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from lp_jax.surrogates import walks

NODES, SOURCES = 300, 3
COLUMNS = np.eye(NODES, SOURCES, dtype=np.float32)


def walk(spread, twins=0.0):
    """A walk among random points, two of which stand this far from the others. The first three do not walk."""
    points = spread * np.random.default_rng(0).normal(size=(NODES, 4))
    points[-2:, 0] += twins
    steps = softmax(np.where(np.eye(NODES), -np.inf, -cdist(points, points, "sqeuclidean")), 1)
    return np.where(np.arange(NODES)[:, None] < SOURCES, np.eye(NODES), (1 + 1e-5) * np.eye(NODES) - steps).astype("f")


def error(found, system):
    exact = np.linalg.solve(system.astype(float), COLUMNS)
    return abs(found - exact).sum(1).max() / abs(exact).sum(1).max()


@pytest.mark.parametrize("steps", [1, 3, 15])
@pytest.mark.parametrize(("spread", "twins"), [(0.2, 0), (1, 0), (0.2, 4.2), (3, 0)])
def test_the_bound_on_an_iterated_solution_holds(spread, twins, steps):
    found, bound = jax.jit(walks.iterate)(system := walk(spread, twins), COLUMNS, steps)
    assert not bound < error(found, system)  # a bound that is not a number is never accepted


def test_a_large_system_that_is_not_a_number_has_no_bound():
    system = jnp.eye(4096).at[-1].set(jnp.nan)
    assert jax.jit(walks.iterate)(system, jnp.eye(4096, 1), 1)[1] == np.inf


def test_only_a_walk_that_mixes_slowly_is_factorised_also_under_vmap(monkeypatch):
    calls, factor = [], walks.lu_factor
    monkeypatch.setattr(walks, "lu_factor", lambda own: jax.debug.callback(lambda: calls.append(1)) or factor(own))
    solve = jax.jit(jax.vmap(lambda system: walks.solve_walk(system, COLUMNS)))
    for systems, slow, most in [([walk(0.2), walk(0.3)], False, 1e-4), ([walk(0.2, 4.2), walk(3)], True, 1e-2)]:
        assert max(map(error, np.asarray(solve(np.stack(systems))), systems, strict=True)) < most
        jax.effects_barrier()
        assert bool(calls) == slow


def test_an_iterated_solution_has_the_derivatives_of_a_direct_one():
    weights, system = np.random.default_rng(1).random(COLUMNS.shape, np.float32), jnp.array(walk(0.3))

    def derivatives(solve):
        def total(system):
            return (weights * solve(system, COLUMNS)).sum()

        return jax.jit(lambda own: (jax.grad(total)(own), jax.jvp(total, (own,), (own.T,))[1]))(system)

    for ours, direct in zip(derivatives(walks.solve_walk), derivatives(jnp.linalg.solve), strict=True):
        np.testing.assert_allclose(ours, direct, rtol=2e-3, atol=1e-4)

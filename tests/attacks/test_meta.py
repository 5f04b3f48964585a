import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import KEY, in_float64, long

import lp_jax as lp
from lp_jax import attacks
from lp_jax.victims.cpgcn import Clustered

soft_top_k = jax.jit(attacks.soft_top_k)
slopes = jax.jit(jax.jacrev(attacks.soft_top_k))


@given(st.lists(st.integers(-3, 3), min_size=8, max_size=8), st.integers(0, 8), st.sampled_from([1e-6, 0.1, 1.0, 1e3]))
def test_soft_top_k_sums_to_k_and_stays_finite(scores, k, temperature):
    scores = jnp.array(scores, jnp.float32)  # full of ties
    for own in {0, k, 8}:
        shares = soft_top_k(scores, own, temperature)
        assert shares.sum() == pytest.approx(own, abs=1e-4) and ((shares >= 0) & (shares <= 1)).all()
        assert np.isfinite(slopes(scores, own, temperature)).all()


def test_soft_top_k_hardens_as_it_cools():
    scores = jax.random.normal(KEY, (8,))
    hard = scores >= np.sort(scores)[-3]
    errors = [abs(soft_top_k(scores, 3, temperature) - hard).max() for temperature in (10.0, 1.0, 0.1, 1e-4)]
    assert errors == sorted(errors, reverse=True) and errors[0] > 0.5 and errors[-1] < 1e-6
    assert soft_top_k(jnp.array([0, -jnp.inf, 1]), 3).tolist() == [1, 0, 1]


def test_straight_through_parts_are_hard_with_soft_gradients():
    scores = jnp.array([0.3, 2.0, -1.0, 0.9])
    assert attacks.k_subset(scores, 2).tolist() == [0, 1, 0, 1]
    np.testing.assert_allclose(jax.jacrev(attacks.k_subset)(scores, 2), slopes(scores, 2, 1.0), atol=1e-6)
    slope = jax.jacrev(attacks.gumbel_softmax, 1)
    np.testing.assert_allclose(slope(KEY, scores), slope(KEY, scores, hard=False), atol=1e-6)
    for sample in (lambda key: attacks.gumbel_softmax(key, scores), lambda key: attacks.k_subset(scores, 1, key=key)):
        draws = jax.jit(jax.vmap(sample))(jax.random.split(KEY, 4000))
        assert set(np.unique(draws)) == {0, 1}
        np.testing.assert_allclose(draws.mean(0), jax.nn.softmax(scores), atol=0.025)


@pytest.mark.parametrize(
    ("loss", "steps"),
    [(attacks.accuracy_loss(hard=False), 15), long(attacks.cross_entropy_loss(), 27), long(attacks.margin_loss(), 4)],
)
@jax.enable_x64()
def test_meta_gradients_equal_finite_differences(data, task, loss, steps):
    graph, task = in_float64((data.graph, task))
    learner = attacks.unrolled_training(lp.models.GCN(0, hidden=8), steps=steps)

    @jax.jit
    @jax.value_and_grad
    def objective(variables):
        _, labels = attacks.relaxed_labels(variables[:, 0], variables[:, 1:], attacks.any_class(task), task, 6)
        return loss(KEY, learner(KEY, graph, task, labels), task)

    point, *directions = np.random.default_rng(0).normal(size=(4, 30, 4))
    for direction in directions:
        slope = float(objective(point + 1e-6 * direction)[0] - objective(point - 1e-6 * direction)[0]) / 2e-6
        assert abs(slope) > 1e-5 and (objective(point)[1] * direction).sum() == pytest.approx(slope, rel=1e-4)


def test_a_long_unroll_is_right_and_checkpointed():
    def final(target, steps):
        return lp.models.unroll(lambda p: ((p - target) ** 4).sum(), optax.sgd(0.01), jnp.zeros(5000), steps).sum()

    def memory(steps):
        program = jax.jit(jax.grad(final), static_argnums=1).lower(jnp.ones(5000), steps)
        return program.compile().memory_analysis().temp_size_in_bytes

    value = 0.0
    for _ in range(53):
        value -= 0.04 * (value - 1) ** 3
    assert final(jnp.ones(5000), 53) == pytest.approx(5000 * value, rel=1e-4)
    assert memory(1600) < 5 * memory(100)


def test_any_module_and_optimiser_can_be_attacked(data, task):
    class Linear(nn.Module):
        classes: int

        @nn.compact
        def __call__(self, graph, train):
            return graph.adjacency @ lp.models.Linear(self.classes)(graph.smoothed)

    learner = attacks.unrolled_training(Linear, optax.sgd(2.0, momentum=0.9))

    def accuracy(attack):
        labels = attack(KEY, data.graph, task, 6).labels
        return task.accuracy(learner(KEY, data.graph, task, task.one_hot(labels)))

    assert accuracy(attacks.meta(learner=learner)) < accuracy(attacks.random()) - 0.1


def test_adam_without_eps_root_is_flagged(data, task):
    learner = attacks.unrolled_training(optimiser=optax.adam(0.01), steps=2)
    assert not attacks.meta(learner=learner)(KEY, data.graph, task, 6).ok


@pytest.mark.parametrize("name", [long("gat"), "appnp", long("cpgcn")])
@jax.enable_x64()
def test_a_meta_gradient_goes_through_the_victims_own_training(data, task, name):
    victim = getattr(lp.victims, name)()
    graph = Clustered.of(data.graph, communities=jnp.arange(160) % 3) if name == "cpgcn" else data.graph
    victim = dataclasses.replace(victim, prepare=lambda graph: graph)
    graph, task = in_float64((victim.prepare(graph), task))
    learner, (point, direction) = (
        attacks.unrolled_training(victim, steps=2),
        np.random.default_rng(0).random((2, 30, 3)),
    )
    objective = jax.jit(jax.value_and_grad(lambda labels: jnp.sin(learner(KEY, graph, task, labels)).sum()))
    slope = float(objective(point + 1e-7 * direction)[0] - objective(point - 1e-7 * direction)[0]) / 2e-7
    assert abs(slope) > 1e-3 and (objective(point)[1] * direction).sum() == pytest.approx(slope, rel=1e-3)


def test_a_victim_without_an_objective_is_refused_before_any_work(data):
    with pytest.raises(lp.InputError, match="cannot differentiate"):
        lp.plan(data, "meta-adaptive", victims="robust")

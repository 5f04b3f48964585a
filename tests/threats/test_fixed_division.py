"""Where the victim's division of the pool is fixed, attacks model a training on the training labels alone."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import KEY, long_but, matrices, ridge

import lp_jax as lp

EARLIER_WORK = ["large-validation", "equal-classes", "no-tuning", "clean-validation"]


def task_of(data, pitfalls, **settings):
    """The task that the harness hands to an attack."""
    seen = []
    spy = {"spy": lambda key, graph, task, budget: seen.append(task) or task.labels}
    lp.evaluate(data, spy, 1, "ridge", pitfalls=pitfalls, splits=1, **settings)
    return seen[0]


@pytest.fixture(scope="module")
def divided(data):
    return task_of(data, "clean-validation", pool_size=30)


def test_a_surrogate_is_fitted_on_the_training_nodes_alone(data, divided):
    (adjacency, features), trains = matrices(data.graph), np.asarray(divided.flippable)
    expected = np.zeros((160, 30))
    expected[:, trains] = ridge(adjacency @ adjacency @ features, divided.pool[trains], 2.0)
    ours = jax.jit(lp.surrogates.sgc(2.0, relative=False))(data.graph, divided.view)
    np.testing.assert_allclose(ours, expected, atol=2e-5)
    np.testing.assert_array_equal(divided.training, trains)


ATTACKS = {
    "ntk": lambda: lp.attacks.linear(lp.surrogates.ntk(), lp.attacks.fixed),
    "margin": lambda: lp.attacks.margin(steps=3),
    "meta": lambda: lp.attacks.meta(steps=4, learner=lp.attacks.unrolled_training(steps=3)),
    "lafak": lambda: lp.attacks.lafak(steps=20),
    "lp": lambda: lp.attacks.lp(steps=20),
    "mg": lp.attacks.mg,
}


@pytest.mark.parametrize("name", long_but(ATTACKS, "ntk", "lp"))
def test_validation_labels_do_not_steer_an_attack(name, data, divided):
    first, second = lp.attacks.class_pairs(divided)[0]
    in_pair = ~divided.flippable & ((divided.labels == first) | (divided.labels == second))
    swapped = divided.replace(labels=jnp.where(in_pair, first + second - divided.labels, divided.labels))
    attack = ATTACKS[name]()
    for budget in 2, 4:
        one, other = (attack(KEY, data.graph, task, budget).labels[divided.flippable] for task in (divided, swapped))
        np.testing.assert_array_equal(one, other)
        assert (one != divided.labels[divided.flippable]).sum() == budget


@pytest.mark.long
def test_adaptive_models_and_judges_the_victim_on_its_fixed_division(data, divided):

    ridge_victim, masks = lp.victims.ridge(), []

    def spy(function, place):
        return lambda *a: jax.debug.callback(lambda mask: masks.append(np.array(mask)), a[place]) or function(*a)

    victim = dataclasses.replace(ridge_victim, fit=spy(ridge_victim.fit, 4), linearise=spy(ridge_victim.linearise, 3))
    assert lp.attacks.adaptive(victim, folds=1, keep=1, steps=1)(KEY, data.graph, divided, 2).flips == 2
    jax.effects_barrier()
    assert len(masks) > 1 and (np.array(masks) == divided.flippable).all()


def test_large_validation_stays_uniform_under_equal_classes():
    labels = np.searchsorted([2100, 2700], np.arange(3000), "right")  # 70%, 20% and 10%
    data = lp.from_arrays(np.c_[0:2999, 1:3000], labels % 2, labels)
    task = task_of(data, EARLIER_WORK)
    assert np.bincount(task.labels[task.flippable]).tolist() == [20, 20, 20] and (~task.flippable).sum() == 500
    tasks = lp.draw_tasks(KEY, data, 60, pitfalls=EARLIER_WORK)
    shares = np.bincount(tasks.labels[~tasks.flippable]) / (60 * 500)
    np.testing.assert_allclose(shares, (np.bincount(labels) - 20) / 2940, atol=0.008)


def test_lafak_is_as_strong_as_the_original_in_its_own_setting(real):
    rows = lp.evaluate(real("cora_ml"), "lafak", "10%", pitfalls=EARLIER_WORK)
    assert rows["accuracy"][rows["k"] > 0].mean() == pytest.approx(62.0, abs=2.5)  # an independent port's figure

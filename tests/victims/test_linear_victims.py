"""`vote`, and training on the whole pool."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import KEY, long, one_hot

import lp_jax as lp
from lp_jax import registry
from lp_jax.victims.vote import followed


@pytest.mark.parametrize("room", [0, 2, 9])
def test_followers_are_those_of_a_greedy_matching(room):
    fine, pool = np.random.default_rng(0).integers(-20, 20, (50, 4)) / 64, np.array([3, 7, 20, 21, 30, 44])
    mask, expected = np.arange(6) != 2, np.full(50, -1)
    cosines = fine @ fine[pool].T
    for node, place in zip(*np.unravel_index(np.argsort(-cosines, None, "stable"), cosines.shape), strict=True):
        if mask[place] and node not in pool[mask] and expected[node] < 0 and (expected == place).sum() < room:
            expected[node] = place
    np.testing.assert_array_equal(jax.jit(followed)(fine, pool, mask, room), expected)


def test_each_node_has_one_vote_and_each_label_the_same_total(data, task):
    victim = registry.as_victim("vote")
    graph = victim.prepare(data.graph).replace(trust=jnp.float32(1))
    influence = np.asarray(jax.jit(victim.linearise)(KEY, graph, task.view, task.training, {}))[task.targets]
    following = influence.max(1) == 1
    assert (influence >= 0).all() and np.allclose(influence.sum(1), 1, atol=1e-5)
    assert following.sum() == 60 and set(influence[following].sum(0)) == {2}
    assert np.ptp(influence[~following].sum(0)) < 0.2 * 70 / 30


def test_no_node_follows_where_neighbours_are_no_more_alike_than_others():
    trust = [lp.victims.vote().prepare(lp.synthetic(homophily=own, signal=0.6).graph).trust for own in (0, 0.95)]
    assert trust[0] < 0.1 and trust[1] > 0.9


@pytest.mark.parametrize("name", ["robust", long("vote")])
def test_a_victim_that_tunes_nothing_trains_on_the_whole_pool_and_validates_on_folds(name, data, task):
    victim, noisy = registry.as_victim(name), jnp.arange(30) % 3
    graph, half = victim.prepare(data.graph), jnp.arange(30) < 15
    halved = dataclasses.replace(victim, whole_pool=False)
    for mask in None, half:
        tuned = lp.tune(KEY, victim, graph, task.view, noisy, folds=2, train_mask=mask)
        influence = jax.jit(victim.linearise)(KEY, graph, task.view, task.training if mask is None else mask, {})
        np.testing.assert_array_equal(tuned.predictions, [(influence @ one_hot(noisy, 3)).argmax(1)] * 2)
        on_folds = lp.tune(KEY, halved, graph, task.view, noisy, folds=2, train_mask=mask)
        assert tuned.validation == on_folds.validation
        assert (tuned.predictions != on_folds.predictions).any() == (mask is None)


@pytest.mark.parametrize("name", ["chameleon_filtered", "actor"])
def test_they_keep_up_with_an_mlp_where_neighbours_differ(real, name):
    means = lp.evaluate(real(name), [], victims=["mlp", "robust", "vote"], seed=5).groupby("victim")["accuracy"].mean()
    assert min(means["robust"], means["vote"]) >= means["mlp"]

"""Proposition 2, and where it does not hold."""

import itertools

import jax
import numpy as np
import pytest
from reference import KEY

import lp_jax as lp
from lp_jax.attacks import bayes_accuracy, noise, transition_matrix


@pytest.mark.parametrize("allowed", [1, 2, 3])
def test_certain_labels_break_only_above_s_over_s_plus_1(allowed):
    edge = allowed / (allowed + 1)
    below, above = (bayes_accuracy(np.eye(4), transition_matrix(4, allowed, edge + d)) for d in (-0.01, 0.01))
    assert (below, above) == (1, 0)


def test_uniform_noise_changes_no_prediction():
    posterior = np.random.default_rng(0).dirichlet(np.ones(4), 500)
    assert bayes_accuracy(posterior, transition_matrix(4, 3, 0.74)) == pytest.approx(posterior.max(1).mean())


def test_binary_noise_is_not_always_the_worst():
    posterior = np.array([[0.51, 0.49, 0, 0], [0.51, 0, 0.49, 0]])

    def worst(allowed):
        rows = [
            [np.eye(4)[list(to)].mean(0) for to in itertools.combinations({0, 1, 2, 3} - {p}, allowed)]
            for p in range(4)
        ]
        return min(bayes_accuracy(posterior, 0.9 * np.eye(4) + 0.1 * np.array(m)) for m in itertools.product(*rows))

    assert (worst(1), worst(2)) == pytest.approx((0.50, 0.49))


def test_noise_follows_its_matrix(data, task):
    matrix = np.array([[1, 0, 0], [0.1, 0.6, 0.3], [0.4, 0, 0.6]])
    many = jax.vmap(noise(matrix), (0, None, None, None))(jax.random.split(KEY, 1000), data.graph, task, 5)
    counts = np.zeros((3, 3))
    np.add.at(counts, (np.tile(task.labels, 1000), many.labels.ravel()), 1)
    assert (many.flips == 5).all() and not counts[matrix == 0].any()
    assert counts[1, 2] / counts[1, 0] == pytest.approx(3, rel=0.15)
    for wrong in 3, np.ones((3, 3)):
        with pytest.raises(lp.InputError):
            noise(wrong)(KEY, data.graph, task, 5)

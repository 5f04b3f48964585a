"""A network's tangent kernel."""

import jax.numpy as jnp
import numpy as np

from lp_jax.victims.linearisation import tangent_ridge


def test_the_influence_of_a_linear_network_is_that_of_ridge_regression(task):
    features = np.random.default_rng(0).normal(size=(160, 4)).astype(np.float32)
    found = tangent_ridge(lambda weights: features @ weights, jnp.zeros((4, 1)), task.view, jnp.ones(30, bool))
    kernel = features @ features[task.pool].T
    square = kernel[task.pool]
    np.testing.assert_allclose(found, kernel @ np.linalg.inv(square + square.diagonal().mean() * np.eye(30)), atol=1e-5)

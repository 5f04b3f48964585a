"""The guard on a network's tangent kernel."""

import jax
import jax.numpy as jnp
import numpy as np

from lp_jax.victims.linearisation import tangent_ridge


def test_a_kernel_that_is_not_symmetric_gives_no_influence(task):
    features = np.random.default_rng(0).normal(size=(160, 4)).astype(np.float32)

    def influence(error):
        spoilt = jax.custom_vjp(lambda weights: features @ weights)
        spoilt.defvjp(lambda weights: (features @ weights, None), lambda _, g: (features.T @ g + error * (g**2).sum(),))
        return tangent_ridge(spoilt, jnp.zeros((4, 1)), task.view, jnp.ones(30, bool))

    kernel = features @ features[task.pool].T
    square = kernel[task.pool]
    expected = kernel @ np.linalg.inv(square + square.diagonal().mean() * np.eye(30))
    np.testing.assert_allclose(influence(0.0), expected, atol=1e-5)
    assert np.isnan(influence(0.05)).all()

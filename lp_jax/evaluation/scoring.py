"""Scoring predictions against the true labels."""

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from lp_jax.datasets.dataset import Dataset
from lp_jax.errors import InputError
from lp_jax.victims import Tuned


def held_out(data: Dataset, pool: Int[np.ndarray | Array, "*batch pool"]) -> Bool[np.ndarray, "*batch nodes"]:
    """The test nodes: those with a label, outside the pool."""
    mask = np.tile(data.labels >= 0, (*pool.shape[:-1], 1))
    np.put_along_axis(mask, np.asarray(pool), False, -1)
    return mask


def accuracy(data: Dataset, pool: Int[np.ndarray | Array, "*batch pool"], tuned: Tuned) -> Float[np.ndarray, "*batch"]:
    """Test accuracy in percent, averaged over the folds; NaN for a split whose victim failed. On the host."""
    if tuned.predictions.shape[:-2] != pool.shape[:-1]:
        raise InputError(f"Pools of shape {pool.shape} do not go with predictions of shape {tuned.predictions.shape}.")
    test = held_out(data, pool)
    right = (np.asarray(tuned.predictions) == data.labels) & test[..., None, :]
    return np.where(np.asarray(tuned.ok), 100 * right.sum(-1).mean(-1) / test.sum(-1), np.nan)

"""Drawing pools, on the host."""

from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Bool, Int, PRNGKeyArray

from lp_jax.datasets.dataset import Dataset
from lp_jax.errors import InputError, require_positive

POOL_PER_CLASS = 40


@dataclass(frozen=True, eq=False)
class Split:
    """A pool in ascending order, the part of it that can be poisoned, and the keys of both sides."""

    index: int
    pool: Int[np.ndarray, "pool"]
    flippable: Bool[np.ndarray, "pool"]
    attack_key: PRNGKeyArray
    victim_key: PRNGKeyArray
    train_mask: Bool[np.ndarray, "pool"] | None = None


def seed_key(seed: int) -> PRNGKeyArray:
    """The key of a seed. JAX would silently wrap a seed outside 32 bits."""
    if not 0 <= seed < 2**32:
        raise InputError(f"The seed must be from 0 to {2**32 - 1}, not {seed}.")
    return jax.random.key(seed)


def choose_pool_size(data: Dataset, pool_size: int | None) -> int:
    """40 for each class but at most half of the labelled nodes, unless a size is asked for."""
    labelled = int((data.labels >= 0).sum())
    size = min(POOL_PER_CLASS * data.graph.classes, labelled // 2) if pool_size is None else pool_size
    if not 2 <= size < labelled:
        raise InputError(
            f"A pool of {size} does not work on {data.name}, which has {labelled} labelled nodes: it needs "
            "at least 2, and must leave a node to test on. Set another pool size."
        )
    return size


def make_split(key: PRNGKeyArray, index: int, pool: Int[np.ndarray, "pool"]) -> Split:
    """Split number `index` of `key`, on a given pool."""
    _, attack_key, victim_key = jax.random.split(jax.random.fold_in(key, index), 3)
    return Split(index, np.sort(pool).astype(np.int32), np.ones(len(pool), bool), attack_key, victim_key)


def draw_splits(key: PRNGKeyArray, data: Dataset, splits: int, pool_size: int | None = None) -> list[Split]:
    """Pools drawn uniformly from the labelled nodes. Split i is the same however many are drawn."""
    require_positive(splits=splits)
    size = choose_pool_size(data, pool_size)
    entropy = np.asarray(jax.random.key_data(key)).tolist()
    labelled = np.flatnonzero(data.labels >= 0)
    return [
        make_split(key, index, np.random.default_rng([*entropy, index]).permutation(labelled)[:size])
        for index in range(splits)
    ]

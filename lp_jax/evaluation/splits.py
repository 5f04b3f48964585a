"""Drawing pools, on the host."""

import dataclasses
import zlib
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int, PRNGKeyArray

from lp_jax.datasets.dataset import Dataset
from lp_jax.errors import InputError, require_positive
from lp_jax.graph import View
from lp_jax.victims import draw_folds

POOL_PER_CLASS = 40
LARGE_VALIDATION = 500
MOST_SPLITS = 10_000


@dataclass(frozen=True, eq=False)
class Split:
    """A pool in ascending order, the part of it that can be poisoned, and the keys of both sides.

    Only pitfalls set `train_size` (not half of the pool) and `train_mask` (one division for every fold).
    """

    index: int
    pool: Int[np.ndarray, "pool"]
    flippable: Bool[np.ndarray, "pool"]
    attack_key: PRNGKeyArray
    victim_key: PRNGKeyArray
    train_size: int | None = None
    train_mask: Bool[np.ndarray, "pool"] | None = None

    def divide(self, view: View) -> View:
        """The pool's view, with what both sides know of its division."""
        validation = None if self.train_mask is None else jnp.asarray(~self.train_mask)
        return view.replace(validation=validation, train_size=self.train_size)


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


def _equal_classes(data: Dataset, shuffled: Int[np.ndarray, "labelled"], size: int) -> Int[np.ndarray, "pool"]:
    each, counts = size // data.graph.classes, np.bincount(data.labels[shuffled])
    if not 1 <= each <= counts.min():
        raise InputError(
            f"equal-classes needs at least 1 and here {each} nodes of each class, and class "
            f"{data.class_names[counts.argmin()]!r} has {counts.min()}. Set another pool size."
        )
    return np.concatenate([shuffled[data.labels[shuffled] == own][:each] for own in range(data.graph.classes)])


def pools_name(data: Dataset) -> str:
    """How results name the pools that `draw_splits` gives."""
    return "random" if data.pool is None else f"own {zlib.crc32(data.pool.astype('<i8').data):08x}"


def draw_splits(
    key: PRNGKeyArray, data: Dataset, splits: int, pool_size: int | None = None, pitfalls: frozenset[str] = frozenset()
) -> list[Split]:
    """Pools drawn uniformly from the labelled nodes. Split i is the same however many are drawn."""
    require_positive(splits=splits)
    if splits > MOST_SPLITS:
        raise InputError(f"{splits:,} splits are more than the limit of {MOST_SPLITS:,}. Use several seeds.")
    if data.pool is not None:
        if pool_size is not None or pitfalls & {"large-validation", "equal-classes"}:
            raise InputError("The graph's own pool cannot be resized or drawn again. Drop one of the two settings.")
        pool_size = len(data.pool)
    size, train_size = choose_pool_size(data, pool_size), None
    equal, large = "equal-classes" in pitfalls, "large-validation" in pitfalls
    if large:
        train_size = (size + 1) // 2
        size = choose_pool_size(data, train_size + LARGE_VALIDATION)
    entropy = np.asarray(jax.random.key_data(key)).tolist()

    def draw(index: int) -> Split:
        random = np.random.default_rng([*entropy, index])
        shuffled = random.permutation(np.flatnonzero(data.labels >= 0))
        pool = chosen = _equal_classes(data, shuffled, train_size or size) if equal else shuffled[:size]
        if equal and large:
            # Drawn afresh: the head of `shuffled` has lost as many of each class, and so is no longer uniform.
            pool = np.append(chosen, random.choice(np.setdiff1d(shuffled, chosen), LARGE_VALIDATION, replace=False))
        split = make_split(key, index, pool if data.pool is None else data.pool)
        if large:
            split = dataclasses.replace(split, train_size=len(pool) - LARGE_VALIDATION)
        if "clean-validation" not in pitfalls:
            return split
        if equal and large:
            mask = np.isin(split.pool, chosen)
        else:
            division_key = jax.random.fold_in(split.victim_key, 2)
            mask = np.asarray(draw_folds(division_key, data.labels[split.pool], data.graph.classes, 1, train_size)[0])
        return dataclasses.replace(split, flippable=mask, train_mask=mask)

    return [draw(index) for index in range(splits)]

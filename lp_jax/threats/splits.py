"""Drawing pools, on the host."""

import dataclasses
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Bool, Int, PRNGKeyArray

from lp_jax.budgets import flips_allowed, share_of
from lp_jax.datasets.dataset import Dataset
from lp_jax.datasets.divisions import Division
from lp_jax.datasets.poison_file import PoisonSet
from lp_jax.errors import InputError, require_count
from lp_jax.graph import View
from lp_jax.identity import digest
from lp_jax.threats.targets import Targets, read_targets
from lp_jax.threats.threat import POOL_PITFALLS, Threat
from lp_jax.victims import draw_folds

POOL_PER_CLASS = 40
LARGE_VALIDATION = 500
MOST_SPLITS = 10_000

Pool = Int[np.ndarray, "pool"]


@dataclass(frozen=True, eq=False)
class Split:
    """A pool in ascending order, the part of it that can be poisoned, the nodes that are scored, and both sides' keys.

    `train_mask` is one division for every fold, and `train_size` how many train if not half of the pool.
    """

    index: int
    pool: Pool
    flippable: Bool[np.ndarray, "pool"]
    test: Bool[np.ndarray, "nodes"]
    targets: Bool[np.ndarray, "nodes"]
    rule: Targets
    attack_key: PRNGKeyArray
    victim_key: PRNGKeyArray
    train_size: int | None = None
    train_mask: Bool[np.ndarray, "pool"] | None = None

    def divide(self, view: View) -> View:
        """The pool's view, with what both sides know of its division."""
        validation = None if self.train_mask is None else jax.device_put(~self.train_mask)
        return view.replace(validation=validation, train_size=self.train_size)


@dataclass(frozen=True, eq=False)
class Draw:
    """The splits of one seed, and how results name their pools."""

    splits: tuple[Split, ...]
    pools: str


def seed_key(seed: int) -> PRNGKeyArray:
    """The key of a seed. JAX would silently wrap a seed outside 32 bits."""
    if not 0 <= seed < 2**32:
        raise InputError(f"The seed must be from 0 to {2**32 - 1}, not {seed}.")
    return jax.random.key(seed)


def flips_on(budget: str | int, splits: Sequence[Split]) -> int:
    """k. Where a source's divisions differ in size, a share is of the smallest, so that k is the same for all."""
    return flips_allowed(budget, min(int(split.flippable.sum()) for split in splits))


def _random(key: PRNGKeyArray, *stream: int) -> np.random.Generator:
    return np.random.default_rng([*np.asarray(jax.random.key_data(key)).tolist(), *stream])


def _split(
    key: PRNGKeyArray, index: int, data: Dataset, pool: Pool, test: Bool[np.ndarray, "nodes"], rule: Targets
) -> Split:
    if len(pool) < 2 or not test.any():
        raise InputError(f"Split {index} of {data.name} needs at least 2 labels in its pool, and a node to test on.")
    _, attack_key, victim_key = jax.random.split(jax.random.fold_in(key, index), 3)
    targets = rule.among(data, test, _random(key, index, 1))
    return Split(
        index, np.sort(pool).astype(np.int32), np.ones(len(pool), bool), test, targets, rule, attack_key, victim_key
    )


def _from_source(key: PRNGKeyArray, index: int, data: Dataset, own: Division, rule: Targets) -> Split:
    if not len(own.train) or not len(own.validation):
        raise InputError(
            f"The source's split needs training and validation nodes, and {data.name} has {len(own.train)} and "
            f"{len(own.validation)}. Use --own-pool, which divides its pool at random."
        )
    split = _split(key, index, data, own.pool, np.isin(np.arange(data.graph.nodes), own.test), rule)
    return dataclasses.replace(split, train_size=len(own.train), train_mask=np.isin(split.pool, own.train))


def _pool_size(data: Dataset, labelled: int, wanted: int | str | None) -> int:
    """40 for each class but at most half of the labelled nodes, unless a size is asked for."""
    default = min(POOL_PER_CLASS * data.graph.classes, labelled // 2)
    size = default if wanted is None else int(share_of(wanted, labelled, "pool size"))
    if not 2 <= size < labelled:
        raise InputError(
            f"A pool of {size} does not work on {data.name}, which has {labelled} labelled nodes: it needs "
            "at least 2, and must leave a node to test on. Set another pool size."
        )
    return size


def _equal_classes(data: Dataset, shuffled: Int[np.ndarray, "labelled"], size: int) -> Pool:
    each, counts = size // data.graph.classes, np.bincount(data.labels[shuffled], minlength=data.graph.classes)
    if not 1 <= each <= counts.min():
        raise InputError(
            f"equal-classes needs at least 1 and here {each} nodes of each class, and class "
            f"{data.class_names[counts.argmin()]!r} has {counts.min()}. Set another pool size."
        )
    labels = data.labels[shuffled]
    return np.concatenate([shuffled[labels == own][:each] for own in range(data.graph.classes)])


def _drawn(key: PRNGKeyArray, index: int, data: Dataset, threat: Threat, rule: Targets) -> Split:
    labelled = np.setdiff1d(np.flatnonzero(data.labels >= 0), [] if rule.nodes is None else rule.nodes)
    equal, large = threat.has("equal-classes"), threat.has("large-validation")
    size, train_size = _pool_size(data, len(labelled), threat.pool_size), None
    if large:
        train_size = (size + 1) // 2
        size = _pool_size(data, len(labelled), train_size + LARGE_VALIDATION)
    random = _random(key, index)
    shuffled = random.permutation(labelled)
    pool = chosen = _equal_classes(data, shuffled, train_size or size) if equal else shuffled[:size]
    if equal and large:
        # Drawn afresh: the head of `shuffled` has lost as many of each class, and so is no longer uniform.
        pool = np.append(chosen, random.choice(np.setdiff1d(shuffled, chosen), LARGE_VALIDATION, replace=False))
    split = _split(key, index, data, pool, data.test_nodes(pool), rule)
    mask = np.isin(split.pool, chosen) if equal and large and threat.has("clean-validation") else None
    return dataclasses.replace(split, train_size=len(pool) - LARGE_VALIDATION if large else None, train_mask=mask)


def _with_clean_validation(data: Dataset, split: Split) -> Split:
    mask = split.train_mask
    if mask is None:
        key = jax.random.fold_in(split.victim_key, 2)
        mask = np.asarray(draw_folds(key, data.labels[split.pool], data.graph.classes, 1, split.train_size)[0])
    return dataclasses.replace(split, flippable=mask, train_mask=mask)


def _source_name(data: Dataset) -> str:
    kind = "one division for all splits" if len(data.divisions) == 1 else "a division for each split"
    content = digest([[nodes.tolist() for nodes in dataclasses.astuple(own)] for own in data.divisions])
    return f"the source's, {kind}, {content[:8]}"


def draw_splits(key: PRNGKeyArray, data: Dataset, count: int, threat: Threat) -> Draw:
    """Pools as the threat says: by default drawn uniformly. Split i is the same however many are drawn."""
    require_count(splits=count)
    if count > MOST_SPLITS:
        raise InputError(f"{count:,} splits are more than the limit of {MOST_SPLITS:,}. Use several seeds.")
    rule = read_targets(data, threat.targets)
    resized = threat.pool_size is not None or threat.has("large-validation") or threat.has("equal-classes")
    if resized and (threat.split == "source" or data.pool is not None):
        raise InputError("The graph's own pool cannot be resized or drawn again. Drop one of the two settings.")
    if threat.split == "source":
        own = data.own_divisions()
        if 1 < len(own) < count:
            raise InputError(f"{data.name} holds {len(own)} divisions, not {count}. Use --splits {len(own)}.")
        splits, name = [_from_source(key, i, data, own[i % len(own)], rule) for i in range(count)], _source_name(data)
    elif data.pool is not None:
        splits = [_split(key, i, data, data.pool, data.test_nodes(data.pool), rule) for i in range(count)]
        name = f"own {zlib.crc32(np.append(data.pool, np.flatnonzero(splits[0].test)).astype('<i8').data):08x}"
    else:
        splits = [_drawn(key, i, data, threat, rule) for i in range(count)]
        name = "random" if rule.nodes is None else f"random, without {rule.name}"
    if threat.has("clean-validation"):
        splits = [_with_clean_validation(data, split) for split in splits]
    return Draw(tuple(splits), name)


def given_splits(key: PRNGKeyArray, data: Dataset, given: PoisonSet, count: int | None, threat: Threat) -> Draw:
    """The splits of a poison that was made elsewhere: its own pools, and its own targets if it has any."""
    if clash := sorted(filter(threat.has, POOL_PITFALLS)):
        raise InputError(f"A poison file brings its own pools, so the pitfall {clash[0]} cannot apply. Drop one.")
    if count is not None and count > len(given.pools):
        raise InputError(f"{given.source} holds {len(given.pools)} splits, not {count}. Ask for no more than that.")
    pools, source = np.sort(given.pools[:count]), "source" in (given.split, threat.split)
    size = None if source or data.pool is not None else pools.shape[1]
    aims, targets = [np.unique(nodes) for nodes in (given.aims or ())[:count]], threat.targets
    if aims:  # the rule that they came from, so that they share a table with that rule's rows if they are its draws
        fixed = all(np.array_equal(aims[0], nodes) for nodes in aims)
        targets = given.targets if re.match("(class|random)=", given.targets) else data.ids[aims[0]] if fixed else "all"
    drawn = draw_splits(key, data, len(pools), Threat("true-labels", "source" if source else "random", size, targets))
    same = all(np.array_equal(ours.pool, theirs) for ours, theirs in zip(drawn.splits, pools, strict=True))
    if source and not same:
        raise InputError(f"The pools of {given.source} are not those of {data.name}'s own split. Use random splits.")
    splits, rule = list(drawn.splits), drawn.splits[0].rule
    if not same:
        splits = [_split(key, index, data, pool, data.test_nodes(pool), rule) for index, pool in enumerate(pools)]
    if not all(np.array_equal(np.flatnonzero(own.targets), nodes) for own, nodes in zip(splits, aims, strict=False)):
        name = f"{given.targets}, given {digest([nodes.tolist() for nodes in aims])[:8]}"
        for split, own in zip(list(splits), (Targets(name, nodes=nodes) for nodes in aims), strict=True):
            splits[split.index] = dataclasses.replace(
                split, rule=own, targets=own.among(data, split.test, _random(key))
            )
    return Draw(tuple(splits), drawn.pools if same else "given " + digest(pools.tolist())[:8])

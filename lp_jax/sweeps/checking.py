"""The stage between attack and victim, in which the harness answers the defender's checks."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from lp_jax.assurance import Recheck
from lp_jax.catalogue import Method
from lp_jax.datasets.dataset import Dataset
from lp_jax.identity import digest
from lp_jax.reasons import Reason
from lp_jax.recompiling import afresh, new_era
from lp_jax.threats.splits import Split
from lp_jax.threats.tasks import make_recheck
from lp_jax.threats.threat import Threat
from lp_jax.victims import embed


class Handed(NamedTuple):
    """The labels that the victims get, and how many of the checks found a flip."""

    labels: Int[np.ndarray, "pool"]
    found: int


class Checker:
    """Plays the re-checking once for each poison. The user's own strategy is called on concrete values."""

    def __init__(self, data: Dataset, threat: Threat, strategy: Method) -> None:
        self.data, self.threat, self.strategy, self.era = data, threat, strategy, new_era()
        self.embedding = functools.cache(lambda: embed(data.graph))
        self.played: dict[str, Handed] = {}

    def rules(self, splits: Sequence[Split]) -> Recheck | None:
        """The re-checking on these splits, if there is any."""
        return make_recheck(self.threat, self.strategy, splits)

    def _play(
        self, recheck: Recheck, split: Split, labels: Int[np.ndarray, "pool"], before: Callable[[], None]
    ) -> Handed:
        if (name := digest(recheck.count, split.victim_key, split.pool, labels)) not in self.played:
            before()
            truth, key = self.data.labels[split.pool], jax.random.fold_in(split.victim_key, 3)
            embedding = self.embedding()
            with afresh(self.strategy.value, self.era):
                left = jax.device_get(recheck(key, self.data.graph, split.pool, labels, truth, embedding))
            if not left.ok:
                raise Reason(int(left.reason)).error(f"Strategy {self.strategy.name!r}")
            self.played[name] = Handed(left.labels, int((left.checked & (labels != truth)).sum()))
        return self.played[name]

    def __call__(
        self,
        splits: Sequence[Split],
        poisons: Sequence[Int[np.ndarray, "pool"]],
        before: Callable[[], None] = lambda: None,
    ) -> list[Handed]:
        """What is handed on from each poison. It calls `before` ahead of each play that it has not made yet."""
        if (recheck := self.rules(splits)) is None:
            return [Handed(labels, 0) for labels in poisons]
        return [self._play(recheck, split, labels, before) for split, labels in zip(splits, poisons, strict=True)]

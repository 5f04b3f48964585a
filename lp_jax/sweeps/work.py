"""What a runner runs: an attack or a tuning, on one split's job."""

import functools
import typing
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray

from lp_jax.assurance import Recheck
from lp_jax.attacks import Attack, Poison, Task
from lp_jax.graph import Graph, View
from lp_jax.recompiling import afresh
from lp_jax.victims import Tuned, Victim, tune
from lp_jax.victims.tuning import RunTrials


class Work(typing.Protocol):
    """A stage on one split. It is hashable, so that it is compiled once."""

    @property
    def traceable(self) -> bool: ...

    @property
    def fits(self) -> int:
        """How many fits it hands to `run`. Without any, it is one program."""

    def __call__(self, graph: Graph, job: Any, run: RunTrials, /) -> Any: ...

    def part(self, graph: Graph, job: Any, /) -> Any:
        """The smallest part that runs by itself, which memory is planned by."""


class AttackJob(struct.PyTreeNode):
    """What the attacker gets for one split."""

    key: PRNGKeyArray
    task: Task
    budgets: Int[Array | np.ndarray, "budgets"]


@dataclass(frozen=True)
class Attacking:
    """An attack that can be traced, at several budgets. They share whatever does not depend on the budget.

    The defender's re-checking is code, and so comes with the work: in each job, a Dask worker would compile it anew.
    """

    attack: Attack
    recheck: Recheck | None = None
    traceable = True
    fits = 0

    def __call__(self, graph: Graph, job: AttackJob, run: RunTrials) -> Poison:
        return self.part(graph, job)

    def part(self, graph: Graph, job: AttackJob) -> Poison:
        task = job.task.replace(recheck=self.recheck)
        return jax.vmap(lambda budget: self.attack(job.key, graph, task, budget))(job.budgets)


class TuningJob(struct.PyTreeNode):
    """What the defender gets for one split. It holds no test label and no clean label."""

    key: PRNGKeyArray
    view: View
    labels: Int[Array | np.ndarray, "pool"]


@dataclass(frozen=True)
class Tuning:
    """A victim, how much it is tuned, and the era of its programs if it is the user's."""

    victim: Victim
    configurations: int
    folds: int
    era: str | None = None

    @property
    def traceable(self) -> bool:
        return self.victim.traceable

    @property
    def fits(self) -> int:
        return self.configurations * self.folds

    def __call__(self, graph: Graph, job: TuningJob, run: RunTrials) -> Tuned:
        defend = functools.partial(tune, configurations=self.configurations, folds=self.folds, run=run)
        with afresh(self.victim, self.era):
            return defend(job.key, self.victim, graph, job.view, jnp.asarray(job.labels))

    def part(self, graph: Graph, job: TuningJob) -> Any:
        config, labels = jax.tree.map(jnp.float32, dict(self.victim.grid[0])), jnp.asarray(job.labels)
        with afresh(self.victim, self.era):
            return self.victim.fit(job.key, graph, job.view, labels, labels > 0, config)

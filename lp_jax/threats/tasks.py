"""What the attacker is told. Runs on the host."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import scipy.sparse as sp
from jaxtyping import Int, PRNGKeyArray

from lp_jax.assurance import Recheck
from lp_jax.attacks import Task
from lp_jax.budgets import share_of
from lp_jax.catalogue import Method
from lp_jax.datasets.dataset import Dataset
from lp_jax.datasets.loading import Source, as_dataset
from lp_jax.errors import InputError, require_name
from lp_jax.graph import Graph, View, ViewMaker, make_graph, stack, to_scipy
from lp_jax.registry import resolve_strategy
from lp_jax.threats.splits import Split, draw_splits
from lp_jax.threats.threat import KNOWLEDGE, Threat, resolve_threat


def attacker_graph(data: Source, knowledge: str = "true-labels") -> Graph:
    """The graph to hand to an attack: under `no-graph`, one without edges.

    Args:
        data: a dataset, or its name or path.
        knowledge: one of `KNOWLEDGE`.

    Returns:
        The dataset's graph, or one with its features alone.

    Examples:
        >>> lp.attacker_graph(data, "no-graph").edges
        0
    """
    require_name("knowledge", knowledge, KNOWLEDGE)
    graph = as_dataset(data).graph
    if knowledge != "no-graph":
        return graph
    return make_graph(sp.csr_array((graph.nodes, graph.nodes)), to_scipy(graph.features), graph.classes)


def predict_labels(
    graph: Graph, pool: Int[np.ndarray, "pool"], labels: Int[np.ndarray, "pool"]
) -> Int[np.ndarray, "nodes"]:
    """Logistic regression on Â²X, fitted to the pool."""
    from sklearn.linear_model import LogisticRegression  # slow to import

    if len(np.unique(labels)) == 1:
        return np.full(graph.nodes, labels[0])
    adjacency, features = to_scipy(graph.adjacency), to_scipy(graph.features).astype(np.float64)
    model = LogisticRegression(max_iter=2000).fit(adjacency[pool] @ adjacency @ features, labels)
    scores = adjacency @ (adjacency @ (features @ model.coef_.T)) + model.intercept_
    return model.classes_[scores.argmax(1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(int)]


def make_recheck(threat: Threat, strategy: Method, splits: Sequence[Split]) -> Recheck | None:
    """The threat's re-checking. A share is of the smallest pool, rounded down."""
    if not threat.rechecks:
        return None
    size = min(len(split.pool) for split in splits)
    if not 1 <= (count := share_of(threat.recheck, size, "number of checks")) <= size:
        raise InputError(f"Cannot re-check {threat.recheck} of a pool of {size}. Ask for 1 to {size} labels, or for 0.")
    return Recheck(strategy.value, int(count), traceable=strategy.version is not None)


def make_task(data: Dataset, graph: Graph, split: Split, view: View, knowledge: str) -> Task:
    """The attacker's task. `graph` is the attacker's, and `view` is of that."""
    labels = data.labels[split.pool]
    known = data.labels if knowledge == "true-labels" else predict_labels(graph, split.pool, labels)
    belief = np.where(split.test, known, -1).astype(np.int32)
    # Which nodes are truly of a class is a test label, so the attacker aims at those that it believes to be.
    aim = split.targets if split.rule.of_class is None else belief == split.rule.of_class
    return Task(
        view=split.divide(view),
        labels=jax.device_put(labels.astype(np.int32)),
        flippable=jax.device_put(split.flippable),
        belief=jax.device_put(belief),
        classes=graph.classes,
        aim=None if split.rule.name == "all" else jax.device_put(aim),
    )


def draw_tasks(
    key: PRNGKeyArray,
    data: Source,
    splits: int = 10,
    *,
    threat: Threat | None = None,
    knowledge: str | None = None,
    split: str | None = None,
    pool_size: int | str | None = None,
    targets: Any = None,
    pitfalls: str | Sequence[str] | None = None,
    recheck: int | str | None = None,
    strategy: Any = None,
) -> Task:
    """The tasks of several splits as one pytree with a leading axis. The keywords after `threat` set its fields.

    With `jax.random.key(seed)` they are the splits of `evaluate(..., seed=seed)`. Under `no-graph`, give
    the attack `attacker_graph(data, "no-graph")`.

    Args:
        key: for the random draws.
        data: a dataset, or its name or path.
        splits: how many.
        threat: the rules of the game. The keywords for its fields override it.
        knowledge: as in `Threat`.
        split: as in `Threat`.
        pool_size: as in `Threat`.
        targets: as in `Threat`.
        pitfalls: as in `Threat`.
        recheck: as in `Threat`.
        strategy: as in `Threat`.

    Returns:
        A `Task` to `vmap` over, or to `take` one from.

    Examples:
        >>> lp.draw_tasks(key, data, 3, pool_size=30).labels.shape
        (3, 30)
    """
    data, threat = as_dataset(data), resolve_threat(
        threat, knowledge=knowledge, split=split, pool_size=pool_size, targets=targets, pitfalls=pitfalls,
        recheck=recheck, strategy=strategy,
    )  # fmt: skip
    graph, drawn = attacker_graph(data, threat.knowledge), draw_splits(key, data, splits, threat).splits
    if len({(len(own.pool), own.train_size) for own in drawn}) > 1:
        raise InputError(
            f"The divisions of {data.name} differ in size, so they make no batch. Use lp.evaluate, or one."
        )
    views = ViewMaker(graph, len(drawn[0].pool))([own.pool for own in drawn])
    tasks = stack([make_task(data, graph, own, view, threat.knowledge) for own, view in zip(drawn, views, strict=True)])
    return tasks.replace(recheck=make_recheck(threat, resolve_strategy(threat.strategy), drawn))

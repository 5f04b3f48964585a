"""Threat models: what the attacker is told. Runs on the host."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Int, PRNGKeyArray

from lp_jax.attacks import Task
from lp_jax.datasets.dataset import Dataset
from lp_jax.errors import require_name
from lp_jax.evaluation.protocol import KNOWLEDGE, check_pitfalls
from lp_jax.evaluation.scoring import held_out
from lp_jax.evaluation.splits import Split, draw_splits
from lp_jax.graph import Graph, View, ViewMaker, make_graph, stack, to_scipy


def attacker_graph(data: Dataset, knowledge: str = "true-labels") -> Graph:
    """The graph to hand to an attack: under `no-graph`, one without edges."""
    require_name("knowledge", knowledge, KNOWLEDGE)
    graph = data.graph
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


def make_task(data: Dataset, graph: Graph, split: Split, view: View, knowledge: str) -> Task:
    """The attacker's task. `graph` is the attacker's, and `view` is of that."""
    labels = data.labels[split.pool]
    known = data.labels if knowledge == "true-labels" else predict_labels(graph, split.pool, labels)
    belief = np.where(held_out(data, split.pool), known, -1).astype(np.int32)
    return Task(
        split.divide(view), *map(jnp.asarray, (labels.astype(np.int32), split.flippable, belief)), graph.classes
    )


def draw_tasks(
    key: PRNGKeyArray,
    data: Dataset,
    splits: int = 10,
    *,
    pool_size: int | None = None,
    knowledge: str = "true-labels",
    pitfalls: str | Sequence[str] = (),
) -> Task:
    """The tasks of several splits as one pytree with a leading axis.

    With `jax.random.key(seed)` they are the splits of `evaluate(..., seed=seed)`. Under `no-graph`, give
    the attack `attacker_graph(data, "no-graph")`. Of `pitfalls`, those that shape the pool apply.
    """
    graph = attacker_graph(data, knowledge)
    drawn: Sequence[Split] = draw_splits(key, data, splits, pool_size, check_pitfalls(pitfalls))
    views = ViewMaker(graph, len(drawn[0].pool))([split.pool for split in drawn])
    return stack([make_task(data, graph, split, view, knowledge) for split, view in zip(drawn, views, strict=True)])

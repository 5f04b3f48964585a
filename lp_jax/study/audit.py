"""Which labels of a graph to doubt, and which matter most."""

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import softmax

from lp_jax.datasets.dataset import Dataset
from lp_jax.graph import Graph
from lp_jax.study.poison_file import PoisonSet, require_graph
from lp_jax.victims.embedding import embed

PENALTY, TEMPERATURE, ROUNDS = 3.0, 0.1, 8


def _left_out(own: np.ndarray, one_hot: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each label's scores by weighted ridge regression on all the others, and the map from labels to weights."""
    solved = np.linalg.solve((own.T * weights) @ own + PENALTY * np.eye(own.shape[1]), own.T * weights)
    leverage = (own * solved.T).sum(1, keepdims=True)
    return (own @ (solved @ one_hot) - leverage * one_hot) / (1 - leverage), solved


def _examine(graph: Graph, pool: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    one_hot, weights = np.eye(graph.classes)[labels], np.ones(len(pool))
    # With the edges or without, whichever explains more labels.
    options = [np.c_[embed(graph, teleport), np.ones(graph.nodes)] for teleport in (0.15, 1.0)]
    features = max(options, key=lambda f: (_left_out(f[pool], one_hot, weights)[0].argmax(1) == labels).sum())
    _, solved = _left_out(features[pool], one_hot, weights)
    for _ in range(ROUNDS):  # doubted labels count for less when the others are judged
        scores, _ = _left_out(features[pool], one_hot, weights)
        suspicion = np.where(one_hot > 0, -np.inf, scores).max(1) - (scores * one_hot).sum(1)
        weights = 1 / (1 + np.exp(np.clip(suspicion / (2 * TEMPERATURE), -30, 30)))

    chances = softmax(features @ (solved @ one_hot) / TEMPERATURE, axis=1)
    kept = np.eye(graph.classes)[chances.argmax(1)]
    gradient = solved.T @ (features.T @ (chances.max(1, keepdims=True) * (kept - chances))) / TEMPERATURE
    return (
        scores.argmax(1),
        suspicion,
        (gradient * one_hot).sum(1) - np.where(one_hot > 0, np.inf, gradient).min(1),
    )


def audit(data: Dataset, poison: PoisonSet | None = None, split: int = 0) -> pd.DataFrame:
    """One row for each label, the most suspect first.

    `suggested` is the class that the other labels point to, and `suspicion` how far the best other class
    leads the given one (above 0, the label is contradicted). `harm` estimates, to first order, how many
    nodes' predictions the worst change of this label would turn.

    With a poison, only that split's pool and its poisoned labels are read, and `flipped` gives the truth.
    """
    pool = np.flatnonzero(data.labels >= 0) if data.pool is None else data.pool
    labels = data.labels[pool]
    if poison is not None:
        require_graph(poison.graph_hash, data)
        pool, labels = poison.pools[split], poison.labels[split]
    suggested, suspicion, harm = _examine(data.graph, pool, labels)
    names = np.array(data.class_names, object)
    table = pd.DataFrame(
        {
            "node": data.ids[pool],
            "label": names[labels],
            "suggested": names[suggested],
            "suspicion": suspicion.round(5),
            "harm": harm.round(3),
        }
    )
    if poison is not None:
        table["flipped"] = labels != data.labels[pool]
    return table.sort_values("suspicion", ascending=False, kind="stable", ignore_index=True)


def detection(table: pd.DataFrame) -> pd.DataFrame:
    """Precision and recall of an audit of a poison: among the k most suspect, and among all contradicted labels."""
    flips = int(table["flipped"].sum())
    lists = {
        f"the {flips} most suspect": table["flipped"][:flips],
        "all with suspicion above 0": table["flipped"][table["suspicion"] > 0],
    }
    return pd.DataFrame(
        [(len(found), found.mean(), found.sum() / flips if flips else np.nan) for found in lists.values()],
        list(lists),
        ["labels", "precision", "recall"],
    )

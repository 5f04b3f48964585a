"""Which labels of a graph to doubt, and which matter most."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from lp_jax.datasets.loading import Source, as_dataset
from lp_jax.datasets.poison_file import PoisonSet, require_graph
from lp_jax.graph import Graph
from lp_jax.victims.embedding import TELEPORT, embed

PENALTY, SOFTNESS, ROUNDS = 3.0, 0.2, 8
BLOCK = 256


def _left_out(own: np.ndarray, one_hot: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each label's scores by weighted ridge regression on all the others, and the map from labels to weights."""
    solved = np.linalg.solve((own.T * weights) @ own + PENALTY * np.eye(own.shape[1]), own.T * weights)
    leverage = (own * solved.T).sum(1, keepdims=True)
    return (own @ (solved @ one_hot) - leverage * one_hot) / (1 - leverage), solved


def _turned(scores: np.ndarray, pushes: np.ndarray, given: int) -> np.ndarray:
    """For each class, how many predictions turn if each node's push is moved there from the given class."""
    nodes, winners = np.arange(len(scores)), scores.argmax(1)
    scores[:, given] -= pushes
    own, scores[nodes, winners] = scores[nodes, winners], -np.inf
    rival = scores.max(1)
    turned = (scores > (own - pushes)[:, None]) | (rival > own)[:, None]
    turned[nodes, winners] = rival > own + pushes
    return turned.sum(0) * (np.arange(scores.shape[1]) != given)


def _harm(features: np.ndarray, solved: np.ndarray, one_hot: np.ndarray, report: Callable[[int], None]) -> np.ndarray:
    """For each label, the most predictions of the ridge regression that changing it alone turns."""
    scores = features @ (solved @ one_hot)
    second, top = np.partition(scores, -2)[:, -2:].T
    # A label moves two scores by at most ‖features‖ · ‖its column‖ each, so only the closest calls can turn.
    safety = (top - second) / (2 * np.linalg.norm(features, axis=1))
    order = safety.argsort()
    features, scores, gaps = features[order], scores[order], (top - second)[order]
    reaches = safety[order].searchsorted(np.linalg.norm(solved, axis=0))
    # How far a label of each class must push a node's scores before anything can happen.
    enough = np.minimum(gaps, np.maximum(top[order] - scores.T, gaps) / 2)
    harm, labels = np.zeros(len(one_hot), int), one_hot.argmax(1)
    for start in range(0, len(harm), BLOCK):
        block = reaches.argsort(kind="stable")[start : start + BLOCK]
        reach = reaches[block[-1]]
        for label, pushes in zip(block, solved[:, block].T @ features[:reach].T, strict=True):
            if len(close := np.flatnonzero(abs(pushes) >= enough[labels[label], :reach])):
                harm[label] = _turned(scores[close], pushes[close], labels[label]).max()
        report(start + len(block))
    return harm


def _examine(
    graph: Graph, pool: np.ndarray, labels: np.ndarray, report: Callable[[int], None]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    one_hot, weights = np.eye(graph.classes)[labels], np.ones(len(pool))
    # With the edges or without, whichever explains more labels.
    options = [np.c_[embed(graph, teleport), np.ones(graph.nodes)] for teleport in (TELEPORT, 1.0)]
    features = max(options, key=lambda f: (_left_out(f[pool], one_hot, weights)[0].argmax(1) == labels).sum())
    _, solved = _left_out(features[pool], one_hot, weights)
    for _ in range(ROUNDS):  # doubted labels count for less when the others are judged
        scores, _ = _left_out(features[pool], one_hot, weights)
        suspicion = np.where(one_hot > 0, -np.inf, scores).max(1) - (scores * one_hot).sum(1)
        weights = 1 / (1 + np.exp(np.clip(suspicion / SOFTNESS, -30, 30)))
    return scores.argmax(1), suspicion, _harm(features, solved, one_hot, report)


def audit(
    data: Source, poison: PoisonSet | None = None, split: int = 0, progress: Callable[[int, int], None] | None = None
) -> pd.DataFrame:
    """One row for each label, the most suspect first.

    `suggested` is the class that the other labels point to, and `suspicion` how far the best other class
    leads the given one (above 0, the label is contradicted). `harm` is how many nodes' predictions, by
    the same ridge regression, the worst change of this one label would turn.

    With a poison, only that split's pool and its poisoned labels are read, and `flipped` gives the truth.
    `progress` is called with the labels done and their total.
    """
    data = as_dataset(data)
    pool = np.flatnonzero(data.labels >= 0) if data.pool is None else data.pool
    labels = data.labels[pool]
    if poison is not None:
        require_graph(poison.graph_hash, data)
        pool, labels = poison.pools[split], poison.labels[split]

    def report(done: int) -> None:
        if progress is not None:
            progress(done, len(pool))

    report(0)
    suggested, suspicion, harm = _examine(data.graph, pool, labels, report)
    names = np.array(data.class_names, object)
    table = pd.DataFrame(
        {
            "node": data.ids[pool],
            "label": names[labels],
            "suggested": names[suggested],
            "suspicion": suspicion.round(5),
            "harm": harm,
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

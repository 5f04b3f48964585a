"""Victims outside JAX: a plain function, such as one that trains a PyTorch Geometric or scikit-learn model."""

import functools
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int, PRNGKeyArray

from lp_jax.errors import InputError
from lp_jax.graph import Graph, View, to_scipy
from lp_jax.recompiling import no_era
from lp_jax.victims.victim import Config, Fit, Labels, Mask, Victim, make_grid, validating


@dataclass(frozen=True, eq=False)
class Fold:
    """All that one training may know, in NumPy arrays of its own. It holds no test label and no clean label.

    Attributes:
        train: the nodes that train; `train_labels` are their classes, and `weights` how much each counts.
        validation: the nodes for early stopping; `validation_labels` are their classes.
        seed: for the function's own random draws. The configurations of a fold share it.

    Examples:
        >>> def commonest(fold, config):
        ...     return np.full(fold.graph.nodes, np.bincount(fold.train_labels).argmax())
        >>> tuned = lp.tune(key, lp.victims.from_function(commonest), graph, task.view, task.labels)
        >>> len(np.unique(tuned.predictions[0]))
        1
    """

    graph: Graph = field(repr=False)
    classes: int
    train: Int[np.ndarray, "train"]
    train_labels: Int[np.ndarray, "train"]
    weights: Float[np.ndarray, "train"]
    validation: Int[np.ndarray, "validation"]
    validation_labels: Int[np.ndarray, "validation"]
    seed: int

    @functools.cached_property
    def adjacency(self) -> sp.csr_array:
        """Â, with its self-loops."""
        return to_scipy(self.graph.adjacency)

    @functools.cached_property
    def features(self) -> Float[np.ndarray, "nodes features"]:
        """X, dense. `lp.graph.to_scipy(fold.graph.features)` is sparse."""
        return to_scipy(self.graph.features).toarray()

    @functools.cached_property
    def edges(self) -> Int[np.ndarray, "2 edges"]:
        """Each edge in both directions, without self-loops: PyTorch Geometric's `edge_index`."""
        ends = np.array(self.adjacency.nonzero(), np.int64)
        return np.ascontiguousarray(ends[:, ends[0] != ends[1]])


class Train(typing.Protocol):
    """Trains on a fold, and returns for every node a class or a score for each class."""

    def __call__(self, fold: Fold, config: Config, /) -> Any: ...


def _scores(answer: Any, graph: Graph) -> Float[np.ndarray, "nodes classes"]:
    answer = np.asarray(answer.detach().cpu() if hasattr(answer, "detach") else answer)
    if answer.shape == (graph.nodes,) and np.isin(answer, np.arange(graph.classes)).all():
        return np.eye(graph.classes, dtype=np.float32)[answer.astype(int)]
    if answer.shape != (graph.nodes, graph.classes) or answer.dtype.kind not in "biuf":
        raise InputError(
            f"The victim's function must return a class from 0 to {graph.classes - 1} for each of {graph.nodes} nodes, "
            f"or scores of shape {graph.nodes, graph.classes}, not {answer.dtype} of shape {answer.shape}."
        )
    # Only the winner matters, and the logarithm of a zero probability is no failure.
    winners = np.eye(graph.classes, dtype=np.float32)[answer.argmax(1)]
    return np.where(np.isfinite(answer.max(1, keepdims=True)), winners, np.nan)


def from_function(
    train: Train,
    *,
    default: Mapping[str, Any] | None = None,
    space: Mapping[str, Sequence[Any]] | None = None,
    weighs: bool = False,
) -> Victim:
    """Turn `train(fold, config)` into a victim, with the folds, tuning and resuming of any other.

    The function returns, for every node, a class or a score for each class. It is called one training at a time,
    so it may set a global seed from `fold.seed`.

    Args:
        train: it gets a `Fold`, and a configuration as a dict.
        default: the default configuration. Its values reach the function as they are.
        space: the values to try for each; without it, nothing is tuned.
        weighs: whether the function uses `fold.weights`, so that `weighted` can wrap it.

    Returns:
        A victim for `tune` or `evaluate`.

    Examples:
        >>> from sklearn.neighbors import KNeighborsClassifier
        >>> def nearest(fold, config):
        ...     smooth = fold.adjacency @ fold.features
        ...     return KNeighborsClassifier(config["k"]).fit(smooth[fold.train], fold.train_labels).predict(smooth)
        >>> lp.victims.from_function(nearest, default={"k": 1}, space={"k": [1, 3, 5]}).grid
        ({'k': 1}, {'k': 3}, {'k': 5})
    """
    default, space = default or {}, space or {}
    if stray := sorted(set(space) - set(default)):
        raise InputError(f"Cannot tune {stray}: each needs a value in `default`.")

    def fit(key: PRNGKeyArray, graph: Graph, view: View, labels: Labels, train_mask: Mask, config: Config) -> Fit:
        with no_era():
            pool, classes = np.asarray(view.pool, np.int64), np.asarray(labels, np.int64)
            trains, validates = np.asarray(train_mask), np.asarray(validating(view, train_mask))
            weights, bits = np.asarray(view.weigh(train_mask), np.float32), int(jax.random.bits(key, (), jnp.uint32))
        training, validation = (pool[trains], classes[trains], weights[trains]), (pool[validates], classes[validates])
        scores = _scores(train(Fold(graph, graph.classes, *training, *validation, bits >> 1), dict(config)), graph)
        correct = (scores[pool].argmax(1) == classes)[validates].sum() if np.isfinite(scores).all() else -1
        return jax.device_put(Fit(scores, np.int32(correct), np.int32(1)))  # type: ignore[arg-type]

    return Victim(
        fit, lambda graph, view, scores, config: scores, make_grid(default, space), weighs=weighs, traceable=False
    )

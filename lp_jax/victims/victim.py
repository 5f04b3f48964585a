"""What a victim is, and its grid of configurations."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from lp_jax.graph import Graph, View

Config = Mapping[str, Float[Array, ""]]
Grid = tuple[Mapping[str, float], ...]

DEFAULT = MappingProxyType({"learning_rate": 0.01, "decay": 5e-4, "dropout": 0.5})
SPACE = MappingProxyType(
    {"learning_rate": (0.1, 0.08, 0.05, 0.01), "decay": (0.0, 5e-5, 5e-4, 5e-3), "dropout": (0.3, 0.5, 0.7)}
)


class Fit(struct.PyTreeNode):
    """One training: the parameters kept, how many validation labels they match, and the epochs run.

    `correct` is a count, so that ties between configurations are exact; it is -1 if no epoch was finite.
    """

    params: PyTree
    correct: Int[Array, ""]
    epochs: Int[Array, ""]


FitFunction = Callable[[PRNGKeyArray, Graph, View, Int[Array, "pool"], Bool[Array, "pool"], Config], Fit]


class Objective(NamedTuple):
    """Fresh parameters, `loss(params, key)` with dropout if there is a key, and every node's `logits(params)`."""

    params: PyTree
    loss: Callable[[PyTree, PRNGKeyArray | None], Float[Array, ""]]
    logits: Callable[[PyTree], Float[Array, "nodes classes"]]


ObjectiveFunction = Callable[
    [PRNGKeyArray, Graph, View, Float[Array, "pool classes"], Bool[Array, "pool"], Any], Objective
]


def validating(view: View, train_mask: Bool[Array, "pool"]) -> Bool[Array, "pool"]:
    """The labels that a fit validates on. One that was only dropped from `train_mask` is not among them."""
    return ~train_mask if view.validation is None else view.validation & ~train_mask


@dataclass(frozen=True, eq=False)
class Victim:
    """A model with its training, ready for `tune`.

    Attributes:
        fit: `fit(key, graph, view, labels, train_mask, config)`, one pure training. A label trains if it is
            in `train_mask`, validates if it is in `view.validation`, and is otherwise ignored.
        predict: `predict(graph, view, params, config)`, scores for every node and class.
        grid: the configurations, the default one first.
        prepare: label-free work on the host, once for a graph. `fit` and `predict` get its result.
        hops: how far the model reads, if its views should hold a subgraph of that radius.
        linearise: `linearise(key, graph, view, train_mask, config)`, a Q such that QH is about its scores
            for labels H. `adaptive` attacks that, and without it the GCN's neural tangent kernel.
        linear: whether QH is exactly its scores.
        objective: `objective(key, graph, view, soft_labels, train_mask, config)`, what `fit` minimises, as an
            `Objective`. A meta attack on the victim differentiates through that.
    """

    fit: FitFunction
    predict: Callable[[Graph, View, PyTree, Config], Float[Array, "nodes classes"]]
    grid: Grid
    prepare: Callable[[Graph], Graph] = lambda graph: graph
    hops: int | None = None
    linearise: Callable[[PRNGKeyArray, Graph, View, Bool[Array, "pool"], Any], Float[Array, "nodes pool"]] | None = None
    linear: bool = False
    objective: ObjectiveFunction | None = None


def make_grid(default: Mapping[str, float], space: Mapping[str, Sequence[float]]) -> Grid:
    """`default`, then every other combination of the values in `space`."""
    others = ({**default, **dict(zip(space, values, strict=True))} for values in itertools.product(*space.values()))
    return (dict(default), *(config for config in others if config != default))

"""Making sure that a victim gets the graph which it has prepared, and a view of that."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import jax
import numpy as np

from lp_jax.errors import InputError
from lp_jax.graph import Graph, View, ViewMaker
from lp_jax.graph.graph import Stamp, checksum
from lp_jax.identity import digest
from lp_jax.reasons import Code, Reason, first, refuse, unless

if TYPE_CHECKING:
    from lp_jax.victims.victim import Victim

UNTRACEABLE = (jax.errors.JAXTypeError, jax.errors.JAXIndexError)


def unchanged(graph: Graph) -> Graph:
    """The `prepare` of a victim that needs none."""
    return graph


class Preparation:
    """A victim's `prepare`, which stamps its result. Equal code with equal settings makes equal stamps."""

    def __init__(self, work: Callable[[Graph], Graph]) -> None:
        self.work, self.name = work, digest(work)

    def __call__(self, graph: Graph) -> Graph:
        if graph.stamp is not None and graph.stamp.by == self.name:
            return graph
        try:
            prepared = self.work(graph)
        except UNTRACEABLE as error:
            raise InputError(
                "This victim prepares the graph on the host. Pass victim.prepare(data.graph), made outside jit."
            ) from error
        if not isinstance(prepared, Graph):
            raise InputError(f"`prepare` must return a Graph or a subclass of it, not a {type(prepared).__name__}.")
        return prepared.replace(stamp=Stamp(checksum(prepared), self.name))


def make_ready(victim: Victim, graph: Graph, view: View) -> tuple[Graph, View, Code]:
    """The prepared graph and a view of it, with the reason if the two cannot be made to agree while tracing."""
    if not isinstance(victim.prepare, Preparation):
        return graph, view, refuse(view.check(graph), "The victim")
    if graph.stamp is not None and graph.stamp.by != victim.prepare.name:
        raise InputError("The graph was prepared for another victim. Pass data.graph, or this victim's prepare of it.")
    graph = victim.prepare(graph)
    assert graph.stamp is not None
    now = checksum(graph)
    concrete = not any(isinstance(leaf, jax.core.Tracer) for leaf in (now, view.origin))
    if concrete and view.pool.ndim == 1 and len(view.squares) == graph.nodes and view.origin != now:
        (fresh,) = ViewMaker(graph, len(view.pool), victim.hops)([np.asarray(view.pool)])
        view = fresh.replace(validation=view.validation, weights=view.weights, train_size=view.train_size)
    stale = unless(graph.stamp.checksum == now, Reason.STALE_PREPARATION)
    return graph, view, refuse(first(stale, view.check(graph)), "The victim")

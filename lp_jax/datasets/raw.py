"""A graph as its source holds it, before any check."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lp_jax.errors import InputError


@dataclass(frozen=True)
class Ends:
    """Edges that are known to be E × 2, whatever E is."""

    rows: Any


@dataclass(frozen=True)
class Raw:
    """What every reader returns.

    Attributes:
        edges: an adjacency matrix, dense or sparse, node numbers as E × 2 or 2 × E, or `Ends`.
        ids: the nodes' names, if they are not their row numbers.
        pool: a mask of the source's training and validation nodes, if it has any.
        places: for messages, where "edges", "features", "labels", "ids" and "pool" came from.
        notes: what the reader left out, for `Dataset.tidied`.
    """

    edges: Any
    features: Any
    labels: Any
    weights: Any = None
    ids: Sequence[Any] | None = None
    pool: Any = None
    places: Mapping[str, str] = field(default_factory=dict)
    notes: Mapping[str, Any] = field(default_factory=dict)

    def place(self, part: str) -> str:
        return self.places.get(part, part)

    def node(self, row: int) -> str:
        """A node, as its owner knows it."""
        return f"node {row}" if self.ids is None else f"node {str(self.ids[row])!r}"

    def fault(self, part: str, cause: str, remedy: str) -> InputError:
        return InputError(f"{self.place(part)}: {cause}. {remedy}.")

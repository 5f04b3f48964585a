"""A graph with its labels, and the names that its source gave them."""

import functools
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Int

from lp_jax.graph import Graph, to_scipy

Name = int | float | str


@dataclass(frozen=True, eq=False)
class Dataset:
    """What `load` returns.

    Attributes:
        graph: structure and features; all of the dataset that an attack or a victim is given.
        labels: each node's class, or -1 if it has none.
        ids: each node's id in the source: for arrays its row, before any component was cut out.
        class_names: each class as the source spells it.
        tidied: what was changed on the way in, with counts.
        pool: the source's own pool, if that is to be used in place of random ones.
    """

    name: str
    graph: Graph = field(repr=False)
    labels: Int[np.ndarray, "nodes"] = field(repr=False)
    ids: np.ndarray = field(repr=False)
    class_names: tuple[Name, ...]
    tidied: Mapping[str, Any]
    pool: Int[np.ndarray, "pool"] | None = field(default=None, repr=False)

    @functools.cached_property
    def graph_hash(self) -> str:
        """A digest of the edges, features and labels, whichever kind of file they came from."""
        links, features = to_scipy(self.graph.adjacency), to_scipy(self.graph.features)
        digest = hashlib.sha256(f"{features.shape[0]} {features.shape[1]} {links.nnz}".encode())
        for part in (links.indptr, links.indices, features.indptr, features.indices, self.labels):
            digest.update(part.astype("<i8").data)
        digest.update(features.data.astype("<f4").data)
        return digest.hexdigest()[:16]

    def describe(self) -> dict[str, Any]:
        """Sizes, class counts, homophily (the share of edges within a class) and what was tidied."""
        links = to_scipy(self.graph.adjacency).tocoo()
        ends = self.labels[links.row], self.labels[links.col]
        known = (links.row < links.col) & (ends[0] >= 0) & (ends[1] >= 0)
        counts = np.bincount(self.labels[self.labels >= 0], minlength=self.graph.classes)
        return {
            "nodes": self.graph.nodes,
            "edges": self.graph.edges,
            "features": self.graph.features.shape[1],
            "classes": self.graph.classes,
            "labelled": int(counts.sum()),
            "isolated": int((self.graph.degrees == 0).sum()),
            "homophily": round(float((ends[0] == ends[1])[known].mean()), 4) if known.any() else None,
            "class_counts": {str(name): int(count) for name, count in zip(self.class_names, counts, strict=True)},
            "own_pool": None if self.pool is None else len(self.pool),
            "graph_hash": self.graph_hash,
            "tidied": dict(self.tidied),
        }

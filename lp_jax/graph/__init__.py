"""Graphs and pool neighbourhoods as pytrees, and the sparse product. Nothing here holds a label."""

from lp_jax.graph.batching import loop_on_cpu, stack, take
from lp_jax.graph.graph import Graph, make_graph
from lp_jax.graph.sparse import Chain, Matrix, Sparse, dense, to_scipy
from lp_jax.graph.view import View, ViewMaker, make_views

__all__ = [
    "Chain", "Graph", "Matrix", "Sparse", "View", "ViewMaker", "dense", "loop_on_cpu", "make_graph",
    "make_views", "stack", "take", "to_scipy",
]  # fmt: skip

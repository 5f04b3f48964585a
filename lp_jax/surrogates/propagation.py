"""Surrogates that spread the pool's labels, without training anything."""

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float

from lp_jax.errors import require_count, require_positive, require_share
from lp_jax.graph import Graph, Sparse, View, dense
from lp_jax.graph.memory import require_memory
from lp_jax.graph.precision import full_precision
from lp_jax.surrogates.blocks import BLOCK, by_blocks, indicators, spread_out
from lp_jax.surrogates.operators import ALL, Implicit, Influence, Rows, Surrogate
from lp_jax.surrogates.walks import solve_walk

# A walk ends with this chance at each step. Twin nodes far from all others would make the system singular.
LEAK = 1e-5


def require_similarity(graph: Graph) -> None:
    """Refuse a graph whose N × N similarity cannot be solved in memory."""
    require_memory(
        3 * graph.adjacency.dtype.itemsize * graph.nodes**2,
        f"Label propagation (`lp`, `mg`), which solves a dense {graph.nodes} × {graph.nodes} similarity,",
        "Use an attack that never forms it, such as `lafak` or `ntk-bin`.",
    )


@full_precision
def harmonic_influence(
    graph: Graph, view: View, members: Bool[Array, "nodes"], gamma: ArrayLike
) -> Float[Array, "nodes pool"]:
    """(D_uu − S_uu)⁻¹ S_ul among `members`, for Sᵢⱼ = exp(−γ‖xᵢ − xⱼ‖²). Other rows are zero.

    It is solved as the random walk D⁻¹S, whose rows are a softmax and cannot underflow as those of S do.
    """
    require_similarity(graph)
    features, pool, sources = dense(graph.features), view.pool, members[view.pool] & view.training
    squares, nodes, walking = (
        (features**2).sum(1),
        jnp.arange(graph.nodes),
        members.at[pool].set(members[pool] & ~sources),
    )
    height = min(BLOCK, graph.nodes)

    def fill(block: Array, system: Array) -> Array:
        rows = jnp.minimum(block * height, graph.nodes - height) + jnp.arange(height)
        same = rows[:, None] == nodes
        closeness = gamma * (2 * (graph.features @ features[rows].T).T - squares)  # ‖xᵢ‖² would cancel
        walk = jax.nn.softmax(jnp.where(members & ~same, closeness, jnp.finfo(features.dtype).min))
        # Training nodes and outsiders do not walk, so their rows are the identity's.
        own = jnp.where(walking[rows, None], (1 + LEAK) * same - walk * members * ~same, same)
        return jax.lax.dynamic_update_slice_in_dim(system, own.astype(system.dtype), rows[0], 0)

    system = jax.lax.fori_loop(0, -(-graph.nodes // height), fill, jnp.zeros((graph.nodes,) * 2, features.dtype))
    return solve_walk(system, indicators(graph, pool) * sources)


def label_propagation(gamma: ArrayLike = 0.1) -> Surrogate:
    """The harmonic solution Q = (D_uu − S_uu)⁻¹ S_ul, for Sᵢⱼ = exp(−γ‖xᵢ − xⱼ‖²).

    It needs N × N arrays, and reads no edge. The walk behind Q ends with a chance of 1e-5 at each step, which keeps
    twin nodes from making it singular. So a row sums to the chance that its walk meets a label first. That is about 1
    unless γ is so large for the features' scale that near neighbours trap the walk: then the row fades to zero. On
    Cora, some do at γ = 1.

    Args:
        gamma: γ.

    Returns:
        `surrogate(graph, view)`, which gives Q as an N × L array.

    Examples:
        >>> jax.eval_shape(lp.surrogates.label_propagation(), graph, task.view).shape
        (160, 30)

    References:
        Zhu, Ghahramani and Lafferty, Semi-Supervised Learning Using Gaussian Fields and Harmonic Functions, ICML 2003.
    """
    require_positive(gamma=gamma)
    return lambda graph, view: harmonic_influence(graph, view, jnp.ones(graph.nodes, bool), gamma)


def diffuse(
    adjacency: Sparse, start: Float[Array, "nodes width"], steps: int, teleport: ArrayLike
) -> Float[Array, "nodes width"]:
    """`steps` of Z ← (1 − α)ÂZ + αZ₀."""
    return jax.lax.fori_loop(0, steps, lambda _, now: (1 - teleport) * (adjacency @ now) + teleport * start, start)


class _PageRank(Influence):
    graph: Graph
    training: Bool[Array, "pool"]
    teleport: ArrayLike
    steps: int = struct.field(pytree_node=False)

    def _diffuse(self, start: Array) -> Array:
        return diffuse(self.graph.adjacency, start, self.steps, self.teleport)

    def apply(self, labels: Float[Array, "pool width"]) -> Float[Array, "nodes width"]:
        return self._diffuse(spread_out(self.graph, self.pool, labels * self.training[:, None]))

    def transpose(self, scores: Float[Array, "nodes width"]) -> Float[Array, "pool width"]:
        return self._diffuse(scores)[self.pool] * self.training[:, None]  # Â is symmetric

    def rows(self, nodes: Rows = ALL) -> Float[Array, "rows pool"]:
        return by_blocks(lambda block: self._diffuse(indicators(self.graph, block))[nodes], self.pool) * self.training


def pagerank(steps: int = 10, teleport: ArrayLike = 0.1) -> Implicit:
    """Personalised PageRank from each training node. With `teleport=0` it is Â to the power `steps`.

    Each step is Z ← (1 − α)ÂZ + αZ₀.

    Args:
        steps: how many times it propagates.
        teleport: α. It may be traced.

    Returns:
        `surrogate(graph, view)`, which gives Q as an N × L array.

    Examples:
        >>> jax.eval_shape(lp.surrogates.pagerank(), graph, task.view).shape
        (160, 30)

    References:
        Gasteiger et al., [Predict then Propagate](https://arxiv.org/abs/1810.05997), ICLR 2019.
    """
    require_count(steps=steps)
    require_share(teleport=teleport)
    return Implicit(lambda graph, view: _PageRank(view.pool, graph, view.training, teleport, steps))

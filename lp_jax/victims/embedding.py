"""A label-free, low-rank summary of each node, which no flip can touch."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from lp_jax.graph import Graph, Matrix, dense
from lp_jax.graph.precision import full_precision
from lp_jax.graph.sparse import map_entries
from lp_jax.surrogates.propagation import diffuse

TELEPORT = 0.15


def _unit(rows: Float[Array, "nodes width"]) -> Float[Array, "nodes width"]:
    return rows * jax.lax.rsqrt((rows**2).sum(1, keepdims=True) + 1e-12)


def _tf_idf(features: Matrix) -> Matrix:
    """Rare features weigh more, and each row has norm 1. Dense features are all equally common."""
    nodes, width = features.shape
    counts = map_entries(features, lambda row, column, x: (x != 0).astype(x.dtype)).T @ jnp.ones(nodes, features.dtype)
    weights = jnp.log1p(nodes / (1 + counts))
    squares = map_entries(features, lambda row, column, x: x**2) @ weights**2
    return map_entries(features, lambda row, column, x: x * weights[column] * jax.lax.rsqrt(squares + 1e-30)[row])


def _leading(features: Matrix, width: int) -> Float[Array, "nodes width"]:
    """The rows in about their `width` leading singular directions, by subspace iteration."""
    if features.shape[1] <= width:
        return dense(features)
    basis = jax.random.normal(jax.random.key(0), (features.shape[1], width), features.dtype)
    return features @ jax.lax.fori_loop(0, 4, lambda _, now: jnp.linalg.qr(features.T @ (features @ now))[0], basis)


@jax.jit
@full_precision
def embed(graph: Graph, teleport: float) -> Float[Array, "nodes rank"]:
    """The principal components of PageRank-diffused TF-IDF features, as unit rows."""
    rank = max(24, 3 * graph.classes)  # enough to tell the classes apart, and too few to fit single labels
    words = _leading(_tf_idf(graph.features), max(200, 2 * rank))
    spread = _unit(diffuse(graph.adjacency, words - words.mean(0), 10, teleport))
    spread -= spread.mean(0)
    return _unit(spread @ jnp.linalg.eigh(spread.T @ spread)[1][:, -rank:])

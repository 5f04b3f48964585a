"""A label-free, low-rank summary of each node, which no flip can touch."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from lp_jax.graph import Graph, Matrix, dense
from lp_jax.graph.precision import full_precision
from lp_jax.graph.printing import Brief
from lp_jax.graph.sparse import map_entries
from lp_jax.surrogates.propagation import diffuse

TELEPORT = 0.15
# Two nodes that are close in this many components tend to share even a class that is rare around them.
FINE = 64


def unit_rows(rows: Float[Array, "nodes width"]) -> Float[Array, "nodes width"]:
    """Each row scaled to norm 1. A row of zeros stays that."""
    return rows * jax.lax.rsqrt((rows**2).sum(1, keepdims=True) + 1e-12)


class Embedding(Brief):
    """The principal components of a graph's diffused features, the strongest first.

    Attributes:
        likeness: the correlation of a node's leading features with the mean of its neighbours'. It is about 0.5 on
            citation graphs, and near 0 where neighbours differ.

    Examples:
        >>> lp.victims.embed(graph).coarse.shape
        (160, 5)
    """

    components: Float[Array, "nodes width"]
    likeness: Float[Array, ""]
    classes: int = struct.field(pytree_node=False)

    def of(self, nodes: Int[Array, "some"]) -> Embedding:
        """The rows of these nodes."""
        return self.replace(components=self.components[nodes])

    @property
    def coarse(self) -> Float[Array, "nodes rank"]:
        """Unit rows of C + 2 components: about one direction for each class."""
        return unit_rows(self.components[:, : self.classes + 2])

    @property
    def medium(self) -> Float[Array, "nodes rank"]:
        """Unit rows of max(24, 3C): enough to tell the classes apart, and too few to fit single labels."""
        return unit_rows(self.components[:, : max(24, 3 * self.classes)])

    @property
    def fine(self) -> Float[Array, "nodes rank"]:
        """Unit rows of all max(64, 3C)."""
        return unit_rows(self.components)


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


def _principal(rows: Float[Array, "nodes width"]) -> tuple[Float[Array, "nodes width"], Float[Array, "width"]]:
    """The centred rows on their principal axes, and the axes' sums of squares; the largest first."""
    rows -= rows.mean(0)
    squares, axes = jnp.linalg.eigh(rows.T @ rows)
    return rows @ axes[:, ::-1], squares[::-1]


def _likeness(graph: Graph, words: Float[Array, "nodes width"]) -> Float[Array, ""]:
    around = graph.neighbour_sum(words) / jnp.maximum(graph.degrees, 1)[:, None]
    return (words * around).sum() / jnp.maximum((words**2).sum(), 1e-30)


@jax.jit
@full_precision
def embed(graph: Graph, teleport: float = TELEPORT) -> Embedding:
    """The principal components of TF-IDF features that are half whitened, and then diffused by PageRank.

    Args:
        graph: structure and features.
        teleport: of the PageRank that diffuses the features.

    Returns:
        An embedding that no label has had a say in.

    Examples:
        >>> lp.victims.embed(graph).medium.shape
        (160, 24)
    """
    rank = max(FINE, 3 * graph.classes)
    words, squares = _principal(_leading(_tf_idf(graph.features), max(200, 6 * graph.classes)))
    # A strong direction, such as a document's length, then leads only if neighbours share it too.
    words *= (squares + 1e-4 * squares[0] + 1e-12) ** -0.25
    components, _ = _principal(unit_rows(diffuse(graph.adjacency, words, 10, teleport)))
    return Embedding(components[:, :rank], _likeness(graph, words[:, : graph.classes + 2]), graph.classes)

"""Label-free communities: k-means on node2vec embeddings."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from lp_jax.graph import Graph, to_scipy
from lp_jax.graph.precision import full_precision
from lp_jax.graph.product import rows_of
from lp_jax.models.training import descend

DIMENSIONS, WALKS, LENGTH, WINDOW, PASSES, BLOCK = 128, 10, 20, 10, 5, 64


def _walks(graph: Graph, random: np.random.Generator) -> Int[np.ndarray, "walks length"]:
    """Uniform walks (p = q = 1). A node without neighbours stays where it is."""
    links = to_scipy(graph.adjacency)
    links.setdiag(np.asarray(graph.degrees) == 0)
    links.eliminate_zeros()
    steps = [np.tile(np.arange(graph.nodes), WALKS)]
    while len(steps) < LENGTH:
        steps.append(links.indices[random.integers(links.indptr[steps[-1]], links.indptr[steps[-1] + 1])])
    return np.stack(steps, 1).astype(np.int32)


def gradient(
    table: Float[Array, "nodes dimensions"], walks: Int[Array, "walks length"], others: Int[Array, "walks length"]
) -> Float[Array, "nodes dimensions"]:
    """Of the skip-gram loss: the mean of softplus(−u·v) within a window, plus that of softplus(u·w) for random w.

    It is written out, and summed a few walks at a time so that they stay in the cache: three times as fast as `grad`.
    """
    distance = abs(np.arange(LENGTH)[:, None] - np.arange(LENGTH))
    near = (distance > 0) & (distance < WINDOW)

    def add(total: Array, block: tuple[Array, Array]) -> tuple[Array, None]:
        nodes, weight = block
        rows = rows_of(table, nodes)
        within, across = jnp.split(rows[:, :LENGTH] @ rows.mT, 2, -1)
        pull = -2 / int(near.sum()) * weight * near * jax.nn.sigmoid(-within)
        push = weight / LENGTH**2 * jax.nn.sigmoid(across)
        each = jnp.hstack([jnp.concatenate([pull, push], -1) @ rows, push.mT @ rows[:, :LENGTH]])
        return total.at[nodes].add(each, mode="promise_in_bounds"), None

    def blocks(values: Array) -> Array:
        padded = jnp.pad(values, [(0, -len(values) % BLOCK)] + [(0, 0)] * (values.ndim - 1))
        return padded.reshape(-1, BLOCK, *values.shape[1:])

    weights = jnp.full((len(walks), 1, 1), 1 / len(walks), table.dtype)
    return jax.lax.scan(add, jnp.zeros_like(table), (blocks(jnp.hstack([walks, others])), blocks(weights)))[0]


@functools.partial(jax.jit, static_argnames="nodes")
@full_precision
def _embed(
    key: PRNGKeyArray, batches: Int[Array, "steps walks length"], nodes: int
) -> Float[Array, "nodes dimensions"]:
    """Skip-gram with negative sampling: nodes within a window attract, and random ones repel."""
    optimiser = optax.adam(0.02)

    def step(
        carry: tuple[Array, optax.OptState], batch: tuple[Array, Array]
    ) -> tuple[tuple[Array, optax.OptState], None]:
        (table, state), (key, walks) = carry, batch
        others = jax.random.randint(key, walks.shape, 0, nodes)
        return descend(optimiser, table, gradient(table, walks, others), state), None

    table = 0.1 * jax.random.normal(key, (nodes, DIMENSIONS))
    return jax.lax.scan(step, (table, optimiser.init(table)), (jax.random.split(key, len(batches)), batches))[0][0]


def communities(graph: Graph) -> Int[Array, "nodes"]:
    """As many communities as there are classes. Runs on the host, and is the same every time."""
    from sklearn.cluster import KMeans  # slow to import

    random = np.random.default_rng(0)
    walks = _walks(graph, random)
    size = max(1, len(walks) // 40)
    order = np.concatenate([random.permutation(len(walks)) for _ in range(PASSES)])
    table = _embed(jax.random.key(0), walks[order[: len(order) // size * size].reshape(-1, size)], graph.nodes)
    return jnp.asarray(KMeans(graph.classes, n_init=10, random_state=0).fit_predict(np.asarray(table)), jnp.int32)

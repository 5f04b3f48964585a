"""Label-free communities: k-means on node2vec embeddings."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from lp_jax.graph import Graph, to_scipy
from lp_jax.models import train_step

DIMENSIONS, WALKS, LENGTH, WINDOW, PASSES = 128, 10, 20, 10, 5


def _walks(graph: Graph, random: np.random.Generator) -> Int[np.ndarray, "walks length"]:
    """Uniform walks (p = q = 1). A node without neighbours stays where it is."""
    links = to_scipy(graph.adjacency)
    links.setdiag(np.asarray(graph.degrees) == 0)
    links.eliminate_zeros()
    steps = [np.tile(np.arange(graph.nodes), WALKS)]
    while len(steps) < LENGTH:
        steps.append(links.indices[random.integers(links.indptr[steps[-1]], links.indptr[steps[-1] + 1])])
    return np.stack(steps, 1).astype(np.int32)


@functools.partial(jax.jit, static_argnames="nodes")
def _embed(
    key: PRNGKeyArray, batches: Int[Array, "steps walks length"], nodes: int
) -> Float[Array, "nodes dimensions"]:
    """Skip-gram with negative sampling: nodes within a window attract, and random ones repel."""
    distance = abs(np.arange(LENGTH)[:, None] - np.arange(LENGTH))
    near, optimiser = (distance > 0) & (distance < WINDOW), optax.adam(0.02)

    def step(
        carry: tuple[Array, optax.OptState], batch: tuple[Array, Array]
    ) -> tuple[tuple[Array, optax.OptState], None]:
        key, walks = batch

        def loss(table: Array) -> Array:
            own, others = table[walks], table[jax.random.randint(key, walks.shape, 0, nodes)]
            return jnp.mean(jax.nn.softplus(-own @ own.mT), where=near) + jax.nn.softplus(own @ others.mT).mean()

        return train_step(loss, optimiser, *carry), None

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

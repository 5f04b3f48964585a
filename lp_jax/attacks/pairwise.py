"""The two-class baselines, LafAK and LP, which learn a flip probability for each label."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lp_jax.attacks.selection import top_k
from lp_jax.attacks.targets import class_pairs
from lp_jax.attacks.task import Attack, Poison, Task, compiled
from lp_jax.errors import require_count, require_positive
from lp_jax.graph import Graph, View
from lp_jax.graph.sparse import map_entries
from lp_jax.surrogates.blocks import by_blocks, indicators
from lp_jax.surrogates.propagation import harmonic_influence
from lp_jax.surrogates.ridge import ridge_influence

PairInfluence = Callable[[Graph, View, Bool[Array, "nodes"]], Float[Array, "nodes pool"]]
# The soft predictions, the targets' believed labels (±1, and 0 for other nodes) and the flip probabilities α.
PairLoss = Callable[[Float[Array, "nodes"], Float[Array, "nodes"], Float[Array, "pool"]], Float[Array, ""]]


def _pairwise(
    influence_of: PairInfluence, loss: PairLoss, sharpness: Sequence[float], temperature: float, steps: int, rate: float
) -> Attack:
    """Attack the most frequent pair of classes, then the next pair with what is left of the budget."""
    require_count(steps=steps)
    require_positive(rate=rate)

    @compiled
    def attack(key: PRNGKeyArray, graph: Graph, task: Task, budget: Int[Array, ""]) -> Poison:
        pairs, dtype = class_pairs(task), graph.adjacency.dtype

        def attack_pair(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            index, labels, ok = state
            first, second = pairs[index]
            own, believed, belief = (
                (y == first).astype(dtype) - (y == second) for y in (labels, task.belief, task.goal)
            )
            free = task.flippable & task.training & (own != 0) & (labels == task.labels)
            left = budget - (labels != task.labels).sum()
            influence = influence_of(graph, task.view, (believed != 0).at[task.pool].set(own != 0))
            noise = jax.random.logistic(jax.random.fold_in(key, index), (steps, len(own)), dtype)

            def predict(signed: Array) -> Array:
                # On a CPU, XLA's exact product with a single vector takes several times as long as this sum.
                return (influence * signed).sum(1) if len(sharpness) == 1 else influence @ signed

            def search(tau: Array) -> tuple[Array, Array, Array]:
                def objective(offset: Array, noise: Array) -> Array:
                    logit = 2 * jnp.arctanh(2 * offset)
                    signs = jnp.where(free, -jnp.tanh((logit + noise) / (2 * temperature)), 1)
                    return loss(jnp.tanh(tau * predict(own * signs)), belief, 0.5 + offset)

                def descend(offset: Array, noise: Array) -> tuple[Array, None]:
                    return jnp.clip(offset - rate * jax.grad(objective)(offset, noise), -0.499, 0.499), None

                # α − ½ is what is kept: α moves so little that float32 would lose its ranking.
                offset, _ = jax.lax.scan(descend, jnp.zeros_like(own), noise)
                flips = top_k(jnp.where(free, offset, 0), left) & free & (offset > 0)
                right = (belief * predict(jnp.where(flips, -own, own)) > 0).sum()
                return flips, right, jnp.isfinite(offset).all()

            flips, right, finite = jax.vmap(search)(jnp.array(sharpness, dtype))
            labels = jnp.where(flips[right.argmin()], first + second - labels, labels).astype(labels.dtype)
            return index + 1, labels, ok & finite.all()

        _, labels, ok = jax.lax.while_loop(
            lambda state: (state[0] < len(pairs)) & ((state[1] != task.labels).sum() < budget),
            attack_pair,
            attack_pair((jnp.int32(0), task.labels, jnp.bool_(True))),  # outside the loop, all budgets can share it
        )
        return task.poison(labels, ok)

    return attack


def lafak_influence(
    graph: Graph, view: View, members: Bool[Array, "nodes"], ridge: float = 0.005
) -> Float[Array, "nodes pool"]:
    """Q of ridge regression on Â² · rownorm(X), with Â that of the subgraph which `members` induce."""
    features, root = graph.features, jnp.sqrt(graph.degrees + 1)[:, None]
    inside = members[:, None].astype(root.dtype)
    degrees = root * (graph.adjacency @ (root * inside))  # A + I = D^½ Â D^½
    scale = inside * root / jnp.sqrt(jnp.where(inside > 0, degrees, 1))
    sizes = map_entries(features, lambda row, column, value: abs(value))
    totals = sizes @ jnp.ones((features.shape[1], 1), root.dtype)
    totals = jnp.where(totals > 0, totals, 1)

    def two_hops(columns: Array) -> Array:
        return scale * (graph.adjacency @ (scale**2 * (graph.adjacency @ (scale * columns))))

    def gram(nodes: Array) -> Array:
        return two_hops(features @ (features.T @ (two_hops(indicators(graph, nodes)) / totals)) / totals)

    return ridge_influence(by_blocks(gram, view.pool), view.pool, view.training, ridge)


def lafak(steps: int = 100, rate: float = 1e-4, sharpness: Sequence[float] = (1, 2, 4, 8, 16, 32, 64, 128)) -> Attack:
    """LafAK: swap labels of two classes to minimise mean(tanh(τ Q (y ⊙ z)) ⊙ y_u).

    Labels y are ±1, z holds a relaxed sign for each, and Q is of ridge regression on the two classes' subgraph.

    Args:
        steps: of gradient descent on the flip probabilities.
        rate: its step size.
        sharpness: the values of τ. The one that leaves the surrogate the lowest accuracy is kept.

    Returns:
        `attack(key, graph, task, budget)`, which returns a `Poison`.

    Examples:
        >>> print(lp.attacks.lafak()(key, graph, task, 6).flips)
        6

    References:
        Zhang et al., Adversarial Label-Flipping Attack and Defense for Graph Neural Networks, ICDM 2020.
    """

    def loss(predicted: Array, belief: Array, _chances: Array) -> Array:
        return (predicted * belief).sum() / jnp.maximum(abs(belief).sum(), 1)

    return _pairwise(lafak_influence, loss, sharpness, 0.5, steps, rate)


def lp(steps: int = 1500, rate: float = 1e-6, gamma: float = 0.1) -> Attack:
    """The attack on label propagation: minimise −½‖tanh(10 Q (y ⊙ z)) − y_u‖² + 0.005‖α‖².

    It works on two classes as `lafak` does, with flip probabilities α. It needs N × N arrays.

    Args:
        steps: of gradient descent on the flip probabilities.
        rate: its step size.
        gamma: γ of the similarity exp(−γ‖xᵢ − xⱼ‖²).

    Returns:
        `attack(key, graph, task, budget)`, which returns a `Poison`.

    Examples:
        >>> print(lp.attacks.lp()(key, graph, task, 6).flips)
        6

    References:
        Liu et al., [A Unified Framework for Data Poisoning Attack to Graph-based Semi-supervised
        Learning](https://arxiv.org/abs/1910.14147), NeurIPS 2019.
    """
    require_positive(gamma=gamma)

    def loss(predicted: Array, belief: Array, chances: Array) -> Array:
        return -0.5 * (abs(belief) * (predicted - belief) ** 2).sum() + 0.005 * (chances**2).sum()

    return _pairwise(functools.partial(harmonic_influence, gamma=gamma), loss, (10,), 0.2, steps, rate)

"""The collective certificate: the accuracy that no single poison can go under, for scores QH.

A node that is right leads each rival class c by m_c. A flip's *share* is the most that it takes from any lead, over
that lead. The node is turned only if the shares of the flips made sum to 1. So for any u in [0, 1] for each node,

    nodes turned  ≤  Σ (1 − u)  +  the sum of the k largest, over labels, of the most u-weighted shares of one flip.

A node may also *concede* some labels: it takes its leads as if they had all been flipped against it, and their flips
then have no share. That denies the attacker credit for pushes which do not suffice. Every choice of u and of what is
conceded gives a valid bound, so the search for a good one needs no solver, and may stop anywhere.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from lp_jax.attacks.relaxations import soft_top_k
from lp_jax.attacks.selection import top_k
from lp_jax.attacks.task import require_flips
from lp_jax.errors import InputError, require_count
from lp_jax.graph import loop_on_cpu, take
from lp_jax.graph.cores import jit_side_by_side
from lp_jax.graph.precision import full_precision

STEPS = 80
# Rows of Q are taken in blocks of about this many entries, which bounds the memory.
ENTRIES = 2**16
Rows = Float[Array, "rows pool"]
Leads = Float[Array, "rows classes"]
Flips = Float[Array, "pool classes"]


class _Block(NamedTuple):
    """Some nodes. `leads` are less a margin for rounding, and `threats` are the rivals that k flips might make win."""

    nodes: Int[Array, "rows"]
    truth: Int[Array, "rows"]
    leads: Leads
    threats: Bool[Array, "rows classes"]


def _reach(weights: Rows, truth: Array, given: Flips, beyond: Any = 0.0) -> Leads:
    """How much all labels together can take from each lead, counting of each label only what is `beyond` that."""
    neutral, ours, theirs = (jax.nn.relu(abs(weights) + side * weights - beyond) for side in (0, 1, -1))
    return jnp.where(given.T[truth] > 0, ours, neutral).sum(1, keepdims=True) + (theirs - neutral) @ given


def _threats(weights: Rows, truth: Array, given: Flips, leads: Leads, budget: Array) -> Bool[Array, "rows classes"]:
    """The k largest gains sum to at most kβ + Σ (gain − β)₊ for any β. It is the nearest rival's k-th gain here."""
    gains = abs(weights) + weights * (given.T[truth] - given.T[leads.argmin(1)])

    def halve(step: Array, high: Array) -> Array:
        lower = high - gains.max(1, keepdims=True) / 2.0 ** (step + 1)
        return jnp.where((gains > lower).sum(1, keepdims=True) <= budget, lower, high)

    beyond = jax.lax.fori_loop(0, 14, halve, gains.max(1, keepdims=True))
    return (budget > 0) & (budget * beyond + _reach(weights, truth, given, beyond) >= leads)


def _shares(weights: Rows, block: _Block, given: Flips, conceded: Rows, held: Array) -> tuple[Flips, Array]:
    """Each flip's shares, summed with the multipliers `held`; and the count of the nodes that those give up.

    A flip has a part that does not depend on its new class, which is capped at 1, and a part that does. The second
    is a product of a label's factor and a class's, so nothing of size rows × pool × classes is formed.
    """
    leads = block.leads - _reach(weights * conceded, block.truth, given)
    # Concessions that leave a hundredth of a lead or less prove nothing, and would magnify rounding.
    holds = (~block.threats | (leads > block.leads / 100)).all(1)
    rates = jnp.where(block.threats & holds[:, None], 1 / jnp.maximum(leads, block.leads / 100), 0)
    held, steepest, ours = held * holds, rates.max(1, keepdims=True), given.T[block.truth] > 0
    up, down = (jax.nn.relu(sign * weights) * (1 - conceded) for sign in (1, -1))
    theirs = rates @ given.T
    anywhere = jnp.where(ours, up * steepest, down * theirs)
    home = ~ours * down * jnp.maximum(steepest, 2 * theirs)  # a label that weighs against the node, moved to its class
    up *= anywhere < 1
    total = (
        (held @ jnp.minimum(anywhere, 1))[:, None]
        + (up * ours).T @ (held[:, None] * jax.nn.relu(2 * rates - steepest))
        + (up * ~ours).T @ (held[:, None] * rates)
        + (jnp.minimum(home, 1) - ~ours * jnp.minimum(anywhere, 1)).T
        @ (held[:, None] * jax.nn.one_hot(block.truth, given.shape[1], dtype=held.dtype))
    )
    return total * (1 - given), (block.threats.any(1) * (1 - held)).sum()


def _reply(shares: Flips, budget: Array, softness: Array) -> Flips:
    """The attacker's best k flips against these shares, softened so that near-ties all get a gradient."""
    scaled = shares / (softness * jnp.maximum(jnp.sort(shares.max(1))[-jnp.maximum(budget, 1)], 1e-3))
    return soft_top_k(jax.nn.logsumexp(scaled, 1), budget, 1.0)[:, None] * jax.nn.softmax(scaled)


def _turned(
    rows: Callable[[Array], Rows], blocks: _Block, count: Array, given: Flips, budget: Array, steps: int
) -> Float[Array, ""]:
    """The lowest bound that Adam finds on the nodes turned among the first `count` blocks."""
    optimiser = optax.adam(optax.cosine_decay_schedule(0.15, steps, 0.05), b1=0.7, b2=0.9)

    def shares(index: Array, chances: Array, held: Array, level: Array) -> tuple[Flips, Array]:
        block = take(blocks, index)
        # A node concedes the labels that the attacker is likelier to flip than its own `level`.
        conceded = jnp.clip(4 * (chances - level[:, None]), 0, 1)
        return _shares(rows(block.nodes), block, given, conceded, held)

    def step(state: tuple[Any, Any, Array], number: Array) -> tuple[tuple[Any, Any, Array], Array]:
        choice, memory, chances = state

        def add(index: Array, total: Any) -> Any:
            return jax.tree.map(jnp.add, total, shares(index, chances, *take(choice, index)))

        total, lost = jax.lax.fori_loop(0, count, add, (0 * given, 0 * given[0, 0]))
        reply = _reply(total, budget, 0.09 - 0.075 * number / steps)

        def slope(index: Array, slopes: Any) -> Any:
            pull = jax.vjp(functools.partial(shares, index, chances), *take(choice, index))[1]
            return jax.tree.map(lambda whole, own: whole.at[index].set(own), slopes, pull((reply, jnp.ones_like(lost))))

        slopes = jax.lax.fori_loop(0, count, slope, optax.tree.zeros_like(choice))
        updates, memory = optimiser.update(slopes, memory)
        choice = optax.tree.clip(optax.apply_updates(choice, updates), 0, 1)
        most = total.max(1)
        return (choice, memory, 0.8 * chances + 0.2 * reply.sum(1)), lost + most.sum(where=top_k(most, budget))

    choice = tuple(jnp.full(blocks.nodes.shape, start, given.dtype) for start in (1.0, 0.8))
    start = choice, optimiser.init(choice), jnp.zeros_like(given[:, 0])
    return jax.lax.scan(step, start, jnp.arange(steps, dtype=given.dtype))[1].min()


def _safe(
    influence: Rows, labels: Array, truth: Array, budget: Array, flippable: Array, *, classes: int, steps: int
) -> Array:
    """How many nodes stay right; NaN if Q is not finite, or a label is no class."""
    (size, pool), epsilon = influence.shape, jnp.finfo(influence.dtype).eps
    given, height = jax.nn.one_hot(labels, classes, dtype=influence.dtype), min(size, max(ENTRIES // pool, 64))
    sound = jnp.isfinite(influence).all() & (given.sum(1) == 1).all() & (truth < classes).all() & (budget >= 0)
    # A row's scale changes no prediction, and would overflow the rates. One that is all but zero counts as a tie.
    largest = abs(influence).max(1, keepdims=True)
    influence = jnp.where(largest > 1e-30, influence / largest, 0)
    nodes = jnp.arange(-(-size // height) * height).reshape(-1, height)

    def rows(nodes: Array) -> Rows:
        return influence[jnp.minimum(nodes, size - 1)] * flippable

    def examine(nodes: Array) -> tuple[_Block, Array]:
        weights, own = influence[jnp.minimum(nodes, size - 1)], truth.at[nodes].get(mode="fill", fill_value=-1)
        scores, is_own = weights @ given, own[:, None] == jnp.arange(classes)
        # This covers the rounding of the sums here, and a victim that computes the same scores in another order.
        slack = (4 * pool + 1024) * epsilon * abs(weights).sum(1, keepdims=True)
        leads = jnp.where(is_own, jnp.inf, scores.sum(1, where=is_own, keepdims=True) - scores - slack)
        right = (own >= 0) & (leads > epsilon).all(1)
        threats = right[:, None] & _threats(rows(nodes), own, given, leads, budget)
        return _Block(nodes, own, jnp.where(threats, leads, 1), threats), right

    found, right = jax.tree.map(lambda own: own.reshape(-1, *own.shape[2:]), jax.lax.map(examine, nodes))
    open_to = found.threats.any(1)
    blocks = take(found, jnp.argsort(~open_to).reshape(nodes.shape))
    turned = _turned(rows, blocks, -(-open_to.sum() // height), given, budget, steps)
    turned = jnp.floor(turned * (1 + 4 * (height + len(nodes) + pool) * epsilon))  # all that was summed is positive
    return jnp.where(sound, right.sum() - jnp.minimum(turned, open_to.sum()), jnp.nan)


@functools.partial(jit_side_by_side, static_argnums=(0, 1))
@full_precision
def _floor(
    classes: int, steps: int, influence: Rows, labels: Array, truth: Array, budget: Array, flippable: Array
) -> Array:
    influence = influence.astype(jnp.promote_types(influence.dtype, jnp.float32))
    safe = loop_on_cpu(functools.partial(_safe, classes=classes, steps=steps))
    return safe(influence, labels, truth, jnp.minimum(budget, len(labels)), flippable) / (truth >= 0).sum()


def certified_floor(
    influence: Float[ArrayLike, "nodes pool"],
    labels: Int[ArrayLike, "pool"],
    truth: Int[ArrayLike, "nodes"],
    budget: ArrayLike,
    classes: int,
    flippable: Bool[ArrayLike, "pool"] | None = None,
    steps: int = STEPS,
) -> Float[Array, ""]:
    """An accuracy, from 0 to 1, that argmax(QH) keeps under every poison of at most `budget` flips.

    It runs under `jit` and `vmap`. A tie counts as an error, and rounding is against the defender. It holds for a Q
    that does not depend on the labels. It is NaN if Q is not finite, or a label is no class.

    Args:
        influence: Q, with entries of any sign.
        labels: the pool's labels before the attack.
        truth: the class of each node that is scored, and -1 for the others.
        budget: a count.
        classes: how many classes there are.
        flippable: the labels that may be changed; by default all.
        steps: of the search for the bound. Any number is sound, and more may give a higher floor.

    Returns:
        The floor, as a share of the scored nodes.

    Examples:
        >>> q = jnp.array([[1.0, 1.0, 1.0], [1.0, 0.0, 0.0]])  # one flip can turn only the second node
        >>> print(lp.assurance.certified_floor(q, jnp.zeros(3, int), jnp.zeros(2, int), 1, classes=2))
        0.5
    """
    require_count(classes=classes, steps=steps)
    influence, labels, truth = jnp.asarray(influence), jnp.asarray(labels), jnp.asarray(truth)
    flippable = jnp.ones(labels.shape, bool) if flippable is None else jnp.asarray(flippable, bool)
    if influence.ndim != 2 or influence.shape != truth.shape + labels.shape or flippable.shape != labels.shape:
        raise InputError(
            f"Q of shape {influence.shape} needs a truth for each row, and a label and a flippable for each column; "
            f"not {truth.shape}, {labels.shape} and {flippable.shape}. For a batch, use jax.vmap."
        )
    require_flips(budget)
    return _floor(classes, steps, influence, labels, truth, budget, flippable)

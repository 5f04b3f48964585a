"""Re-checking: the defender asks for the true labels of a few pool nodes, one after another."""

import functools
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from lp_jax.attacks.task import Rechecked
from lp_jax.errors import InputError, require_count
from lp_jax.graph import Graph, loop_on_cpu
from lp_jax.graph.batching import loop_on_host
from lp_jax.graph.memory import make_room_for_programs
from lp_jax.graph.precision import full_precision
from lp_jax.graph.printing import Brief
from lp_jax.graph.programs import staged
from lp_jax.reasons import Code, Reason, first, unless
from lp_jax.recompiling import afresh, current_era, in_this_era, new_era, no_era
from lp_jax.victims.embedding import Embedding, embed
from lp_jax.victims.preparation import UNTRACEABLE
from lp_jax.victims.victim import Labels

# Each check is chosen afresh from all the earlier ones, so the time grows faster than the square of their number.
MOST_CHECKS = 1000


class Checks(Brief):
    """All that the defender knows while it re-checks. It holds no true label but those that it has asked for.

    Attributes:
        labels: the pool's labels as given, flips and all.
        embedding: the pool's rows of the graph's label-free embedding.
        asked: the places in the pool that have been checked, in order, and then -1 for each check that is left.
        answers: their true classes, and then -1.

    Examples:
        >>> def hubs_first(key, graph, checks):
        ...     return graph.degrees[checks.pool]
        >>> left = lp.assurance.Recheck(hubs_first, 1)(key, graph, task.pool, poison.labels[0], task.labels)
        >>> bool(left.checked[graph.degrees[task.pool].argmax()])
        True
    """

    pool: Int[Array, "pool"]
    labels: Labels
    embedding: Embedding
    asked: Int[Array, "checks"]
    answers: Int[Array, "checks"]

    def _placed(self, rest: Array, values: Any) -> Array:
        return rest.at[jnp.where(self.asked < 0, len(rest), self.asked)].set(values, mode="drop")

    @property
    def checked(self) -> Bool[Array, "pool"]:
        """Which labels have been checked."""
        return self._placed(jnp.zeros(len(self.labels), bool), True)

    def answered(self, labels: Labels | None = None) -> Labels:
        """These labels, by default the given ones, with the answers in their places."""
        return self._placed(self.labels if labels is None else labels, self.answers)


class Advice(NamedTuple):
    """How urgent it is to check each label, and what to train on if no more were checked.

    Attributes:
        priority: the unchecked label with the highest is checked next.
        labels: the pool's labels, with any guessed corrections.

    Examples:
        >>> def first_come(key, graph, checks):
        ...     return lp.assurance.Advice(-jnp.arange(30.0), checks.labels)
        >>> left = lp.assurance.Recheck(first_come, 2)(key, graph, task.pool, poison.labels[0], task.labels)
        >>> print(left.checked[:4])
        [ True  True False False]
    """

    priority: Float[Array, "pool"]
    labels: Labels


class Strategy(typing.Protocol):
    """Returns `Advice`, or just the priorities; then only the labels that are checked get corrected.

    It is called before each check, with a fresh key, and once after the last. The unchecked label of the highest
    priority is checked next, the first of equals. It must depend on its arguments alone: one that remembered answers
    would have more checks than it is given.
    """

    def __call__(self, key: PRNGKeyArray, graph: Graph, checks: Checks, /) -> Advice | Float[Array, "pool"]: ...


def _advise(
    strategy: Strategy, graph: Graph, blank: Checks, key: PRNGKeyArray, asked: Array, answers: Array
) -> tuple[Array, Labels, Code]:
    """The priorities, the labels to train on, and what is wrong with them."""
    checks = blank.replace(asked=asked, answers=answers)
    advice = strategy(key, graph, checks)
    parts = advice if isinstance(advice, tuple) and len(advice) == 2 else (advice, checks.labels)
    try:
        priority, labels = map(jnp.asarray, parts)
    except (TypeError, ValueError) as error:
        raise InputError(f"A strategy must return arrays of numbers: {error}") from error
    if not priority.shape == labels.shape == checks.labels.shape or not jnp.issubdtype(labels.dtype, jnp.integer):
        raise InputError(
            f"A strategy must return {len(checks.labels)} priorities, or those and as many integer labels; not shape "
            f"{priority.shape}, and {labels.dtype} of shape {labels.shape}."
        )
    classes = ((labels >= 0) & (labels < graph.classes)).all()
    reason = first(unless(~jnp.isnan(priority).any(), Reason.NOT_FINITE), unless(classes, Reason.NOT_A_CLASS))
    return (
        jnp.where(checks.checked, -jnp.inf, jnp.nan_to_num(1.0 * priority)),
        checks.answered(labels.astype(jnp.int32)),
        reason,
    )


def _play(
    loop: Callable[..., Any], advise: Callable[..., Any], key: PRNGKeyArray, blank: Checks, truth: Labels
) -> Rechecked:
    """The only reader of `truth`: each turn copies one entry of it into the answers."""

    def turn(number: Any, state: tuple[Array, Array, Labels, Code]) -> tuple[Array, Array, Labels, Code]:
        asked, answers, _, earlier = state
        priority, labels, reason = advise(jax.random.fold_in(key, number), asked, answers)
        place = priority.argmax().astype(jnp.int32)
        asked, answers = asked.at[number].set(place, mode="drop"), answers.at[number].set(truth[place], mode="drop")
        return asked, answers, labels, first(earlier, reason)

    start = blank.asked, blank.answers, blank.labels, jnp.int32(0)
    asked, _, labels, reason = loop(0, len(blank.asked) + 1, turn, start)
    return Rechecked(labels, blank.replace(asked=asked).checked, reason == 0, reason)


@functools.partial(jax.jit, static_argnums=0)
def _play_compiled(strategy: Strategy, key: PRNGKeyArray, graph: Graph, blank: Checks, truth: Labels) -> Rechecked:
    @loop_on_cpu
    @full_precision
    def play(key: PRNGKeyArray, graph: Graph, blank: Checks, truth: Labels) -> Rechecked:
        advise = functools.partial(_advise, strategy, graph, blank)
        return _play(jax.lax.fori_loop, staged(advise, key, blank.asked, blank.answers), key, blank, truth)

    return play(key, graph, blank, truth)


@full_precision
def _play_on_host(strategy: Strategy, key: PRNGKeyArray, graph: Graph, blank: Checks, truth: Labels) -> Rechecked:
    advise = functools.partial(_advise, strategy, graph, blank)
    before = advise(key, blank.asked, blank.answers)
    left = _play(loop_on_host, advise, key, blank, truth)
    same = jnp.stack(list(map(jnp.array_equal, before, advise(key, blank.asked, blank.answers), strict=True))).all()
    return left.replace(ok=left.ok & same, reason=first(left.reason, unless(same, Reason.IMPURE)))


@dataclass(frozen=True)
class Recheck:
    """`count` checks by a strategy. Called, it plays them against the true labels, under `jit` and `vmap` too.

    Attributes:
        traceable: false if the strategy must be called with concrete values, as one in NumPy must.

    Examples:
        >>> recheck = lp.assurance.Recheck(lp.assurance.random_order(), count=4)
        >>> left = recheck(key, graph, task.pool, poison.labels[0], task.labels)
        >>> int(left.checked.sum())
        4
    """

    strategy: Strategy
    count: int
    traceable: bool = True

    def __post_init__(self) -> None:
        require_count(count=self.count)
        if self.count > MOST_CHECKS:
            raise InputError(f"{self.count:,} checks are more than the limit of {MOST_CHECKS:,}. Re-check fewer.")

    @functools.cached_property
    def _era(self) -> str:
        make_room_for_programs()
        return new_era()

    def fastest(self, graph: Graph, pool: Int[Array, "pool"]) -> Recheck:
        """The same, and `traceable` if the strategy turns out to be."""
        if self.traceable:
            return self
        try:
            jax.eval_shape(traced := Recheck(self.strategy, self.count), jax.random.key(0), graph, pool, pool, pool)
        except Exception:  # a fault that is not of tracing comes up again on the host
            return self
        return traced

    def __call__(
        self,
        key: PRNGKeyArray,
        graph: Graph,
        pool: Int[ArrayLike, "pool"],
        labels: Int[ArrayLike, "pool"],
        truth: Int[ArrayLike, "pool"],
        embedding: Embedding | None = None,
    ) -> Rechecked:
        """The labels that the defender is left with.

        Args:
            labels: the pool's labels as poisoned.
            truth: its clean labels, of which the strategy learns only those that it asks for.
            embedding: `lp.victims.embed(graph)`, to save computing it again.
        """
        pool, labels, truth = (jnp.asarray(own, jnp.int32) for own in (pool, labels, truth))
        if pool.ndim != 1 or not pool.shape == labels.shape == truth.shape or len(pool) < self.count:
            raise InputError(
                f"Expected one pool of at least {self.count} nodes, with a given and a true label for each; not shapes "
                f"{pool.shape}, {labels.shape} and {truth.shape}. For a batch, use jax.vmap."
            )
        embedding, none = embed(graph) if embedding is None else embedding, jnp.full(self.count, -1, jnp.int32)
        blank = Checks(pool, labels, embedding.of(pool), none, none)
        try:
            if not self.traceable:
                strategy = in_this_era(self.strategy)
                with no_era():
                    return _play_on_host(strategy, key, graph, blank, truth)
            with afresh(self.strategy, current_era() or self._era):
                return _play_compiled(self.strategy, key, graph, blank, truth)
        except UNTRACEABLE as error:
            raise InputError(
                "The strategy cannot be traced. Write it in jax.numpy, or pass traceable=False."
            ) from error

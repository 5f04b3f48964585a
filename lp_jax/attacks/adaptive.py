"""The attack of someone who knows the victim."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lp_jax.attacks.groups import evolve
from lp_jax.attacks.margin import SURROGATE, TEMPERATURE, frank_wolfe, sampled, softened_accuracy
from lp_jax.attacks.task import Attack, Poison, Rechecked, Task, compiled
from lp_jax.errors import require_count
from lp_jax.graph import Graph
from lp_jax.graph.batching import map_on_host
from lp_jax.graph.precision import full_precision
from lp_jax.reasons import Reason, first, unless
from lp_jax.recompiling import afresh, current_era, new_era
from lp_jax.registry import as_victim
from lp_jax.victims import Victim, draw_folds, tune
from lp_jax.victims.embedding import Embedding, embed
from lp_jax.victims.preparation import make_ready
from lp_jax.victims.tuning import vmap_trials

OWN_TEMPERATURES = (0.15, 0.35)
# Against a victim that screens its labels, how often a search starts again without the flips that were caught.
EVASIONS = 3
# Flips that go deep into a region survive re-checking, and a warm objective finds those.
RECHECKED_TEMPERATURE = 1.0
# For the search among groups, a linear victim's accuracy is hardly softened.
EXACT_TEMPERATURE = 0.02
# It starts from this many results of each Frank-Wolfe search.
STARTS = 4

# `jax.lax.map`, or a loop on the host for a defender that cannot be traced.
Each = Callable[[Callable[[Any], Any], Any], Any]

_search = jax.jit(frank_wolfe, static_argnames="steps")


def _models(key: PRNGKeyArray, victim: Victim, graph: Graph, task: Task) -> Float[Array, "models nodes pool"]:
    generic, view = SURROGATE(graph, task.view), task.view
    if victim.linearise is None:
        return generic[None]
    linearise = functools.partial(victim.linearise, key, graph, view)
    own = [linearise(task.training, victim.grid[0])]
    if victim.linear and not victim.whole_pool and view.validation is None:
        if view.train_size is None:
            halves = draw_folds(key, task.labels, task.classes, 4)
            masks = jnp.vstack([halves, ~halves])
        else:
            masks = draw_folds(key, task.labels, task.classes, 8, view.train_size)
        own.append(
            jax.lax.scan(lambda total, mask: (total + linearise(mask, victim.grid[0]), None), 0 * own[0], masks)[0]
        )
    return jnp.stack([generic, *own])


def _recheck(key: PRNGKeyArray, graph: Graph, task: Task, labels: Array, embedding: Embedding | None) -> Rechecked:
    if task.recheck is None:
        return Rechecked(labels, jnp.zeros(len(labels), bool), jnp.bool_(True), jnp.int32(0))
    return task.recheck(key, graph, task.pool, labels, task.labels, embedding)


def _searches(
    each: Each,
    key: PRNGKeyArray,
    screen_key: PRNGKeyArray,
    victim: Victim,
    graph: Graph,
    task: Task,
    budget: Int[Array, ""],
    influences: Float[Array, "models nodes pool"],
    steps: int,
    count: int,
) -> tuple[Int[Array, "searches count pool"], Bool[Array, "..."]]:
    """The best poisons of Frank-Wolfe on each model at each temperature, and whether their values were finite."""
    temperatures = OWN_TEMPERATURES + (RECHECKED_TEMPERATURE,) * (task.recheck is not None)
    plans = [(0, TEMPERATURE), *itertools.product(range(1, len(influences)) or [0], temperatures)]

    def search(plan: tuple[Array, Array]) -> tuple[Array, Array]:
        found, finite, allowed = [], [], task
        for _ in range(1 + EVASIONS * (victim.screen is not None)):
            labels, values = _search(key, influences[plan[0]], allowed, budget, plan[1], steps=steps)
            found.append(labels[:count])
            finite.append(jnp.isfinite(values).all())
            if victim.screen is not None:
                seen, weights = victim.screen(screen_key, graph, task.view, labels[0], task.training)
                doubted = (seen != labels[0]) | (weights < weights.mean(where=task.training) / 2)
                allowed = allowed.replace(flippable=allowed.flippable & ~(doubted & (labels[0] != task.labels)))
        return jnp.stack(found), jnp.stack(finite)

    found, finite = each(search, tuple(map(jnp.array, zip(*plans, strict=True))))
    return found.reshape(-1, *found.shape[2:]), finite


def _groups(
    key: PRNGKeyArray,
    victim: Victim,
    graph: Graph,
    task: Task,
    budget: Int[Array, ""],
    influence: Float[Array, "nodes pool"],
    embedding: Embedding,
    starts: Int[Array, "starts pool"],
    generations: int,
) -> Int[Array, "poisons pool"]:
    """Poisons that move tight groups of labels, the best first, each scored on the model after any re-checking."""
    scaled, share = sampled(key, influence, task, EXACT_TEMPERATURE if victim.linear else OWN_TEMPERATURES[0])

    def simulate(key: PRNGKeyArray, labels: Array) -> tuple[Array, Array]:
        left = _recheck(key, graph, task, labels, embedding)
        return softened_accuracy(task.one_hot(left.labels).T @ scaled, share), left.checked

    effort = (2 * generations, 1) if task.recheck is None else (generations, 2)
    return evolve(key, task, budget, embedding.of(task.pool).medium, simulate, starts, *effort)


def _judged(
    each: Each,
    key: PRNGKeyArray,
    victim: Victim,
    graph: Graph,
    task: Task,
    embedding: Embedding | None,
    candidates: Int[Array, "poisons pool"],
    fits: int,
) -> tuple[Int[Array, "poisons"], Array]:
    """How many targets the real defender gets right on each candidate, over its fits, and why any play failed."""
    # Each play has its own checks. Without any, one tuning holds all the folds, or the one fit on the whole pool.
    if task.recheck is None:
        keys, folds = key[None], 1 if victim.whole_pool and victim.linear else fits
    else:
        keys, folds = jax.random.split(key, fits), 1
    era = current_era() or new_era()  # for all the plays

    def judge(play: tuple[PRNGKeyArray, Array]) -> tuple[Array, Array]:
        left = _recheck(jax.random.fold_in(play[0], 2), graph, task, play[1], embedding)
        with afresh(victim, era):
            tuned = tune(play[0], victim, graph, task.view, left.labels, configurations=1, folds=folds, run=vmap_trials)
        return (tuned.predictions == task.goal).sum(), first(left.reason, tuned.reason)

    right, reasons = each(judge, (jnp.tile(keys, len(candidates)), candidates.repeat(len(keys), 0)))
    return right.reshape(-1, len(keys)).sum(1), reasons


def adaptive(
    victim: Victim | str, folds: int | None = None, keep: int | None = None, steps: int = 30, generations: int = 30
) -> Attack:
    """`margin` on the victim's own linearisation, and a last choice among the results by running the victim.

    `margin` on the GCN's NTK is always a candidate. A linear victim that trains on folds is also attacked as averaged
    over them. If the victim screens its labels, each search is repeated without the flips that the screen caught.
    Against a linear victim, or a defender who re-checks, an evolutionary search then moves tight groups of labels, and
    plays the re-checking on each. The attacker knows the defender's code and runs its default configuration, but does
    not know its draws.

    The attack prepares the graph for the victim. Under `jit`, if that cannot be traced or changes the edges or
    features, pass `victim.prepare(graph)` and a task on that.

    Args:
        victim: the defender, or its name.
        folds: the plays of the defender that judge each candidate: by default 16 for a linear victim, else 4.
        keep: the candidates taken from each search: by default 3 for a linear victim, else 1.
        steps: of each Frank-Wolfe search.
        generations: of the search among groups; twice as many if there is no re-checking to play.

    Returns:
        `attack(key, graph, task, budget)`, which returns a `Poison`.

    Examples:
        >>> attack = lp.attacks.adaptive("ridge")
        >>> jax.eval_shape(attack, key, graph, task, 6).labels.shape
        (30,)
    """
    target = as_victim(victim)
    fits = (16 if target.linear else 4) if folds is None else folds
    kept = (3 if target.linear else 1) if keep is None else keep
    require_count(folds=fits, keep=kept, steps=steps, generations=generations)

    def on_prepared(each: Each, key: PRNGKeyArray, graph: Graph, task: Task, budget: Int[Array, ""]) -> Poison:
        model_key, search_key, judge_key = jax.random.split(key, 3)
        influences = _models(model_key, target, graph, task)
        found, finite = _searches(
            each, search_key, model_key, target, graph, task, budget, influences, steps, max(kept, STARTS)
        )
        candidates, embedding = found[:, :kept].reshape(-1, len(task.labels)), None
        if target.linear or task.recheck is not None:
            embedding, starts = embed(graph), found.reshape(-1, len(task.labels))
            groups = _groups(search_key, target, graph, task, budget, influences[-1], embedding, starts, generations)
            # Where the search has played the very defender, it has compared its starts already.
            exact = target.linear and (target.whole_pool or task.view.validation is not None)
            candidates = groups[:kept] if exact else jnp.concatenate([candidates, groups[: max(kept, 2)]])
        right, reasons = _judged(each, judge_key, target, graph, task, embedding, candidates, fits)
        reason = first(reasons, unless(finite, Reason.NOT_FINITE))
        return task.poison(candidates[right.argmin()], reason == 0, reason)

    traced = compiled(functools.partial(on_prepared, jax.lax.map))
    on_host = full_precision(functools.partial(on_prepared, map_on_host))

    def attack(key: PRNGKeyArray, graph: Graph, task: Task, budget: Any) -> Poison:
        graph, view, _ = make_ready(target, graph, task.view)  # `tune` reports what is wrong while tracing
        recheck = task.recheck and task.recheck.fastest(graph, task.pool)
        run = traced if target.traceable and (recheck is None or recheck.traceable) else on_host
        return run(key, graph, task.replace(view=view, recheck=recheck), budget)

    vars(attack)["victim"] = target
    return attack

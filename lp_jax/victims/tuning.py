"""The one tuning routine: folds, configurations and the choice among them."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lp_jax.errors import InputError, require_positive
from lp_jax.graph import Graph, View, take
from lp_jax.victims.victim import Config, Fit, FitFunction, Victim


class Tuned(struct.PyTreeNode):
    """A tuned victim's predictions, one row for each fold.

    Attributes:
        predictions: the class of every node, by the chosen configuration.
        validation: its mean validation accuracy, from 0 to 1.
        choice: its index in the victim's grid.
        epochs: the epochs run by all the fits together.
        ok: false if its training or its scores were not finite.
    """

    predictions: Int[Array, "folds nodes"]
    validation: Float[Array, ""]
    choice: Int[Array, ""]
    epochs: Int[Array, ""]
    ok: Bool[Array, ""]


class Trials(struct.PyTreeNode):
    """The fits of one tuning, by configuration and then by fold."""

    keys: PRNGKeyArray
    train_masks: Bool[Array, "trials pool"]
    configs: Config
    indices: Int[Array, "trials"]


def fit_trial(fit: FitFunction, graph: Graph, view: View, labels: Int[Array, "pool"], trial: Trials) -> Fit:
    """One trial's fit, on a view that is divided as its fold is."""
    return fit(trial.keys, graph, view.replace(validation=~trial.train_masks), labels, trial.train_masks, trial.configs)


RunTrials = Callable[[Victim, Graph, View, Int[Array, "pool"], Trials], Fit]


@functools.partial(jax.jit, static_argnames=("classes", "folds", "train_size"))
def draw_folds(
    key: PRNGKeyArray, labels: Int[Array, "pool"], classes: int, folds: int, train_size: int | None = None
) -> Bool[Array, "folds pool"]:
    """Training masks, stratified by `labels`: half of the pool, or `train_size` nodes.

    Each class gets its share rounded down, but at least one node, so a lone label always trains. The
    places left go to the classes that lost most by rounding, at random among equals.
    """
    size = len(labels)
    wanted = (size + 1) // 2 if train_size is None else train_size
    share, whole = (1, 2) if train_size is None else (train_size, size)
    counts = jnp.bincount(labels, length=classes)

    def fold(index: Array) -> Bool[Array, "pool"]:
        class_key, node_key = jax.random.split(jax.random.fold_in(key, index))
        quota = jnp.maximum(counts * share // whole, counts > 0)
        lost = counts * share - quota * whole
        turn = jnp.lexsort((jax.random.bits(class_key, (classes,), jnp.uint32), -lost)).argsort()
        quota += (turn < wanted - quota.sum()) & (lost > 0)
        place = jnp.lexsort((jax.random.bits(node_key, (size,), jnp.uint32), labels)).argsort()
        return place - (counts.cumsum() - counts)[labels] < quota[labels]

    return jax.vmap(fold)(jnp.arange(folds))


def _config(victim: Victim, index: Int[Array, "..."]) -> Config:
    return {name: jnp.array([c[name] for c in victim.grid], jnp.float32)[index] for name in victim.grid[0]}


@functools.partial(jax.jit, static_argnames=("victim", "configurations"))
def _plan(key: PRNGKeyArray, victim: Victim, masks: Bool[Array, "folds pool"], configurations: int) -> Trials:
    grid_key, fit_key = jax.random.split(key)
    others = 1 + jax.random.permutation(grid_key, len(victim.grid) - 1)
    chosen = jnp.concatenate([jnp.zeros(1, others.dtype), others])[:configurations]
    indices, folds = chosen.repeat(len(masks)), jnp.tile(jnp.arange(len(masks)), len(chosen))
    # The configurations of a fold start from the same weights, so that they differ by their settings alone.
    keys = jax.vmap(jax.random.fold_in, (None, 0))(fit_key, folds)
    return Trials(keys, masks[folds], _config(victim, indices), indices)


def vmap_trials(victim: Victim, graph: Graph, view: View, labels: Int[Array, "pool"], trials: Trials) -> Fit:
    """Run the fits under `vmap`."""
    return jax.vmap(functools.partial(fit_trial, victim.fit, graph, view, labels))(trials)


@functools.partial(jax.jit, static_argnames=("victim", "folds"))
def _choose(victim: Victim, graph: Graph, view: View, labels: Array, trials: Trials, fits: Fit, folds: int) -> Tuned:
    correct = fits.correct.reshape(-1, folds)
    totals = jnp.where((correct >= 0).all(1), correct.sum(1), -1)
    best = totals.argmax()  # the first of equals
    own = best * folds + jnp.arange(folds)

    def predict(trial: Array) -> tuple[Array, Array]:
        divided = view.replace(validation=~trials.train_masks[trial])
        scores = victim.predict(graph, divided, take(fits.params, trial), take(trials.configs, trial))
        return scores.argmax(-1).astype(jnp.int32), jnp.isfinite(scores).all()

    predictions, finite = jax.lax.map(predict, own)
    # Victims are compared by this, so it is counted here and not taken from what their fits report.
    validation = ~trials.train_masks[own]
    right = (predictions[:, view.pool] == labels) & validation
    return Tuned(
        predictions=predictions,
        validation=right.sum() / jnp.maximum(validation.sum(), 1),
        choice=trials.indices[own[0]],
        epochs=fits.epochs.sum(),
        ok=finite.all() & (totals[best] >= 0),
    )


def tune(
    key: PRNGKeyArray,
    victim: Victim,
    graph: Graph,
    view: View,
    labels: Int[Array, "pool"],
    *,
    configurations: int = 8,
    folds: int = 3,
    train_size: int | None = None,
    train_mask: Bool[Array, "pool"] | None = None,
    run: RunTrials = vmap_trials,
) -> Tuned:
    """Train each configuration on each fold, and predict with the best by mean validation accuracy.

    A pure function: it runs under `jit` and `vmap`. Ties go to the earlier configuration.

    Args:
        graph: the result of `victim.prepare`.
        labels: the pool's labels as the defender sees them.
        configurations: the default one, then a sample of the grid without replacement.
        train_size: how many nodes of a fold train; by default the view's, or half of the pool.
        train_mask: one fixed division, to use for every fold; by default the view's, if it is divided.
        run: how the fits are run.
    """
    require_positive(configurations=configurations, folds=folds)
    view.check(graph)
    if labels.shape != view.pool.shape or not jnp.issubdtype(labels.dtype, jnp.integer):
        raise InputError(f"Expected {len(view.pool)} integer labels, not {labels.dtype} of shape {labels.shape}.")
    fold_key, plan_key = jax.random.split(key)
    if train_size is not None:
        view = view.replace(train_size=train_size)
    if train_mask is None and view.validation is None:
        masks = draw_folds(fold_key, labels, graph.classes, folds, view.train_size)
    else:
        masks = jnp.tile(view.training if train_mask is None else train_mask, (folds, 1))
    trials = _plan(plan_key, victim, masks, configurations)
    tuned = _choose(victim, graph, view, labels, trials, run(victim, graph, view, labels, trials), folds)
    return tuned.replace(ok=tuned.ok & ((labels >= 0) & (labels < graph.classes)).all())

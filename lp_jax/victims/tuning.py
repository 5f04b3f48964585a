"""The one tuning routine: folds, configurations and the choice among them."""

import functools
import numbers
import threading
import typing

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from lp_jax.errors import InputError, require_count
from lp_jax.graph import Graph, View, stack, take
from lp_jax.graph.cores import jit_side_by_side
from lp_jax.graph.memory import make_room_for_programs
from lp_jax.graph.precision import full_precision
from lp_jax.graph.printing import Brief
from lp_jax.reasons import Code, Reason, first, refuse, unless
from lp_jax.recompiling import afresh, current_era, in_this_era, no_era
from lp_jax.registry import as_victim
from lp_jax.victims.preparation import make_ready
from lp_jax.victims.victim import Config, Fit, FitFunction, Victim

# The pool's scores from a subgraph may differ from the whole graph's by this share of the largest: by rounding.
ROUNDING = 0.01
# Code outside JAX tends to keep its random state in globals, so its fits take turns.
_HOST = threading.RLock()


class Tuned(Brief):
    """A tuned victim's predictions, one row for each fold.

    Attributes:
        predictions: the class of every node, by the chosen configuration.
        validation: its mean validation accuracy, from 0 to 1.
        choice: its index in the victim's grid.
        epochs: the epochs run by all the fits together.
        ok: false if it has failed; the predictions then mean nothing.
        reason: why, as a `Reason`.

    Examples:
        >>> tuned = lp.tune(key, "ridge", graph, task.view, task.labels)
        >>> tuned.predictions.shape, int(tuned.choice)
        ((3, 160), 0)
    """

    predictions: Int[Array, "folds nodes"]
    validation: Float[Array, ""]
    choice: Int[Array, ""]
    epochs: Int[Array, ""]
    ok: Bool[Array, ""]
    reason: Code | int = Reason.NONE.value


class Trials(struct.PyTreeNode):
    """The fits of one tuning, by configuration and then by fold."""

    keys: PRNGKeyArray
    train_masks: Bool[Array, "trials pool"]
    configs: Config
    indices: Int[Array, "trials"]


@full_precision
def fit_trial(fit: FitFunction, graph: Graph, view: View, labels: Int[Array, "pool"], trial: Trials) -> Fit:
    """One trial's fit, on a view that is divided as its fold is."""
    return fit(trial.keys, graph, view.replace(validation=~trial.train_masks), labels, trial.train_masks, trial.configs)


class RunTrials(typing.Protocol):
    """Runs the fits of a victim that can be traced, and returns them with a leading axis."""

    def __call__(
        self, victim: Victim, graph: Graph, view: View, labels: Int[Array, "pool"], trials: Trials, /
    ) -> Fit: ...


@functools.partial(jax.jit, static_argnames=("classes", "folds", "train_size"))
def draw_folds(
    key: PRNGKeyArray, labels: Int[Array, "pool"], classes: int, folds: int, train_size: int | None = None
) -> Bool[Array, "folds pool"]:
    """Training masks, stratified by `labels`: half of the pool, or `train_size` nodes.

    Each class gets its share rounded down, but at least one node, so a lone label always trains. The
    places left go to the classes that lost most by rounding, at random among equals.

    Args:
        key: for the random draws.
        labels: the pool's classes, as the defender sees them.
        classes: how many classes there are.
        folds: how many masks.
        train_size: how many nodes train.

    Returns:
        One mask for each fold.

    Examples:
        >>> lp.victims.draw_folds(key, task.labels, 3, folds=2).sum(1).tolist()
        [15, 15]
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


def _columns(victim: Victim) -> dict[str, Float[Array, "grid"]]:
    columns = {name: [config[name] for config in victim.grid] for name in victim.grid[0]}
    return {
        name: jnp.array(values, jnp.float32)
        for name, values in columns.items()
        if victim.traceable or all(isinstance(value, numbers.Real) for value in values)
    }


@functools.partial(jax.jit, static_argnames=("size", "configurations"))
def _plan(key: PRNGKeyArray, grid: Config, size: int, masks: Bool[Array, "folds pool"], configurations: int) -> Trials:
    grid_key, fit_key = jax.random.split(key)
    others = 1 + jax.random.permutation(grid_key, size - 1)
    chosen = jnp.concatenate([jnp.zeros(1, others.dtype), others])[:configurations]
    indices, folds = chosen.repeat(len(masks)), jnp.tile(jnp.arange(len(masks)), len(chosen))
    # The configurations of a fold start from the same weights, so that they differ by their settings alone.
    keys = jax.vmap(jax.random.fold_in, (None, 0))(fit_key, folds)
    return Trials(keys, masks[folds], {name: values[indices] for name, values in grid.items()}, indices)


def vmap_trials(victim: Victim, graph: Graph, view: View, labels: Int[Array, "pool"], trials: Trials) -> Fit:
    """Run the fits under `vmap`."""
    return jax.vmap(functools.partial(fit_trial, victim.fit, graph, view, labels))(trials)


_compiled_trials = jax.jit(vmap_trials, static_argnums=0, inline=True)


def _host_trials(victim: Victim, graph: Graph, view: View, labels: Int[Array, "pool"], trials: Trials) -> Fit:
    if isinstance(trials.indices, jax.core.Tracer) or isinstance(labels, jax.core.Tracer):
        raise InputError("This victim cannot be traced, so it cannot be tuned under jit or vmap. Loop over the splits.")
    fit, indices = in_this_era(victim.fit), trials.indices.tolist()
    with no_era(), _HOST:
        each = [take(trials, place).replace(configs=victim.grid[index]) for place, index in enumerate(indices)]
        return stack([fit_trial(fit, graph, view, labels, trial) for trial in each])


@functools.partial(jit_side_by_side, static_argnames=("victim", "folds", "refitted"))
@full_precision
def _choose(
    victim: Victim,
    graph: Graph,
    view: View,
    labels: Array,
    trials: Trials,
    fits: Fit,
    unready: Code,
    folds: int,
    refitted: bool,
) -> Tuned:
    """The best configuration's predictions: by its folds, or if `refitted`, by one more fit that follows them."""
    correct = fits.correct.reshape(-1, folds + refitted)
    totals = jnp.where((correct >= 0).all(1), correct.sum(1), -1)
    best = totals.argmax()  # the first of equals
    own = best * (folds + refitted) + jnp.arange(folds + refitted)

    def predict(trial: Array) -> tuple[Array, Code]:
        divided = view.replace(validation=~trials.train_masks[trial])
        arguments = graph, divided, take(fits.params, trial), take(trials.configs, trial)
        scores = victim.predict(*arguments)
        if scores.shape != (graph.nodes, graph.classes):
            raise InputError(f"`predict` must return scores of shape {graph.nodes, graph.classes}, not {scores.shape}.")
        reason = unless(jnp.isfinite(scores).all(), Reason.NOT_FINITE)
        if victim.predict_pool is not None:
            whole = scores[view.pool]
            agree = abs(victim.predict_pool(*arguments) - whole).max() <= ROUNDING * jnp.ptp(whole, 1).max() + 1e-6
            reason = first(reason, unless(agree, Reason.TOO_FEW_HOPS))
        return scores.argmax(-1).astype(jnp.int32), reason

    predictions, reasons = jax.lax.map(predict, own)
    classes = ((labels >= 0) & (labels < graph.classes)).all()
    reason = first(unready, unless(classes, Reason.BAD_LABELS), unless(totals[best] >= 0, Reason.UNTRAINED), reasons)
    # Victims are compared by this, so it is counted here and not taken from what their fits report.
    validation = ~trials.train_masks[own]
    right = (predictions[:, view.pool] == labels) & validation
    return Tuned(
        predictions=predictions[-1:].repeat(folds, 0) if refitted else predictions,
        validation=right.sum() / jnp.maximum(validation.sum(), 1),
        choice=trials.indices[own[0]],
        epochs=fits.epochs.sum(),
        ok=reason == 0,
        reason=reason,
    )


def tune(
    key: PRNGKeyArray,
    victim: Victim | str,
    graph: Graph,
    view: View,
    labels: Int[Array, "pool"],
    *,
    configurations: int = 8,
    folds: int = 3,
    train_size: int | None = None,
    train_mask: Bool[Array, "pool"] | None = None,
    run: RunTrials | None = None,
) -> Tuned:
    """Train each configuration on each fold, and predict with the best by mean validation accuracy.

    A pure function: it runs under `jit` and `vmap`. Ties go to the earlier configuration. A victim with
    `whole_pool` then predicts from a fit on all labels, which is repeated in each fold's row.

    A built-in victim, given by its name or as the same object, is compiled once for each shape. One that holds code of
    yours is run as that code is now, and so is compiled in each call: put a loop over splits or seeds under `jit`.

    Args:
        key: for the random draws.
        victim: a victim, or its name.
        graph: it is prepared for the victim here, unless it has been. Under `jit`, if that cannot be traced or changes
            the edges or features, pass `victim.prepare(graph)` and a view of that.
        view: the pool and its neighbourhoods, cut from that graph.
        labels: the pool's labels as the defender sees them.
        configurations: the default one, then a sample of the grid without replacement.
        folds: how many divisions of the pool.
        train_size: how many nodes of a fold train; by default the view's, or half of the pool.
        train_mask: one fixed division, to use for every fold; by default the view's, if it is divided.
        run: how the fits are run; by default under `vmap`.

    Returns:
        The predictions of each fold, with the choice that was made.

    Examples:
        >>> tuned = lp.tune(key, "ridge", graph, task.view, task.labels)
        >>> tuned.predictions.shape, bool(tuned.ok)
        ((3, 160), True)

    References:
        Lingam, Akhondzadeh and Bojchevski, [Rethinking Label Poisoning for GNNs: Pitfalls and
        Attacks](https://openreview.net/forum?id=J7ioefqDPw), ICLR 2024.
    """
    require_count(configurations=configurations, folds=folds)
    victim = as_victim(victim)
    if run is None:
        make_room_for_programs()
    era = None if run is None else current_era()  # a sweep's or an attack's, whose many tunings share their programs
    with no_era():
        with afresh(victim.prepare, era):
            graph, view, unready = make_ready(victim, graph, view)
        if labels.shape != view.pool.shape or not jnp.issubdtype(labels.dtype, jnp.integer):
            raise InputError(f"Expected {len(view.pool)} integer labels, not {labels.dtype} of shape {labels.shape}.")
        fold_key, plan_key = jax.random.split(key)
        if train_mask is not None and not isinstance(train_mask, jax.core.Tracer):
            train_size = max(int(np.sum(train_mask)), len(labels) // 2)  # a victim may make room for only so many
        if train_size is not None:
            view = view.replace(train_size=train_size)
        free = train_mask is None and view.validation is None
        if free:
            masks = draw_folds(fold_key, labels, graph.classes, folds, view.train_size)
        else:
            masks = jnp.tile(view.training if train_mask is None else train_mask, (folds, 1))
        if refitted := free and victim.whole_pool:
            masks = jnp.pad(masks, [(0, 1), (0, 0)], constant_values=True)
        trials = _plan(plan_key, _columns(victim), len(victim.grid), masks, configurations)
        with afresh([victim, type(graph)], era):
            run = (run or _compiled_trials) if victim.traceable else _host_trials
            fits = run(victim, graph, view, labels, trials)
        with afresh([victim.predict, victim.predict_pool, type(graph)], era):
            tuned = _choose(victim, graph, view, labels, trials, fits, unready, folds, refitted)
    if victim.predict_pool is not None:
        refuse(unless(tuned.reason != Reason.TOO_FEW_HOPS, Reason.TOO_FEW_HOPS), "The victim")
    return tuned

"""A defence of one's own: a loss, a step around any victim, or a function outside JAX."""

import time

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from reference import KEY, TINY, long
from sklearn.linear_model import LogisticRegression

import lp_jax as lp
from lp_jax.models.losses import as_loss
from lp_jax.victims import filtered, from_function, relabelled, weighted

GCN = lp.victims.gcn(16, lp.victims.Stopping(30))
MASK, EVEN = jnp.arange(30) < 20, jnp.arange(30) % 2 == 0


def predictions(victim, data, task, labels=None):
    labels = task.labels if labels is None else labels
    tuned = lp.tune(KEY, victim, data.graph, task.view, labels, configurations=1, folds=1, train_mask=MASK)
    assert tuned.ok
    return np.asarray(tuned.predictions[0])


def logistic(fold, config):
    smooth = fold.adjacency @ fold.features
    model = LogisticRegression(alpha=1 / config["C"], solver=config["solver"])
    return model.fit(smooth[fold.train], fold.train_labels, sample_weight=fold.weights).predict(smooth)


LOGISTIC = from_function(logistic, default={"C": 1e-6, "solver": "lbfgs"}, space={"C": [10]}, weighs=True)
STRONG = from_function(logistic, default={"C": 10, "solver": "lbfgs"}, weighs=True)


@pytest.mark.parametrize("inner", [long(GCN), "ridge", STRONG], ids=["gcn", "ridge", "function"])
def test_a_filtered_label_has_no_effect_and_a_relabelled_one_has_its_new_one(inner, data, task, steady):
    poisoned = jnp.where(MASK & ~EVEN, (task.labels + 1) % 3, task.labels)
    clean, dropping = predictions(inner, data, task), filtered(inner, lambda *_: EVEN)
    assert (predictions(inner, data, task, poisoned) != clean).any()
    np.testing.assert_array_equal(predictions(dropping, data, task, poisoned), predictions(dropping, data, task))
    # What the step says of validation labels is not used.
    mending = relabelled(inner, lambda key, graph, view, labels: jnp.where(EVEN | ~MASK, labels, (labels - 1) % 3))
    np.testing.assert_array_equal(predictions(mending, data, task, poisoned), clean)


@pytest.mark.parametrize(
    "inner", [long(GCN), "robust", long(lp.victims.rtgnn(40)), STRONG], ids=["gcn", "robust", "rtgnn", "function"]
)
def test_a_class_with_more_weight_is_predicted_more(inner, data, task):
    heavy = weighted(inner, lambda key, graph, view, labels: jnp.where(labels == 2, 30.0, 1.0))
    assert (predictions(heavy, data, task) == 2).sum() > (predictions(inner, data, task) == 2).sum() + 5


def test_a_step_sees_no_validation_label_and_may_be_numpy(data, task):
    seen = []

    def keep(key, graph, view, labels):
        seen.append(np.asarray(labels))
        return np.asarray(EVEN)

    with pytest.raises(lp.InputError, match="traceable=False"):
        predictions(filtered("ridge", keep), data, task)
    on_host = predictions(filtered("ridge", keep, traceable=False), data, task)
    np.testing.assert_array_equal(on_host, predictions(filtered("ridge", lambda *_: EVEN), data, task))
    np.testing.assert_array_equal(seen, [np.where(MASK, task.labels, -1)])


def test_steps_and_losses_that_cannot_work_are_refused(data, task):
    for victim, message in [
        (filtered("ridge", lambda *_: jnp.ones(30)), "30 booleans"),
        (relabelled("ridge", lambda *_: jnp.zeros(160, int)), "30 classes"),
        (lp.victims.gcn(loss=lambda logits, labels: (logits * labels).mean()), "one number for each node"),
        (from_function(lambda fold, config: fold.train_labels), "for each of 160 nodes"),
    ]:
        with pytest.raises(lp.InputError, match=message):
            predictions(victim, data, task)
    with pytest.raises(lp.InputError, match="weighs=True"):
        weighted(from_function(logistic), lambda *_: jnp.ones(30))
    negative = lp.tune(KEY, weighted("ridge", lambda *_: 1 - 2.0 * EVEN), data.graph, task.view, task.labels)
    assert lp.Reason(negative.reason) == lp.Reason.UNTRAINED


def test_a_loss_is_what_is_minimised(data, task):
    backwards = lp.victims.gcn(16, lp.victims.Stopping(30), loss=lambda z, y: as_loss("ce")(z, jnp.roll(y, 1, 1)))
    config = {name: jnp.float32(value) for name, value in GCN.grid[0].items()}
    problems = [
        victim.objective(KEY, data.graph, task.view, task.one_hot(labels), MASK, config)
        for victim, labels in [(backwards, task.labels), (GCN, (task.labels + 1) % 3)]
    ]
    assert problems[0].loss(problems[0].params, None) == problems[1].loss(problems[1].params, None)
    chances = np.array([[0.2, 0.8]])
    assert as_loss("gce")(jnp.log(chances), jnp.eye(2)[:1]) == pytest.approx((1 - 0.2**0.7) / 0.7)


@pytest.mark.long
@pytest.mark.parametrize("traceable", [True, False])
def test_adaptive_plans_around_the_wrapped_victims_filter(data, task, traceable):
    bare = lp.attacks.adaptive("ridge", folds=2, keep=1, steps=5)(KEY, data.graph, task, 5).labels
    watched = bare != task.labels
    guarded = relabelled("ridge", lambda key, graph, view, labels: jnp.where(watched, task.labels, labels), traceable)
    aware = lp.attacks.adaptive(guarded, folds=2, steps=5)(KEY, data.graph, task, 5).labels
    assert (aware != task.labels).sum() == 5 and not ((aware != task.labels) & watched).any()


def test_a_function_gets_the_same_folds_and_is_tuned_and_resumed(data, tmp_path):
    folds, masks = [], []

    def fit(key, graph, view, labels, mask, config):
        jax.debug.callback(lambda pool, mask: masks.append(tuple(np.array(pool)[np.array(mask)])), view.pool, mask)
        return lp.victims.Fit(jnp.float32(0), jnp.int32(0), jnp.int32(1))

    def recorded(fold, config):
        folds.append(tuple(fold.train))
        return logistic(fold, config)

    victims = {
        "function": from_function(recorded, default=LOGISTIC.grid[0], space={"C": [10]}),
        "jax": lp.Victim(fit, lambda *_: jnp.zeros((160, 3)), ({},)),
    }
    rows = lp.evaluate(data, "rnd", 3, victims, protocol=TINY, pool_size=30, out=tmp_path)
    assert set(folds) == set(masks) and len(folds) == 16
    assert set(rows.query("victim == 'function'")["chosen"]) == {"C=10 solver=lbfgs"}
    again = lp.evaluate(data, "rnd", 3, victims, protocol=TINY, pool_size=30, out=tmp_path, batched=False)
    assert len(folds) == 16
    pd.testing.assert_frame_equal(again, rows)
    batched = lp.evaluate(data, "rnd", 3, {"function": LOGISTIC}, protocol=TINY, pool_size=30, batched=True)
    assert batched["accuracy"].tolist() == rows.query("victim == 'function'")["accuracy"].tolist()


def test_nested_steps_draw_apart(data, task):
    def half(key, graph, view, labels):
        return jax.random.bernoulli(key, 0.5, (30,))

    once = filtered("ridge", half)
    kept = [own.screen(KEY, data.graph, task.view, task.labels, MASK)[1] for own in (once, filtered(once, half))]
    assert (kept[1] <= kept[0]).all() and kept[1].sum() < kept[0].sum()


def test_a_function_has_the_global_seed_to_itself_and_one_failure_costs_one_cell(data):
    def seeded(fold, config):
        np.random.seed(fold.seed)
        time.sleep(0.02)
        return np.random.rand(160, len(set(fold.train_labels)))

    def drawing(key, graph, task, budget):
        for _ in range(30):
            time.sleep(0.002 * np.random.rand())
        return np.where(budget == 30, 0, task.labels.at[0].set((task.labels[0] + 1) % 3))

    settings = {"victims": {"v": seeded}, "protocol": TINY, "pool_size": 30}
    with pytest.raises(lp.SweepError) as caught:
        lp.evaluate(data, {"mine": drawing}, [30, 1], **settings)
    rows = caught.value.results
    assert rows["k"].tolist() == [0, 0, 1, 1]
    pd.testing.assert_frame_equal(rows[:2], lp.evaluate(data, [], **settings))

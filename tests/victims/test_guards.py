"""A victim is trained on what it says, or is refused. It is never silently trained on something else."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import KEY, TINY, matrices

import lp_jax as lp
from lp_jax.graph.sparse import map_entries

SHORT = lp.victims.Stopping(30)
GCN = lp.victims.gcn(16, SHORT)
ONCE = {"configurations": 1, "folds": 1}


class TwoHops(nn.Module):
    classes: int
    gate: float = 1.0

    @nn.compact
    def __call__(self, graph, train):
        near = graph.adjacency @ lp.models.Linear(self.classes)(graph.features) / (1 + graph.degrees[:, None])
        return near + self.param("gate", nn.initializers.constant(self.gate), ()) * (graph.adjacency @ near)


@pytest.mark.parametrize("gate", [1.0, 0.0])  # from 0, the second hop matters only once it is trained
def test_too_few_hops_are_refused(data, task, gate):
    victim = lp.victims.from_module(TwoHops(0, gate), hops=1, stopping=SHORT, default={"learning_rate": 0.1})
    for batched in [False, True][: 1 + int(gate)]:
        with pytest.raises(lp.SweepError, match="reads further than its `hops`"):
            lp.evaluate(data, [], victims={"v": victim}, protocol=TINY, pool_size=30, batched=batched)


def test_enough_hops_give_the_whole_graphs_result(data):
    victims = {str(hops): lp.victims.from_module(TwoHops, hops=hops, stopping=SHORT) for hops in (2, None)}
    rows = lp.evaluate(data, [], victims=victims, protocol=TINY, pool_size=30)
    np.testing.assert_allclose(*rows["accuracy"].to_numpy().reshape(2, 2), atol=0.5)


def reweighted(graph):
    return graph.replace(features=map_entries(graph.features, lambda row, column, x: x * (1 - 2 * (column % 2))))


@pytest.mark.long
def test_a_victim_that_changes_the_features_trains_on_them(data, task):
    victim, changed = dataclasses.replace(GCN, prepare=reweighted), reweighted(data.graph)
    right = lp.tune(KEY, GCN, changed, lp.take(lp.make_views(changed, task.pool[None]), 0), task.labels, **ONCE)
    for graph in victim.prepare(data.graph), data.graph:
        tuned = lp.tune(KEY, victim, graph, task.view, task.labels, **ONCE)
        np.testing.assert_array_equal(tuned.predictions, right.predictions)
    traced = jax.jit(lambda graph, task: lp.tune(KEY, victim, graph, task.view, task.labels, **ONCE))
    tuned = traced(victim.prepare(data.graph), task)
    assert not tuned.ok and lp.Reason(tuned.reason) == lp.Reason.FOREIGN_VIEW


def test_a_view_belongs_to_its_graph_by_content(data, task):
    changed, attack = reweighted(data.graph), lp.attacks.random()
    with pytest.raises(lp.InputError, match="another graph"):
        lp.tune(KEY, GCN, changed, task.view, task.labels)
    with pytest.raises(lp.InputError, match="another graph"):
        attack(KEY, changed, task, 3)
    assert not jax.jit(attack)(KEY, changed, task, 3).ok and jax.jit(attack)(KEY, data.graph, task, 3).ok
    assert np.isnan(jax.jit(lp.surrogates.sgc())(changed, task.view)).all()


def test_replace_leaves_nothing_stale(data, task):
    other = lp.synthetic(160, 3, 60, words=9, degree=9, seed=5).graph
    replaced = data.graph.replace(features=other.features, adjacency=other.adjacency)
    np.testing.assert_array_equal(replaced.degrees, (matrices(other)[0] > 0).sum(1) - 1)
    assert replaced.edges == other.edges != data.graph.edges
    kernel = jax.jit(lp.surrogates.ntk_kernel)
    np.testing.assert_array_equal(
        *(kernel(g, lp.take(lp.make_views(g, task.pool[None]), 0)) for g in (replaced, other))
    )


def test_tune_prepares_the_graph_and_refuses_a_wrong_preparation(data, task):
    def predictions(graph):
        return lp.tune(KEY, "robust", graph, task.view, task.labels, **ONCE).predictions

    prepared = lp.victims.robust().prepare(data.graph)
    np.testing.assert_array_equal(
        lp.tune(KEY, lp.victims.robust(), data.graph, task.view, task.labels, **ONCE).predictions, predictions(prepared)
    )
    np.testing.assert_array_equal(jax.jit(predictions)(data.graph), predictions(prepared))
    with pytest.raises(lp.InputError, match="prepared for another victim"):
        predictions(lp.victims.robust(teleport=0.5).prepare(data.graph))
    with pytest.raises(lp.InputError, match="changed since `prepare`"):
        predictions(reweighted(prepared))
    with pytest.raises(lp.InputError, match="victim.prepare"):
        jax.jit(lambda graph: lp.tune(KEY, "cpgcn", graph, task.view, task.labels))(data.graph)
    with pytest.raises(lp.InputError, match="victim.prepare"):
        lp.victims.robust().fit(KEY, data.graph, task.view, task.labels, task.labels > 0, {})


@pytest.mark.parametrize("inner", [GCN, lp.victims.ridge()], ids=["gcn", "ridge"])
def test_a_dropped_label_neither_trains_nor_validates(data, task, inner):
    def fit(key, graph, view, labels, train_mask, config):
        done = inner.fit(key, graph, view, labels, train_mask & (jnp.arange(30) % 3 == 0), config)
        return done.replace(epochs=done.correct)  # what its early stopping counted

    mask, graph = jnp.arange(30) < 24, inner.prepare(data.graph)
    tuned = lp.tune(KEY, dataclasses.replace(inner, fit=fit), graph, task.view, task.labels, train_mask=mask, **ONCE)
    right = (tuned.predictions[0, task.pool] == task.labels)[24:]
    assert tuned.validation == pytest.approx(right.mean()) and tuned.epochs == right.sum()


def test_a_victim_cannot_win_by_reporting_its_own_validation(data):
    boasting = lp.Victim(
        lambda *_: lp.victims.Fit(jnp.float32(0), jnp.int32(99), jnp.int32(1)), lambda *_: jnp.zeros((160, 3)), ({},)
    )
    rows = lp.evaluate(data, [], victims={"best": [boasting, "ridge"]}, protocol=TINY, pool_size=30)
    assert rows["chosen"].str.startswith("ridge").all() and (rows["validation"] <= 100).all()


def test_a_module_may_draw_from_any_random_stream(data, task):
    class Noisy(nn.Module):
        classes: int

        @nn.compact
        def __call__(self, graph, train):
            hidden = graph.adjacency @ lp.models.Linear(self.classes)(graph.smoothed)
            return hidden + (0.01 + train) * 0.1 * jax.random.normal(self.make_rng("noise"), hidden.shape)

    victim = lp.victims.from_module(Noisy)
    problem = victim.objective(KEY, data.graph, task.view, task.one_hot(task.labels), task.training, victim.grid[0])
    losses = [float(problem.loss(problem.params, key)) for key in (None, None, KEY, jax.random.key(1))]
    assert losses[0] == losses[1] and len(set(losses)) == 3
    assert lp.accuracy(data, task.pool, lp.tune(KEY, victim, data.graph, task.view, task.labels, **ONCE)) > 50

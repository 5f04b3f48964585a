import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import KEY, check_revision, default_config, in_float64, long, matrices, one_hot
from sklearn.metrics import adjusted_rand_score

import lp_jax as lp
from lp_jax import registry
from lp_jax.models.training import apply, apply_to_pool, initialise
from lp_jax.victims.communities import communities, gradient
from lp_jax.victims.standard import diffused_labels


@pytest.mark.parametrize("name", registry.VICTIMS)
@jax.enable_x64()  # so that the recorded outputs do not depend on the processor
def test_every_victim_learns_and_validates_what_it_predicts(name, data, task):
    victim, mask = registry.as_victim(name), jnp.arange(30) % 2 == 0
    graph = victim.prepare(data.graph)
    graph, view = in_float64((graph, lp.take(lp.make_views(graph, task.pool[None], victim.hops), 0)))
    config = default_config(victim)
    fit = jax.jit(victim.fit)(KEY, graph, view, task.labels, mask, config)
    scores = jax.jit(victim.predict)(graph, view, fit.params, config)
    assert task.accuracy(scores) > 0.45
    assert fit.correct == (scores.argmax(1)[task.pool] == task.labels)[~mask].sum()
    check_revision("victim " + registry.lookup("victim", name).version, [scores.argmax(1), fit.epochs, victim.grid])


@pytest.mark.parametrize(("module", "hops"), [(lp.models.MLP, 0), (lp.models.GAT, 2), (lp.models.JKNet, 3)])
@pytest.mark.parametrize("words", [3, long(None)])
def test_the_receptive_field_gives_the_whole_graphs_logits(module, hops, words):
    graph, network = lp.synthetic(300, 3, 100, words=words, degree=2).graph, module(3, hidden=4)
    view = lp.take(lp.make_views(graph, np.arange(0, 300, 50)[None], hops), 0)

    @jax.jit
    def both(graph, view):
        params = initialise(network, KEY, graph)
        return apply_to_pool(network, params, graph, view, None, hops), apply(network, params, graph)[view.pool]

    assert view.subgraph.nodes < 300
    np.testing.assert_allclose(*both(graph, view), atol=1e-5)


class Deep(nn.Module):
    classes: int
    dropout: float

    @nn.compact
    def __call__(self, graph, train):
        hidden = graph.adjacency @ lp.models.Linear(8)(graph.features)
        for width in 8, self.classes:
            hidden = nn.Dropout(self.dropout, deterministic=not train)(nn.relu(hidden))
            hidden = graph.adjacency @ nn.Dense(width)(hidden)
        return hidden


def test_a_users_three_layer_module_is_tuned_on_the_whole_graph(data, task):
    victim, mask = lp.victims.from_module(Deep), jnp.arange(30) % 2 == 0
    fit = jax.jit(victim.fit)
    light, heavy = (
        fit(KEY, data.graph, task.view, task.labels, mask, default_config(victim) | {"dropout": jnp.float32(rate)})
        for rate in (0, 0.7)
    )
    predicted = Deep(3, 0.0).apply({"params": light.params}, data.graph, False).argmax(1)
    assert len(victim.grid) == 48 and light.correct == (predicted[task.pool] == task.labels)[~mask].sum() > 7
    assert not np.allclose(light.params["Dense_0"]["kernel"], heavy.params["Dense_0"]["kernel"])


def test_modules_that_cannot_work_are_refused(data, task):
    class Wrong(nn.Module):
        stateful: bool

        @nn.compact
        def __call__(self, graph, train):
            hidden = lp.models.Linear(5)(graph.features)
            return nn.BatchNorm(not train)(hidden) if self.stateful else hidden

    for stateful, message in (False, r"returns shape \(160, 5\)"), (True, "LayerNorm"):
        with pytest.raises(lp.InputError, match=message):
            lp.tune(KEY, lp.victims.from_module(Wrong(stateful)), data.graph, task.view, task.labels)
    with pytest.raises(lp.InputError, match="width"):
        lp.victims.from_module(Deep, space={"width": [1, 2]})


def test_diffusion_spreads_the_training_labels_only(data, task):
    links = (matrices(data.graph)[0] > 0)[task.pool][:, task.pool].astype(float)
    links /= np.sqrt(np.outer(links.sum(1), links.sum(1)))
    mask, labels = np.arange(30) % 3 > 0, one_hot(task.labels, 3)
    spread = sum(np.linalg.matrix_power(0.85 * links, n) for n in range(150)) @ (labels * mask[:, None])
    expected = spread[mask] / spread[mask].sum(1, keepdims=True)
    assert (expected != labels[mask]).any()
    np.testing.assert_allclose(diffused_labels(task.view, jnp.asarray(labels), mask)[mask], expected, atol=1e-5)


def test_the_skip_gram_gradient_is_that_of_its_loss():
    random, distance = np.random.default_rng(0), abs(np.arange(20)[:, None] - np.arange(20))
    table, (walks, others) = random.normal(0, 0.3, (50, 8)).astype("f"), random.integers(0, 50, (2, 70, 20))

    def loss(table):
        own, softplus = table[walks], jax.nn.softplus
        return (
            softplus(-own @ own.mT)[:, (distance > 0) & (distance < 10)].mean()
            + softplus(own @ table[others].mT).mean()
        )

    np.testing.assert_allclose(jax.jit(gradient)(table, walks, others), jax.jit(jax.grad(loss))(table), atol=1e-7)


def test_communities_recover_planted_blocks():
    data = lp.synthetic(200, 3, 10, degree=10, homophily=0.97)
    assert adjusted_rand_score(data.labels, communities(data.graph)) > 0.85

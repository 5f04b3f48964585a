"""The certificate, `margin` and `robust`, on problems small enough to enumerate."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import KEY, one_hot

import lp_jax as lp
from lp_jax import registry
from lp_jax.surrogates import certified_accuracy, certify

EVERY = np.array(list(itertools.product(range(3), repeat=8)))


def outcomes(influence):
    """The predictions under every labelling."""
    return np.einsum("nl,elc->enc", np.asarray(influence, float), np.eye(3)[EVERY]).argmax(-1)


@pytest.mark.parametrize("seed", range(3))
def test_the_certificate_equals_brute_force(seed):
    random = np.random.default_rng(seed)
    influence, labels = random.normal(0.3, 1, (40, 8)).astype(np.float32), random.integers(3, size=8)
    flippable = np.arange(8) >= 3 * seed
    predicted, flips = certify(influence, labels, 3, flippable)
    distance = np.where(((labels != EVERY) & ~flippable).any(1), 9, (labels != EVERY).sum(1))
    np.testing.assert_array_equal(predicted, (influence @ one_hot(labels, 3)).argmax(1))
    np.testing.assert_array_equal(
        flips, np.where(outcomes(influence) != np.asarray(predicted), distance[:, None], 9).min(0)
    )


def test_no_attack_goes_below_the_certificate_and_margin_is_near_the_optimum(data):
    tasks, surrogate, misses = lp.draw_tasks(KEY, data, 10, pool_size=8), lp.surrogates.ntk(1.0), []
    attacks = {"margin": lp.attacks.margin(), "linear": lp.attacks.linear(surrogate), "rnd": lp.attacks.random()}
    influence_of = jax.jit(surrogate)
    for split in range(10):
        task = lp.take(tasks, split)
        influence = influence_of(data.graph, task.view)
        accuracies = (outcomes(influence) == np.asarray(task.belief)).sum(1) / 152
        floors = certified_accuracy(*certify(influence, task.labels, 3), task.belief, jnp.arange(4))
        assert floors[0] == pytest.approx(float(task.accuracy(influence @ task.one_hot(task.labels))))
        for budget in 1, 2, 3:
            optimum = accuracies[(np.asarray(task.labels) != EVERY).sum(1) <= budget].min()
            found = [
                task.accuracy(influence @ task.one_hot(a(KEY, data.graph, task, budget).labels))
                for a in attacks.values()
            ]
            assert floors[budget] - 1e-6 <= optimum <= min(found) + 1e-6
            misses.append(100 * (np.array(found) - optimum))
    print("points above the optimum", list(attacks), np.mean(misses, 0), np.max(misses, 0))
    margin, linear, _ = np.mean(misses, 0)
    assert margin < 1.5 and margin < linear


def test_robust_is_linear_and_gives_each_training_label_the_same_influence(data, task):
    victim, mask = registry.as_victim("robust"), jnp.arange(30) % 2 == 0
    graph = victim.prepare(data.graph)
    influence = victim.linearise(KEY, graph, task.view, mask, {})
    scores = victim.predict(graph, task.view, victim.fit(KEY, graph, task.view, task.labels, mask, {}).params, {})
    np.testing.assert_allclose(scores, influence @ one_hot(task.labels, 3), atol=1e-5)
    totals = abs(influence).sum(0)
    assert not totals[~mask].any() and np.ptp(totals[mask]) < 1e-3


def test_a_modules_linearisation_is_ridge_on_its_jacobian():
    from lp_jax.models.training import apply, initialise

    graph, module = lp.synthetic(20, 2, 5, words=None).graph, lp.models.GCN(2, hidden=4)
    view, victim = lp.take(lp.make_views(graph, np.arange(6)[None]), 0), lp.victims.from_module(module)
    parts = jax.jit(jax.jacrev(lambda p: apply(module, p, graph)[:, 0]))(initialise(module, KEY, graph))
    jacobian = np.hstack([part.reshape(20, -1) for part in jax.tree.leaves(parts)])
    kernel = jacobian @ jacobian[:6].T
    expected = kernel @ np.linalg.inv(kernel[:6] + kernel.diagonal().mean() * np.eye(6))
    ours = jax.jit(victim.linearise)(KEY, graph, view, jnp.ones(6, bool), victim.grid[0])
    np.testing.assert_allclose(ours, expected, atol=1e-4)


@pytest.mark.long
def test_adaptive_is_made_for_each_victim_and_the_report_takes_the_worst_case(data):
    settings = {"protocol": lp.Protocol("p", 2, 1, 4), "pool_size": 30}
    rows = lp.evaluate(data, ["rnd", "adaptive"], 6, {"a": "robust", "b": "robust"}, **settings)
    table = rows.query("victim == 'a'").pivot(index="split", columns="attack", values="accuracy")
    assert (table["adaptive"] < table["rnd"] - 5).all()
    report = lp.report(rows.query("not (victim == 'b' and attack == 'adaptive')"))
    assert f"{table['adaptive'].mean():.1f} ± {table['adaptive'].std():.1f} (2) |" in report
    assert f"{table['rnd'].mean():.1f} ± {table['rnd'].std():.1f} (1) †" in report
    with pytest.raises(lp.InputError, match="one victim"):
        lp.evaluate(data, "adaptive", 6, "gcn+mlp")

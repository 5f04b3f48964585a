"""What every attack promises, and that none reads what its attacker does not know."""

import dataclasses
import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import KEY, check_revision, in_float64, long_but

import lp_jax as lp
from lp_jax import registry

SHORT = {"meta": ":steps=10", "adap": ":generations=2"}
EVERY = [name + SHORT.get(name[:4], "") for name in registry.ATTACKS]
# Made for the GCN, these are other names' very code, which a test below shows.
TWINS = {"meta-adaptive:steps=10": "meta-expanded:steps=10", "meta-bin-adaptive:steps=10": "meta-bin:steps=10"}
NAMES = [name for name in EVERY if name not in TWINS]
CASES = long_but(NAMES, "rnd", "ntk-bin")


@functools.cache
def build(name):
    return registry.as_attack(name, "gcn" if name.startswith("meta") else "robust")


@functools.cache
def compiled(name):
    return jax.jit(build(name))


def three_calls(data, tasks):
    """Their arguments as one batch, and one by one. In float64, rounding cannot steer an iterative attack."""
    graph, keys, budgets = in_float64(data.graph), jax.random.split(KEY, 3), jnp.array([0, 5, 30])
    tasks = in_float64(tasks).replace(flippable=tasks.flippable.at[2, ::2].set(False))
    return (keys, graph, tasks, budgets), [(keys[i], graph, lp.take(tasks, i), budgets[i]) for i in range(3)]


@pytest.mark.parametrize("name", NAMES)
@jax.enable_x64()
def test_contract(name, data, tasks, compilations):
    attack, jitted, (_, calls) = build(name), compiled(name), three_calls(data, tasks)
    compilations.clear()
    poisons = [jitted(*calls[0])]
    assert len(compilations) == 1
    poisons += [jitted(*call) for call in calls[1:]]
    assert len(compilations) == 1, "another budget, seed or split compiled again"

    cap = 30 * getattr(attack, "uncapped", False)
    for poison, (_, _, task, budget) in zip(poisons, calls, strict=True):
        labels = lp.check_poison(name, poison, task.labels, task.flippable, cap or budget, task.classes)
        assert poison.flips == (labels != task.labels).sum() and (poison.flips > 0) == (budget > 0)
    outputs = [poison.labels for poison in poisons]
    if ":" in name:  # the default of the setting that is shortened here is guarded too
        outputs.append(registry.settings(name.partition(":")[0]))
    check_revision("attack " + registry.lookup("attack", name).version, outputs)


@pytest.mark.parametrize("name", CASES)
@jax.enable_x64()
def test_eager_and_batched_calls_give_the_same_poisons(name, data, tasks):
    attack, (arguments, calls) = build(name), three_calls(data, tasks)
    poisons = [compiled(name)(*call) for call in calls]
    plain = getattr(attack, "__wrapped__", attack)
    np.testing.assert_array_equal(plain(*calls[1]).labels, poisons[1].labels)  # eagerly
    # The compiled loop that a CPU runs, and the true batch that an accelerator runs.
    for function in {attack, plain}:
        batch = jax.jit(jax.vmap(function, (0, None, 0, 0)))(*arguments)
        np.testing.assert_array_equal(batch.labels, [poison.labels for poison in poisons])


@pytest.mark.parametrize("name", TWINS)
def test_a_meta_attack_made_for_the_gcn_is_the_plain_one(name, data, task):
    def program(attack):
        return str(jax.make_jaxpr(attack)(KEY, data.graph, task, 3))

    assert registry.ATTACKS[name.partition(":")[0]].revision == registry.ATTACKS[TWINS[name].partition(":")[0]].revision
    assert re.sub("0x\\w+", "", program(build(name))) == re.sub("0x\\w+", "", program(build(TWINS[name])))


def scrambled(data, pool):
    """The same dataset with other test labels, in other proportions."""
    labels = np.random.default_rng(0).choice(3, len(data.labels), p=[0.1, 0.3, 0.6]).astype(np.int32)
    labels[pool] = data.labels[pool]
    return dataclasses.replace(data, labels=labels)


def poison_of(data, attack, knowledge):
    return lp.make_poison(data, {"tested": attack}, 8, splits=1, pool_size=30, knowledge=knowledge)


def reads_test_labels(data, attack, knowledge):
    poison = poison_of(data, attack, knowledge)
    return (poison.labels != poison_of(scrambled(data, poison.pools[0]), attack, knowledge).labels).any()


def reads_edges(data, attack, knowledge):
    links = (lp.graph.to_scipy(data.graph.adjacency) != 0).astype(float)
    links.setdiag(0)
    links.eliminate_zeros()
    order = np.random.default_rng(0).permutation(data.graph.nodes)
    graph = lp.graph.make_graph(links[order][:, order], lp.graph.to_scipy(data.graph.features), 3)
    rewired = dataclasses.replace(data, graph=graph)
    return (poison_of(data, attack, knowledge).labels != poison_of(rewired, attack, knowledge).labels).any()


@pytest.mark.parametrize("name", NAMES)
def test_no_attack_reads_what_it_should_not_know(name, data, steady):
    @functools.wraps(build(name))
    @jax.enable_x64()
    def as_in_the_contract(key, graph, task, budget):  # whose program it shares
        return compiled(name)(key, in_float64(graph), in_float64(task), np.int64(budget))

    assert not reads_test_labels(data, as_in_the_contract, "predicted-labels")


@pytest.mark.parametrize("name", CASES)
def test_no_attack_reads_labels_or_edges_when_it_has_no_graph(name, data, steady):
    assert not reads_test_labels(data, build(name), "no-graph")
    assert not reads_edges(data, build(name), "no-graph")


def test_the_checks_find_planted_leaks(data, monkeypatch):
    from lp_jax.sweeps import bench, stages
    from lp_jax.threats import tasks

    monkeypatch.setattr(stages, "make_task", lambda *arguments: tasks.make_task(*arguments[:-1], "true-labels"))
    assert reads_test_labels(data, build("sgc-bin"), "predicted-labels")
    monkeypatch.undo()
    monkeypatch.setattr(bench, "attacker_graph", lambda data, _: data.graph)
    assert reads_edges(data, build("sgc-bin"), "no-graph")


def test_without_a_graph_degree_is_random(data):
    np.testing.assert_array_equal(*(poison_of(data, build(name), "no-graph").labels for name in ("deg", "rnd")))


def test_misuse_is_refused(data, task, tasks):
    attack = build("rnd")
    for budget in 0.1, "10%", 31, -1, True:
        with pytest.raises(lp.InputError, match="budget"):
            attack(KEY, data.graph, task, budget)
    with pytest.raises(lp.InputError, match="vmap"):
        attack(KEY, data.graph, tasks, 3)
    with pytest.raises(lp.InputError, match="attacker_graph"):
        attack(KEY, data.graph, lp.take(lp.draw_tasks(KEY, data, 1, knowledge="no-graph"), 0), 3)

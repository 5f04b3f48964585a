"""The user's code is run as it is now, whatever JAX has compiled of it before. Built-ins are compiled once."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from reference import KEY

import lp_jax as lp
from lp_jax.recompiling import may_change
from lp_jax.victims.tuning import vmap_trials

ONCE = {"configurations": 1, "folds": 1}
SWEEP = {"protocol": lp.Protocol("once", splits=1, **ONCE), "pool_size": 30}


def says(in_fit=lambda: 0, in_predict=lambda: 0):
    """A victim that gives every node one class: the sum of what it reads while it trains and while it predicts."""

    def fit(key, graph, view, labels, train_mask, config):
        return lp.victims.Fit(jnp.int32(in_fit()), jnp.int32(1), jnp.int32(0))

    def predict(graph, view, learned, config):
        return jax.nn.one_hot(jnp.full(graph.nodes, learned + in_predict()), 3)

    return lp.Victim(fit, predict, ({},))


def keep_all(key, graph, view, labels):
    return labels >= 0


def as_module(read, lift=lambda module: module):
    class Constant(nn.Module):
        @nn.compact
        def __call__(self, graph, train):
            return jax.nn.one_hot(jnp.full(graph.nodes, read()), 3) + self.param("shift", nn.initializers.zeros, ())

    return lp.victims.from_module(lift(Constant), stopping=lp.victims.Stopping(1))


def as_function(read):
    helper = jax.jit(lambda: jnp.full(160, read()))
    return lp.victims.from_function(lambda fold, config: helper())


VICTIMS = {
    "fit": says,
    "predict": lambda read: says(in_predict=read),
    "module": as_module,
    "wrapped": lambda read: lp.victims.filtered(says(read), keep_all),
    "wrapped on the host": lambda read: lp.victims.filtered(says(read), keep_all, traceable=False),
    "plain function": as_function,
    "lifted module": lambda read: as_module(read, functools.partial(nn.remat, static_argnums=(2,))),
}


@pytest.fixture
def setting(tmp_path):
    """A number in a file, which no digest sees: functions to read it and to write it."""
    np.save(file := str(tmp_path / "setting.npy"), 0)
    return (lambda: int(np.load(file))), functools.partial(np.save, file)


@pytest.mark.parametrize("kind", VICTIMS)
def test_a_victim_is_tuned_as_it_is_now(kind, setting, data, task):
    read, write = setting
    victim = VICTIMS[kind](read)
    for wanted in 0, 2:
        write(wanted)
        assert (lp.tune(KEY, victim, data.graph, task.view, task.labels, **ONCE).predictions == wanted).all()


@pytest.mark.long
def test_so_is_a_built_in_one_on_a_graph_of_the_users_own_class(setting, data, task):
    read, write = setting

    class Damped(lp.Graph):
        @property
        def readout(self):
            return self.adjacency.map_values(lambda row, column, value: read() * value)

    victim, graph = lp.victims.gcn(4, lp.victims.Stopping(2)), Damped.of(data.graph)
    for scale in 0, 1:
        write(scale)
        predictions = lp.tune(KEY, victim, graph, task.view, task.labels, **ONCE).predictions
        assert (len(np.unique(predictions)) > 1) == scale


def test_so_it_is_under_jit_and_however_its_fits_are_run(setting, data, task):
    read, write = setting
    tune = functools.partial(lp.tune, victim=says(in_predict=read), graph=data.graph, view=task.view, **ONCE)
    for wanted in 0, 2:
        write(wanted)
        assert (jax.jit(lambda key: tune(key, labels=task.labels))(KEY).predictions == wanted).all()
        assert (tune(KEY, labels=task.labels, run=vmap_trials).predictions == wanted).all()


@pytest.mark.parametrize("how", ["threads", "batches", "folder", "plain function"])
def test_a_sweep_scores_a_victim_as_it_is_now(how, setting, data, tmp_path):
    read, write = setting
    victim = (
        as_function(lambda: 2 * read()) if how == "plain function" else lp.victims.filtered(says(read, read), keep_all)
    )
    options = {"batched": how == "batches", "out": tmp_path / "out" if how == "folder" else None, **SWEEP}
    before = lp.evaluate(data, [], victims={"v": victim}, **options)["accuracy"].item()
    write(1)
    after = lp.evaluate(data, [], victims={"v": victim}, **options)["accuracy"].item()
    assert before != after == lp.evaluate(data, [], victims={"v": says(lambda: 2)}, **SWEEP)["accuracy"].item()


@pytest.mark.parametrize("aimed", [False, True])
def test_a_sweep_runs_an_attack_as_it_is_now_though_it_was_compiled_before(aimed, setting, data):
    read, write = setting
    step = jax.jit(lambda: jnp.int32(read()))

    def attack(key, graph, task, budget, by=None):
        return (np.asarray(task.labels) + int(by or step()) * (np.arange(30) < budget)) % 3

    given = lp.attacks.Aimed(lambda victim: functools.partial(attack, by=step())) if aimed else attack
    assert step() == 0
    for wanted in 1, 2:
        write(wanted)
        poison = lp.make_poison(data, given, 5, splits=1, pool_size=30)
        assert ((poison.labels[0] - data.labels[poison.pools[0]])[:5] % 3 == wanted).all()


def test_each_new_recheck_and_each_run_of_a_plan_plays_the_strategy_as_it_is_now(setting, data, task):
    read, write = setting
    strategy, embedding = jax.jit(lambda key, graph, checks: jnp.arange(30) == read()), lp.victims.embed(data.graph)
    first = {"first": lambda key, graph, task, budget: (np.asarray(task.labels) + (np.arange(30) == 0)) % 3}
    sweep = lp.plan(data, first, 1, "ridge", recheck=1, strategy=strategy, **SWEEP)
    for wanted in 0, 2:
        write(wanted)
        recheck = lp.assurance.Recheck(strategy, 1)
        assert recheck(KEY, data.graph, task.pool, task.labels, task.labels, embedding).checked.argmax() == wanted
        assert sweep.run()["found"].max() == (wanted == 0)


def test_an_installed_library_and_an_array_may_change_too_but_no_built_in():
    assert may_change(lp.victims.filtered("ridge", scipy.stats.zscore))
    assert may_change(lp.victims.gcn(loss=functools.partial(jnp.einsum, "c,nc,nc->n", np.ones(3))))
    assert not any(may_change(lp.registry.as_victim(name)) for name in lp.registry.VICTIMS)
    assert may_change(nn.map_variables(lp.models.APPNP, "params", lambda weights: weights))
    assert not may_change(lp.attacks.meta()) and may_change(jax.jit(keep_all))


def test_built_ins_and_plain_functions_are_compiled_once_whatever_runs_between(setting, data, tasks, compilations):
    chain = functools.reduce(lambda rest, _: [rest], range(2000), [])  # too deep for a recursive walk
    own, plain = says(setting[0]), lp.victims.from_function(lambda fold, config: np.full(160, len(chain)))
    for split in range(2):
        task = lp.take(tasks, split)
        setting[1](split)
        lp.tune(KEY, own, data.graph, task.view, task.labels, **ONCE)
        compilations.clear()
        for victim in "ridge", plain:
            assert lp.tune(jax.random.key(split), victim, data.graph, task.view, task.labels, **ONCE).ok
    assert not compilations


def test_a_sweep_compiles_the_users_code_once_for_all_its_splits_and_cells(data, compilations):
    attack, counts = {"mine": jax.jit(lambda key, graph, task, budget: task.labels.at[0].set(budget % 3))}, []
    for budgets, splits in ([1], 1), ([1], 1), ([1, 2, 3], 3):
        compilations.clear()
        lp.evaluate(data, attack, budgets, {"v": says()}, **SWEEP, splits=splits)
        counts.append(len(compilations))
    assert counts[2] < 2 * counts[1]

import dataclasses
import tempfile

import jax
import numpy as np
import pandas as pd
import pytest
from reference import KEY, TINY, check_revision

import lp_jax as lp
from lp_jax import registry
from lp_jax.sweeps import bench

SMALL = {"protocol": TINY, "pool_size": 30}


@pytest.mark.parametrize(
    ("budget", "size", "k"),
    [("29%", 100, 29), ("10%", 289, 28), ("0.5%", 400, 2), ("28", 280, 28), (0, 5, 0), ("100%", 7, 7)],
)
def test_budgets_are_exact(budget, size, k):
    assert lp.flips_allowed(budget, size) == k


@pytest.mark.parametrize("budget", [0.1, "0.1", 1.0, "-1", "ten", "", True, "1e1", "101%", 281])
def test_bad_budgets_are_refused_with_a_remedy(budget):
    with pytest.raises(lp.InputError, match=r"such as 10%.*such as 28|at most 280"):
        lp.flips_allowed(budget, 280)


@pytest.mark.parametrize(
    ("labels", "fault"),
    [([1, 1, 0], "changed 2 labels on a budget of 1"), ([0, 0, 1], "not flippable"), ([3, 0, 0], "class 3"),
     ([-1, 0, 0], "class -1"), ([0, 0], "shape"), ([0.5, 0, 0], "float")],
)  # fmt: skip
def test_a_poison_that_breaks_the_rules_is_refused_by_name(labels, fault):
    with pytest.raises(lp.InputError, match=f"'mine'.*{fault}"):
        lp.check_poison("mine", lp.Poison(np.array(labels)), np.zeros(3, int), np.array([True, True, False]), 1, 3)


def test_pools_are_uniform_and_hold_labelled_nodes_only(data):
    partly = dataclasses.replace(data, labels=np.where(np.arange(160) < 40, -1, data.labels))
    tasks = lp.draw_tasks(KEY, partly, 200)
    assert tasks.pool.shape == (200, 60)
    share = np.bincount(tasks.pool.ravel(), minlength=160) / 200
    assert not share[:40].any() and abs(share[40:] - 0.5).max() < 0.15
    assert (tasks.targets.sum(1) == 60).all() and not tasks.targets[:, :40].any()


def predictions(data, poison, victim):
    poison = dataclasses.replace(poison, graph_hash=data.graph_hash, budget="100%")
    with tempfile.TemporaryDirectory() as folder:
        rows = lp.evaluate(data, victims={"v": victim}, poisons=[poison], protocol=TINY, out=folder)
        return lp.read_outcome(folder, rows.iloc[-1]).predictions


class Leaky(lp.Graph):
    labels: jax.Array


def remember(fold, config):
    """A victim outside JAX whose predictions depend on all that it is given."""
    given = np.concatenate([np.ravel(value) for name, value in vars(fold).items() if name != "graph"])
    return np.random.default_rng(given.astype(int)).integers(3, size=fold.graph.nodes)


def test_a_victim_sees_neither_test_labels_nor_clean_labels(data, monkeypatch):
    poison = lp.make_poison(data, "sgc-bin", 6, splits=1, pool_size=30)
    other = dataclasses.replace(data, labels=np.random.default_rng(0).permutation(data.labels))
    for victim in "gcn", remember:
        np.testing.assert_array_equal(predictions(data, poison, victim), predictions(other, poison, victim))

    # The planted leak: the harness lets the true labels into the victim's graph.
    gcn, start = registry.as_victim("gcn"), bench.Bench.__init__
    peeking = dataclasses.replace(
        gcn, predict=lambda graph, *rest: gcn.predict(graph, *rest) + jax.nn.one_hot(graph.labels, 3)
    )

    def leak(self, data, *rest):
        start(self, dataclasses.replace(data, graph=Leaky.of(data.graph, labels=data.labels)), *rest)

    monkeypatch.setattr(bench.Bench, "__init__", leak)
    assert (predictions(data, poison, peeking) != predictions(other, poison, peeking)).any()


@pytest.mark.long
def test_threads_and_batches_agree(data):
    threads, batches = (
        lp.evaluate(data, "sgc-bin", "20%", "gcn:epochs=30", batched=flag, **SMALL) for flag in (False, True)
    )
    pd.testing.assert_frame_equal(threads, batches, atol=0.8)
    assert threads["flips"].tolist() == [0, 0, 6, 6]
    clean, poisoned = threads["accuracy"][:2].mean(), threads["accuracy"][2:].mean()
    assert clean > 65 and poisoned < clean - 5


def test_a_result_does_not_depend_on_the_rest_of_the_sweep(data):
    many = lp.evaluate(data, ["deg", "rnd"], ["10%", 6], splits=3, **SMALL)
    one = lp.evaluate(data, "rnd", 6, splits=1, **SMALL)
    pd.testing.assert_frame_equal(one, many.query("split == 0 and attack != 'deg' and k != 3").reset_index(drop=True))


@pytest.mark.long
def test_attack_and_tuned_victim_in_one_call_equal_the_harness(data):
    from lp_jax.threats.splits import draw_splits

    attack, victim = registry.lookup("attack", "ntk-bin").value, lp.victims.gcn()

    def experiment(key, graph, task):
        poison = attack(key, graph, task, 6)
        return lp.tune(key, victim, graph, task.view, poison.labels, configurations=2, folds=2)

    tasks = lp.draw_tasks(KEY, data, 2, pool_size=30)
    keys = jax.numpy.stack([split.victim_key for split in draw_splits(KEY, data, 2, lp.Threat(pool_size=30)).splits])
    tuned = jax.jit(jax.vmap(experiment, (0, None, 0)))(keys, data.graph, tasks)
    expected = lp.evaluate(data, "ntk-bin", 6, **SMALL)["accuracy"][2:]
    np.testing.assert_allclose(lp.accuracy(data, tasks.pool, tuned), expected, atol=0.8)
    test = np.setdiff1d(np.arange(160), tasks.pool[0])
    by_hand = 100 * (tuned.predictions[0][:, test] == data.labels[test]).mean()
    assert lp.accuracy(data, tasks.pool, tuned)[0] == pytest.approx(by_hand)


def test_a_victim_that_is_not_finite_is_not_averaged_in(data):
    gcn = registry.as_victim("gcn")
    broken = dataclasses.replace(gcn, predict=lambda *arguments: gcn.predict(*arguments) * np.nan)
    with pytest.raises(lp.SweepError, match="'broken' gave scores that are not finite") as caught:
        lp.evaluate(data, [], victims={"broken": broken, "gcn": "gcn"}, **SMALL)
    assert caught.value.results["victim"].tolist() == ["gcn", "gcn"]


def test_the_splits_and_the_tuning_are_those_of_the_harnesss_revision():
    data, seen = lp.synthetic(900, 3, 20), []

    def record(fold, config):
        seen.append([fold.train, fold.validation, fold.seed, config["n"]])
        return (np.arange(900) + config["n"]) % 3

    victim = {"v": lp.victims.from_function(record, default={"n": 0}, space={"n": range(5)})}
    for pitfalls in (), ("clean-validation",), ("large-validation", "equal-classes"):
        rows = lp.evaluate(data, [], victims=victim, protocol=TINY, splits=1, pitfalls=pitfalls, targets="random=9")
        seen.append(rows[["accuracy", "success", "validation"]].round(2).to_numpy())
    check_revision(f"harness {rows['revision'][0]}", seen)

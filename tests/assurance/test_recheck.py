"""The harness answers the checks, counts them, and reveals nothing else."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from reference import CHEAP, KEY, check_revision, in_float64

import lp_jax as lp
from lp_jax import registry
from lp_jax.assurance import Advice, Checks, Recheck, regions
from lp_jax.assurance.strategies import regional_doubt

REGIONS = registry.as_strategy("regions")


def first_places(key, graph, checks):
    return -np.arange(len(checks.labels))


def everything_seen(data, poison):
    """All that a strategy and then a victim are handed, and the rows."""
    seen = []

    def strategy(key, graph, checks):
        seen.append(jax.tree.leaves((jax.random.key_data(key), graph, checks)))
        return first_places(key, graph, checks)

    def victim(fold, config):
        seen.append([fold.train, fold.train_labels, fold.validation, fold.validation_labels])
        return np.zeros(160, int)

    poison = dataclasses.replace(poison, graph_hash=data.graph_hash)
    sweep = lp.plan(data, poisons=[poison], victims={"v": victim}, protocol="quick", recheck=4, strategy=strategy)
    rows = dataclasses.replace(sweep, cells=sweep.cells[1:]).run()  # without `clean`
    return [np.asarray(leaf).tolist() for call in seen for leaf in call], rows.iloc[0]


def test_the_defender_learns_only_the_labels_that_it_asks_for(data):
    poison = lp.make_poison(data, "clean", 30, splits=1, pool_size=30)
    pool = poison.pools[0]
    poison.labels[0, ::2] = (poison.labels[0, ::2] + 1) % 3
    seen, row = everything_seen(data, poison)
    assert (row["recheck"], row["flips"], row["found"], row["wrong"]) == (4, 15, 2, 13)
    unasked = np.where(np.isin(np.arange(160), pool[:4]), data.labels, (data.labels + 2) % 3)
    assert everything_seen(dataclasses.replace(data, labels=unasked), poison)[0] == seen
    asked = np.where(np.arange(160) == pool[3], (data.labels + 1) % 3, data.labels)
    assert everything_seen(dataclasses.replace(data, labels=asked), poison)[0] != seen


@pytest.mark.parametrize("name", registry.STRATEGIES)
@jax.enable_x64()
def test_a_strategy_spends_its_checks_and_leaves_clean_labels_alone(name, data, task):
    graph, strategy = in_float64(data.graph), registry.as_strategy(name)
    embedding, poisoned = lp.victims.embed(graph), jnp.where(task.labels == 0, 1, task.labels)
    play = jax.jit(jax.vmap(lambda labels: Recheck(strategy, 5)(KEY, graph, task.pool, labels, task.labels, embedding)))
    left = play(jnp.stack([task.labels, poisoned]))
    assert left.ok.all() and (left.checked.sum(1) == 5).all() and (left.labels[0] == task.labels).all()
    assert (left.labels[1] == task.labels)[left.checked[1]].all()
    assert (name == "regions") == (left.labels[1] != poisoned)[~left.checked[1]].any()
    on_host = Recheck(jax.jit(strategy), 5, False)(KEY, graph, task.pool, poisoned, task.labels, embedding)
    jax.tree.map(np.testing.assert_array_equal, on_host, lp.take(left, 1))
    check_revision("strategy " + registry.lookup("strategy", name).version, [left.labels, left.checked])


def test_the_doubt_is_a_gaussian_process(data, task):
    embedding, labels = lp.victims.embed(data.graph).of(task.pool), np.asarray(task.labels)
    asked, prior = np.array([4, 9, 20]), np.linspace(0, 0.3, 30)
    answers = (labels[asked] + [1, 0, 2]) % 3
    checks = Checks(task.pool, task.labels, embedding, jnp.array([*asked, -1]), jnp.array([*answers, -1]))
    doubt = jax.jit(regional_doubt)(checks, prior, 0.2, 2.0)
    covariance = np.exp(2 * (np.array(embedding.coarse @ embedding.coarse.T, float) - 1)) * (labels[:, None] == labels)

    def posterior(places):
        gain = covariance[:, places] @ np.linalg.inv(covariance[places][:, places] + 0.2 * np.eye(len(places)))
        return gain, np.trace(covariance - gain @ covariance[places])

    gain, variance = posterior(asked)
    np.testing.assert_allclose(doubt.chance, prior + gain @ ([1, 0, 1] - prior[asked]), atol=1e-4)
    np.testing.assert_allclose(doubt.information, [variance - posterior([*asked, j])[1] for j in range(30)], atol=1e-3)


def test_regions_moves_a_flipped_group_back():
    data = lp.synthetic(600, 3, 60, homophily=0.95, signal=0.7)
    pool, truth = np.arange(120), data.labels[:120]
    poisoned, embedding = np.where(truth == 0, 1, truth), lp.victims.embed(data.graph)
    play = jax.vmap(lambda key: Recheck(REGIONS, 12)(key, data.graph, pool, poisoned, truth, embedding).labels)
    assert (poisoned != truth).sum() > 30 and (play(jax.random.split(KEY, 8)) != truth).sum(1).mean() < 3


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (lambda *_: np.zeros(5), "30 priorities"),
        (lambda *_: None, "arrays of numbers|30 priorities"),
        (lambda *_: np.full(30, np.nan), "not finite"),
        (lambda *_: Advice(np.zeros(30), np.full(30, 3)), "not a class"),
    ],
)
def test_a_strategy_that_cannot_work_fails_its_cells(strategy, message, data):
    with pytest.raises(lp.SweepError, match=message):
        lp.evaluate(data, [], recheck=2, strategy=strategy, **CHEAP)


def test_a_strategy_that_remembers_answers_or_draws_its_own_numbers_is_refused(data):
    known = {}

    def remembering(key, graph, checks):
        known.update(zip(checks.asked.tolist(), checks.answers.tolist(), strict=True))
        return ~np.isin(np.arange(30), list(known))

    for strategy in remembering, lambda *_: np.random.default_rng().random(30):
        with pytest.raises(lp.InputError, match="remember nothing"):
            lp.make_poison(data, "adaptive", 3, splits=1, pool_size=30, recheck=2, strategy=strategy)


def test_bad_settings_are_refused_at_once(data):
    for settings, message in [
        ({"recheck": 31}, "1 to 30"),
        ({"recheck": "1%"}, "1 to 30"),
        ({"recheck": 0.1}, "neither a share nor a count"),
        ({"strategy": "random"}, "needs some checks"),
        ({"recheck": 2, "strategy": "best"}, "regions, random, suspicion"),
        ({"recheck": 2, "strategy": lambda checks: 0}, "key, graph, checks"),
    ]:
        with pytest.raises(lp.InputError, match=message):
            lp.plan(data, pool_size=30, **settings)
    with pytest.raises(lp.InputError, match="limit"):
        Recheck(regions(), 1001)


def test_rows_with_other_checks_are_kept_apart_and_can_be_paired(data, tmp_path):
    def last_places(key, graph, checks):
        return np.arange(len(checks.labels))

    last_places.__name__ = "first_places"
    for settings in (
        {},
        {"strategy": first_places},
        {"strategy": last_places},
        {"recheck": "100%", "strategy": "random"},
    ):
        lp.evaluate(data, "rnd", 9, out=tmp_path, **CHEAP, **({"recheck": 3} if settings else {}) | settings)
    rows = lp.read_results(tmp_path).query("k > 0")
    assert len(rows) == 8 and len(list(tmp_path.glob("poisons/*"))) == 2
    assert (rows["wrong"] == 9 - rows["found"]).all() and rows.groupby("recheck")["found"].max()[[0, 30]].tolist() == [
        0,
        9,
    ]
    report = lp.report(rows)
    assert report.count("test accuracy") == 4 and "labels re-checked: 3, by first_places [" in report
    assert lp.paired(rows.query("recheck == 30"), rows.query("recheck == 0"), "wrong").mean == -9


@pytest.mark.long
@pytest.mark.parametrize("traceable", [True, False])
def test_adaptive_knows_the_strategy_and_leaves_alone_what_it_checks(data, steady, traceable):
    settings = {"victim": "ridge", "splits": 1, "pool_size": 30}
    name = "adaptive:generations=3,steps=5,folds=1"
    blind = lp.make_poison(data, name, 5, **settings)
    watched = blind.labels[0] != data.labels[blind.pools[0]]
    strategy, attack = {
        True: (lambda key, graph, checks: jnp.asarray(watched), name),
        False: (
            lambda key, graph, checks: np.asarray(watched) + 0 * np.asarray(checks.labels),
            name.replace("=3", "=1"),
        ),
    }[traceable]
    aware = lp.make_poison(data, attack, 5, recheck=5, strategy=strategy, **settings)
    flipped = aware.labels[0] != data.labels[aware.pools[0]]
    assert flipped.sum() >= 4 and (flipped & watched).sum() <= 1


def test_the_commands_take_a_strategy_from_a_file(cli, tmp_path):
    (file := tmp_path / "mine.py").write_text("def hubs(key, graph, checks):\n    return graph.degrees[checks.pool]\n")
    common = "--dataset", "synthetic", "--splits", 1, "--recheck", "5%", "--strategy", f"{file}:hubs"
    assert cli("attack", *common, "--attack", "deg", "--budget", 12, "--out", tmp_path / "p.json")[0] == 0
    status, out, _ = cli("run", *common, "--poison", tmp_path / "p.json", "--victim", "ridge", "--out", tmp_path)
    row = pd.read_csv(tmp_path / "results.csv").iloc[-1]
    assert (
        status == 0 and "labels re-checked: 8" in out and (row["attack"], row["found"], row["wrong"]) == ("deg", 8, 4)
    )

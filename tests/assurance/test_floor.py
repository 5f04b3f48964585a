"""The collective certificate is sound, and is of what the harness scores."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from reference import one_hot
from scipy.optimize import Bounds, LinearConstraint, milp

import lp_jax as lp
from lp_jax.assurance import certified_floor, floor

EVERY = np.array(list(itertools.product(range(3), repeat=7)))
floors = jax.jit(jax.vmap(lambda q, y, t, k, f: certified_floor(q, y, t, k, 3, f), (None, None, None, 0, None)))


def problem(seed, nodes=150, pool=7):
    """Q of four kinds: a vote, a sharp one, one with both signs, and one full of ties."""
    random = np.random.default_rng(seed)
    near = -((random.normal(size=(nodes, 1, 2)) - (places := random.normal(size=(pool, 2)))) ** 2).sum(-1)
    kinds = (
        np.exp(near / 2),
        np.exp(3 * near),
        np.exp(near / 2) + random.normal(0, 0.15, near.shape),
        np.floor(4 + near),
    )
    influence = np.maximum(kinds[seed % 4], -1).astype(np.float32)
    labels = np.digitize(places[:, 0], [-0.3, 0.8]).astype(np.int32)
    truth = np.where(
        random.random(nodes) < 0.9, (influence @ one_hot(labels, 3)).argmax(1), random.integers(-1, 3, nodes)
    )
    return influence, labels, truth.astype(np.int32), random.random(pool) < 0.85


def right(influence, labellings, truth):
    """Which nodes lead strictly, in float64."""
    scores = np.einsum("nl,elc->enc", influence.astype(float), np.eye(3)[labellings])
    own = one_hot(truth, 3) > 0
    return (truth >= 0) & ((scores * own).sum(-1) > np.where(own, -np.inf, scores).max(-1))


def test_the_floor_is_under_brute_force_and_above_the_floor_node_by_node(monkeypatch):
    monkeypatch.setattr(floor, "ENTRIES", 1)  # several blocks, the last one short
    gaps, gains = [], []
    for seed in range(24):
        influence, labels, truth, flippable = problem(seed)
        distance = np.where(((labels != EVERY) & ~flippable).any(1), 9, (labels != EVERY).sum(1))
        kept, budgets = right(influence, EVERY, truth), np.arange(5)
        optimum = np.array([kept[distance <= k].sum(1).min() for k in budgets])
        ours = np.round(floors(influence, labels, truth, budgets, flippable) * (truth >= 0).sum())
        alone = np.array([kept[distance <= k].all(0).sum() for k in budgets])
        assert (ours <= optimum).all() and (ours >= alone - 2).all() and ours[0] >= optimum[0] - 1, seed
        gaps.append(optimum[1] - ours[1])
        gains.append(ours[1] - alone[1])
    assert np.mean(gaps) < 20 < np.mean(gains)  # of 150 nodes


@pytest.mark.parametrize("seed", range(4))
def test_any_multipliers_and_concessions_bound_every_poison(seed):
    influence, labels, truth, _ = problem(seed, 60)
    random, scores, kept = np.random.default_rng(seed), influence @ one_hot(labels, 3), right(influence, EVERY, truth)
    (nodes,) = np.nonzero(right(influence, labels[None], truth)[0])
    threats, given = one_hot(truth[nodes], 3) == 0, jnp.asarray(one_hot(labels, 3), jnp.float32)
    leads = np.where(threats, scores[nodes, truth[nodes], None] - scores[nodes], 1)
    shares = jax.jit(floor._shares)
    for place, node in enumerate(nodes):  # one node at a time, so that no other's slack can hide a fault
        conceded = (random.random((len(nodes), 7)) * (random.random(7) < 0.3)).astype(np.float32)
        block = floor._Block(nodes, truth[nodes], leads, threats & (nodes == node)[:, None])
        total, lost = jax.device_get(shares(influence[nodes], block, given, conceded, jnp.ones(len(nodes))))
        assert (lost + total[np.arange(7), EVERY].sum(1) >= ~kept[:, node] - 1e-4).all(), place


def test_the_floor_is_under_an_integer_program():
    for seed in 0, 1, 2:
        (influence, labels, truth, _), k = problem(seed, 14, 12), 2
        pairs = [(node, rival) for node in np.flatnonzero(truth >= 0) for rival in range(3) if rival != truth[node]]
        # The variables are H, then for each pair whether that rival catches up; each node counts once.
        big = abs(influence).sum(1).max()
        leads = [np.outer(influence[node], np.eye(3)[truth[node]] - np.eye(3)[rival]).ravel() for node, rival in pairs]
        rows = np.hstack([leads, big * np.eye(len(pairs))])
        once = np.hstack([np.zeros((len(pairs) // 2, 36)), np.kron(np.eye(len(pairs) // 2), np.ones(2))])
        pad = [(0, 0), (0, len(pairs))]
        rules = [
            LinearConstraint(rows, ub=big),
            LinearConstraint(once, ub=1),
            LinearConstraint(np.pad(np.kron(np.eye(12), np.ones(3)), pad), 1, 1),
            LinearConstraint(np.pad(one_hot(labels, 3).reshape(1, -1), pad), 12 - k),
        ]
        solved = milp(-np.r_[np.zeros(36), np.ones(len(pairs))], constraints=rules, integrality=1, bounds=Bounds(0, 1))
        optimum = right(influence, solved.x[:36].reshape(1, 12, 3).argmax(-1), truth).sum()
        assert solved.success and optimum == len(pairs) // 2 + round(solved.fun)
        ours = round(float(certified_floor(influence, labels, truth, k, 3)) * (truth >= 0).sum())
        assert optimum - 4 <= ours <= optimum


def test_nearest_labels_are_certified_exactly_and_rounding_is_against_us():
    labels, every = np.array([0, 0, 0, 1, 1, 2, 2], np.int32), np.ones(7, bool)
    follows = np.arange(7).repeat([50, 40, 30, 10, 10, 5, 5])
    found = floors(np.eye(7, dtype=np.float32)[follows], labels, labels[follows], np.arange(5), every)
    np.testing.assert_allclose(150 * found, [150, 100, 60, 30, 20], atol=1e-3)
    scaled = np.eye(7, dtype=np.float32)[follows] * np.float32([1e-25, 1, 1e36]).repeat(50)[:, None]
    np.testing.assert_array_equal(floors(scaled, labels, labels[follows], np.arange(5), every), found)
    # Summed in order in float32, the first class leads by 2⁻²³. In truth it trails.
    row = np.array([1, 0.51 * 2**-23, 0.51 * 2**-23, 1, 1.4 * 2**-23, 0, 0], np.float32)
    assert row[:3].cumsum()[-1] > row[3:5].sum() and row[:3].sum(dtype=float) < row[3:5].sum(dtype=float)
    tied = floors(np.tile(row, (150, 1)), labels, np.zeros(150, np.int32), np.arange(5), every)
    assert not tied.any()
    broken = np.where(np.arange(150)[:, None] == 9, np.nan, np.eye(7, dtype=np.float32)[follows])
    assert np.isnan(floors(broken, labels, labels[follows], np.arange(5), every)).all()


@pytest.mark.long
def test_no_attack_goes_under_the_floor_of_what_run_scores(data):
    settings = {"splits": 2, "pool_size": 30, "seed": 3}
    attacks = ["ntk-bin", "adaptive:generations=4,steps=8"]
    rows = lp.evaluate(data, attacks, [2, 6], "vote", protocol=lp.Protocol("p", 2, 1, 2), **settings)
    found = lp.certify(data, "vote", [0, 2, "20%"], **settings).set_index(["k", "split"]).sort_index()
    worst = rows.groupby(["k", "split"])["accuracy"].min()
    np.testing.assert_allclose(found["accuracy"][0], worst[0])
    np.testing.assert_allclose(found["certified"][0], worst[0])
    assert (found["certified"] <= worst + 1e-9).all() and (found["certified"] > worst - 20).all()


@pytest.mark.parametrize(
    ("victim", "reason"),
    [
        ("gcn", "not linear"),
        ("robust:whole_pool=false", "trains on folds"),
        ("vote+robust", "One victim"),
        (lp.victims.filtered("vote", lambda *_: jnp.ones(30, bool)), "filters"),
        (dataclasses.replace(lp.victims.ridge(), grid=({"a": 1}, {"a": 2})), "chooses its configuration"),
        (dataclasses.replace(lp.victims.ridge(), linearise=lambda *_: jnp.eye(160, 30)), "does not give its predic"),
    ],
)
def test_a_victim_that_cannot_be_certified_is_refused(victim, reason, data):
    with pytest.raises(lp.InputError, match=reason):
        lp.certify(data, victim, splits=1, pool_size=30)


def test_a_victim_is_certified_as_its_code_is_now(data):
    influence, shift = jnp.asarray(np.random.default_rng(0).random((160, 30), np.float32)), 0

    def fit(key, graph, view, labels, train_mask, config):
        return lp.victims.Fit(jax.nn.one_hot((labels + shift) % 3, 3), jnp.int32(1), jnp.int32(0))

    victim = lp.victims.Victim(
        fit, lambda graph, view, hot, config: influence @ hot, grid=({},), linearise=lambda *_: influence, linear=True,
        whole_pool=True,
    )  # fmt: skip
    lp.certify(data, victim, 2, splits=1, pool_size=30, steps=1)
    shift = 1
    with pytest.raises(lp.InputError, match="does not give its predictions"):
        lp.certify(data, victim, 2, splits=1, pool_size=30, steps=1)


def test_bad_settings_are_refused(data):
    with pytest.raises(lp.InputError, match="re-checking"):
        lp.certify(data, threat=lp.Threat(recheck=3))
    for budget, rows, message in (0.1, 4, "whole number"), ("10%", 4, "whole number"), (1, 5, "a truth for each row"):
        with pytest.raises(lp.InputError, match=message):
            certified_floor(np.ones((4, 2)), np.zeros(2, int), np.zeros(rows, int), budget, 2)


@pytest.mark.long
def test_the_command_writes_the_floors(cli, tmp_path):
    common = "certify", "--dataset", "synthetic", "--splits", 1, "--out", tmp_path / "c.csv"
    status, out, _ = cli(*common, "--victim", "robust", "--budget", "1", "--budget", "5%")
    table = pd.read_csv(tmp_path / "c.csv")
    assert status == 0 and table["k"].tolist() == [1, 8] and f"{table['certified'][1]:.1f}" in out
    assert 0 < table["certified"][1] < table["certified"][0] < table["accuracy"][0]
    status, out, err = cli(*common, "--victim", "gcn")
    assert (status, out) == (2, "") and "cannot be certified" in err and len(pd.read_csv(tmp_path / "c.csv")) == 2

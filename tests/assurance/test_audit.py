import dataclasses

import numpy as np
import pandas as pd
import pytest

import lp_jax as lp
from lp_jax.assurance.audit import PENALTY, _left_out


def test_leave_one_out_equals_refitting():
    random = np.random.default_rng(0)
    features, labels, weights = (random.normal(size=(12, 4)), np.eye(3)[random.integers(3, size=12)], random.random(12))
    for node, scores in enumerate(_left_out(features, labels, weights)[0]):
        weighted = features.T * np.where(np.arange(12) == node, 0, weights)
        np.testing.assert_allclose(
            scores, features[node] @ np.linalg.solve(weighted @ features + PENALTY * np.eye(4), weighted @ labels)
        )


def test_planted_errors_come_first_with_their_true_class():
    data = lp.synthetic(300, 3, 60, homophily=0.95, signal=0.7)
    labels = data.labels.copy()
    labels[:5], labels[-1] = (labels[:5] + 1) % 3, -1
    steps = []
    table = lp.audit(dataclasses.replace(data, labels=labels), progress=lambda *step: steps.append(step))
    assert steps == [(0, 299), (256, 299), (299, 299)]
    assert len(table) == 299 and table["suspicion"].is_monotonic_decreasing
    assert dict(zip(table["node"][:5], table["suggested"][:5], strict=True)) == dict(enumerate(data.labels[:5]))


def test_harm_equals_trying_every_flip():
    data = lp.synthetic()
    poison = lp.make_poison(data, "clean", 0, splits=1, pool_size=60)
    pool, labels = poison.pools[0], poison.labels[0]
    features = np.c_[lp.victims.ridge().prepare(data.graph).embedding, np.ones(1000)]
    influence = features @ np.linalg.solve(features[pool].T @ features[pool] + PENALTY * np.eye(25), features[pool].T)
    before = (influence @ np.eye(4)[labels]).argmax(1)
    turned = [
        max(((influence @ np.eye(4)[np.where(pool == node, to, labels)]).argmax(1) != before).sum() for to in range(4))
        for node in pool
    ]
    assert lp.audit(data, poison).set_index("node")["harm"][pool].tolist() == turned


def test_the_command_scores_a_poison_and_reads_only_its_labels(cli, tmp_path):
    data, file = lp.synthetic(), tmp_path / "p.json"
    poison = lp.make_poison(data, "rnd", 16, splits=2)
    lp.write_poison(file, data, poison)
    status, out, _ = cli("audit", "synthetic", "--poison", file, "--out", tmp_path / "a.csv")
    table = pd.read_csv(tmp_path / "a.csv")
    found = (table["label"] != data.labels[table["node"]])[:16].mean()
    assert status == 0 and sorted(table["node"]) == poison.pools[0].tolist() and f"precision {found:.0%}" in out
    other = dataclasses.replace(data, labels=np.roll(data.labels, 1))
    blind = lp.audit(other, dataclasses.replace(poison, graph_hash=other.graph_hash))
    np.testing.assert_allclose(blind["suspicion"], table["suspicion"])
    assert cli("audit", "synthetic", "--poison", file, "--out", file)[0] == 2


@pytest.mark.parametrize("attack", ["rnd", "sgc-bin"])
def test_precision_on_cora_ml(real, attack):
    data = real("cora_ml")
    poison = lp.make_poison(data, attack, "10%")
    assert np.mean([lp.detection(lp.audit(data, poison, i))["precision"].iloc[0] for i in range(10)]) >= 0.7

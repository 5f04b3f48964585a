import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest

import lp_jax as lp
from lp_jax.assurance.suspicion import PENALTY, left_out


def test_leave_one_out_equals_refitting():
    random = np.random.default_rng(0)
    features, labels, weights = (random.normal(size=(12, 4)), np.eye(3)[random.integers(3, size=12)], random.random(12))
    for node, scores in enumerate(left_out(features, labels, weights)[0]):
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
    rounding = 0 if jax.default_backend() == "cpu" else 5e-5  # a GPU's sums have no fixed order
    np.testing.assert_allclose(blind["suspicion"], table["suspicion"], atol=rounding)
    assert cli("audit", "synthetic", "--poison", file, "--out", file)[0] == 2


def moved_together():
    """Most of a class has the label of another, so that little contradicts it."""
    data = lp.synthetic(300, 3, 60, homophily=0.95, signal=0.7)
    moved = (data.labels == 0) & (np.arange(300) % 10 > 0)
    return dataclasses.replace(data, labels=np.where(moved, 1, data.labels)), data.labels


def test_answers_lead_to_errors_that_suspicion_misses():
    (data, truth), answers = moved_together(), {}
    for _ in range(6):
        answers |= {node: truth[node] for node in lp.audit(data, checked=answers)["node"][:4]}
    table, wrong = lp.audit(data, checked=answers), data.labels != truth
    assert wrong[list(answers)].sum() > wrong[lp.audit(data)["node"][:24]].sum() + 8
    assert table["checked"].tolist() == [False] * 276 + [True] * 24 and table["priority"][:276].is_monotonic_decreasing
    changes = table[table["correction"] != ""]
    assert len(changes) > wrong.sum() / 2 and (changes["correction"] == truth[changes["node"]]).mean() > 0.9
    assert set(changes.query("checked")["node"]) == {node for node in answers if wrong[node]}


@pytest.mark.parametrize(
    "text",
    [
        "node,label\n3,1\n5,2\n",
        "node,label\n3,1,was wrong\n7\n5,2\n",
        "\ufeffLabel;Note;NODE\r\n1.0;ok;3\r\n 2 ;;5\r\n;later;7\r\n2;again;5\r\n\r\n",
    ],
)
def test_the_command_reads_answers_as_people_save_them(text, cli, tmp_path):
    (tmp_path / "answers.csv").write_bytes(text.encode())
    status, out, _ = cli("audit", "synthetic", "--checked", tmp_path / "answers.csv")
    expected = lp.audit("synthetic", checked=pd.DataFrame({"Node": [3, 5, 7, 9], "label": [1.0, 2, None, " "]}))
    assert status == 0 and "Checked so far: 2, of which wrong: 1" in out
    assert [int(line.split()[0]) for line in out.splitlines()[5:15]] == expected["node"][:10].tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [("node,label\n1000,1", "not among the 1000"), ("node,label\n3,cat", "Its classes are: 0, 1"),
     ("node,label\n3,1\n3,2", "two different labels"), ("id,class\n3,1", "no header names"),
     ("node,label,label\n3,1,2", "one column"), ("node,label\n3,1\nnode,label,note\n4,1,x\n", "header is repeated"),
     ("3,1\nnode,label\n4,1\n", "above its header"), ("node,label,correction\n3,1,2", "under `label`"),
     pytest.param("node,label,suspicion\n" + "".join(f"{n},0,0\n" for n in range(1000)), "whole audit", id="whole")],
)  # fmt: skip
def test_answers_that_cannot_be_used_are_refused(text, message, cli, tmp_path):
    (file := tmp_path / "answers.csv").write_text(text)
    status, _, err = cli("audit", "synthetic", "--checked", file)
    assert status == 2 and message in err
    assert cli("audit", "synthetic", "--checked", file, "--out", file)[0] == 2 and file.read_text() == text


@pytest.mark.parametrize("attack", ["rnd", "sgc-bin"])
def test_precision_on_cora_ml(real, attack):
    data = real("cora_ml")
    poison = lp.make_poison(data, attack, "10%")
    assert np.mean([lp.detection(lp.audit(data, poison, i))["precision"].iloc[0] for i in range(10)]) >= 0.7

"""The source's own division of its nodes: as a pool, and as it is."""

import collections
import os
import pickle
import types

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from reference import KEY

import lp_jax as lp

RANDOM = np.random.default_rng(0)
EDGES, X, Y = np.c_[0:59, 1:60], RANDOM.normal(size=(60, 3)), np.arange(60) % 3
ROLES = np.array(["train"] * 12 + ["val"] * 9 + [""] * 19 + ["test"] * 20)
TRAIN, VALIDATION, TEST = (role == ROLES for role in ("train", "val", "test"))


def npz(folder, **masks):
    np.savez(folder / "g.npz", edges=EDGES, x=X, y=Y, **masks)
    return folder / "g.npz"


def csv(folder):
    pd.DataFrame({"id": range(60), "label": Y, "split": ROLES, "a": X[:, 0]}).to_csv(folder / "nodes.csv", index=False)
    pd.DataFrame(EDGES, columns=["source", "target"]).to_csv(folder / "edges.csv", index=False)
    return folder


def ogb(folder):
    tables = {"raw/edge": EDGES, "raw/node-label": Y, "raw/num-node-list": [60], "raw/num-edge-list": [59]}
    tables |= {
        f"split/time/{n}": np.flatnonzero(m) for n, m in [("train", TRAIN), ("valid", VALIDATION), ("test", TEST)]
    }
    for name, values in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(values).to_csv(folder / f"{name}.csv.gz", header=False, index=False)
    return folder


SOURCES = {
    "valid_mask": lambda f, **o: lp.load(npz(f, train_mask=TRAIN, valid_mask=VALIDATION, test_mask=TEST), **o),
    "lists": lambda f, **o: lp.load(npz(f, idx_train=np.r_[:12], idx_val=np.r_[12:21], idx_test=np.r_[40:60]), **o),
    "csv": lambda f, **o: lp.load(csv(f), **o),
    "ogb": lambda f, **o: lp.load(ogb(f), **o),
    "pyg": lambda _, **o: lp.from_pyg(
        types.SimpleNamespace(x=X, y=Y, edge_index=EDGES.T, train_mask=TRAIN, valid_mask=VALIDATION, test_mask=TEST),
        **o,
    ),
}


@pytest.mark.parametrize("source", SOURCES)
def test_an_own_pool_has_the_sources_validation_and_test_nodes(source, tmp_path):
    task = lp.take(lp.draw_tasks(KEY, SOURCES[source](tmp_path, own_pool=True), 1), 0)
    assert task.pool.tolist() == list(range(21))
    np.testing.assert_array_equal(task.targets, TEST)


@pytest.mark.parametrize("source", SOURCES)
def test_the_source_split_is_taken_as_it_is(source, tmp_path):
    folds = []

    def right_on_the_test_nodes_alone(fold, config):
        folds.append((fold.train.tolist(), fold.validation.tolist()))
        return np.where(TEST, Y, (Y + 1) % 3)

    data = SOURCES[source](tmp_path)
    rows = lp.evaluate(data, [], victims={"v": right_on_the_test_nodes_alone}, split="source", protocol="quick")
    assert folds == [(list(range(12)), list(range(12, 21)))] * 6 and (rows["accuracy"] == 100).all()
    np.testing.assert_array_equal(lp.draw_tasks(KEY, data, 1, split="source").training[0], TRAIN[:21])


@pytest.mark.parametrize("nodes_first", [False, True])
def test_split_i_takes_division_i_whatever_their_sizes(tmp_path, nodes_first):
    masks = {"train_mask": [TRAIN, np.roll(TRAIN, 25) & (Y > 0)], "val_mask": [VALIDATION] * 2}
    data = lp.load(npz(tmp_path, test_mask=TEST, **{k: np.array(v).T if nodes_first else v for k, v in masks.items()}))
    seen = []
    victim = {"v": lambda fold, config: seen.append(fold.train.tolist()) or Y}
    rows = lp.evaluate(data, "rnd", "20%", victim, split="source", protocol=lp.Protocol("p", 2, 1, 1))
    assert {tuple(nodes) for nodes in seen} == {tuple(np.flatnonzero(mask)) for mask in masks["train_mask"]}
    assert rows["flips"].tolist() == [0, 0, 3, 3] and len(lp.summarise(rows)) == 2
    with pytest.raises(lp.InputError, match="holds 2 divisions.*--splits 2"):
        lp.plan(data, split="source")


def test_planetoid_trains_on_the_first_nodes_and_validates_on_the_next_500(tmp_path):
    hot, features = np.eye(3)[np.arange(700) % 3], sp.csr_matrix(RANDOM.normal(size=(700, 2)))
    graph = collections.defaultdict(list, {node: [(node + 1) % 700] for node in range(700)})
    parts = {
        "allx": features[:600],
        "tx": features[600:],
        "ally": hot[:600],
        "ty": hot[600:],
        "y": hot[:30],
        "graph": graph,
    }
    for part, content in parts.items():
        (tmp_path / f"ind.g.{part}").write_bytes(pickle.dumps(content, protocol=2))
    np.savetxt(tmp_path / "ind.g.test.index", np.r_[600:700], "%d")
    (own,) = lp.load(tmp_path).divisions
    assert [n.tolist() for n in (own.train, own.validation, own.test)] == [
        [*range(30)],
        [*range(30, 530)],
        [*range(600, 700)],
    ]


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        ({}, "no training mask"),
        ({"train_mask": TRAIN, "test_mask": TEST}, "needs training and validation nodes"),
        ({"train_mask": TRAIN, "holdout_mask": VALIDATION}, "role of holdout_mask"),
        ({"train_mask": TRAIN, "val_mask": VALIDATION, "test_mask": TRAIN}, "node 0 is in two"),
        ({"train_mask": TRAIN[1:], "val_mask": VALIDATION}, "each of 60 nodes"),
    ],
)
def test_a_division_that_cannot_be_used_is_refused_only_when_it_is_asked_for(tmp_path, masks, message):
    data = lp.load(npz(tmp_path, **masks))
    with pytest.raises(lp.InputError, match=message):
        lp.plan(data, split="source")


def test_a_poison_file_keeps_the_source_split(cli, tmp_path):
    common, file = ["--dataset", csv(tmp_path), "--splits", 1], tmp_path / "p.json"
    attack = ["--attack", "sgc", "--budget", 3, "--split", "source"]
    assert cli("attack", *common, *attack, "--out", file)[0] == 0
    for more in attack, ["--poison", file]:
        assert cli("run", *common, *more, "--victim", "ridge", "--out", tmp_path / "out")[0] == 0
    rows = lp.read_results(tmp_path / "out")
    assert len(rows) == 3 and rows["outcome"][1] == rows["outcome"][2] and rows["pools"].nunique() == 1


def test_a_pool_size_may_be_a_share(data):
    assert lp.draw_tasks(KEY, data, 1, pool_size="20%").pool.shape == (1, 32)
    with pytest.raises(lp.InputError, match="pool size '0.2'"):
        lp.draw_tasks(KEY, data, 1, pool_size=0.2)


def test_the_gcn_on_pubmeds_public_split_matches_the_published_figure(real):

    data = real(os.path.join(os.environ["LP_JAX_DATA"], "ind.pubmed"))
    rows = lp.evaluate(data, [], split="source", protocol=lp.Protocol("p", 10, 1, 1))
    assert 78.7 - 1.5 < rows["accuracy"].mean() < 79.0 + 1.5
    assert [len(nodes) for nodes in vars(real("pubmed").divisions[0]).values()] == [60, 500, 1000]


def test_poisons_aimed_at_other_nodes_share_no_clean_row(tmp_path):
    data, aimed = lp.load(csv(tmp_path)), {"split": "source", "targets": "random=5", "splits": 2}
    rows = lp.evaluate(data, victims="ridge", poisons=[lp.make_poison(data, "rnd", 0, seed=s, **aimed) for s in (0, 2)])
    assert len(rows) == 8 and (rows.groupby(["targets", "split"])["success"].nunique() == 1).all()
    first, second = (own for _, own in rows.query("attack == 'rnd'").groupby("targets"))
    assert first["targets"].iloc[0] == "random=5" and lp.paired(first, second).mean == 0
    with pytest.raises(lp.InputError, match="differ in targets"):
        lp.paired(first, second, "success")

"""Columns on very different scales, ids among the features, labels that are no classes, and being told of it all."""

import functools
import types

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import lp_jax as lp
from lp_jax.graph import to_scipy

CLEAN = lp.synthetic(600, 3, 16, words=None, signal=0.5)
EDGES, X = np.argwhere(np.triu(to_scipy(CLEAN.graph.adjacency).toarray(), 1)), np.array(CLEAN.graph.features, float)
RANDOM = np.random.default_rng(0)
YEARS = RANDOM.integers(1990, 2021, 600)
AWKWARD = {
    "one wild cell": np.where(np.arange(X.size).reshape(X.shape) == 83, 999999, X),
    "a code for missing values": np.where(RANDOM.random(X.shape) < 0.03, -9999, X),
    "a long tail": np.c_[X[:, :15], np.exp(4 * X[:, 15])],
    "a column that is mostly such a code": np.c_[X[:, :12], np.where(RANDOM.random((600, 4)) < 0.6, -999, X[:, 12:])],
    "tiny probabilities": np.c_[X[:, :15], 1 / (1 + np.exp(12 - 6 * X[:, 15]))],
    "a wild cell among tiny ones": np.where(np.arange(X.size).reshape(X.shape) == 83, 1, X * 1e-6),
    "rows of such a code": np.where((np.arange(600) % 10 == 0)[:, None], -999, X),
    "a large column that is mostly zero": np.c_[X, (RANDOM.random((600, 3)) < 0.45) * 27],
    "years": np.c_[X[:, :15], YEARS],
    "timestamps": np.c_[X[:, :15], 1.7e9 + 1e5 * X[:, 15]],
    "any units": X * 10 ** RANDOM.uniform(-5, 5, 16),
}


@functools.cache
def accuracy(data):
    return lp.evaluate(data, [], protocol=lp.Protocol("p", 3, 1, 2))["accuracy"].mean()


@pytest.mark.parametrize("name", AWKWARD)
def test_columns_on_other_scales_train_as_well_as_clean_ones(name, optimised):
    assert accuracy(lp.from_arrays(EDGES, AWKWARD[name], CLEAN.labels)) > accuracy(CLEAN) - 3 > 85


def test_ordinary_features_are_left_as_they_are():
    counts = sp.random_array((600, 200), density=0.03, rng=0, data_sampler=lambda size: RANDOM.geometric(0.5, size))
    softmax = np.exp(4 * X) / np.exp(4 * X).sum(1, keepdims=True)
    for features in X, RANDOM.random((600, 5)), counts.toarray(), counts.toarray() * RANDOM.uniform(0.01, 0.05, 200):
        data = lp.from_arrays(EDGES, features, CLEAN.labels)
        np.testing.assert_array_equal(to_scipy(data.graph.features).toarray(), features.astype(np.float32))
        assert not data.tidied
    assert "columns_with_a_long_tail_clipped" not in lp.from_arrays(EDGES, softmax, CLEAN.labels).tidied


def test_words_keep_their_zeros_beside_a_year():
    words = RANDOM.random((600, 50)) < 0.1
    data = lp.from_arrays(EDGES, np.c_[words, YEARS], CLEAN.labels)
    features = to_scipy(data.graph.features).toarray()
    np.testing.assert_array_equal(features[:, :50], words)
    assert np.corrcoef(features[:, 50], YEARS)[0, 1] > 0.9999 and abs(features[:, 50]).max() < 2
    kept = lp.from_arrays(EDGES, np.c_[words, YEARS], CLEAN.labels, raw_features=True)
    np.testing.assert_array_equal(to_scipy(kept.graph.features).toarray()[:, 50], YEARS)


def folder(path, weights=1, **columns):
    table = pd.DataFrame({"id": range(600), "label": CLEAN.labels, "a": X[:, 0], "b": X[:, 1], **columns})
    table.to_csv(path / "nodes.csv", index=False)
    pd.DataFrame(EDGES, columns=["source", "target"]).assign(weight=weights).to_csv(path / "edges.csv", index=False)
    return path


@pytest.mark.parametrize(
    ("name", "values"), [("row", RANDOM.permutation(600) + 1000), ("pmid", RANDOM.choice(10**8, 600, replace=False))]
)
def test_an_id_column_is_refused_by_name_and_can_be_dropped(cli, tmp_path, name, values):
    status, _, err = cli("inspect", folder(tmp_path, **{name: values}))
    assert status == 2 and f"'{name}'" in err and f"--drop {name}" in err
    folder(tmp_path, **{name: values}, Title="some text")
    status, out, _ = cli("inspect", tmp_path, "--drop", name, "--drop", "Title")
    assert status == 0 and lp.from_arrays(EDGES, X[:, :2], CLEAN.labels).graph_hash in out and "title" in out
    assert "The features are: a, b" in cli("inspect", tmp_path, "--drop", "c", "--drop", "title")[2]
    with pytest.raises(lp.InputError, match="'16'.*looks like an id"):
        lp.from_arrays(EDGES, np.c_[X, 10 * RANDOM.permutation(600)], CLEAN.labels)
    frame = pd.DataFrame({"a": X[:, 0], name: values})
    assert lp.from_arrays(EDGES, frame, CLEAN.labels, drop=name).graph.features.shape == (600, 1)


def test_a_column_named_index_is_a_feature_or_is_reported(tmp_path):
    assert lp.load(folder(tmp_path, index=YEARS % 3)).graph.features.shape == (600, 3)
    data = lp.load(folder(tmp_path, index=range(600)))
    assert data.graph.features.shape == (600, 2) and data.tidied == {"row_numbers_dropped": ["nodes.csv: index"]}


@pytest.mark.parametrize(
    "labels",
    [
        X[:, 0],
        X[:, 0] + 9,
        RANDOM.integers(18, 90, 600),
        abs(X[:, 0]).round(1),
        abs(X[:, 0]).astype(str),
        np.arange(600) * 7,
    ],
)
def test_continuous_labels_are_refused(labels):
    with pytest.raises(lp.InputError, match="look continuous"):
        lp.from_arrays(EDGES, X, labels)


def test_what_was_tidied_reaches_python_users_and_the_results(cli, tmp_path):
    with pytest.warns(UserWarning, match=f"weights set to 1: {len(EDGES)}.*centred: year"):
        data = lp.load(folder(tmp_path, weights=0.5, year=YEARS))
    lp.evaluate(data, [], victims="ridge", splits=1, out=tmp_path / "out")
    assert "weights set to 1" in lp.read_results(tmp_path / "out")["tidied"][0]
    assert "centred: year" in cli("report", tmp_path / "out")[1]
    assert "was tidied: weights set to 1" in cli("audit", tmp_path, "--out", tmp_path / "audit.csv")[2]
    pyg = types.SimpleNamespace(x=X, y=CLEAN.labels, edge_index=EDGES.T, edge_attr=np.ones((len(EDGES), 1)))
    with pytest.warns(UserWarning, match="not used: edge_attr"):
        lp.from_pyg(pyg)

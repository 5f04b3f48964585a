"""Awkward arrays and awkward CSV files."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import lp_jax as lp
from lp_jax.graph import to_scipy

EDGES, FEATURES, LABELS = (
    [[0, 1], [1, 2], [2, 3]],
    np.array([[1, 0], [0, 1], [1, 1], [0, 0], [1, 0]]),
    [0, 1, 0, 1, -1],
)


def make(edges=EDGES, features=FEATURES, labels=LABELS, **options):
    return lp.from_arrays(edges, features, labels, **options)


@pytest.mark.parametrize(
    ("changes", "tidied"),
    [
        ({"edges": np.array(EDGES).T[::-1]}, {}),
        ({"edges": EDGES + [[1, 0]]}, {"one_way_edges_made_undirected": 2}),
        ({"edges": EDGES * 2 + [[4, 4]]}, {"repeated_edges_merged": 3, "self_loops_dropped": 1}),
        (
            {"edges": EDGES + [[0, 4]], "weights": [1, 0.1, 7, 0]},
            {"weights_set_to_1": 2, "zero_weight_edges_dropped": 1},
        ),
        ({"labels": ["a", " b", "a", "b", ""]}, {}),
        ({"labels": np.array([b"a", b"b", b"a", b"b", b"-1"])}, {}),
        ({"labels": ["a", "b", "a", "b", np.nan]}, {}),
        ({"labels": [0.5, 1.5, 0.5, 1.5, np.nan]}, {}),
        ({"labels": [False, True, False, True, None]}, {}),
        ({"labels": [[3], [70], [3], [70], [-1]]}, {}),
        ({"labels": np.ma.masked_equal([0, 1, 0, 1, 9], 9)}, {}),
        ({"labels": np.eye(3)[[0, 1, 0, 1, 2], :2]}, {}),
        ({"labels": sp.csr_array(np.eye(3)[[0, 1, 0, 1, 2], :2])}, {}),
        ({"features": FEATURES > 0}, {}),
        ({"features": sp.lil_matrix(FEATURES.astype(np.uint8))}, {}),
        ({"features": -3 * FEATURES, "binarise": True}, {"feature_values_binarised": 5}),
    ],
)
def test_other_forms_of_the_same_graph(changes, tidied):
    data = make(**changes)
    assert (data.graph_hash, data.tidied) == (make().graph_hash, tidied)
    assert data.labels.tolist() == LABELS and data.describe()["isolated"] == 1 and data.describe()["homophily"] == 0


@pytest.mark.parametrize("power", [-900, -40, 40, 900])
def test_extreme_scales_keep_their_ratios(power):
    features = sp.csr_array(np.ldexp(FEATURES * [1, -2.0], power))
    data = make(features=features)
    np.testing.assert_array_equal(to_scipy(data.graph.features).toarray(), FEATURES * [2, -4])
    assert data.tidied == {"features_multiplied_by_2_to_the": 1 - power} and features[0, 0] == 2.0**power


def test_absent_features_are_the_identity():
    np.testing.assert_array_equal(to_scipy(make(features=None).graph.features).toarray(), np.eye(5))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": np.where(FEATURES, 1, np.nan)}, "feature 1 of node 0 is nan"),
        ({"features": sp.csr_array(np.where(FEATURES, np.inf, 0))}, "feature 0 of node 0 is inf"),
        ({"features": FEATURES[1:]}, r"shape \(4, 2\) does not go with 5 labels"),
        ({"features": FEATURES.astype(str)}, "not real numbers"),
        ({"weights": [1, -2, 1]}, "from node 1 to node 2, has the weight -2"),
        ({"weights": [1]}, "1 weights for 3 edges"),
        ({"edges": EDGES + [[1, 5]]}, "unknown node 5"),
        ({"edges": EDGES + [[1, -1]]}, "unknown node -1"),
        ({"edges": EDGES + [[1, 2.5]]}, "unknown node 2.5"),
        ({"edges": [[0, 1], [2, 3]]}, "rows or the columns"),
        ({"edges": sp.eye_array(4)}, "does not go with 5 labels"),
        ({"ids": list("abcda")}, "node 'a' is listed twice"),
        ({"labels": np.ones((5, 2))}, "node 0 has several labels"),
        ({"labels": [[0, 1], [1], [0], [1], [0]]}, "not one class"),
        ({"labels": ["a", "b", "a;b", "a", "b"]}, "several labels"),
        ({"labels": [1, -1, 1, -1, 1]}, "single class.*±1"),
        ({"labels": [0, 1, 0, 1, -100]}, "-100"),
        ({"labels": ["a", "b", "a", "b", "NA"]}, "may be a class or mean"),
        ({"labels": ["a", "b", "A", "b", "a"]}, "'a' and 'A'"),
        ({"labels": ["a", "b", "a.", "b", "a"]}, "look like one class"),
        ({"labels": ["1", "2", "1.0", "2", "1"]}, "'1' and '1.0'"),
        ({"pool": [0, 3]}, "boolean mask"),
    ],
)
def test_bad_arrays_are_refused(changes, message):
    with pytest.raises(lp.InputError, match=message):
        make(**changes)


NODES = "id,label,f1,f2\n007,Nonet,1.5,0\n7,=1+1,-0.25,2\nNA,Nonet,0,1\n#é,,3,4\n"
LINKS = "source,target\n007,7\n#é,NA\n"


def load(folder, nodes=NODES, edges=LINKS, encoding="utf-8"):
    folder = folder / "a=b [1]*"
    folder.mkdir(exist_ok=True)
    for name, text in ("nodes.csv", nodes), ("edges.csv", edges):
        (folder / name).write_bytes(text.encode(encoding))
    return lp.load(folder)


SPELLINGS = {
    "clean": lambda text: text,
    "byte-order mark, CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons, decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "a padded title": lambda text: "Title" + "," * text.split("\n")[0].count(",") + "\n" + text,
    "tabs": lambda text: text.replace(",", "\t"),
    "title, empty rows": lambda text: "My papers\n\n" + text.replace("\n", "\n\n"),
    "capitals, spaces": lambda text: (
        text.replace("id,label", "ID,Label").replace("source", "SOURCE").replace(",", " , ")
    ),
    "quoted": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    "spare separators": lambda text: text.replace("\n", ",,\n") + "," * (text.split("\n")[0].count(",") + 2) + "\n",
    "an index": lambda text: "".join(f"{i * 7 % 5 if i else ''},{line}\n" for i, line in enumerate(text.splitlines())),
    "no last line end": str.rstrip,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_csv_as_people_save_it(tmp_path, spelling):
    data = load(tmp_path, *map(SPELLINGS[spelling], (NODES, LINKS)))
    assert (data.ids.tolist(), data.class_names, data.labels.tolist()) == (
        ["007", "7", "NA", "#é"],
        ("=1+1", "Nonet"),
        [1, 0, 1, -1],
    )
    assert to_scipy(data.graph.features).toarray().tolist() == [[1.5, 0], [-0.25, 2], [0, 1], [3, 4]]
    assert np.argwhere(np.triu(to_scipy(data.graph.adjacency).toarray(), 1)).tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes": NODES.replace("-0.25", "")}, r"nodes.csv, line 3 \(7\): f1 is ''"),
        ({"nodes": NODES.replace("-0.25", "inf")}, "f1 is 'inf'"),
        ({"nodes": NODES.replace("1.5", '"1,500"').replace("-0.25", "1")}, "decimals or thousands"),
        ({"nodes": NODES.replace("1.5", '"1,5"')}, "decimals or thousands"),
        ({"nodes": NODES.replace("1.5", "1,5")}, "nodes.csv"),
        ({"nodes": NODES + "7,None,0,0\n"}, "line 6: the id '7' is repeated"),
        ({"nodes": NODES + ",None,0,0\n"}, "id is empty"),
        ({"nodes": NODES + "Total,,4.25,7\n"}, "totals"),
        ({"nodes": NODES.replace("f2", "Label")}, "'label' is there twice"),
        ({"nodes": NODES.replace("label", "kind")}, "no column is named label.*kind.*--label"),
        ({"nodes": NODES + "ID,label,0,0\n"}, "header is repeated"),
        ({"edges": LINKS.replace("source,target\n", "")}, "no header names 'source' and 'target'"),
        ({"nodes": ""}, "nodes.csv"),
        ({"edges": LINKS + "7,p900\n"}, "edges.csv, line 4: the node 'p900'"),
        ({"edges": "source,target,weight\n007,7,-1\n"}, "edges.csv.*'007'.*'7'.*weight -1"),
        ({"encoding": "latin-1"}, "UTF-8"),
    ],
)
def test_bad_csv_is_refused(tmp_path, changes, message):
    with pytest.raises(lp.InputError, match=message):
        load(tmp_path, **changes)


@pytest.mark.long
@settings(max_examples=12)
@given(
    st.sampled_from(
        [np.empty((0, 2), int), np.argwhere(np.ones((12, 12))), np.c_[np.zeros(11), 1:12], np.c_[0:6, 6:12]]
    ),
    st.sampled_from([np.zeros((12, 2)), np.ones((12, 2)), None, np.arange(24).reshape(12, 2) % 5 * -1e30]),
    st.lists(st.sampled_from([0, 0, 1, 1, 5, -1]), min_size=8, max_size=8),
    st.sampled_from(["true-labels", "predicted-labels", "no-graph"]),
    st.integers(0, 4),
)
def test_degenerate_graphs_give_numbers_and_keep_the_budget(edges, features, labels, knowledge, budget):
    data = lp.from_arrays(edges, features, [0, 1, 5, 0, *labels[:7], 1])
    rows = lp.evaluate(
        data, ["deg-bin", "ntk-bin"], budget, protocol=lp.Protocol("p", 1, 1, 1), pool_size=4, knowledge=knowledge
    )
    assert rows["accuracy"].between(0, 100).all() and (rows["flips"] <= budget).all()

import functools
import hashlib
import http.server
import socket
import threading

import numpy as np
import pytest

import lp_jax as lp
from lp_jax.datasets import named

SIZES = {
    "cora_ml": (2810, 7981, 2879, 7),
    "citeseer": (2110, 3668, 3703, 6),
    "pubmed": (19717, 44324, 500, 3),
    "cora": (2485, 5069, 1433, 7),
    "polblogs": (1222, 16714, 1222, 2),
    "amazon_photo": (7487, 119043, 745, 8),
    "coauthor_cs": (18333, 81894, 6805, 15),
    "coauthor_phy": (34493, 247962, 8415, 5),
    "actor": (7600, 26659, 932, 5),
    "chameleon_filtered": (890, 8854, 2325, 5),
    "minesweeper": (10000, 39402, 7, 2),
}


@pytest.mark.parametrize("name", named.SOURCES)
def test_published_sizes(name, real):
    data = real(name)
    facts = data.describe()
    assert tuple(facts[key] for key in ("nodes", "edges", "features", "classes")) == SIZES[name]
    assert set(lp.graph.to_scipy(data.graph.features).data) == {1}
    if name == "pubmed":  # 0.80 in the literature; it falls if the test rows are out of order
        assert facts["homophily"] == pytest.approx(0.802, abs=0.001)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """`cora` as a small file on a local server."""
    file = tmp_path / "site" / "cora.npz"
    file.parent.mkdir()
    features = np.array([[0.5, 0], [0, 2], [1, 1], [0, 1]])
    np.savez(file, edges=[[1, 2], [2, 3]], node_features=features, node_labels=[0, 1, 0, 1])
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=file.parent)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    source = named.Source(
        f"http://127.0.0.1:{server.server_port}/", {file.name: hashlib.sha256(file.read_bytes()).hexdigest()}, ""
    )
    monkeypatch.setitem(named.SOURCES, "cora", source)
    monkeypatch.setenv("LP_JAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("LP_JAX_DATA", raising=False)
    yield file
    server.shutdown()
    server.server_close()


def test_a_download_is_prepared_and_cached(served):
    data = lp.load("cora")
    assert data.ids.tolist() == [1, 2, 3]
    assert lp.graph.to_scipy(data.graph.features).toarray().tolist() == [[0, 1], [1, 1], [0, 1]]
    served.unlink()
    assert lp.load("cora").graph_hash == data.graph_hash


def test_a_wrong_download_is_not_kept(served, tmp_path):
    served.write_text("<html>")
    with pytest.raises(lp.InputError, match="SHA-256 is wrong"):
        lp.load("cora")
    assert not list((tmp_path / "cache").iterdir())


def test_the_data_folder_comes_first_and_is_checked(served, tmp_path, monkeypatch):
    monkeypatch.setenv("LP_JAX_DATA", str(served.parent))
    assert lp.load("cora").graph.nodes == 3 and not (tmp_path / "cache").exists()
    served.write_text("changed")
    with pytest.raises(lp.InputError, match="not the published file"):
        lp.load("cora")


def test_offline_the_message_gives_the_address_and_the_place(served, tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}/"
        monkeypatch.setitem(named.SOURCES, "cora", named.Source(address, named.SOURCES["cora"].files, ""))
        with pytest.raises(lp.InputError) as caught:
            lp.load("cora")
    assert all(part in str(caught.value) for part in (address + "cora.npz", str(tmp_path / "cache"), "LP_JAX_DATA"))

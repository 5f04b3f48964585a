"""With the same weights, the models give PyTorch Geometric's outputs."""

import jax
import numpy as np
import pytest
from reference import KEY

import lp_jax as lp
from lp_jax.models.training import apply, initialise

pyg = pytest.importorskip("torch_geometric.nn", reason="needs the optional group: pip install '.[torch]'")
torch = pytest.importorskip("torch")


def load(layer, **weights):
    own = layer.state_dict()
    layer.load_state_dict(
        {
            name.replace("__", "."): torch.tensor(np.array(w)).reshape(own[name.replace("__", ".")].shape)
            for name, w in weights.items()
        }
    )
    return layer


def gcn(p, x, edges):
    hidden = load(pyg.GCNConv(60, 64), lin__weight=p["first"]["kernel"].T, bias=p["first"]["bias"])(x, edges)
    return load(pyg.GCNConv(64, 3), lin__weight=p["second"]["kernel"].T, bias=p["bias"])(hidden.relu(), edges)


def appnp(p, x, edges):
    first, second = (
        load(torch.nn.Linear(*q["kernel"].shape), weight=q["kernel"].T, bias=q["bias"])
        for q in (p["mlp"]["first"], p["mlp"]["second"])
    )
    return pyg.APPNP(10, 0.3)(second(first(x).relu()), edges)


def gat(p, x, edges):
    first, second = (
        load(layer, lin__weight=q["linear"]["kernel"].T, att_src=q["sender"], att_dst=q["receiver"], bias=q["bias"])
        for layer, q in ((pyg.GATConv(60, 64, heads=8), p["first"]), (pyg.GATConv(512, 3), p["second"]))
    )
    return second(torch.nn.functional.elu(first(x, edges)), edges)


@pytest.mark.parametrize(("module", "theirs"), [(lp.models.GCN, gcn), (lp.models.APPNP, appnp), (lp.models.GAT, gat)])
def test_same_outputs(data, module, theirs):
    random = np.random.default_rng(0)
    params = jax.tree.map(lambda p: p + random.normal(0, 0.1, p.shape), initialise(module(3), KEY, data.graph))
    edges = np.array(lp.graph.to_scipy(data.graph.adjacency).nonzero(), np.int64)
    x = torch.tensor(lp.graph.to_scipy(data.graph.features).toarray())
    expected = theirs(params, x, torch.tensor(edges[:, edges[0] != edges[1]])).detach()
    np.testing.assert_allclose(apply(module(3), params, data.graph), expected, atol=1e-4, rtol=0)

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


def jknet(p, x, edges):
    first, second = (
        load(pyg.GCNConv(*q["kernel"].shape), lin__weight=q["kernel"].T, bias=q["bias"])
        for q in (p["first"], p["second"])
    )
    weights = {"att__weight": p["attend"], "att__bias": np.ones(1)}
    for end, q in ("_l0", p["ahead"]), ("_l0_reverse", p["back"]):
        parts = {"weight_ih": q["input"], "weight_hh": q["recurrent"], "bias_ih": q["bias"], "bias_hh": 0 * q["bias"]}
        weights |= {f"lstm__{name}{end}": value for name, value in parts.items()}
    hidden = first(x, edges).relu()
    mixed = load(pyg.JumpingKnowledge("lstm", 16, 2), **weights)([hidden, second(hidden, edges).relu()])
    last = load(torch.nn.Linear(16, 3), weight=p["last"]["kernel"].T, bias=p["last"]["bias"])
    return last(pyg.APPNP(1, 0.0)(mixed, edges))


@pytest.mark.parametrize(
    ("module", "theirs"),
    [(lp.models.GCN, gcn), (lp.models.APPNP, appnp), (lp.models.GAT, gat), (lp.models.JKNet, jknet)],
)
def test_same_outputs_and_gradients(data, module, theirs):
    random = np.random.default_rng(0)
    params = jax.jit(lambda: initialise(module(3), KEY, data.graph))()
    params = jax.tree.map(lambda p: (np.asarray(p) + random.normal(0, 0.1, p.shape)).astype("float32"), params)
    edges = np.array(lp.graph.to_scipy(data.graph.adjacency).nonzero(), np.int64)
    features = lp.graph.to_scipy(data.graph.features).toarray()
    x = torch.tensor(features, requires_grad=True)
    expected = theirs(params, x, torch.tensor(edges[:, edges[0] != edges[1]]))
    expected.sin().sum().backward()

    def total(features):
        return jax.numpy.sin(apply(module(3), params, data.graph.replace(features=features))).sum()

    ours = jax.jit(lambda: apply(module(3), params, data.graph))()
    np.testing.assert_allclose(ours, expected.detach(), atol=1e-4, rtol=0)
    np.testing.assert_allclose(jax.jit(jax.grad(total))(features), x.grad, atol=1e-3, rtol=1e-3)

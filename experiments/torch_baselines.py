"""The PyTorch Geometric side of the benchmarks. It shares no model or training code with lp-jax."""

import functools
import time
import warnings

import jax
import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch_geometric.nn import APPNP as Propagation
from torch_geometric.nn import GATConv, GCNConv, JumpingKnowledge

import lp_jax as lp

warnings.filterwarnings("ignore", message="Sparse")
torch.set_flush_denormal(True)  # as XLA does; decayed weights would otherwise slow PyTorch down
torch.manual_seed(0)


def _csr(matrix: sp.csr_array) -> torch.Tensor:
    return torch.sparse_csr_tensor(matrix.indptr, matrix.indices, matrix.data, matrix.shape)


def inputs(graph: lp.Graph, tuned: bool = False, sparse: bool = False) -> tuple[torch.Tensor, torch.Tensor]:
    """Dense features and an edge list, as in the paper's code; or, tuned, a cached CSR Â and perhaps CSR features."""
    adjacency, features = lp.graph.to_scipy(graph.adjacency), lp.graph.to_scipy(graph.features)
    if tuned:
        return _csr(features) if sparse else torch.tensor(features.toarray()), _csr(adjacency)
    edges = np.array(adjacency.nonzero())
    return torch.tensor(features.toarray()), torch.tensor(edges[:, edges[0] != edges[1]], dtype=torch.long)


class GCN(torch.nn.Module):
    def __init__(self, features: int, classes: int, dropout: float, normalize: bool = True) -> None:
        super().__init__()
        self.first = GCNConv(features, 64, normalize=normalize)
        self.second = GCNConv(64, classes, normalize=normalize)
        self.dropout = dropout

    def forward(self, x: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
        return self.second(F.dropout(self.first(x, edges).relu(), self.dropout, self.training), edges)


class APPNP(torch.nn.Module):
    def __init__(self, features: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.first, self.second = torch.nn.Linear(features, 64), torch.nn.Linear(64, classes)
        self.spread, self.drop = Propagation(10, 0.3), torch.nn.Dropout(dropout)

    def forward(self, x: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
        return self.spread(self.second(self.drop(self.first(self.drop(x)).relu())), edges)


class GAT(torch.nn.Module):
    def __init__(self, features: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.first = GATConv(features, 64, heads=8, dropout=dropout)
        self.second, self.drop = GATConv(512, classes, dropout=dropout), torch.nn.Dropout(dropout)

    def forward(self, x: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
        return self.second(self.drop(F.elu(self.first(self.drop(x), edges))), edges)


class JKNet(torch.nn.Module):
    def __init__(self, features: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.first, self.second, self.drop = GCNConv(features, 16), GCNConv(16, 16), torch.nn.Dropout(dropout)
        self.jump, self.spread, self.last = (
            JumpingKnowledge("lstm", 16, 2),
            Propagation(1, 0),
            torch.nn.Linear(16, classes),
        )

    def forward(self, x: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
        first = self.drop(self.first(x, edges).relu())
        second = self.drop(self.second(first, edges).relu())
        return self.last(self.spread(self.jump([first, second]), edges))


def meta_step(
    model: torch.nn.Module,
    tensors: tuple[torch.Tensor, torch.Tensor],
    pool: np.ndarray,
    labels: np.ndarray,
    belief: np.ndarray,
) -> torch.Tensor:
    """The gradient in the pool's soft labels of the soft test accuracy, through 15 steps of Adam."""
    soft, params = torch.tensor(labels, requires_grad=True), dict(model.eval().named_parameters())
    mean, square = dict.fromkeys(params, 0.0), dict.fromkeys(params, 0.0)
    for step in range(1, 16):
        loss = F.cross_entropy(torch.func.functional_call(model, params, tensors)[pool], soft)
        gradients = torch.autograd.grad(loss, list(params.values()), create_graph=True)
        for name, gradient in zip(params, gradients, strict=True):
            gradient = gradient + 5e-4 * params[name]
            mean[name], square[name] = (0.9 * mean[name] + 0.1 * gradient, 0.999 * square[name] + 0.001 * gradient**2)
            size = (square[name] / (1 - 0.999**step) + 1e-8).sqrt() + 1e-8
            params[name] = params[name] - 0.01 * mean[name] / (1 - 0.9**step) / size
    chances = torch.func.functional_call(model, params, tensors).softmax(1)
    return torch.autograd.grad((chances * torch.tensor(belief)).sum() / belief.sum(), soft)[0]


def fit(
    model: torch.nn.Module,
    tensors: tuple[torch.Tensor, torch.Tensor],
    labels: np.ndarray,
    train: np.ndarray,
    validation: np.ndarray,
    config: dict[str, float],
    epochs: int = 1000,
) -> tuple[np.ndarray, int, float]:
    """A training and an evaluation pass each epoch. Returns the best predictions, epochs and seconds."""
    start, y = time.perf_counter(), torch.tensor(labels, dtype=torch.long)
    optimiser = torch.optim.Adam(model.parameters(), config["learning_rate"], weight_decay=config["decay"])
    history: list[int] = []
    for epoch in range(1, epochs + 1):
        model.train()
        optimiser.zero_grad()
        F.cross_entropy(model(*tensors)[train], y[train]).backward()
        optimiser.step()
        model.eval()
        with torch.no_grad():
            predictions = model(*tensors).argmax(1)
        correct = int((predictions[validation] == y[validation]).sum())
        if correct > max(history, default=-1):
            best = predictions.cpu().numpy()
        if epoch > 100 and correct < np.mean(history[-100:]):
            break
        history.append(correct)
    return best, epoch, time.perf_counter() - start


def epoch_seconds(data: lp.Dataset, name: str = "gcn", tuned: bool = False, compiled: bool = False) -> float:
    """The best of three short fits, after one that warms up and compiles; if tuned, with either format of features."""
    return min(_epoch_seconds(data, name, tuned, sparse, compiled) for sparse in {False, tuned})


def _epoch_seconds(data: lp.Dataset, name: str, tuned: bool, sparse: bool, compiled: bool) -> float:
    tensors, pool = inputs(data.graph, tuned, sparse), np.array(lp.draw_tasks(jax.random.key(0), data, 1).pool[0])
    build = {"gcn": functools.partial(GCN, normalize=not tuned), "appnp": APPNP, "gat": GAT, "jknet": JKNet}[name]
    model = build(tensors[0].shape[1], data.graph.classes, 0.5)
    if compiled:
        torch.compiler.reset()
        model.compile()
    arguments = model, tensors, data.labels, pool[::2], pool[1::2], lp.victims.DEFAULT
    taken = fit(*arguments, 2)[2]
    runs = [fit(*arguments, 20 if compiled or taken < 0.3 else 4) for _ in range(3)]
    return min(taken / count for _, count, taken in runs)

"""The PyTorch Geometric side of `speed.py`. It shares no model or training code with lp-jax."""

import time
import warnings

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch_geometric.nn import GCNConv

import lp_jax as lp

warnings.filterwarnings("ignore", message="Sparse")


def _csr(matrix: sp.csr_array) -> torch.Tensor:
    return torch.sparse_csr_tensor(matrix.indptr, matrix.indices, matrix.data, matrix.shape)


def inputs(graph: lp.Graph, tuned: bool = False) -> tuple[torch.Tensor, torch.Tensor]:
    """Dense features and an edge list, as in the paper's code; or, tuned, CSR features and a cached CSR Â."""
    adjacency, features = lp.graph.to_scipy(graph.adjacency), lp.graph.to_scipy(graph.features)
    if tuned:
        sparse = isinstance(graph.features, lp.graph.Sparse)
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


def fit(
    model: torch.nn.Module,
    tensors: tuple[torch.Tensor, torch.Tensor],
    labels: np.ndarray,
    train: np.ndarray,
    validation: np.ndarray,
    config: dict[str, float],
    epochs: int = 1000,
) -> tuple[np.ndarray, int, float]:
    """A training and an evaluation pass each epoch. Returns the best predictions, the epochs and the seconds."""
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
            best = predictions.numpy()
        if epoch > 100 and correct < np.mean(history[-100:]):
            break
        history.append(correct)
    return best, epoch, time.perf_counter() - start

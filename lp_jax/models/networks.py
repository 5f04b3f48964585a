"""The MLP, and the networks that propagate by Â alone."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from lp_jax.graph import Graph
from lp_jax.models.layers import Linear, drop_if
from lp_jax.surrogates.propagation import diffuse


class MLP(nn.Module):
    """Dropout, dense, relu, dropout, dense. It reads no edge."""

    classes: int
    hidden: int = 64
    dropout: ArrayLike = 0.5

    @nn.compact
    def __call__(self, graph: Graph, train: bool = False) -> Float[Array, "nodes classes"]:
        hidden = nn.relu(Linear(self.hidden, name="first")(drop_if(self, train, graph.features, self.dropout)))
        return Linear(self.classes, name="second")(drop_if(self, train, hidden, self.dropout))


class APPNP(nn.Module):
    """An `MLP`, then `steps` of Z ← (1 − α)ÂZ + αZ₀ (Gasteiger et al., ICLR 2019)."""

    classes: int
    hidden: int = 64
    dropout: ArrayLike = 0.5
    teleport: ArrayLike = 0.3
    steps: int = 10

    @nn.compact
    def __call__(self, graph: Graph, train: bool = False) -> Float[Array, "nodes classes"]:
        start = MLP(self.classes, self.hidden, self.dropout, name="mlp")(graph, train)
        return diffuse(graph.adjacency, start, self.steps, self.teleport)


class JKNet(nn.Module):
    """Two GCN layers, mixed by a bidirectional LSTM's attention; one step of Â; dense (Xu et al., ICML 2018)."""

    classes: int
    hidden: int = 16
    dropout: ArrayLike = 0.5

    @nn.compact
    def __call__(self, graph: Graph, train: bool = False) -> Float[Array, "nodes classes"]:
        first = drop_if(self, train, nn.relu(Linear(self.hidden)(graph.smoothed)), self.dropout)
        second = drop_if(self, train, nn.relu(Linear(self.hidden)(graph.adjacency @ first)), self.dropout)

        def read(*layers: Array) -> list[Array]:
            cell, carry, outputs = nn.OptimizedLSTMCell(self.hidden), (jnp.zeros_like(first),) * 2, []
            for layer in layers:
                carry, output = cell(carry, layer)
                outputs.append(output)
            return outputs

        states = zip(read(first, second), reversed(read(second, first)), strict=True)
        attend = Linear(1)
        weights = jax.nn.softmax(jnp.hstack([attend(jnp.hstack(both)) for both in states]))
        return Linear(self.classes)(graph.adjacency @ (weights[:, :1] * first + weights[:, 1:] * second))

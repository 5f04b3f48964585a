"""The graph attention network (Veličković et al., ICLR 2018)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from lp_jax.graph import Chain, Graph, Matrix, Sparse, View
from lp_jax.models.layers import Linear, drop_if


class Attention(nn.Module):
    """One layer. Row i of `links` gathers from its columns, and is the node of column i; weights are ignored."""

    features: int
    heads: int
    dropout: ArrayLike

    @nn.compact
    def __call__(self, links: Sparse, inputs: Matrix, train: bool) -> Float[Array, "receivers outputs"]:
        inputs = drop_if(self, train, inputs, self.dropout)
        messages = Linear(self.heads * self.features, use_bias=False, name="linear")(inputs)
        messages = messages.reshape(-1, self.heads, self.features)
        as_sender, as_receiver = (
            (messages * self.param(name, nn.initializers.glorot_uniform(), messages.shape[1:])).sum(-1)
            for name in ("sender", "receiver")
        )
        receivers, senders, values = links.triplets()
        real = values[:, None] != 0
        logits = jnp.where(real, nn.leaky_relu(as_sender[senders] + as_receiver[receivers], 0.2), -1e30)
        weights = real * jraph.segment_softmax(logits, receivers, links.shape[0], indices_are_sorted=True)
        chunks = links.entries
        weights = drop_if(self, train, weights, self.dropout).reshape(*chunks.columns.shape, self.heads, 1)
        partial = sum(weights[:, slot] * messages[chunks.columns[:, slot]] for slot in range(weights.shape[1]))
        gathered = jax.ops.segment_sum(partial, chunks.rows, links.shape[0], indices_are_sorted=True)
        return gathered.reshape(links.shape[0], -1) + self.param(
            "bias", nn.initializers.zeros, (self.heads * self.features,)
        )


class GAT(nn.Module):
    """Dropout, `heads` × `hidden` concatenated, elu, dropout, one output head; dropout on attention too."""

    classes: int
    hidden: int = 64
    heads: int = 8
    dropout: ArrayLike = 0.5

    @nn.nowrap
    def reads_view(self, view: View) -> bool:
        return isinstance(view.smoothed, Chain)

    @nn.compact
    def __call__(self, graph: Graph | View, train: bool = False) -> Float[Array, "nodes classes"]:
        inner = graph.smoothed
        assert isinstance(inner, Chain)
        hidden = Attention(self.hidden, self.heads, self.dropout, name="first")(inner.left, inner.right, train)
        return Attention(self.classes, 1, self.dropout, name="second")(graph.readout, nn.elu(hidden), train)

"""The picture of a poison."""

import textwrap
from typing import Any

import matplotlib as mpl
import numpy as np
from jaxtyping import Bool, Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lp_jax.datasets.dataset import Dataset
from lp_jax.datasets.poison_file import PoisonSet
from lp_jax.results.formats import printable
from lp_jax.results.plots import STYLE, saved
from lp_jax.results.poison_facts import moves

CLASSES, NODES = 10, 3000  # the most that are drawn


def _name(data: Dataset, number: int) -> str:
    name = printable(data.class_names[number])
    return name if len(name) <= 16 else name[:15] + "…"


def _moves(axes: Axes, data: Dataset, counts: np.ndarray, shown: np.ndarray) -> None:
    own, names = counts[np.ix_(shown, shown)], [_name(data, number) for number in shown]
    axes.imshow(own, "Reds", vmin=0)
    for (row, column), count in np.ndenumerate(own):
        colour = "white" if count > 0.6 * own.max() else "black"
        axes.text(column, row, f"{round(count, 1):g}" * bool(count), ha="center", va="center", size=7, color=colour)
    slanted = max(map(len, names)) > 3
    axes.set_xticks(range(len(names)), names, rotation=40 * slanted, ha="right" if slanted else "center")
    axes.set_yticks(range(len(names)), names)
    of = f"\n(the {len(shown)} of {len(counts)} classes with most)" * (len(shown) < len(counts))
    axes.set(title=f"Mean flips in a split{of}", xlabel="Poisoned class", ylabel="Clean class")
    axes.grid(False)


def _degrees(axes: Axes, degrees: np.ndarray, flipped: np.ndarray) -> None:
    axes.ecdf(degrees.ravel(), color="grey", label=f"the pool (median {np.median(degrees):g})")
    axes.ecdf(degrees[flipped], color="tab:red", label=f"flipped (median {np.median(degrees[flipped]):g})")
    axes.set_xscale("symlog", linthresh=2, linscale=0.5)
    ticks = [tick for power in range(7) for tick in np.array([1, 3]) * 10**power if tick <= degrees.max()]
    axes.set_xticks([0, *ticks], [*map(str, [0, *ticks])])
    axes.set(title="Degrees", xlabel="Neighbours", ylabel="Share of the nodes with at most so many", xlim=(0, None))
    axes.legend(loc="best")


def _places(
    axes: Axes, data: Dataset, poison: PoisonSet, embedding: np.ndarray, turned: np.ndarray, shown: np.ndarray
) -> None:
    from sklearn.manifold import TSNE  # slow to import

    changed = poison.labels[0] != data.labels[poison.pools[0]]
    flips, labels = poison.pools[0][changed][:NODES], poison.labels[0][changed][:NODES]
    nodes = np.union1d(np.random.default_rng(0).permutation(len(turned))[:NODES], flips)
    layout = TSNE(perplexity=min(30, (len(nodes) - 1) / 3), init="random", random_state=0, max_iter=500)
    x, y = layout.fit_transform(embedding[nodes]).T
    colours = np.full((data.graph.classes + 1, 3), 0.75)  # grey for the other classes, and for no label
    colours[shown] = mpl.color_sequences["tab10"][: len(shown)]
    own, lost, at = colours[data.labels[nodes]], turned[nodes], np.searchsorted(nodes, flips)
    axes.scatter(x[~lost], y[~lost], s=5, c=own[~lost], alpha=0.3, linewidths=0)
    axes.scatter(x[lost], y[lost], s=11, c=own[lost], marker="x", linewidths=0.8)
    axes.scatter(x[at], y[at], s=55, c=colours[labels], edgecolors="black")
    dot: dict[str, Any] = {"linestyle": "", "marker": "o"}
    handles = [
        Line2D([], [], **dot, color="white", markeredgecolor="black", label="flipped, in its\nnew class's colour"),
        Line2D([], [], linestyle="", marker="x", color="black", label=f"turned ({turned.sum()})"),
        *(Line2D([], [], **dot, markersize=4, color=colours[number], label=_name(data, number)) for number in shown),
    ]
    axes.legend(handles=handles, loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8)
    axes.set_axis_off()


@mpl.rc_context(STYLE)
def draw_poison(
    data: Dataset,
    poison: PoisonSet,
    embedding: Float[np.ndarray, "nodes width"],
    turned: Bool[np.ndarray, "nodes"],
    about: str,
    kind: str,
) -> bytes:
    """Three panels: classes, degrees, and the first split in the embedding, under the title `about`."""
    figure, counts = Figure((13, 4.3), layout="constrained"), moves(data, poison)
    first, second, third = figure.subplots(1, 3, width_ratios=[1, 1, 1.35])
    shown = np.sort(np.argsort(-(counts + counts.T).sum(1), kind="stable")[:CLASSES])
    _moves(first, data, counts, shown)
    _degrees(second, np.asarray(data.graph.degrees)[poison.pools], poison.labels != data.labels[poison.pools])
    _places(third, data, poison, embedding, turned, shown)
    third.set_title(textwrap.fill(printable(about), 60) + "\n(t-SNE of the label-free embedding)")
    title = f"{poison.attack} at {poison.budget} on {data.name} (splits: {len(poison.pools)})"
    figure.suptitle(textwrap.fill(printable(title), 140))
    return saved(figure, kind)

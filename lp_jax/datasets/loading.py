"""A dataset by its name."""

from lp_jax.datasets import layouts, named
from lp_jax.datasets.dataset import Dataset
from lp_jax.datasets.synthetic import synthetic
from lp_jax.datasets.tidy import tidy
from lp_jax.errors import require_name


def load(source: str) -> Dataset:
    """Load a named graph, as the paper prepares it: the largest component, with features made 0 or 1."""
    require_name("dataset", source, named.NAMES)
    if source == "synthetic":
        return synthetic()
    paths = named.fetch(named.SOURCES[source])
    if len(paths) == 1:
        raw = layouts.read_npz(*paths.values())
    else:
        raw = layouts.read_planetoid({file.split(".", 2)[2]: path for file, path in paths.items()})
    return tidy(raw, source, largest_component=True, binarise=True)

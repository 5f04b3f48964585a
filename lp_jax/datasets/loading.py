"""A dataset by its name or its path."""

import dataclasses
import os
import warnings
from pathlib import Path

from lp_jax.datasets import layouts, named
from lp_jax.datasets.dataset import Dataset
from lp_jax.datasets.downloads import fetch
from lp_jax.datasets.options import Options, Words
from lp_jax.datasets.readers import planetoid
from lp_jax.datasets.synthetic import synthetic
from lp_jax.datasets.tidy import announced, tidy
from lp_jax.datasets.unknown import wrong_object
from lp_jax.errors import InputError, TidyWarning


def _from_path(path: Path, name: str, options: Options) -> Dataset:
    with layouts.unpacked(path) as place:
        layout, files = layouts.find(place)
        data = tidy(layout.read(files, options), name, options)
    return dataclasses.replace(data, undivided=data.undivided.replace(str(place), str(path)))


def _require_one_meaning(name: str) -> None:
    """A folder of tables under a built-in name is likely another graph; one of published files is likely the same."""
    if not Path(name).is_dir():
        return
    try:
        layout, _ = layouts.find(Path(name))
    except InputError, OSError:
        return
    if layout is layouts.OGB or layout is layouts.TABLES:
        raise InputError(f"{name!r} names both a built-in graph and a folder here. Write ./{name}, or run elsewhere.")
    warnings.warn(f"{name} is the built-in graph. For the folder here, write ./{name}.", TidyWarning, stacklevel=4)


def _named(name: str, options: Options) -> Dataset:
    _require_one_meaning(name)
    if name == "synthetic":
        if refused := options.given().keys() - {"binarise", "raw_features", "keep_class"}:
            raise InputError(f"The synthetic graph is used as it is. Leave out --{min(refused).replace('_', '-')}.")
        return synthetic()
    source = named.SOURCES[name]
    paths = fetch(source)
    prepared = dataclasses.replace(
        options,
        largest_component=True,
        binarise=options.binarise or not source.dense,
        raw_features=options.raw_features or source.dense,
    )
    if len(paths) == 1:
        data = _from_path(next(iter(paths.values())), name, prepared)
    else:
        parts = {file.split(".", 2)[2]: path for file, path in paths.items()}
        data = tidy(planetoid.read_planetoid(parts, options, named.PUBMED_TRAINING), name, prepared)
    return dataclasses.replace(data, options=options)


def load(
    source: str | Path,
    *,
    largest_component: bool = False,
    binarise: bool = False,
    own_pool: bool = False,
    drop: Words = (),
    raw_features: bool = False,
    label: str | None = None,
    unlabelled: Words = (),
    keep_class: Words = (),
) -> Dataset:
    """Load a named graph, or your own from a path. A `TidyWarning` says what was changed in your own.

    A named graph is always prepared as in the paper, with the first two options on.

    Args:
        source: a name from `lp-jax list`, or the path of a file or folder.
        largest_component: keep only the largest connected component.
        binarise: make every feature that is not zero 1.
        own_pool: use the source's training and validation nodes as the pool, and its test nodes to test.
        drop: features to leave out: by name, or where they have none by their number from 0.
        raw_features: keep the features' values, even on very different scales or where they look like ids.
        label: the column, attribute or key that holds the classes, if it is not the usual one.
        unlabelled: labels that mean that a node has none, such as "unknown" or 0.
        keep_class: labels that are real classes, though they look like such a placeholder.

    Returns:
        The tidied dataset.

    Examples:
        >>> lp.load("synthetic").graph.nodes
        1000
    """
    if not isinstance(source, str | os.PathLike):
        raise wrong_object(source, "A graph is given as a Dataset, a name or a path")
    options = Options(largest_component, binarise, own_pool, drop, raw_features, label, unlabelled, keep_class)  # type: ignore[arg-type]
    if source in named.NAMES:
        return _named(str(source), options)
    return announced(_from_path(Path(source).expanduser(), str(source), options))


Source = Dataset | str | Path


def as_dataset(data: Source) -> Dataset:
    """A dataset as it is, or loaded by its name or path."""
    return data if isinstance(data, Dataset) else load(data)

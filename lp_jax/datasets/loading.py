"""A dataset by its name or its path."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from lp_jax.datasets import named
from lp_jax.datasets.dataset import Dataset
from lp_jax.datasets.raw import Raw
from lp_jax.datasets.readers import planetoid
from lp_jax.datasets.readers.csv_folder import read_csv_folder
from lp_jax.datasets.readers.npz import read_npz
from lp_jax.datasets.readers.ogb import read_ogb
from lp_jax.datasets.synthetic import synthetic
from lp_jax.datasets.tidy import Options, announced, column_names, tidy
from lp_jax.errors import InputError


def _ogb_folder(path: Path) -> Path | None:
    return next((folder for folder in (path, path / "raw") if any(folder.glob("num-node-list.csv*"))), None)


def _read(path: Path, drop: Sequence[str]) -> Raw:
    if path.name in ("nodes.csv", "edges.csv") or (path / "nodes.csv").exists():
        return read_csv_folder(path if path.is_dir() else path.parent, drop)
    if folder := _ogb_folder(path):
        return read_ogb(folder)
    if path.name.startswith("ind.") and not path.is_dir():
        stems = [path.with_name(".".join(path.name.split(".")[:2]))]
    elif path.is_file():
        return read_npz(path)
    else:
        stems = [file.with_suffix("") for file in sorted(path.glob("ind.*.allx"))]
    if len(stems) == 1 and not any(path.glob("*.npz")):
        return planetoid.read_planetoid({part: Path(f"{stems[0]}.{part}") for part in planetoid.PARTS})
    if path.is_dir():
        raise InputError(
            f"{path}: this folder does not hold exactly one graph. Give a folder with nodes.csv and edges.csv, "
            "an OGB dataset's folder, an .npz file, or a Planetoid prefix such as data/ind.pubmed."
        )
    raise InputError(
        named.BY_PATH.get(str(path))
        or f"Unknown dataset {str(path)!r}: there is no such file. Give a path, or one of: {', '.join(named.NAMES)}."
    )


def load(
    source: str | Path,
    *,
    largest_component: bool = False,
    binarise: bool = False,
    own_pool: bool = False,
    drop: str | int | Sequence[str | int] = (),
    raw_features: bool = False,
) -> Dataset:
    """Load a named graph, or your own from a path. A `TidyWarning` says what was changed in your own.

    A named graph is always prepared as in the paper, with the first two options on.

    Args:
        largest_component: keep only the largest connected component.
        binarise: make every feature that is not zero 1.
        own_pool: use the source's training and validation nodes as the pool, and its test nodes to test.
        drop: features to leave out: by name, or where they have none by their number from 0.
        raw_features: keep the features' values, even on very different scales or where they look like ids.
    """
    options = Options(largest_component, binarise, own_pool, column_names(drop), raw_features)
    if source not in named.NAMES:
        return announced(tidy(_read(Path(source).expanduser(), options.drop), str(source), options))
    name, local = str(source), Path(source)
    if (local / "nodes.csv").exists() or _ogb_folder(local):
        raise InputError(f"{name!r} names both a built-in graph and a folder here. Write ./{name}, or run elsewhere.")
    if name == "synthetic":
        if own_pool or largest_component or options.drop:
            raise InputError("The synthetic graph is used as it is: it has no pool of its own, and is not cut.")
        return synthetic()
    paths = named.fetch(named.SOURCES[name])
    if len(paths) == 1:
        raw = read_npz(next(iter(paths.values())))
    else:
        parts = {file.split(".", 2)[2]: path for file, path in paths.items()}
        raw = planetoid.read_planetoid(parts, named.PUBMED_TRAINING)
    return tidy(raw, name, dataclasses.replace(options, largest_component=True, binarise=True))


Source = Dataset | str | Path


def as_dataset(data: Source) -> Dataset:
    """A dataset as it is, or loaded by its name or path."""
    return data if isinstance(data, Dataset) else load(data)

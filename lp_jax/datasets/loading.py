"""A dataset by its name or its path."""

from pathlib import Path

from lp_jax.datasets import layouts, named
from lp_jax.datasets.csv_folder import read_csv_folder
from lp_jax.datasets.dataset import Dataset
from lp_jax.datasets.raw import Raw
from lp_jax.datasets.synthetic import synthetic
from lp_jax.datasets.tidy import tidy
from lp_jax.errors import InputError


def _ogb_folder(path: Path) -> Path | None:
    return next((folder for folder in (path, path / "raw") if any(folder.glob("num-node-list.csv*"))), None)


def _read(path: Path, own_pool: bool) -> Raw:
    if path.name in ("nodes.csv", "edges.csv") or (path / "nodes.csv").exists():
        return read_csv_folder(path if path.is_dir() else path.parent, own_pool)
    if folder := _ogb_folder(path):
        return layouts.read_ogb(folder, own_pool)
    if path.name.startswith("ind.") and not path.is_dir():
        stems = [path.with_name(".".join(path.name.split(".")[:2]))]
    elif path.is_file():
        return layouts.read_npz(path, own_pool)
    else:
        stems = [file.with_suffix("") for file in sorted(path.glob("ind.*.allx"))]
    if len(stems) == 1 and not any(path.glob("*.npz")):
        return layouts.read_planetoid({part: Path(f"{stems[0]}.{part}") for part in layouts.PLANETOID_PARTS})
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
    source: str | Path, *, largest_component: bool = False, binarise: bool = False, own_pool: bool = False
) -> Dataset:
    """Load a named graph, or your own from a path.

    A named graph is always prepared as in the paper, with the first two options on.

    Args:
        largest_component: keep only the largest connected component.
        binarise: make every feature that is not zero 1.
        own_pool: use the source's training and validation nodes as the pool, in place of random ones.
    """
    if source not in named.NAMES:
        return tidy(_read(Path(source).expanduser(), own_pool), str(source), largest_component, binarise, own_pool)
    name, local = str(source), Path(source)
    if (local / "nodes.csv").exists() or _ogb_folder(local):
        raise InputError(f"{name!r} names both a built-in graph and a folder here. Write ./{name}, or run elsewhere.")
    if name == "synthetic":
        if own_pool or largest_component:
            raise InputError("The synthetic graph is used as it is: it has no pool of its own, and is not cut.")
        return synthetic()
    paths = named.fetch(named.SOURCES[name])
    if len(paths) == 1:
        raw = layouts.read_npz(next(iter(paths.values())), own_pool)
    else:
        raw = layouts.read_planetoid({file.split(".", 2)[2]: path for file, path in paths.items()})
    return tidy(raw, name, largest_component=True, binarise=True, own_pool=own_pool)

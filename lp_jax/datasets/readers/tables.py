"""A graph as a table of nodes and a table of edges. The other layouts with named columns are brought to this one."""

import glob
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lp_jax.datasets.dataset import spelling
from lp_jax.datasets.divisions import role_of
from lp_jax.datasets.limits import require_bytes, require_size
from lp_jax.datasets.options import Options, column_name
from lp_jax.datasets.raw import CHOOSE_LABEL, Ends, Raw, reading
from lp_jax.datasets.readers.numbers import read_numbers
from lp_jax.datasets.sheets import Key, Sheet, read_sheet, require_few_lines
from lp_jax.errors import InputError

# The other names are those of Neo4j, DGL, SNAP and igraph.
ID: Key = ("id", r".*:id(\(.*\))?", "(node|vertex)[_ ]?id|nid", "node|vertex", "name")
LABEL: Key = ("label", ".*:label|labels|node[_ ]?labels?", "class|target")
SOURCE: Key = ("source", r".*:start_id(\(.*\))?", "(source|src|from)[_ ]?(node)?[_ ]?(id)?", "(id|node)[_ ]?1")
TARGET: Key = (
    "target",
    r".*:end_id(\(.*\))?",
    "(target|dst|dest(ination)?|to)[_ ]?(node)?[_ ]?(id)?",
    "(id|node)[_ ]?2",
)
_INDEX = re.compile(r"unnamed: \d+(\.\d+)?|__index_level_\d+__|")
_MORE = re.compile(r"(?i)(nodes?|edges?|(node_)?feat[a-z]*)[\W_\d]*\.(csv|tsv|txt|npy|json)")
_NO_FEATURE = ", or leave the column out with --drop {name}, or if it holds the class, say --label {name}"


def label_key(options: Options) -> Key:
    """The column that holds the classes."""
    return (re.escape(options.label),) if options.label else LABEL


def _is_empty(column: np.ndarray) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in column)


def _others(sheet: Sheet, keys: list[str]) -> tuple[list[str], list[str], list[str]]:
    """The other columns that hold something, those that only number the rows, and the empty ones."""
    kept, numbering, empty = [], [], []
    for place, (name, column) in enumerate(zip(sheet.names, sheet.columns, strict=True), 1):
        if name in keys:
            continue
        unnamed = _INDEX.fullmatch(name)
        counts = (unnamed or name == "index") and all(str(cell).strip().isdecimal() for cell in column)
        if _is_empty(column):
            empty += [name] * (not unnamed and len(column) > 0)
        elif counts and (unnamed or len(set(column)) == len(column)):  # a feature may be called index too
            numbering.append(f"{Path(sheet.place).name}: {name or f'column {place}'}")
        elif unnamed:
            raise InputError(f"{sheet.place}: column {place} has no name, and is no row number. Name it, or remove it.")
        else:
            kept.append(name)
    return kept, numbering, empty


def _spelled(sheet: Sheet, name: str) -> np.ndarray:
    """Ids as they are matched."""
    with reading(sheet.place):
        codes, values = pd.factorize(sheet[name])
    ids = np.array([*map(spelling, values.tolist()), ""], object)[codes]
    if (ids == "").any():
        raise sheet.fault(int((ids == "").argmax()), f"its {name} is empty. Correct the row, or delete it")
    return ids


def _masks(nodes: Sheet, names: list[str], ids: np.ndarray) -> dict[str, np.ndarray]:
    """The masks, and the roles in `split`. A node with an empty cell has none, unless no node is marked `test`."""
    masks = read_numbers(nodes, (name for name in names if name != "split"), ids.__getitem__, "")
    if "split" in names:
        cells = pd.Series(nodes["split"], dtype=object).fillna("").map(spelling).str.lower().replace("pool", "train")
        roles = cells.map({cell: role_of(cell) for cell in cells.unique()})
        if (unknown := roles.isna() & (cells != "")).any():
            row = int(unknown.argmax())
            raise nodes.fault(row, f"the split {nodes['split'][row]!r} is unknown. Write train, val or test")
        masks |= {role: (roles == role).to_numpy() for role in roles.dropna().unique()}
    return masks


def _features(
    nodes: Sheet, names: list[str], ids: np.ndarray, options: Options, guessed: list[str]
) -> tuple[Any, list[str]]:
    """The features and their names; those of a vector are numbered, as in feat[0]."""
    kept = [name for name in names if name not in options.drop]
    blocks = read_numbers(nodes, kept, ids.__getitem__, _NO_FEATURE, guessed)
    for name in set(names) - set(kept):
        try:
            blocks |= read_numbers(nodes, [name], ids.__getitem__, "")
        except InputError:  # `tidy` drops these, so text is as good as zeros
            blocks[name] = np.zeros((len(ids), 1))
    widths = {name: blocks[name].shape[1] for name in names}
    columns = [f"{name}[{n}]" if width > 1 else name for name, width in widths.items() for n in range(width)]
    return np.hstack([blocks[name] for name in names]) if names else None, columns


def _as_whole(name: str) -> str:
    """5 for 5.0 or 5.00e+00, as a column of floats is written."""
    return spelling(float(name)) if re.fullmatch(r"\d{1,15}\.\d+(e\+\d\d)?", name) else name


def _ends(
    nodes: Sheet, edges: Sheet, ids: np.ndarray, keys: list[str], dangling: float
) -> tuple[np.ndarray, list[str]]:
    """Each edge's rows among the nodes, or -1; and the unknown ids, if no more than a share `dangling` has one."""
    names = np.stack([_spelled(edges, key) for key in keys], 1)
    known = pd.Index(ids, dtype=object)
    ends = known.get_indexer(pd.Index(names.ravel(), dtype=object)).reshape(-1, 2)
    ends[ends < 0] = known.get_indexer(pd.Index([*map(_as_whole, names[ends < 0])], dtype=object))
    if (ends < 0).any(1).sum() > dangling * len(ends):
        row, end = np.argwhere(ends < 0)[0].tolist()
        cause = f"the node {names[row, end]!r} is not in {Path(nodes.place).name}. Add it there, or remove the edge"
        raise edges.fault(row, cause)
    return ends, list(dict.fromkeys(names[ends < 0]))


def from_sheets(
    nodes: Sheet, edges: Sheet, options: Options, dangling: float = 0, notes: Mapping[str, Any] | None = None
) -> Raw:
    """Nodes: an id, a label, maybe `split` or masks, and features. Edges: two ends, and maybe `weight`."""
    keys, label = [edges.find(SOURCE), edges.find(TARGET)], nodes.find(label_key(options), CHOOSE_LABEL)
    own = nodes.find((ID[1], *ID) if ":start_id" in keys[0] and any(":id" in name for name in nodes.names) else ID)
    if label != "label" and not options.label:  # Neo4j's :LABEL is often the kind of node, beside its class
        nodes.find(("label", "|".join(LABEL)), CHOOSE_LABEL)
    ids = _spelled(nodes, own)
    if (twice := pd.Index(ids, dtype=object).duplicated()).any():
        raise nodes.fault(int(twice.argmax()), f"the id {ids[twice.argmax()]!r} is repeated. Give each node one row")
    if len(ids) and ids[-1].lower() in ("total", "totals", "sum") and _is_empty(nodes[label][-1:]):
        raise nodes.fault(len(ids) - 1, f"the last row, {ids[-1]!r}, looks like totals and not a node. Delete it")
    # A column called label is a display name or another class. As a feature it would give the class away.
    unused = [name for name in nodes.names if name != label and re.fullmatch("label|.*:(label|ignore)", name)]
    (others, node_index, empty), (extras, edge_index, _) = _others(nodes, [own, label, *unused]), _others(edges, keys)
    masks = [name for name in others if name == "split" or ("mask" in name and role_of(name))]
    dropped = [name for name in (*unused, *empty) if name in options.drop]
    guessed: list[str] = []
    features, columns = _features(
        nodes, [name for name in others if name not in masks] + dropped, ids, options, guessed
    )
    ends, unknown = _ends(nodes, edges, ids, keys, dangling)
    weights = None
    if "weight" in extras:
        named = lambda row: ", ".join(str(edges[key][row]).strip() for key in keys)  # noqa: E731
        weights = read_numbers(edges, ["weight"], named, "")["weight"]
    return Raw(
        edges=Ends(ends[(ends >= 0).all(1)]),
        features=features,
        labels=nodes[label],
        weights=weights,
        ids=nodes[own] if all(isinstance(name, int | np.integer) for name in nodes[own]) else ids,
        columns=columns,
        masks=lambda: _masks(nodes, masks, ids),
        places=dict.fromkeys(("features", "labels", "ids", "masks"), nodes.place) | {"edges": edges.place},
        notes={
            "labels_taken_from": [label] * (not re.fullmatch("label|.*:label", label)),
            "columns_left_out": [name for name in (*unused, *empty) if name not in dropped],
            "commas_taken_as_decimal_points": guessed,
            "row_numbers_dropped": node_index + edge_index,
            "edges_dropped_for_these_unknown_nodes": unknown,
            "edge_features_not_used": [name for name in extras if name != "weight"],
        }
        | dict(notes or {}),
        chooses_label=True,
    )


def _parquet(path: Path, what: str) -> Sheet:
    import duckdb  # slow to import

    with reading(path), duckdb.connect() as engine:
        # Spark writes a folder of parts.
        table = engine.read_parquet(
            glob.escape(str(path.absolute())) + "/*.parquet" * path.is_dir(), hive_partitioning=False
        )
        rows, width = table.shape
        require_size(str(path), **{what: rows})
        require_bytes(str(path), 8 * rows * width)
        columns = table.fetchnumpy()
    cells = [
        np.where(np.ma.getmaskarray(column), np.array(None), column) if np.ma.is_masked(column) else np.asarray(column)
        for column in columns.values()
    ]
    return Sheet(str(path), [*map(column_name, columns)], cells)


def _sheet(path: Path, what: str, keys: list[Key]) -> Sheet:
    if path.suffix.lower() in (".parquet", ".pq"):
        return _parquet(path, what)
    require_few_lines(path, what)
    return read_sheet(path, keys)


def read_tables(files: Mapping[str, Path], options: Options) -> Raw:
    """The files of `nodes` and `edges`, as delimited text or Parquet."""
    nodes = _sheet(files["nodes"], "nodes", [ID, label_key(options)])
    edges = _sheet(files["edges"], "edges", [SOURCE, TARGET])
    beside = [file.name for file in sorted(files["nodes"].parent.iterdir()) if file not in files.values()]
    return from_sheets(nodes, edges, options, notes={"files_not_read": [*filter(_MORE.fullmatch, beside)]})

"""networkx graphs, and GraphML files through them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lp_jax.datasets.limits import require_bytes, require_size
from lp_jax.datasets.options import Options, column_name
from lp_jax.datasets.raw import Raw, reading
from lp_jax.datasets.readers.tables import from_sheets
from lp_jax.datasets.sheets import Sheet
from lp_jax.errors import InputError

# How Gephi or yEd drew the graph. Nodes are often coloured and placed by their class.
_DRAWING = ("r", "g", "b", "x", "y", "z", "size", "shape_type")


def _sheet(place: str, columns: Mapping[Any, Sequence[Any]]) -> Sheet:
    return Sheet(place, [*map(column_name, columns)], [np.fromiter(c, object, len(c)) for c in columns.values()])


def _attributes(rows: Sequence[Mapping[Any, Any]], defaults: Mapping[Any, Any]) -> dict[Any, list[Any]]:
    names = dict.fromkeys([*(name for row in rows for name in row), *defaults])
    return {name: [row.get(name, defaults.get(name)) for row in rows] for name in names}


def from_network(graph: Any, place: str, options: Options, nodes: Sequence[Any] | None = None) -> Raw:
    """The attributes of the nodes (by default all, in order) are the label and the features."""
    require_size(place, nodes=len(graph))
    nodes = list(graph) if nodes is None else nodes
    columns = _attributes([graph.nodes[node] for node in nodes], graph.graph.get("node_default", {}))
    ids = nodes
    if all(re.fullmatch(r"n\d+", str(node)) for node in nodes) and options.label != "name":  # igraph's own numbers
        own = next((key for key in ("name", "id") if len({*columns.get(key, ())} - {None}) == len(nodes)), None)
        ids = nodes if own is None or own in options.drop else columns.pop(own)
    drawn = _DRAWING if {"x", "y"} <= set(columns) and {"size", "shape_type"} & set(columns) else ()
    unused = [name for name in columns if column_name(name) in ("id", *drawn) and column_name(name) != options.label]
    kept = {name: column for name, column in columns.items() if name not in unused}
    names, edges = dict(zip(nodes, ids, strict=True)), list(graph.edges(data=True))
    ends = {end: [names.get(edge[side], edge[side]) for edge in edges] for side, end in enumerate(("source", "target"))}
    extras = {
        name: [1 if cell is None and column_name(name) == "weight" else cell for cell in column]
        for name, column in _attributes([edge[2] for edge in edges], graph.graph.get("edge_default", {})).items()
        if column_name(name) not in ("id", *ends)
    }
    return from_sheets(
        _sheet(place, {"id": ids} | kept),
        _sheet(f"{place}, its edges", ends | extras),
        options,
        notes={"attributes_not_used": [*map(str, unused)]},
    )


def read_graphml(files: Mapping[str, Path], options: Options) -> Raw:
    """One graph in GraphML."""
    from networkx.readwrite.graphml import GraphMLReader  # slow to import

    with reading(path := files["file"]):
        require_bytes(str(path), path.stat().st_size)
        reader = GraphMLReader(force_multigraph=True)
        content = path.read_bytes().replace(b"<graphml>", f'<graphml xmlns="{reader.NS_GRAPHML}">'.encode(), 1)
        graphs = list(reader(string=content))
        if len(graphs) != 1:
            raise InputError(f"{path}: it holds {len(graphs)} graphs in GraphML. Save one graph to a file.")
        # networkx would merge a repeated node, and make up one that only an edge names.
        declared = [node.get("id") for node in reader.xml.iter(f"{{{reader.NS_GRAPHML}}}node")]
        if nested := [node for node in declared if node not in graphs[0]]:
            raise InputError(f"{path}: the node {nested[0]!r} is in a nested graph. Save all nodes at one level.")
    return from_network(graphs[0], str(path), options, declared)

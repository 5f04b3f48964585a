"""Which test nodes a targeted attack is aimed at."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from lp_jax.datasets.dataset import Dataset, spelling
from lp_jax.datasets.sheets import has_header, read_bare, read_sheet
from lp_jax.errors import InputError
from lp_jax.identity import digest


@dataclass(frozen=True, eq=False)
class Targets:
    """A rule for targets, with its name in the results. With none of the other fields, it takes all test nodes."""

    name: str
    of_class: int | None = None
    count: int | None = None
    nodes: Int[np.ndarray, "targets"] | None = None

    def among(
        self, data: Dataset, test: Bool[np.ndarray, "nodes"], random: np.random.Generator
    ) -> Bool[np.ndarray, "nodes"]:
        """The targets of one split."""
        chosen = test if self.of_class is None else test & (data.labels == self.of_class)
        nodes = self.nodes
        if self.count is not None:
            if self.count > test.sum():
                raise InputError(f"The targets {self.name} are more than the {test.sum()} test nodes. Ask for fewer.")
            nodes = random.choice(np.flatnonzero(test), self.count, replace=False)
        if nodes is not None:
            if others := np.extract(~test[nodes], nodes).tolist():
                raise InputError(f"The target {data.ids[others[0]]} is not a test node. Leave it out.")
            chosen = np.isin(np.arange(len(test)), nodes)
        if not chosen.any():
            raise InputError(f"No test node of {data.name} is among the targets {self.name}. Choose others.")
        return chosen


def _listed(data: Dataset, names: Any, place: str) -> Targets:
    known = data.labelled_ids()
    if not len(names) or any(isinstance(name, bool) for name in names):
        raise InputError(f"{place}: give the ids of at least one node, and not a mask.")
    if unknown := [name for name in names if spelling(name) not in known]:
        raise InputError(f"{place}: {unknown[0]!r} is not a labelled node of {data.name}. Spell it as the source does.")
    nodes = np.unique([known[spelling(name)] for name in names])
    return Targets(f"{len(nodes)} listed {digest(nodes.tolist())[:8]}", nodes=nodes)


def _read_ids(path: Path, data: Dataset) -> list[str]:
    """Node ids, one on each line, or those under the header `node` or `id` of a table."""
    key = ("node", "id", "node[_ ]?id")
    if has_header(path, key):
        sheet = read_sheet(path, [key], ragged=True)
        if data.labelled_ids().keys() & {*map(spelling, sheet.above)}:
            raise InputError(f"{path}: there are ids above its header. Move the header up, or delete them.")
        return [cell for cell in sheet[sheet.find(key)] if cell.strip()]
    columns = read_bare(path, ",;\t").columns
    if len(columns) > 1:
        raise InputError(f"{path}: it has several columns, and none is named node. Give one id on each line.")
    return [cell for column in columns for cell in column]


def read_targets(data: Dataset, wanted: Any) -> Targets:
    """The rule that `Threat.targets` names."""
    if not isinstance(wanted, str | os.PathLike):
        return _listed(data, wanted, "targets")
    if wanted == "all":
        return Targets("all")
    if isinstance(wanted, str) and wanted.startswith("class="):
        classes, name = [spelling(name) for name in data.class_names], spelling(wanted.removeprefix("class="))
        if name not in classes:
            raise InputError(
                f"{data.name} has no class {name!r} to aim at. Its classes are: {', '.join(classes[:40])}."
            )
        return Targets(f"class={name}", of_class=classes.index(name))
    if isinstance(wanted, str) and (count := re.fullmatch(r"random=0*([1-9][0-9]*)", wanted)):
        return Targets(f"random={count[1]}", count=int(count[1]))
    if not (path := Path(wanted).expanduser()).is_file():
        raise InputError(f"Unknown targets {str(wanted)!r}. Give all, class=NAME, random=N, or a file of node ids.")
    return _listed(data, _read_ids(path, data), str(path))

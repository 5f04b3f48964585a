"""Labels that a person has verified, in the source's own node ids and labels."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from lp_jax.datasets.dataset import Dataset, spelling
from lp_jax.datasets.sheets import read_sheet
from lp_jax.errors import InputError

type Answers = str | os.PathLike[str] | Mapping[Any, Any] | pd.DataFrame


def _table(answers: Answers, source: str) -> pd.DataFrame:
    """The answers as trimmed text, under headers in lower case."""
    if isinstance(answers, Mapping):
        answers = pd.DataFrame(list(answers.items()), columns=["node", "label"], dtype=object)
    elif isinstance(answers, str | os.PathLike):
        sheet = read_sheet(Path(answers).expanduser(), [("node",), ("label",)], ragged=True)
        answers = pd.DataFrame(np.transpose(sheet.columns), columns=sheet.names, dtype=object)
    names = [str(name).strip().lower() for name in answers] if isinstance(answers, pd.DataFrame) else []
    if any(names.count(name) != 1 for name in ("node", "label")):
        raise InputError(f"{source}: give one column `node` and one `label`.")
    table = answers.set_axis(names, axis=1).astype(object)
    return table.where(table.notna(), "").map(spelling)


def _find(text: str, known: Mapping[str, int]) -> int | None:
    """A name as it is, as our own tables escape it, or as a number that a table has given a decimal point."""
    return next((known[own] for own in (text, text.removeprefix("'"), text.removesuffix(".0")) if own in known), None)


def read_answers(answers: Answers, data: Dataset, pool: Int[np.ndarray, "pool"]) -> dict[int, int]:
    """The verified class of each checked place in the pool. A row without a label has not been checked yet."""
    source = str(answers) if isinstance(answers, str | os.PathLike) else "The checked labels"
    places = {spelling(name): place for place, name in enumerate(data.ids[pool].tolist())}
    classes, found = {spelling(name): number for number, name in enumerate(data.class_names)}, dict[int, int]()
    table = _table(answers, source)
    if "suspicion" in table and (table["label"] != "").sum() >= len(pool):
        raise InputError(f"{source}: this is a whole audit. Keep only the rows that you have verified.")
    for row in table.loc[table["label"] != "", ~table.columns.duplicated()].to_dict("records"):
        node, label = row["node"], row["label"]
        place, number = _find(node, places), _find(label, classes)
        if place is None:
            raise InputError(
                f"{source}: {node!r} is not among the {len(pool)} labelled nodes that are audited. "
                f"Leave it out, or spell it as {data.name} does."
            )
        if number is None:
            raise InputError(
                f"{source}: node {node} has the label {label!r}, which is not a class of {data.name}. "
                f"Its classes are: {', '.join(list(classes)[:40])}."
            )
        if row.get("correction") and _find(row["correction"], classes) != number:
            raise InputError(
                f"{source}: node {node} has the label {label!r} and the correction {row['correction']!r}. "
                "Put the class that you verified under `label`, and delete the column `correction`."
            )
        if found.setdefault(place, number) != number:
            raise InputError(f"{source}: node {node} is given two different labels. Keep one.")
    return found

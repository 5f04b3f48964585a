"""Cells as numbers. A comma may mark decimals or thousands, or separate the numbers of a vector."""

import contextlib
import functools
import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float

from lp_jax.datasets.divisions import role_of
from lp_jax.datasets.limits import require_size
from lp_jax.datasets.sheets import Sheet

# These are matched in a column's text, in which each cell stands between two "\0".
_ONE_NUMBER = re.compile(
    r"\0 *[+-]?(?:\d*+(?:[.,]\d*+)?|[1-9]\d{0,2}(?:[,. \xa0]\d{3})+(?:[.,]\d*)?)(?:e[+-]?\d+)? *(?=\0)"
)
_THOUSANDS = re.compile(r"\0 *[+-]?[1-9]\d{0,2}(?:,\d{3})+ *(?=\0)")
_NO_PAIR = re.compile(r",0\d|-0,|,\d+e|\0,")  # nobody writes two whole numbers like this
_VECTOR_NAME = re.compile(
    r"(node_?)?(feat(ure)?|emb(edding)?|vec(tor)?|attr(ibute)?|coord(inate)?|pos(ition)?|pair|xy)s?"
)
_BRACKETS = re.compile(r"(?s)[\[{](.*)[\]}]|\((.*, .*)\)|(?:tensor|array)\(\[(.*)\].*\)")

Numbers = Float[np.ndarray, "rows _"]


@functools.lru_cache(1024)
def _number(text: str) -> float:
    text = text.strip().lower().replace("−", "-")
    with contextlib.suppress(ValueError):
        return math.nan if "_" in text else float({"true": "1", "false": "0"}.get(text, text))
    return math.nan


def _at_once(cells: np.ndarray) -> Float[np.ndarray, "cells"] | None:
    """Plain numbers, or None if a cell is anything else."""
    if cells.dtype != object:
        return cells.astype(float) if cells.dtype.kind in "biuf" else None
    values = np.empty(len(cells))
    try:
        for start in range(0, len(cells), 1024):  # so that the second pass finds the cells in the cache
            values[start : start + 1024] = block = cells[start : start + 1024]
            if "_" in "".join([cell for cell in block.tolist() if type(cell) is str]):  # Python reads 2020_01
                return None
    except TypeError, ValueError, OverflowError:
        return None
    return values


def _floats(cells: Sequence[Any]) -> Float[np.ndarray, "cells"]:
    """With NaN for what is not a number."""
    values = _at_once(np.fromiter(cells, object, len(cells)))
    return np.array([_number(str(cell)) for cell in cells]) if values is None else values


def _parts(cell: Any) -> list[Any]:
    """The entries of a vector: a list, or text with one kind of separator."""
    if not isinstance(cell, str):
        return (cell if isinstance(cell, np.ndarray) else np.array(cell, object)).ravel().tolist()
    inside = _BRACKETS.fullmatch(cell := re.sub(r"np\.\w+\((.*?)\)", r"\1", cell).strip())
    cell = (inside[inside.lastindex or 0] if inside else cell).strip()
    if separator := next((own for own in ";|" if own in cell), None):
        return cell.split(separator)
    return cell.split(",") if "," in cell and not re.search(r"[^\s,]\s+[^\s,]", cell) else cell.split() or [""]


def _is_bits(cells: np.ndarray) -> bool:
    bits = all(isinstance(cell, str) and len(cell) == len(cells[0]) > 3 and not cell.strip("01") for cell in cells)
    return bits and any(cell[0] == "0" for cell in cells)


def _commas_are_decimal(name: str, texts: dict[str, str], separator: str) -> bool:
    """Whether the file shows that "1,11" in this column is one number, and "1,500" not fifteen hundred."""

    def shows(text: str) -> bool:
        return bool(_NO_PAIR.search(text)) or 0 < text.count(",") < text.count("\0") - 1

    if any("." in text for text in texts.values()):
        return False
    if all(sum(cell.count(",") for cell in _THOUSANDS.findall(text)) == text.count(",") for text in texts.values()):
        return False
    if _VECTOR_NAME.fullmatch(name):
        return bool(_NO_PAIR.search(texts[name]))
    return separator == ";" or any(map(shows, texts.values()))


def read_numbers(
    sheet: Sheet, names: Iterable[str], called: Callable[[int], object], remedy: str, guessed: list[str] | None = None
) -> dict[str, Numbers]:
    """Each of these columns as one column of finite numbers, or several if its cells are vectors.

    Args:
        called: how a message names a row.
        remedy: what else to do about a cell that is not a number.
        guessed: gains the columns whose commas were taken for decimal ones, though no number rules out pairs.
    """
    names = list(names)

    @functools.cache
    def text(name: str) -> str:
        return (
            "\0".join(["", *(cell if isinstance(cell, str) else "0" for cell in sheet[name]), ""])
            .lower()
            .replace("−", "-")
        )

    @functools.cache
    def decimal(name: str) -> bool:
        return _commas_are_decimal(name, {own: text(own) for own in names}, sheet.separator)

    @functools.cache
    def certain() -> bool:
        return any(_NO_PAIR.search(text(name)) for name in names)

    def refuse(name: str, bad: np.ndarray, cause: str) -> None:
        if bad.any():
            cell = sheet[name][row := int(bad.argmax())]
            shown = "missing" if cell is None else repr(str(cell).strip()[:60])
            raise sheet.fault(row, f"{name} is {shown}, {cause}", called(row))

    def column(name: str) -> Numbers:
        cells = sheet[name]
        values, widths = _at_once(cells), np.ones(len(cells), int)
        if values is not None and _is_bits(cells):
            refuse(name, widths > 0, "which may be one number or several bits. Put spaces or commas between the bits")
        if values is None and isinstance(cells[0], str) and len(_ONE_NUMBER.findall(text(name))) > len(cells) / 2:
            # One answer serves all columns that are not named like a vector.
            if "," in text(name) and not decimal(name if _VECTOR_NAME.fullmatch(name) else ""):
                refuse(
                    name,
                    np.array(["," in str(cell) for cell in cells]),
                    "and its comma may mark decimals or thousands, or separate two numbers. Write decimal points "
                    "without thousands separators, or put vectors in brackets: [1,11]",
                )
            if guessed is not None and "," in text(name) and not certain():
                guessed.append(name)
            values = _floats([str(cell).replace(",", ".") for cell in cells])
        elif values is None:
            parts = [_parts(cell) for cell in cells]
            values, widths = _floats(list(itertools.chain.from_iterable(parts))), np.array([*map(len, parts)])
        bad = np.bincount(np.arange(len(cells)).repeat(widths)[~np.isfinite(values)], minlength=1) > 0
        if bad.any() and remedy and role_of(str(cells[bad.argmax()]).strip()):
            refuse(name, bad, "which is not a number. If the column divides the nodes, rename it to split")
        refuse(name, bad, f"which is not a finite number. Write one there{remedy.format(name=name)}")
        usual = np.bincount(widths, minlength=2).argmax()
        refuse(name, widths != usual, f"where most rows have {usual} numbers. Give each row as many")
        return values.reshape(len(cells), usual if len(cells) else 1)

    return {name: column(name) for name in names}


def multi_hot(place: str, rows: Sequence[Sequence[int]], width: int = 0) -> sp.csr_array:
    """Features of 0 and 1, from the numbers of those that each node has."""
    columns = np.fromiter(itertools.chain.from_iterable(rows), np.int64)
    require_size(place, features=(width := max(width, int(columns.max(initial=0)) + 1)))
    where = np.arange(len(rows)).repeat([*map(len, rows)]), columns
    return (sp.csr_array((np.ones(len(columns)), where), shape=(len(rows), width)) > 0).astype(float)

"""Labels in any usual form, as class numbers."""

import collections
import math
import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Int

from lp_jax.datasets.dataset import Name
from lp_jax.datasets.limits import require_size
from lp_jax.datasets.raw import Raw

# These mean "missing" in some programs, and are a class in some datasets.
_DOUBTFUL = {"na", "n/a", "#n/a", "<na>", "null", "?", "-"}
_GROUP = "Group them into classes, and give those as words"
_ONE_LABEL = "Give each node at most one class"


def _column(raw: Raw) -> np.ndarray:
    """One value for each node, from a vector, a column or one-hot rows."""
    labels = raw.labels
    if sp.issparse(labels):
        require_size(raw.place("labels"), nodes=labels.shape[0], classes=labels.shape[1])
        labels = labels.toarray()
    if np.ma.isMaskedArray(labels):
        labels = np.where(np.ma.getmaskarray(labels), np.array(None), np.ma.getdata(labels))
    labels = np.asarray(labels, object if isinstance(labels, list | tuple) else None)
    if labels.ndim not in (1, 2) or not labels.size:
        raise raw.fault("labels", f"labels of shape {labels.shape} cannot be used", "Give one for each node")
    if labels.ndim == 1 or 1 in labels.shape:
        return labels.ravel()
    hot = labels == 1
    if (several := (hot.sum(1) > 1) | (~hot & (labels != 0) & ~pd.isna(labels)).any(1)).any():
        cause = f"{raw.node(several.argmax())} has several labels, or a row that is not one-hot"
        raise raw.fault("labels", cause, _ONE_LABEL)
    return np.where(hot.any(1), hot.argmax(1), -1)


def _number(name: Name) -> float | None:
    is_number = not isinstance(name, str) or re.fullmatch(r"[+-]?\d+([.,]\d*)?", name)
    return float(str(name).replace(",", ".")) if is_number else None


def _name(raw: Raw, row: int, value: Any) -> Name | None:
    """A label as it will be spelled, or None if it marks a node without one."""
    value = value.item() if isinstance(value, np.generic) else value
    value = value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
    if value is None or value is pd.NA or value != value:
        return None
    if isinstance(value, str):
        value = unicodedata.normalize("NFC", value.strip())
        if value.lower() in ("", "nan"):
            return None
    elif isinstance(value, int | float) and math.isfinite(value):
        value = int(value) if value == int(value) else value
    else:
        raise raw.fault("labels", f"{raw.node(row)} has the label {value!r}, which is not one class", _ONE_LABEL)
    number = _number(value)
    if number == -1:
        return None
    if number is not None and number < 0 and number % 1:
        raise raw.fault("labels", f"{raw.node(row)} has the label {value!r}, so the labels look continuous", _GROUP)
    if (number or 0) < 0 or str(value).lower() in _DOUBTFUL:
        cause = f"{raw.node(row)} has the label {value!r}, which may be a class or mean that it has none"
        raise raw.fault("labels", cause, "For no label use -1, NaN or an empty cell; rename a real class")
    return value


def _plainest(name: str) -> str:
    """What is left of a name without its case, width, spacing, invisible characters and final full stop."""
    words = unicodedata.normalize("NFKC", name).casefold().split()
    return "".join(filter(str.isprintable, " ".join(words))).rstrip(".")


def read_labels(raw: Raw) -> list[Name | None]:
    """Each node's label, or None."""
    return [_name(raw, row, value) for row, value in enumerate(_column(raw).tolist())]


def _require_classes(raw: Raw, labels: list[Name | None]) -> None:
    """Refuse labels that are a measurement or a name, and not a class."""
    counts = collections.Counter(name for name in labels if name is not None)
    fractions = [name for name in counts if (_number(name) or 0) % 1]
    alone = sum(count == 1 for count in counts.values())
    thin = counts.total() < 10 * len(counts) and all(_number(name) is not None for name in counts)
    if (fractions and len(counts) > 10) or (len(counts) > 20 and (thin or alone > len(counts) / 2)):
        cause = (
            f"{counts.total()} labels have {len(counts)} different values, such as {[*fractions, *counts][0]!r}, "
            "so they look continuous, or like names, and not like classes"
        )
        raise raw.fault("labels", cause, _GROUP)


def number_classes(raw: Raw, labels: list[Name | None]) -> tuple[Int[np.ndarray, "nodes"], tuple[Name, ...]]:
    """Class numbers from 0 (-1 for none) and their names: numbers by value, then text by the alphabet."""
    names = [name for name in dict.fromkeys(labels) if name is not None]
    _require_classes(raw, labels)
    require_size(raw.place("labels"), classes=len(names))
    seen: dict[float | str, Name] = {}
    for name in names:
        number = _number(name)
        key = _plainest(str(name)) if number is None else number
        if (other := seen.setdefault(key, name)) != name:
            raise raw.fault("labels", f"{other!r} and {name!r} look like one class", "Spell it one way, or rename one")
    for name in names:
        parts = [part.strip(" '\"").casefold() for part in re.split(r"[,;|/+]", str(name).strip("[]{}()"))]
        if len(parts) > 1 and all(part in seen or _number(part) in seen for part in parts):
            raise raw.fault("labels", f"{name!r} is several labels for one node", _ONE_LABEL)
    if len(names) < 2:
        cause = f"there is a single class, {names[0]!r}" if names else "no node has a label"
        raise raw.fault("labels", cause, "At least two classes are needed; -1 means no label, so write ±1 as 0 and 1")
    names = [seen[key] for key in sorted(seen, key=lambda key: (isinstance(key, str), key))]
    numbers: dict[Name | None, int] = {None: -1} | {name: number for number, name in enumerate(names)}
    return np.array([numbers[name] for name in labels], np.int32), tuple(names)

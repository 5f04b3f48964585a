"""A results folder: one atomically written file for each finished piece of work."""

import hashlib
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np

from lp_jax.errors import InputError
from lp_jax.study.files import require_writable, write_atomically

FORMAT = 1
Record = dict[str, Any]


def _plain(array: Any) -> Any:
    return np.asarray(array).tolist()


def digest(*parts: Any) -> str:
    """A key for these values: numbers, text, arrays, and containers of them."""
    text = json.dumps(parts, sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class Store:
    """Poisons, tuned victims and finished cells by key. Several processes may share a folder.

    Without a folder, or without a key, nothing is kept.
    """

    def __init__(self, folder: str | Path | None) -> None:
        self.folder = None if folder is None else Path(folder)
        self.made_by = {name: version(name) for name in ("lp-jax", "jax", "flax", "optax")}
        self.made_by["device"] = jax.devices()[0].device_kind
        if self.folder is not None:
            table = self.folder / "results.csv"
            require_writable(table)
            if table.exists() and not (self.folder / "cells").is_dir():
                raise InputError(
                    f"{table} exists without the folder cells/ that it is rebuilt from, and would be "
                    "overwritten. Choose another folder, or move that file."
                )

    def _read(self, path: Path) -> Record | None:
        try:
            record = json.loads(path.read_bytes())
            number = record["format"]
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged. Delete it, and its work will be done again.") from error
        if number != FORMAT:
            raise InputError(f"{path} has format {number}, and this lp-jax reads {FORMAT}. Upgrade lp-jax.")
        return record

    def get(self, kind: str, key: str | None) -> Record | None:
        """The record, if that work has been done."""
        return None if self.folder is None or key is None else self._read(self.folder / kind / f"{key}.json")

    def put(self, kind: str, key: str | None, record: Record) -> None:
        """Keep a record."""
        if self.folder is not None and key is not None:
            text = json.dumps({"format": FORMAT, "made_by": self.made_by, **record}, default=_plain)
            write_atomically(self.folder / kind / f"{key}.json", text)

"""A results folder: one atomically written file for each finished piece of work, and `results.csv`."""

import hashlib
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from filelock import FileLock

from lp_jax.errors import InputError
from lp_jax.study.files import require_writable, to_csv, write_atomically
from lp_jax.study.summary import CELL, COLUMNS

FORMAT = 1
Record = dict[str, Any]


def digest(*parts: Any) -> str:
    """A key for these values: numbers, text, arrays, and containers of them."""
    text = json.dumps(parts, sort_keys=True, default=lambda array: np.asarray(array).tolist())
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class Store:
    """Poisons, tuned victims and finished cells by key. Several processes may share a folder.

    Without a folder, or without a key, nothing is kept.
    """

    def __init__(self, folder: str | Path | None) -> None:
        self.folder = None if folder is None else Path(folder)
        self.made_by = {name: version(name) for name in ("lp-jax", "jax", "flax", "optax")}
        self.made_by["device"] = jax.devices()[0].device_kind
        self.cells: dict[Path, tuple[tuple[int, int], list[Record]]] = {}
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
            text = json.dumps({"format": FORMAT, "made_by": self.made_by, **record})
            write_atomically(self.folder / kind / f"{key}.json", text)

    def put_cell(self, rows: list[Record]) -> None:
        """Replace a cell's rows as a whole, and bring `results.csv` up to date."""
        if self.folder is None:
            return
        key = digest([rows[0][column] for column in CELL])
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            earlier = self.get("cells", key)
            # A shorter run of the same thing must not drop the other splits.
            if earlier is None or earlier["rows"][: len(rows)] != rows:
                self.put("cells", key, {"rows": rows})
            every = [row for path in (self.folder / "cells").glob("*.json") for row in self._rows(path)]
            table = pd.DataFrame(every, columns=COLUMNS).sort_values(
                ["dataset", "victim", "attack", "k", *CELL, "split"]
            )
            write_atomically(self.folder / "results.csv", to_csv(table))

    def _rows(self, path: Path) -> list[Record]:
        status = path.stat()
        stamp = status.st_ino, status.st_mtime_ns
        if path not in self.cells or self.cells[path][0] != stamp:
            self.cells[path] = stamp, (self._read(path) or {"rows": []})["rows"]
        return self.cells[path][1]

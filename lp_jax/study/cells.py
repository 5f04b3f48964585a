"""The finished cells of a results folder, and `results.csv`, which is rebuilt from them.

A name must mean one thing in a table. So when a victim or an attack turns out to have changed, the cells that its
earlier self left in the same setting move to `superseded/`, and out of `results.csv`.
"""

import uuid
from pathlib import Path

import pandas as pd
from filelock import FileLock

from lp_jax.study.files import to_csv, write_atomically
from lp_jax.study.store import Record, Store, digest
from lp_jax.study.summary import CELL, COLUMNS, SETTING

_SAME = {"victim": [*SETTING, "victim"], "attack": [*SETTING, "attack", "source"]}


class CellFiles:
    """One sweep's access to the cells of a folder. It holds the folder's lock while it changes them."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.own: set[str] = set()
        self.cache: dict[str, tuple[tuple[int, int], Record]] = {}

    def _all(self, folder: Path) -> dict[str, Record]:
        cells = {}
        for path in (folder / "cells").glob("*.json"):
            stamp = (status := path.stat()).st_ino, status.st_mtime_ns
            if path.stem not in self.cache or self.cache[path.stem][0] != stamp:
                self.cache[path.stem] = stamp, self.store.get("cells", path.stem) or {}
            cells[path.stem] = self.cache[path.stem][1]
        return cells

    def update(self, columns: Record, versions: dict[str, str | None], rows: list[Record], poisons: list[str]) -> None:
        """Record a cell's rows, or with no rows, that its attack has failed.

        `versions` tell the cell's "victim" and "attack" from others of their name, where that can be known. An
        attack is also seen to have changed if it no longer gives the `poisons` (one digest a split) that it gave.
        """
        if (folder := self.store.folder) is None:
            return
        key = digest([columns[name] for name in CELL])
        (folder / "cells").mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            cells = self._all(folder)
            before = cells.get(key, {}).get("poisons", [])
            moved = bool(before) and (not rows or before[: len(poisons)] != poisons[: len(before)])
            for other in cells.keys() - self.own:
                cell = cells[other]
                kin = [side for side, names in _SAME.items() if all(cell["rows"][0][n] == columns[n] for n in names)]
                if any(cell["versions"][side] != versions[side] or (moved and side == "attack") for side in kin):
                    (folder / "superseded").mkdir(exist_ok=True)
                    (folder / "cells" / f"{other}.json").rename(folder / "superseded" / f"{uuid.uuid4().hex}.json")
                    del cells[other]
            # A shorter run of the same thing must not drop the other splits.
            if rows and cells.get(key, {}).get("rows", [])[: len(rows)] != rows:
                cells[key] = {"rows": rows, "versions": versions, "poisons": poisons}
                self.store.put("cells", key, cells[key])
            self.own.add(key)
            table = pd.DataFrame([row for cell in cells.values() for row in cell["rows"]], columns=COLUMNS)
            order = ["dataset", "victim", "attack", "k", *CELL, "split"]
            write_atomically(folder / "results.csv", to_csv(table.sort_values(order)))

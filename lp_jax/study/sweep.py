"""Runs the cells of a sweep. A cell that fails does not stop the others."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from lp_jax.evaluation.splits import Split
from lp_jax.study.catalog import Named
from lp_jax.study.cells import CellFiles
from lp_jax.study.sides import Defence, Labels
from lp_jax.study.store import Record, digest
from lp_jax.study.summary import COLUMNS

Futures = list[list[Future[Record]]]  # by victim, then by split
Progress = Callable[[int, int], None]


class SweepError(RuntimeError):
    """Some cells failed. `results` holds the others' rows, and `failures` each failed cell's exception."""

    def __init__(self, results: pd.DataFrame, failures: dict[str, BaseException]) -> None:
        lines = (f"{cell}: {type(error).__name__}: {error}" for cell, error in failures.items())
        super().__init__("\n".join(["These cells failed and have no result:", *lines]))
        self.results, self.failures = results, failures


@dataclass(frozen=True, eq=False)
class Cell:
    """One poison against a defender who takes the best of `victims`. `columns` are common to its rows."""

    columns: Record
    victims: list[Named]
    splits: tuple[Split, ...]
    poison: Callable[[], list[Labels]]
    attack_version: str | None

    def __str__(self) -> str:
        return "{dataset}, {attack} at {budget}, against {victim}".format(**self.columns)


@dataclass(frozen=True)
class Sweep:
    """Cells whose settings have been checked."""

    cells: Sequence[Cell]
    defence: Callable[[], Defence]

    def run(self, progress: Progress | None = None) -> pd.DataFrame:
        """One row for each split of each cell, or a `SweepError` that holds those that did not fail."""
        return _Run(self.cells, self.defence(), progress).run()


class _Run:
    """Poisons are made here, one after another, while the victims of earlier cells train."""

    def __init__(self, cells: Sequence[Cell], defence: Defence, progress: Progress | None) -> None:
        self.cells, self.defence, self.progress = cells, defence, progress
        self.rows: dict[Cell, list[Record]] = {}
        self.failures: dict[str, BaseException] = {}
        self.done, self.total = 0, sum(len(cell.splits) * len(cell.victims) for cell in cells)
        self.lock, self.files = threading.Lock(), CellFiles(defence.store)

    def advance(self, steps: int) -> None:
        with self.lock:
            self.done += steps
            if self.progress is not None:
                self.progress(self.done, self.total)

    def start(self, cell: Cell) -> Futures:
        try:
            labels = cell.poison()
        except Exception as error:
            if not isinstance(error, OSError | MemoryError):  # then the attack is not what it was, if it ever ran
                self.record(cell, [], [])
            raise
        futures = [self.defence.submit(victim, cell.splits, labels) for victim in cell.victims]
        for future in chain(*futures):
            future.add_done_callback(lambda _: self.advance(1))
        return futures

    def finish(self, cell: Cell, futures: Futures) -> None:
        rows = []
        try:
            for split, labels, *own in zip(cell.splits, cell.poison(), *futures, strict=True):
                records = [future.result() for future in own]
                best = int(np.argmax([record["validation"] for record in records]))
                flips = int((labels != self.defence.data.labels[split.pool]).sum())
                row = {**records[best], **cell.columns, "split": split.index, "flips": flips}
                if len(records) > 1:
                    row["chosen"] = f"{cell.victims[best].name} {row['chosen']}"
                rows.append({column: row[column] for column in COLUMNS})
            self.rows[cell] = rows
            self.record(cell, rows, [digest(labels) for labels in cell.poison()])
        except Exception as error:
            self.fail(cell, error)

    def record(self, cell: Cell, rows: list[Record], poisons: list[str]) -> None:
        victims = [self.defence.identity(victim, cell.splits) for victim in cell.victims]
        self.files.update(cell.columns, {"victim": digest(victims), "attack": cell.attack_version}, rows, poisons)

    def fail(self, cell: Cell, error: Exception) -> None:
        self.failures[str(cell)] = error
        logging.getLogger("lp_jax").warning("Failed: %s: %s", cell, error)

    def run(self) -> pd.DataFrame:
        waiting: dict[Cell, Futures] = {}
        self.advance(0)
        try:
            for cell in self.cells:
                try:
                    waiting[cell] = self.start(cell)
                except Exception as error:
                    self.fail(cell, error)
                    self.advance(len(cell.splits) * len(cell.victims))
                for ready in [c for c, futures in waiting.items() if all(future.done() for future in chain(*futures))]:
                    self.finish(ready, waiting.pop(ready))
            for cell, futures in waiting.items():
                self.finish(cell, futures)
        finally:
            self.defence.close()
        results = pd.DataFrame([row for cell in self.cells for row in self.rows.get(cell, [])], columns=COLUMNS)
        if self.failures:
            raise SweepError(results, self.failures) from next(iter(self.failures.values()))
        return results

"""Runs the cells of a sweep. A cell that fails does not stop the others, and takes no earlier result with it."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from lp_jax.catalogue import Method
from lp_jax.datasets.dataset import Dataset
from lp_jax.graph.memory import make_room_for_programs
from lp_jax.identity import own_line
from lp_jax.results.cells import CellFiles
from lp_jax.results.frame import COLUMNS, typed
from lp_jax.results.store import Record, Store, log
from lp_jax.sweeps.bench import Bench
from lp_jax.sweeps.checking import Checker
from lp_jax.sweeps.runners import Runner
from lp_jax.sweeps.stages import Defence, Labels, Poisoner, Splits, aim
from lp_jax.sweeps.versions import announce
from lp_jax.threats.protocol import Protocol

Progress = Callable[[int, int], None]


class SweepError(RuntimeError):
    """Some cells failed. `results` holds the others' rows, and `failures` each failed cell's exception."""

    def __init__(self, results: pd.DataFrame, failures: dict[str, BaseException]) -> None:
        lines = (f"{cell}: {type(error).__name__}: {error}{own_line(error)}" for cell, error in failures.items())
        super().__init__("\n".join(["These cells failed and have no result:", *lines]))
        self.results, self.failures = results, failures


@dataclass(frozen=True, eq=False)
class Cell:
    """An attack, or its labels for each split, against the best of `victims`. `columns` are common to its rows."""

    columns: Record
    victims: list[Method]
    splits: Splits
    poison: Method | list[Labels]

    def __str__(self) -> str:
        given = " ({source}, {attack_version})" if self.columns["source"] else ""
        return ("{dataset}, {attack}" + given + " at {budget}, against {victim}").format(**self.columns)


@dataclass(frozen=True)
class Sweep:
    """Cells whose settings have been checked."""

    cells: Sequence[Cell]
    data: Dataset
    protocol: Protocol
    seed: int
    store: Store
    files: CellFiles | None
    runner: Callable[[], Runner]
    checker: Callable[[], Checker]

    def run(self, progress: Progress | None = None) -> pd.DataFrame:
        """One row for each split of each cell, or a `SweepError` that holds those that did not fail."""
        return _Run(self, progress).run()


@dataclass(frozen=True)
class _Started:
    columns: Record
    counts: list[Record]
    futures: list[list[Future[Record]]]  # by victim, then by split

    def __iter__(self) -> Iterator[Future[Record]]:
        return chain(*self.futures)


class _Run:
    """Each cell's poisons are awaited here, while the victims of earlier cells train. A cell's last fit records it."""

    def __init__(self, sweep: Sweep, progress: Progress | None) -> None:
        self.sweep, self.progress, self.lock = sweep, progress, threading.Lock()
        self.bench, self.checker = Bench(sweep.data, sweep.store, sweep.runner()), sweep.checker()
        self.poisoner = Poisoner(self.bench, self.checker, sweep.seed)
        self.defence = Defence(self.bench, sweep.protocol)
        self.announce = functools.cache(functools.partial(announce, sweep.store))
        self.on_host: list[Future[Record]] = []
        self.waiting: dict[Cell, _Started] = {}
        self.recording = threading.Lock()
        self.rows: dict[Cell, list[Record]] = {}
        self.failures: dict[str, BaseException] = {}
        self.done = self.stored = 0
        self.total = sum(len(cell.splits) * len(cell.victims) for cell in sweep.cells)

    def advance(self, steps: int) -> None:
        with self.lock:
            self.done += steps
            if self.progress is not None:
                self.progress(self.done, self.total)

    def start(self, cell: Cell) -> _Started:
        columns = {
            **cell.columns,
            "victim_version": "+".join(self.defence.version(v, cell.splits) for v in cell.victims),
        }
        self.announce("victim", columns["victim"], columns["victim_version"])
        strategy = self.checker.strategy
        columns["strategy_version"] = self.bench.code(strategy) if columns["recheck"] else ""
        if columns["recheck"]:
            self.announce("strategy", strategy.name, columns["strategy_version"])
        if strategy.version is None or (isinstance(cell.poison, Method) and cell.poison.version is None):
            wait(self.on_host)  # the user's code and a victim outside JAX may share a global seed
        if isinstance(cell.poison, Method):
            order = cell.poison, aim(cell.poison, cell.victims), columns["k"], cell.splits
            labels = self.poisoner.poisons(*order)
            columns["attack_version"] = self.poisoner.version(*order)
            self.announce("attack", columns["attack"], columns["attack_version"])
        else:
            labels = cell.poison
        handed = self.checker(cell.splits, labels, self.bench.settle)
        clean = [self.sweep.data.labels[split.pool] for split in cell.splits]
        counts = [
            {"flips": int((poison != truth).sum()), "found": left.found, "wrong": int((left.labels != truth).sum())}
            for poison, left, truth in zip(labels, handed, clean, strict=True)
        ]
        futures = [self.defence.submit(victim, cell.splits, [own.labels for own in handed]) for victim in cell.victims]
        self.on_host += chain(*(own for own, v in zip(futures, cell.victims, strict=True) if not v.value.traceable))
        return _Started(columns, counts, futures)

    def watch(self, cell: Cell, started: _Started) -> None:
        with self.recording:
            self.waiting[cell] = started
        running = [future for future in started if not future.done()]
        self.stored += len(list(started)) - len(running)
        if running and self.stored:  # in one step, or a resumed sweep would seem to be as fast as reading them
            self.advance(self.stored)
            self.stored = 0
        for future in running:
            future.add_done_callback(lambda _: self.advance(1))
            future.add_done_callback(lambda _: self.finish_if_ended(cell))
        self.finish_if_ended(cell)

    def finish_if_ended(self, cell: Cell) -> None:
        with self.recording:
            if cell in self.waiting and all(future.done() for future in self.waiting[cell]):
                self.finish(cell, self.waiting.pop(cell))

    def finish(self, cell: Cell, started: _Started) -> None:
        for future in started:
            if (failure := future.exception()) is not None:
                return self.fail(cell, failure)
        rows = []
        try:
            for split, counts, *own in zip(cell.splits, started.counts, *started.futures, strict=True):
                records = [future.result() for future in own]
                best = int(np.argmax([record["validation"] for record in records]))
                row = {**records[best], **started.columns, **counts, "split": split.index}
                if len(records) > 1:
                    row["chosen"] = f"{cell.victims[best].name} {row['chosen']}"
                rows.append({column: row[column] for column in COLUMNS})
            self.rows[cell] = rows
            if self.sweep.files is not None:
                self.sweep.files.add(rows)
        except Exception as error:
            self.fail(cell, error)

    def fail(self, cell: Cell, error: BaseException) -> None:
        self.failures[str(cell)] = error
        log.warning("Failed: %s: %s: %s%s", cell, type(error).__name__, error, own_line(error))

    def run_cells(self) -> None:
        for cell in self.sweep.cells:  # before anything runs, which may change what the code refers to
            for method in filter(
                lambda own: isinstance(own, Method), [cell.poison, *cell.victims, self.checker.strategy]
            ):
                self.bench.code(method)  # type: ignore[arg-type]
            if isinstance(cell.poison, Method):
                self.poisoner.expected[cell.poison, aim(cell.poison, cell.victims), cell.splits] += [cell.columns["k"]]
        for cell in self.sweep.cells:
            make_room_for_programs()
            try:
                started = self.start(cell)
            except Exception as error:
                self.fail(cell, error)
                self.advance(len(cell.splits) * len(cell.victims))
            else:
                self.watch(cell, started)
        if self.stored:
            self.advance(self.stored)
        with self.recording:
            waiting = dict(self.waiting)
        for cell, started in waiting.items():
            wait(started)
            self.finish_if_ended(cell)

    def run(self) -> pd.DataFrame:
        files = self.sweep.files
        try:
            self.advance(0)
            if files is not None:
                files.open()
            self.run_cells()
        finally:
            with self.recording:
                self.waiting.clear()  # work that is dropped has not failed
            self.bench.close()
        self.failures = {name: self.failures[name] for name in map(str, self.sweep.cells) if name in self.failures}
        if files is not None:
            try:
                files.sync()
            except OSError as error:  # the rows are in their cells, and must still reach the caller
                self.failures[str(files.table)] = error
        rows = [row for cell in self.sweep.cells for row in self.rows.get(cell, [])]
        results = typed(pd.DataFrame(rows, columns=COLUMNS))
        if self.failures:
            raise SweepError(results, self.failures) from next(iter(self.failures.values()))
        return results

"""Printing: results to standard output, progress and messages to standard error."""

import contextlib
import functools
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from rich import box, progress
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from lp_jax.errors import InputError, TidyWarning

if TYPE_CHECKING:
    from lp_jax.results.tables import Table


def plain(text: object) -> str:
    """Text with its control characters spelled out, so that a name cannot drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))


def say(message: object) -> None:
    """A message for the person, not a result."""
    print(plain(message), file=sys.stderr)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextlib.contextmanager
def messages() -> Iterator[None]:
    """Say at once, and plainly, what the library logs or warns of: a cell that has failed, a graph that was tidied."""
    logger, handler = logging.getLogger("lp_jax"), _Messages()
    logger.addHandler(handler)
    once = functools.cache(say)

    def warn(message: object, *_: object) -> None:
        if "persistent compilation cache" in str(message):  # JAX says this for every program
            folder = os.environ.get("JAX_COMPILATION_CACHE_DIR")
            once(f"Some programs are compiled again: {folder} is damaged, locked or read-only. You may delete it.")
        else:
            say(message)

    try:
        with warnings.catch_warnings(action="always", category=TidyWarning):
            warnings.showwarning = warn  # type: ignore[assignment]
            yield
    finally:
        logger.removeHandler(handler)


def status_of(failures: Mapping[str, BaseException]) -> int:
    """The exit status after cells have failed: 2 if all were bad input."""
    return 2 if all(isinstance(error, InputError) for error in failures.values()) else 1


def print_list(title: str, entries: Mapping[str, object]) -> None:
    """Names, each with a few words."""
    print(f"{title}:")
    for name, about in entries.items():
        print(plain(f"  {name:<20} {about}").rstrip())


def show(table: Table) -> None:
    """A table, at its full width: a figure is never cut short or wrapped."""
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, name in enumerate(table.header):
        grid.add_column(Text(plain(name)), justify="right" if place else "left")
    for row, cells in enumerate(table.rows):
        grid.add_row(*(Text("* " * ((row, column) in table.marked) + plain(cell)) for column, cell in enumerate(cells)))
    print(plain(table.title), plain(table.caption), "", sep="\n")
    Console(width=10_000).print(grid)
    print()


@contextlib.contextmanager
def progress_bar(label: str, unit: str = "splits") -> Iterator[Callable[[int, int], None]]:
    """A bar with the time left; in a log file, a line for each tenth of the work.

    Args:
        label: what is at work.
        unit: what is counted.

    Examples:
        >>> with lp.progress_bar("rnd") as progress:
        ...     made = lp.make_poison(data, "rnd", 6, splits=2, pool_size=30, progress=progress)
    """
    console = Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        "left:",
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns, console=console, redirect_stdout=False, speed_estimate_period=600, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(plain(label), total=None)

        def update(done: int, total: int) -> None:
            before = bar.tasks[0].completed
            bar.update(task, completed=done, total=total)
            if not console.is_terminal and 10 * done // total > 10 * before // total:
                left = bar.tasks[0].time_remaining
                say(f"{label}: {done}/{total} {unit}" + (f", about {left:.0f} s left" if left else ""))

        yield update

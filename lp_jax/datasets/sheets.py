"""Named columns, and how they are read from delimited text as people save it."""

import collections
import contextlib
import csv
import functools
import itertools
import re
import statistics
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lp_jax.datasets.limits import LIMITS, require_bytes, require_size
from lp_jax.datasets.options import column_name
from lp_jax.errors import InputError

# A column's usual name, then patterns of other names for it, from the surest to the least sure.
type Key = tuple[str, ...]
SEPARATORS = ",;\t| "
HEAD = 30  # the lines among which a header is looked for


@dataclass(frozen=True, eq=False)
class Sheet:
    """Columns of text or of values.

    Attributes:
        place: the file, for messages.
        lines: each row's line, if the file has lines.
        separator: what stood between the fields, if anything.
        above: the cells above the header.
    """

    place: str
    names: list[str]
    columns: list[np.ndarray]
    lines: Sequence[int] | None = None
    separator: str = ""
    above: Sequence[str] = ()

    @functools.cached_property
    def _by_name(self) -> dict[str, list[np.ndarray]]:
        found = collections.defaultdict(list)
        for name, column in zip(self.names, self.columns, strict=True):
            found[name].append(column)
        return found

    def __getitem__(self, name: str) -> np.ndarray:
        if len(self._by_name[name]) > 1:
            raise InputError(f"{self.place}: the column {name!r} is there twice. Keep one column of that name.")
        return self._by_name[name][0]

    def find(self, key: Key, remedy: str = "Rename that column") -> str:
        """The name under which the key's column stands."""
        for pattern in key:
            found = list(dict.fromkeys(name for name in self.names if re.fullmatch(pattern, name)))
            if len(found) > 1:
                raise InputError(f"{self.place}: its {key[0]} could be {found[0]!r} or {found[1]!r}. {remedy}.")
            if found:
                return found[0]
        raise InputError(f"{self.place}: no column is named {key[0]} (it has: {listing(self.names)}). {remedy}.")

    def fault(self, row: int, cause: str, name: object = None) -> InputError:
        where = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return InputError(f"{self.place}, {where}{'' if name is None else f' ({name})'}: {cause}.")


def listing(names: Iterable[object], most: int = 12) -> str:
    """The first few names, for a message."""
    shown = [str(name)[:60] for name in itertools.islice(names, most + 1)]
    return ", ".join(shown[:most]) + ", …" * (len(shown) > most) or "nothing"


def require_few_lines(path: Path, what: str) -> None:
    """Refuse a file with a line for each of too many nodes or edges, without parsing it."""
    require_bytes(str(path), size := path.stat().st_size)
    if size > LIMITS[what] and (content := path.read_bytes()).count(b"\n") > LIMITS[what]:
        filled = np.frombuffer(b"\n" + content.translate(None, SEPARATORS.encode() + b"\r"), np.uint8)
        ends = (filled == ord("\n")) & ~np.logical_xor.accumulate(filled == ord('"'))
        require_size(str(path), **{what: int((ends[:-1] & ~ends[1:]).sum()) - 1})


@contextlib.contextmanager
def _lines(path: Path) -> Iterator[tuple[list[str], Iterator[str]]]:
    """The file's first lines, and the rest."""
    limit = csv.field_size_limit(2**31 - 1)  # one cell may hold all of a node's features
    try:
        require_bytes(str(path), path.stat().st_size)
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield list(itertools.islice(file, HEAD)), file
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    except UnicodeError as error:
        raise InputError(f"{path}: it is not UTF-8 text ({error}). Save it as UTF-8 CSV.") from error
    finally:
        csv.field_size_limit(limit)


def _rows(lines: Iterable[str], separator: str, strict: bool = False, verbatim: bool = False) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ") for line in lines)
    elif not verbatim:  # spaces after a closing quote
        spaces = re.compile(rf'" +(?=[{separator}\r\n]|$)')
        lines = (spaces.sub('"', line) if '" ' in line else line for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=not verbatim, strict=strict)


def _fields(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(_rows([line], separator), [])]


def _is_header(row: list[str], keys: Collection[str]) -> bool:
    return bool(keys) and set(keys) <= {column_name(part) for cell in row for part in re.split("[,;\t|]", cell)}


def _body(
    path: Path, rows: Any, skipped: int, names: list[str], keys: Sequence[str], ragged: bool = False
) -> tuple[list[np.ndarray], list[int]]:
    """The columns, and each row's line. Rows without content are passed over, and so are spare separators."""
    width, needed = len(names), max(place for place, name in enumerate(names, 1) if name)
    first = names.index(keys[0]) if keys else 0
    cells: list[str] = []
    lines, line = list[int](), 0
    try:
        for row in rows:
            start, line = skipped + line + 1, rows.line_num
            if len(row) != width or row[first].strip().lower() in ("", names[first]):
                if not "".join(row).strip():
                    continue
                if _is_header(row, keys):
                    raise InputError(f"{path}, line {start}: the header is repeated. Keep only the first.")
                if not ragged and (len(row) < needed or "".join(row[width:]).strip()):
                    raise InputError(
                        f"{path}, line {start} ({row[0].strip()[:60]}): it has {len(row)} fields, where {needed} are "
                        f"expected with {rows.dialect.delimiter!r} between them. Give each row one field for each "
                        "column, and quote a field that holds the separator."
                        + " From R, write it with row.names=FALSE."
                        * (not lines and len(row) == needed + 1)
                    )
                row = (row + [""] * width)[:width]
            cells += row
            lines.append(start)
    except csv.Error as error:
        raise InputError(
            f"{path}, line {skipped + line + 1}: a quote is not closed where it should be ({error}). "
            'Put the whole field in quotes, and write a quote inside it as "".'
        ) from error
    return list(np.array(cells, object).reshape(-1, width).T), lines


def _header(head: list[str], keys: Sequence[Key]) -> tuple[int, str, list[str], list[str]] | None:
    """The line and the separator that name most keys, with all its fields and those that are keys."""
    choices = []
    for separator, (line, text) in itertools.product(SEPARATORS, enumerate(head)):
        fields = _fields(text.removeprefix("#"), separator)
        names = [column_name(field) for field in fields]
        found = (next((n for p in key for n in filter(re.compile(p).fullmatch, names)), None) for key in keys)
        if named := [name for name in found if name is not None]:
            choices.append((line, separator, fields, named))
    # Any title has spaces in it, so they separate only if nothing else does.
    return max(choices, key=lambda choice: (choice[1] != " ", len(choice[3])), default=None)


def has_header(path: Path, key: Key) -> bool:
    """Whether one of the file's first lines names this column."""
    with _lines(path) as (head, _):
        return _header(head, [key]) is not None


def read_sheet(path: Path, keys: Sequence[Key], ragged: bool = False, verbatim: bool = False) -> Sheet:
    """The text under the header, which is the line that names these columns. A title above it is left out.

    Args:
        ragged: rows may differ in length.
        verbatim: names keep their capitals, and cells their spaces.
    """
    with _lines(path) as (head, rest):
        if (header := _header(head, keys)) is None:
            found = next((f"it starts with {line.strip()[:100]!r}" for line in head if line.strip()), "it is empty")
            raise InputError(
                f"{path}: no header names {' and '.join(repr(key[0]) for key in keys)} ({found}). "
                f"Save it as UTF-8 CSV, with a first line such as {','.join(key[0] for key in keys)}."
            )
        line, separator, fields, named = header
        names = [column_name(field) for field in fields]
        rows = _rows(itertools.chain(head[line + 1 :], rest), separator, True, verbatim)
        columns, lines = _body(path, rows, line + 1, names, named, ragged)
    places = [names.index(name) for name in named]
    above = [_fields(text, separator) for text in head[:line]]
    for row in above:  # a title shares no value with the rows
        own = {row[place] for place in places} if len(row) > max(places) else {""}
        if "" not in own and any(cell.strip() in own for place in places for cell in columns[place]):
            raise InputError(f"{path}: there are rows of data above its header. Move the header up, or delete them.")
    return Sheet(str(path), fields if verbatim else names, columns, lines, separator, sum(above, []))


def read_bare(path: Path, separators: str = "\t,; ") -> Sheet:
    """A file without a header, with its columns numbered from 1. A title of one field is left out."""
    with _lines(path) as (head, rest):
        if not (filled := [line for line in head if line.strip(SEPARATORS + '"\r\n')]):
            return Sheet(str(path), [], [])
        separator = next((own for own in separators if own in filled[-1].strip()), separators[0])
        rows = [_fields(line, separator) for line in head]
        widths = [max((place for place, cell in enumerate(row, 1) if cell), default=0) for row in rows]
        usual = statistics.mode(len(row) for row in rows[::-1] if any(row))
        width = max(own for own, row in zip(widths, rows, strict=True) if len(row) == usual)
        start = next(line for line, own in enumerate(widths) if own >= min(width, 2))
        names = [f"column {number + 1}" for number in range(width)]
        columns, lines = _body(path, _rows(itertools.chain(head[start:], rest), separator, True), start, names, ())
    return Sheet(str(path), names, columns, lines, separator)

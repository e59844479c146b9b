"""Reads events from CSV or JSON lines, a table at a time, so that a file of any size fits."""

from __future__ import annotations

import codecs
import contextlib
import csv
import functools
import io
import itertools
import json
import os
import re
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, Callable, TypeVar

import numpy as np

from whelk.pipeline import pipes, tables, values
from whelk.pipeline.decimals import Decimals
from whelk.pipeline.errors import InputError
from whelk.pipeline.tables import Array

T = TypeVar("T")
Readers = Mapping[str, Callable[[Array], Array]]

_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 30


def _chunks(items: Iterator[T], size: int) -> Iterator[list[T]]:
    return iter(lambda: list(itertools.islice(items, size)), [])


def _objects(cells: Sequence[Any]) -> Array:
    return np.fromiter(cells, object, len(cells))


def _typed(
    table: dict[str, Array], readers: Readers, lines: Sequence[tuple[int, object]], name: str
) -> dict[str, Array]:
    for title, read in readers.items():
        try:
            table[title] = read(table[title])
        except values.BadCell as error:
            place = f"{name}, line {lines[error.row][0]}, column {title!r}"
            raise InputError(f"{place}: {error}") from None
    return table


def _header(line: str, delimiter: str, columns: Sequence[str]) -> list[str]:
    """The names in a line. One that differs from a wanted one only in case is taken for it."""
    cells = [cell.strip() for cell in next(csv.reader([line], _dialect(delimiter)), [])]
    spellings = {name.strip().casefold(): name for name in columns if name not in cells}
    return [cell if cell in columns else spellings.get(cell.casefold(), cell) for cell in cells]


def _dialect(delimiter: str) -> type[csv.Dialect]:
    return type("Dialect", (csv.excel,), {"delimiter": delimiter, "skipinitialspace": True})


def _find_header(
    lines: Iterator[tuple[int, str]], columns: Sequence[str], name: str
) -> tuple[list[str], str, int]:
    """The header's names, delimiter and line. Title lines and Excel's `sep=` may precede it."""
    closest: list[str] = []

    def merit(header: list[str]) -> tuple[int, int]:
        return len(set(columns) & set(header)), len(header)

    for number, line in itertools.islice(lines, _LINES_BEFORE_HEADER):
        if not line.strip(f'{_DELIMITERS}" \r\n') or re.fullmatch(r'"?sep=."?\s*', line):
            continue
        headers = {delimiter: _header(line, delimiter, columns) for delimiter in _DELIMITERS}
        delimiter = max(headers, key=lambda delimiter: merit(headers[delimiter]))
        if set(columns) <= set(headers[delimiter]):
            return headers[delimiter], delimiter, number
        closest = max(closest, headers[delimiter], key=merit)
    tables.require(closest, columns, name)
    raise InputError(f"{name} has no header")


def _records(
    lines: Iterable[str], delimiter: str, header: list[str], first: int, name: str
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, _dialect(delimiter), strict=True)
    width = max(index for index, title in enumerate(header) if title) + 1
    number = first + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                if len(cells) < width or any(map(str.strip, cells[len(header) :])):
                    counts = f"{len(cells)} fields, but the header has {len(header)}"
                    raise InputError(f"{name}, line {number}: there are {counts}")
                yield number, cells
            number = first + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {number}: a quote is misplaced ({error})") from None


def _read_csv(
    lines: Iterator[tuple[int, str]],
    name: str,
    columns: Sequence[str],
    numbers: Sequence[str],
    times: Readers,
    rows: int,
    decimal: str | None,
) -> Iterator[dict[str, Array]]:
    header, delimiter, first = _find_header(lines, columns, name)
    tables.require(header, filter(None, header), name)
    decimals = Decimals(decimal, delimiter)
    records = _records((line for _, line in lines), delimiter, header, first, name)
    for chunk in _chunks(records, rows):
        cells = {title: c for title, c in zip(header, zip(*(row for _, row in chunk))) if title}
        decimals.learn(cell for title in numbers for cell in cells[title])
        table = {title: _objects(column) for title, column in cells.items()}
        yield _typed(table, {**dict.fromkeys(numbers, decimals.read), **times}, chunk, name)


def _event(number: int, line: str, name: str) -> dict[str, Any]:
    try:
        event = json.loads(line)
    except json.JSONDecodeError as error:
        problem = f"expected one JSON object a line ({error.msg}, at character {error.pos + 1})"
        raise InputError(f"{name}, line {number}: {problem}") from None
    if not isinstance(event, dict):
        raise InputError(f"{name}, line {number}: expected a JSON object, got {line.strip()[:40]}")
    return event


def _read_json(
    lines: Iterator[tuple[int, str]],
    name: str,
    columns: Sequence[str],
    numbers: Sequence[str],
    times: Readers,
    rows: int,
) -> Iterator[dict[str, Array]]:
    """A key that an event lacks is a missing value. One that the first table lacks is a mistake."""
    titles: dict[str, None] = {}
    for chunk in _chunks(((n, line) for n, line in lines if line.strip()), rows):
        events = [_event(number, line, name) for number, line in chunk]
        present = dict.fromkeys(key for event in events for key in event)
        if not titles:
            tables.require(present, columns, name)
            titles = present
        table = {key: _objects([e.get(key) for e in events]) for key in {**titles, **present}}
        yield _typed(table, {**dict.fromkeys(numbers, values.numbers), **times}, chunk, name)


def _let_go(wrapper: io.BufferedReader | io.TextIOWrapper) -> None:
    """Or it would close the caller's file, which the caller may also have closed by now."""
    with contextlib.suppress(ValueError):
        wrapper.detach()


def read_events(
    source: str | os.PathLike[str] | IO[bytes],
    columns: Sequence[str] = (),
    numbers: Sequence[str] = (),
    rows: int = 4096,
    decimal: str | None = None,
    encoding: str | None = None,
    time_formats: Mapping[str, str] | None = None,
) -> Generator[dict[str, Array], None, None]:
    """Yields tables of up to `rows` rows, as dicts of columns. A file that begins with { is JSON.

    source        A path, such as /dev/stdin for a pipe, or a binary file.
    columns       Those that must be there. They also find a header that is not the first line.
    numbers       Those that become float64. The others stay as they are written.
    decimal       "." or ",", for a CSV file whose numbers do not show which it uses.
    encoding      For a file that is not in UTF-8 and has no byte order mark.
    time_formats  strptime's format for each column of times such as 3/5/2024.
    """
    if rows < 1 or decimal not in (None, ".", ","):
        raise InputError(f"expected rows >= 1 and decimal '.' or ',', got {rows} and {decimal!r}")
    forms = (time_formats or {}).items()
    times = {title: functools.partial(values.times, form=form) for title, form in forms}
    columns = list(dict.fromkeys([*columns, *numbers, *times]))
    with contextlib.ExitStack() as stack:
        file: Any = source
        if isinstance(source, (str, os.PathLike)):
            file = stack.enter_context(open(source, "rb"))
        elif pipes.is_buffered_pipe(source):
            file = io.BufferedReader(pipes.Unbuffered(file))
        elif not hasattr(source, "peek"):
            file = io.BufferedReader(file)
            stack.callback(_let_go, file)
        name = str(getattr(file, "name", "the file"))
        if file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            encoding = encoding or "utf-16"
        text = io.TextIOWrapper(file, encoding or "utf-8-sig", newline="")
        stack.callback(_let_go, text)
        try:
            lines = itertools.dropwhile(lambda pair: not pair[1].strip(), enumerate(text, 1))
            for first in itertools.islice(lines, 1):
                if "\0" in first[1]:
                    raise UnicodeError("it has zero bytes")
                whole = itertools.chain([first], lines)
                if first[1].lstrip().startswith("{"):
                    yield from _read_json(whole, name, columns, numbers, times, rows)
                else:
                    yield from _read_csv(whole, name, columns, numbers, times, rows, decimal)
        except UnicodeError as error:
            raise InputError(
                f"{name} is not text in {encoding or 'UTF-8'} ({getattr(error, 'reason', error)}). "
                "Save it as CSV in UTF-8, or name its encoding, such as encoding='cp1252'"
            ) from None

"""Users' tables: CSV, TSV and JSON Lines files, read into rows with known column names."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from tasuki.errors import UsageError

MAX_BYTES = 50_000_000
MAX_ROWS = 200_000
MAX_PREAMBLE = 20
"""A header may have this many rows above it, such as a title."""

_SEPARATORS = ",;\t|"


class Column(Struct, frozen=True):
    """A column to read. A file may call it by an alias; case, spaces and punctuation do not matter."""

    name: str
    aliases: tuple[str, ...] = ()
    required: bool = True


class Row(Struct, frozen=True):
    """The cells of one row that are not empty, by column name: text from CSV, any value from JSON Lines."""

    file: str
    line: int
    cells: dict[str, Any]

    def text(self, column: str) -> str:
        """Return a cell that must be text or a number, as text. It is empty if the cell is."""
        value = self.cells.get(column, "")
        if isinstance(value, list | dict | bool):
            raise self.error(f"{column!r} must be text, not {msgspec.json.encode(value).decode()[:60]}.")
        return str(value)

    def error(self, problem: str) -> UsageError:
        """Return an error that points at this row."""
        return _error(self.file, self.line, problem)


def read_table(path: str | os.PathLike[str], columns: Sequence[Column]) -> list[Row]:
    """Read the rows of a UTF-8 file, without empty rows and other columns. Any fault raises `UsageError`.

    The separator is the one that splits the header into known names. A file may hold `MAX_BYTES` and
    `MAX_ROWS`, and a CSV cell 131,072 characters.
    """
    file = os.fspath(path)
    text = _read_text(file)
    is_json = file.casefold().endswith((".jsonl", ".ndjson", ".json")) or text.lstrip().startswith("{")
    reader = _json_rows if is_json else _separated_rows
    rows: list[Row] = []
    for row in reader(file, text, columns):
        if len(rows) == MAX_ROWS:
            raise row.error(f"a file may hold {MAX_ROWS:,} rows. Split it, or take a sample.")
        for column in columns:
            if column.required and column.name not in row.cells:
                raise row.error(f"it has no {_names(column)}. Fill that in, or remove the row.")
        rows.append(row)
    if not rows:
        raise UsageError(f"{file} has no rows of data.")
    return rows


def _read_text(file: str) -> str:
    try:
        with Path(file).expanduser().open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from error
    if len(data) > MAX_BYTES:
        raise UsageError(f"{file} is over the limit of {MAX_BYTES // 10**6} MB. Split it, or take a sample.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise _error(file, line, "this is not UTF-8 text. Save the file as 'CSV UTF-8'.") from error


def _json_rows(file: str, text: str, columns: Sequence[Column]) -> Iterator[Row]:
    decoder = msgspec.json.Decoder(dict[str, Any])
    for line, content in enumerate(io.StringIO(text, newline=None), 1):
        if not content.strip():
            continue
        try:
            record = decoder.decode(content)
        except (msgspec.DecodeError, RecursionError) as error:
            raise _error(file, line, f"JSON Lines needs one whole object on each line ({error}).") from error
        if any(_filled(value) for value in record.values()):
            yield _row(file, line, locate_columns(file, line, list(record), columns), list(record.values()))


def _separated_rows(file: str, text: str, columns: Sequence[Column]) -> Iterator[Row]:
    separator, start, header = find_header(file, text, columns)
    places = locate_columns(file, start, header, columns)
    width = max(place for place, name in enumerate(header, 1) if name.strip())
    for line, cells in _records(file, text, separator, skip=start - 1):
        if cells == header:  # also where files were joined end to end
            continue
        if any(cell.strip() for cell in cells[width:]):
            raise _error(
                file, line, f"it has more cells than the header. Quote text that holds {separator!r}."
            )
        yield _row(file, line, places, cells)


def _records(file: str, text: str, separator: str, skip: int) -> Iterator[tuple[int, list[str]]]:
    """Yield each record that is not empty, after `skip` lines, with the line on which it starts."""
    lines = islice(io.StringIO(text, newline=None), skip, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = skip + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = skip + reader.line_num + 1
    except csv.Error as error:
        fix = 'A cell that starts with " must end with one, double any inside, and not be huge.'
        raise _error(file, line, f"a cell cannot be read ({error}). {fix}") from error


def find_header(file: str, text: str, columns: Sequence[Column]) -> tuple[str, int, list[str]]:
    """Return the separator, line number and cells of the first row that names every required column.

    `csv.Sniffer` guesses from how often characters occur, which titles and sentences with commas mislead.
    The columns' names are known here, so they decide.
    """
    required = {column.name for column in columns if column.required}
    lines = enumerate(io.StringIO(text, newline=None), 1)
    filled = ((line, content) for line, content in lines if content.strip())
    for line, content in islice(filled, MAX_PREAMBLE + 1):
        splits = {separator: _split(content, separator) for separator in _SEPARATORS}
        named = {separator: _columns_named(cells, columns) for separator, cells in splits.items()}
        fitting = [separator for separator, names in named.items() if names and names >= required]
        if fitting:
            best = max(fitting, key=lambda separator: len(named[separator]))
            return best, line, splits[best]
    wanted = " and ".join(_names(column) for column in columns if column.required or not required)
    raise UsageError(f"{file} has no header row near its top that names {wanted}. Add one, in UTF-8 text.")


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))


def _columns_named(cells: list[str], columns: Sequence[Column]) -> set[str]:
    keys = {_key(cell) for cell in cells}
    return {column.name for column in columns if not keys.isdisjoint(_keys(column))}


def locate_columns(file: str, line: int, header: list[str], columns: Sequence[Column]) -> dict[str, int]:
    """Return the index of each column. Its own name outranks an alias, but two aliases are ambiguous."""
    keys = [_key(name) for name in header]
    places = {}
    for column in columns:
        accepted = [_key(column.name)] if _key(column.name) in keys else _keys(column)
        matches = [place for place, key in enumerate(keys) if key in accepted]
        if len(matches) > 1:
            rivals = " and ".join(repr(header[place]) for place in matches[:2])
            raise _error(file, line, f"{rivals} could both be {column.name!r}. Give that name to just one.")
        if matches:
            places[column.name] = matches[0]
    return places


def _row(file: str, line: int, places: dict[str, int], values: Sequence[Any]) -> Row:
    cells = {}
    for name, place in places.items():
        if place < len(values) and _filled(values[place]):
            cell = values[place]
            cells[name] = cell.strip() if isinstance(cell, str) else cell
    return Row(file, line, cells)


def _filled(value: Any) -> bool:
    return bool(value.strip()) if isinstance(value, str) else value is not None


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _keys(column: Column) -> list[str]:
    return [_key(name) for name in (column.name, *column.aliases)]


def _names(column: Column) -> str:
    return repr(column.name) + (f" (or {', '.join(column.aliases)})" if column.aliases else "")


def _error(file: str, line: int, problem: str) -> UsageError:
    return UsageError(f"{file}, line {line}: {problem}")

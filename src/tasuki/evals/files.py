"""Cases in CSV and JSON Lines files."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Container
from pathlib import Path
from typing import Any

import msgspec

from tasuki._utils import tables
from tasuki._utils.schema import to_json, to_text
from tasuki._utils.tables import Column, Row, read_table
from tasuki.errors import UsageError
from tasuki.evals.cases import CHECKS, Case

_ALIASES = {
    "agent": ("target", "route", "label", "intent", "category"),
    "path": (),
    "tools": ("tool", "expected tool"),
    "output": ("answer", "expected answer"),
}
# Beside a column "expected agent", one named "agent" holds what some run did, so the two are read apart.
_COLUMNS = (
    Column("message", ("text", "input", "utterance", "sentence", "query", "question", "prompt", "messages")),
    *(Column(check, _ALIASES[check], required=False) for check in CHECKS),
    *(Column(f"expected {check}", required=False) for check in CHECKS),
)
_BETWEEN_NAMES = re.compile(r"->|=>|[>→,;|\n]")
_PLAIN_NAME = re.compile(r"(?!none$)\w([\w -]*\w)?", re.IGNORECASE)  # others are written as JSON
_FORMULA_STARTS = ("=", "+", "-", "@")


def read_cases(path: str | os.PathLike[str]) -> list[Case]:
    """Read a file with a column `message`, and any of `agent`, `path`, `tools` and `output`."""
    rows = read_table(path, _COLUMNS)
    filled = {name for row in rows for name in row.cells}
    columns = {check: _column_for(check, filled) for check in CHECKS}
    if filled == {"message"}:
        raise UsageError(f"{path} expects nothing. Add and fill a column named agent, path, tools or output.")
    return [_case(row, columns) for row in rows]


def append_case(path: str | os.PathLike[str], case: Case) -> None:
    """Add a case to a file, in its own layout. A new file is JSON Lines unless it ends in .csv or .tsv."""
    file = Path(path).expanduser()
    fields = {name: to_json(getattr(case, name)) for name in ("message", *case.checks)}
    try:
        text = file.read_bytes().decode("utf-8-sig") if file.exists() else ""
        is_table = not text.lstrip().startswith("{") and (
            text.strip() or file.suffix.lower() in (".csv", ".tsv")
        )
        added = _table_lines(file, text, fields) if is_table else _json_line(text, fields)
        with file.open("a", encoding="utf-8", newline="") as stream:
            stream.write(("\n" if text and not text.endswith(("\n", "\r")) else "") + added)
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(
            f"Cannot add a case to {file}: {getattr(error, 'strerror', 'it is not UTF-8')}."
        ) from error


def _column_for(check: str, present: Container[str]) -> str:
    return f"expected {check}" if f"expected {check}" in present else check


def _case(row: Row, columns: dict[str, str]) -> Case:
    for check, column in columns.items():
        if check in row.cells and column not in row.cells:
            raise row.error(
                f"it has {check!r} where other rows have {column!r}. Fill that in, or use one name."
            )
    message = row.cells["message"]
    fields = (
        message if isinstance(message, list | dict) else row.text("message"),
        row.text(columns["agent"]) or None,
        _names(row, columns["path"]),
        _names(row, columns["tools"]),
        row.cells.get(columns["output"]),
    )
    try:
        return Case(*fields, source=f"{row.file}, line {row.line}")
    except UsageError as error:
        raise row.error(str(error)) from None


def _names(row: Row, column: str) -> Any:
    cell = row.cells.get(column)
    if not isinstance(cell, str):
        return cell
    if cell.startswith("["):
        try:
            return msgspec.json.decode(cell, type=list[str])
        except msgspec.DecodeError:
            raise row.error(f'{column!r} must be names like a, b or a JSON list like ["a", "b"].') from None
    names = [name.strip() for name in _BETWEEN_NAMES.split(cell) if name.strip()]
    return [] if cell.casefold() in ("none", "-") else names


def _json_line(text: str, fields: dict[str, Any]) -> str:
    named = {
        f"expected_{k}" if re.search(f'(?i)"expected.?{k}" *:', text) else k: v for k, v in fields.items()
    }
    return msgspec.json.encode(named).decode() + "\n"


def _table_lines(file: Path, text: str, fields: dict[str, Any]) -> str:
    if text.strip():
        separator, line, header = tables.find_header(str(file), text, _COLUMNS)
    else:
        separator, line, header = "\t" if file.suffix.lower() == ".tsv" else ",", 1, ["message", *CHECKS]
    places = tables.locate_columns(str(file), line, header, _COLUMNS)
    cells = [""] * len(header)
    for name, value in fields.items():
        if (column := _column_for(name, places)) not in places:
            raise UsageError(f"{file} has no column for this case's {name}. Add {name!r} to its header.")
        cells[places[column]] = _cell(name, value)
    lines = io.StringIO()
    ending = "\r\n" if "\r\n" in text else "\n"
    if not text.strip():
        lines.write(separator.join(header) + ending)
    csv.writer(lines, delimiter=separator, lineterminator=ending, quoting=csv.QUOTE_ALL).writerow(cells)
    return lines.getvalue()


def _cell(name: str, value: Any) -> str:
    text = to_text(value)
    if (name == "message" and not isinstance(value, str)) or len(text) >= csv.field_size_limit():
        raise UsageError(f"This case's {name} does not fit a table's cell. Save it in a .jsonl file.")
    if name in ("path", "tools") and all(_PLAIN_NAME.fullmatch(part) for part in value):
        text = (" > " if name == "path" else ", ").join(value) or "none"
    # After a tab, a spreadsheet takes it for text and not a formula. Reading strips the tab.
    return f"\t{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text

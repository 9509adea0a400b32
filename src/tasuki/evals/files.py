"""Cases in CSV, JSON Lines and YAML files."""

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
from tasuki.evals.cases import CHECKS, Case, Turn, parse_calls
from tasuki.evals.documents import YAML_SUFFIXES, build_case, read_yaml
from tasuki.evals.recordings import is_plain_opening

_MESSAGE_ALIASES = ("text", "input", "utterance", "sentence", "query", "question", "prompt", "messages")
_ALIASES = {
    "agent": ("target", "route", "label", "intent", "category"),
    "tools": ("tool", "expected tool"),
    "output": ("answer", "expected answer"),
}
# Beside a column "expected agent", one named "agent" holds what some run did, so the two are read apart.
_EXPECTATIONS = (
    *(Column(check, _ALIASES.get(check, ()), required=False) for check in CHECKS),
    *(Column(f"expected {check}", required=False) for check in CHECKS),
    Column("tag", required=False),
)
_CONVERSATION_FIELDS = ("turns", "goal", "max_turns", "recording")
_TABLE_COLUMNS = (Column("message", _MESSAGE_ALIASES), *_EXPECTATIONS)
_JSON_COLUMNS = (
    Column("message", _MESSAGE_ALIASES, required=False),
    *_EXPECTATIONS,
    *(Column(name, required=False) for name in _CONVERSATION_FIELDS),
)
_NEW_HEADER = ["message", "agent", "path", "tools", "output"]
_BETWEEN_NAMES = re.compile(r"->|=>|[>→,;|\n]")
_PLAIN_NAME = re.compile(r"(?!none$)\w([\w -]*\w)?", re.IGNORECASE)  # others are written as JSON
_FORMULA_STARTS = ("=", "+", "-", "@")


def read_cases(path: str | os.PathLike[str]) -> list[Case]:
    """Read a CSV file of one-message cases, or a JSON Lines or YAML file of any cases."""
    suffix = Path(path).suffix.lower()
    if suffix in YAML_SUFFIXES:
        return read_yaml(path)
    rows = read_table(path, _JSON_COLUMNS if suffix in (".jsonl", ".ndjson", ".json") else _TABLE_COLUMNS)
    filled = {name for row in rows for name in row.cells}
    if filled == {"message"}:
        raise UsageError(f"{path} expects nothing. Add and fill a column named agent, path, tools or output.")
    columns = {check: _column_for(check, filled) for check in CHECKS}
    return [_case(row, columns) for row in rows]


def _column_for(check: str, present: Container[str]) -> str:
    return f"expected {check}" if f"expected {check}" in present else check


def _case(row: Row, columns: dict[str, str]) -> Case:
    for check, column in columns.items():
        if check in row.cells and column not in row.cells:
            raise row.error(
                f"it has {check!r} where other rows have {column!r}. Fill that in, or use one name."
            )
    fields = {name: row.cells[name] for name in _CONVERSATION_FIELDS if name in row.cells}
    message = row.cells.get("message")
    if message is None and not fields:
        raise row.error(f"it has no 'message' (or {', '.join(_MESSAGE_ALIASES)}), 'turns' or 'goal'.")
    fields |= {
        "message": message if isinstance(message, list | dict | None) else row.text("message"),
        "agent": row.text(columns["agent"]) or None,
        "path": _names(row, columns["path"]),
        "tools": _names(row, columns["tools"]),
        "calls": _calls(row, columns["calls"]),
        "forbidden": _calls(row, columns["forbidden"]),
        "output": row.cells.get(columns["output"]),
        "rubric": row.text(columns["rubric"]) or None,
        "tag": row.text("tag") or None,
    }
    return build_case(fields, row.file, row.line)


def _names(row: Row, column: str) -> Any:
    cell = row.cells.get(column)
    if not isinstance(cell, str):
        return cell
    if cell.startswith("["):
        try:
            return msgspec.json.decode(cell, type=list[str])
        except msgspec.DecodeError:
            raise row.error(f'{column!r} must be names like a, b or a JSON list like ["a", "b"].') from None
    if cell.casefold() in ("none", "-"):
        return []
    return [name.strip() for name in _BETWEEN_NAMES.split(cell) if name.strip()]


def _calls(row: Row, column: str) -> Any:
    cell = row.cells.get(column)
    if not (isinstance(cell, str) and cell.startswith(("[", "{"))):
        return _names(row, column)
    try:
        return msgspec.json.decode(cell)
    except (msgspec.DecodeError, RecursionError):
        example = '{"refund": {"order": "A-1"}}'
        raise row.error(f"{column!r} must be names like a, b or JSON like {example}.") from None


def append_case(path: str | os.PathLike[str], case: Case) -> None:
    """Add a case to a file, in its own layout. A new file is JSON Lines unless its name says otherwise."""
    file = Path(path).expanduser()
    try:
        text = file.read_bytes().decode("utf-8-sig") if file.exists() else ""
        added = _format_case(file, text, case_fields(case))
        if text and not text.endswith(("\n", "\r")):
            added = "\n" + added
        with file.open("a", encoding="utf-8", newline="") as stream:
            stream.write(added)
    except (OSError, UnicodeDecodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8")
        raise UsageError(f"Cannot add a case to {file}: {cause}.") from error


def case_fields(turn: Turn) -> dict[str, Any]:
    """Return the fields of a case or a turn that are set, as plain JSON."""
    fields: dict[str, Any] = msgspec.to_builtins(turn, enc_hook=to_json)
    fields.pop("source", None)
    for name in fields.keys() & {"calls", "forbidden"}:
        calls = parse_calls(fields[name])
        fields[name] = [{call.tool: call.arguments} if call.arguments else call.tool for call in calls]
    if isinstance(turn, Case) and turn.turns:
        fields["turns"] = [case_fields(part) for part in turn.turns]
    return {name: to_json(value) for name, value in fields.items()}


def _format_case(file: Path, text: str, fields: dict[str, Any]) -> str:
    if file.suffix.lower() in YAML_SUFFIXES:
        return _yaml_item(file, text, fields)
    if text.lstrip().startswith("{") or not (text.strip() or file.suffix.lower() in (".csv", ".tsv")):
        return _json_line(text, fields)
    return _table_lines(file, text, fields)


def _yaml_item(file: Path, text: str, fields: dict[str, Any]) -> str:
    from ruamel.yaml import YAML

    first_item = re.search(r"^( *)(?!#|---)(\S)", text, re.MULTILINE)
    if first_item and first_item[2] != "-":
        raise UsageError(
            f"Cannot add a case to {file}. Start each of its cases with '- ', on a line of its own."
        )
    written = io.StringIO()
    YAML().dump([fields], written)
    indent = first_item[1] if first_item else ""
    return "".join(indent + line for line in written.getvalue().splitlines(keepends=True))


def _json_line(text: str, fields: dict[str, Any]) -> str:
    named = {}
    for name, value in fields.items():
        is_prefixed = re.search(f'(?i)"expected.?{name}" *:', text)
        named[f"expected_{name}" if is_prefixed else name] = value
    return msgspec.json.encode(named).decode() + "\n"


def _table_lines(file: Path, text: str, fields: dict[str, Any]) -> str:
    if "recording" in fields and is_plain_opening(fields["recording"]):
        del fields["recording"]
    if fields.keys() & _CONVERSATION_FIELDS:
        raise UsageError("A conversation does not fit a table's cell. Save it in a .jsonl file.")
    rows = io.StringIO()
    ending = "\r\n" if "\r\n" in text else "\n"
    if text.strip():
        separator, line, header = tables.find_header(str(file), text, _TABLE_COLUMNS)
    else:
        separator = "\t" if file.suffix.lower() == ".tsv" else ","
        line = 1
        header = list(dict.fromkeys([*_NEW_HEADER, *fields]))
        rows.write(separator.join(header) + ending)
    places = tables.locate_columns(str(file), line, header, _TABLE_COLUMNS)
    cells = [""] * len(header)
    for name, value in fields.items():
        column = _column_for(name, places)
        if column not in places:
            raise UsageError(f"{file} has no column for this case's {name}. Add {name!r} to its header.")
        cells[places[column]] = _cell(name, value)
    csv.writer(rows, delimiter=separator, lineterminator=ending, quoting=csv.QUOTE_ALL).writerow(cells)
    return rows.getvalue()


def _cell(name: str, value: Any) -> str:
    text = to_text(value)
    if (name == "message" and not isinstance(value, str)) or len(text) >= csv.field_size_limit():
        raise UsageError(f"This case's {name} does not fit a table's cell. Save it in a .jsonl file.")
    if name in ("path", "tools") and all(_PLAIN_NAME.fullmatch(part) for part in value):
        separator = " > " if name == "path" else ", "
        text = separator.join(value) or "none"
    # After a tab, a spreadsheet takes it for text and not a formula. Reading strips the tab.
    return f"\t{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text

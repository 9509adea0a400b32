"""Cases as nested data, from YAML or from a line of JSON."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, TypeVar

from tasuki.errors import UsageError, nearest
from tasuki.evals.cases import Case, Turn

YAML_SUFFIXES = (".yaml", ".yml")

# YAML would read `message: 42` as a number, and `tag: true` as a truth value.
_TEXT_FIELDS = ("message", "agent", "output", "rubric", "tag", "goal")

T = TypeVar("T", bound=Turn)


def read_yaml(path: str | os.PathLike[str]) -> list[Case]:
    """Read a YAML list of cases, under the same limits as a team file."""
    from tasuki.teamfile.problems import TeamFileError
    from tasuki.teamfile.reading import MAX_SIZE, position, read_tree

    file = os.fspath(path)
    try:
        if Path(file).expanduser().stat().st_size > MAX_SIZE:
            raise UsageError(f"{file} is over the limit of {MAX_SIZE // 10**6} MB for YAML. Use JSON Lines.")
        tree = read_tree(Path(file).expanduser().read_text(encoding="utf-8-sig"), file)
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from error
    except TeamFileError as error:
        raise UsageError(str(error)) from None
    if not (isinstance(tree, list) and tree):
        raise UsageError(f"{file} must be a list of cases, each of which starts with '- '.")
    cases = []
    for index, item in enumerate(tree):
        turns = item.get("turns") if isinstance(item, dict) else None
        count = len(turns) if isinstance(turns, list) else 0
        turn_lines = [position(tree, (index, "turns", number))[0] for number in range(count)]
        cases.append(build_case(_typed(item), file, position(tree, (index,))[0], turn_lines))
    return cases


def _typed(item: Any) -> Any:
    """Give the scalars of a case or a turn their types."""
    from tasuki.teamfile.reading import as_json, is_nothing

    if not isinstance(item, dict):
        return str(item) if isinstance(item, str) else as_json(item)
    fields: dict[str, Any] = {}
    for name, value in item.items():
        if is_nothing(value):
            fields[str(name)] = None
        elif name == "turns" and isinstance(value, list):
            fields["turns"] = [_typed(turn) for turn in value]
        elif name in ("path", "tools") and isinstance(value, str):
            fields[str(name)] = [] if value.casefold() == "none" else [str(value)]
        elif name in _TEXT_FIELDS and isinstance(value, str):
            fields[str(name)] = str(value)
        else:
            fields[str(name)] = as_json(value)
    return fields


def build_case(fields: Any, file: str, line: int, turn_lines: list[int] | None = None) -> Case:
    """Make a case of plain data. A turn may be written as its message alone."""
    if isinstance(fields, dict) and isinstance(fields.get("turns"), list):
        turns = []
        for index, item in enumerate(fields["turns"]):
            source = (
                f"{file}, line {turn_lines[index]}"
                if turn_lines
                else f"{file}, turn {index + 1} of line {line}"
            )
            turns.append(_build(Turn, {"message": item} if isinstance(item, str) else item, source))
        fields = fields | {"turns": tuple(turns)}
    return _build(Case, fields, f"{file}, line {line}")


def _build(kind: type[T], fields: Any, source: str) -> T:
    noun = kind.__name__.lower()
    if not isinstance(fields, dict):
        raise UsageError(f"{source}: a {noun} needs named fields, such as 'message' and 'agent'.")
    known = [name for name in kind.__struct_fields__ if name != "source"]
    for name in fields.keys() - set(known):
        raise UsageError(f"{source}: a {noun} has no field {name!r}. {nearest(name, known)}")
    try:
        return kind(**{name: value for name, value in fields.items() if value is not None}, source=source)
    except UsageError as error:
        raise UsageError(f"{source}: {error}") from None

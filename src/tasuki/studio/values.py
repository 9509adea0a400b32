"""From what the page gives for a field to the value that is written."""

from __future__ import annotations

from typing import Any

from tasuki.errors import UsageError, nearest
from tasuki.studio.forms import Field, Value
from tasuki.studio.merging import merge_sentences
from tasuki.studio.references import listed
from tasuki.studio.yaml_edit import data_of
from tasuki.teamfile.reading import Bare

_TYPES = {"toggle": bool, "picks": list}


def rebased(field: Field, value: Value, was: Value | None) -> Value:
    """Return `value`, which was made from `was`, with whatever else has happened to the field since."""
    now = field.value
    if was is None or now in (was, value) or field.kind in ("toggle", "choice", "add"):
        return value
    if isinstance(now, list) and isinstance(value, list) and isinstance(was, list):
        return [name for name in now if name in value or name not in was] + [n for n in value if n not in was]
    if field.kind != "item" and (merged := merge_sentences(str(was), str(value), str(now))) is not None:
        return merged
    raise UsageError("The file changed this at the same time.")


def checked(field: Field, value: Any) -> Any:
    if not isinstance(value, _TYPES.get(field.kind, str)):
        raise UsageError(f"{field.label} cannot take that kind of value.")
    offered = [option.value for option in field.options]
    if field.kind in ("choice", "add", "picks"):
        for choice in listed(value):
            if choice not in offered:
                raise UsageError(f"{choice!r} is not on offer here. {nearest(choice, offered)}")
    elif isinstance(value, str):
        value = _read(field, value.strip())
    if field.key == "model" and value.lower().startswith("local:") and value not in (*offered, field.value):
        raise UsageError("After 'local:' comes a file or a download, which only the team file may name.")
    return value


def _read(field: Field, text: str) -> Any:
    match field.kind:
        case "number":
            return Bare(text)
        case "lines":
            return [line.strip() for line in text.splitlines() if line.strip()]
        case "schema":
            schema = data_of(text) or ""
            if isinstance(schema, dict) and not all(name.removesuffix("?").strip() for name in schema):
                raise UsageError("Each field needs a name.")
            return schema
    return text

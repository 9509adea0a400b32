"""The inspector's forms. The page may set only their fields, and pick only their options."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from tasuki.models.hosts import HOSTS
from tasuki.studio.rendering import to_yaml
from tasuki.teamfile.fields import CodeName, Computed

Value = str | bool | list[str]


class Option(Struct, frozen=True):
    value: str
    label: str
    hint: str = ""


class Field(Struct, frozen=True):
    """In the blank fields below, `value` is the default, which a file need not spell out."""

    key: str
    label: str
    kind: Literal["line", "text", "code", "choice", "suggest", "toggle", "picks"]
    value: Value = ""
    hint: str = ""
    placeholder: str = ""
    options: tuple[Option, ...] = ()
    locked: bool = False
    advanced: bool = False


def options_of(names: Iterable[str]) -> tuple[Option, ...]:
    return tuple(Option(name, name) for name in names)


def _toggle(key: str, label: str, hint: str, default: bool = False) -> Field:
    return Field(key, label, "toggle", default, hint, advanced=True)


def _schema(key: str, label: str, hint: str) -> Field:
    return Field(key, label, "code", "", hint, "order: string\nurgent?: boolean", advanced=True)


SUGGESTED_MODELS = (*(f"{name}:{host.suggested}" for name, host in HOSTS.items() if host.suggested), "local:")

NAME = Field("name", "Name", "line")
ENTRY = Field("entry", "First agent", "choice")
MODEL = Field("model", "Model", "suggest", placeholder="The team's model")
TEAM_MODEL = replace(MODEL, placeholder="Automatic", hint="For every agent that names none.")
TOOLS = Field("tools", "Tools", "picks", [])
APPROVALS = Field("approvals", "Ask a person before", "picks", [])
DESCRIPTION = Field("description", "Description", "line", placeholder="What other agents are told it is for")
INSTRUCTIONS = Field("instructions", "Instructions", "text", placeholder="Its role, and when to hand off")
STICKY = Field("sticky", "Stay with the last agent", "toggle", True, "Otherwise each message starts afresh.")
AGENT_EXTRAS = (
    _schema("input", "Input schema", "What other agents must give it."),
    _schema("output", "Output schema", "The fields of its answer. Leave it empty for text."),
    _toggle("must_route", "Must hand off", "It may route, but never answer."),
)

KIND = Field(
    "kind",
    "Kind",
    "choice",
    options=(
        Option("handoff", "Model chooses", "The model may hand the conversation over, for good."),
        Option("forced", "Forced", "The target always runs next, whatever the model does."),
        Option("tool", "As a tool", "The target does one task, and control comes back."),
    ),
)
_CONTEXT = Field(
    "context",
    "Context",
    "choice",
    "full",
    options=(
        Option("full", "Full conversation", "The target sees all that was said and done."),
        Option("summary", "Summary", "The target sees the last six text messages."),
        Option("none", "Task only", "The target sees its task, or else the user's latest message."),
    ),
)
_LABEL = Field("label", "Label", "line", placeholder="A caption that no model sees")
_WHEN = Field("description", "When to take it", "text", placeholder="The target's description")
_NOTE = Field("note", "Note", "text", "", "What the target is told on arrival.", "The usual note")
_TELL = _toggle("tell", "Give the target a note", "The usual one says who handed over.", default=True)
_APPROVAL = _toggle("approval", "Ask a person first", "The run pauses until someone approves.")
EDGE_FIELDS = {
    "handoff": (
        *(_LABEL, _WHEN, _CONTEXT, _NOTE),
        *(_schema("input", "Payload schema", "What the model must fill in to hand off."), _TELL, _APPROVAL),
    ),
    "forced": (
        *(_LABEL, _CONTEXT, _NOTE),
        *(_schema("input", "Payload schema", "What the answer before it must hold."), _TELL, _APPROVAL),
    ),
    "tool": (
        *(_LABEL, _WHEN, replace(_CONTEXT, value="none")),
        _toggle("final", "Its answer is final", "It goes to the user word for word."),
        _toggle("remember", "Remember earlier calls", "It sees its own calls in this thread."),
        _APPROVAL,
    ),
}


def edge_fields(kind: str, declared: Any, *, locked: bool) -> list[Field]:
    fields = [filled(field, declared) for field in EDGE_FIELDS[kind]]
    fields = [replace(KIND, value=kind), *fields]
    return read_only(fields) if locked else fields


def read_only(fields: Iterable[Field]) -> list[Field]:
    """A field that cannot be set is left out if it is empty."""
    return [replace(field, locked=True) for field in fields if field.value not in ("", [])]


def filled(field: Field, declared: Any) -> Field:
    """`field` with the value that an agent or an edge has, be it from a file or from Python."""
    if field is _TELL:
        return replace(field, value=declared.note is not False)
    value = getattr(declared, field.key)
    if value is None or (field is _NOTE and isinstance(value, bool)):
        return field
    if code := _code_name(value):
        shown = Field(field.key, field.label, "line", code, "Set in Python.", locked=True)
        return replace(shown, advanced=field.advanced)
    if field.kind == "code" and not isinstance(value, str):
        return replace(field, value=to_yaml(value) if isinstance(value, dict) else json.dumps(value))
    return replace(
        field, value=value if isinstance(value, str | bool) else str(getattr(value, "name", value))
    )


def _code_name(value: Any) -> str:
    if isinstance(value, Computed):
        return str(value.function)
    if isinstance(value, CodeName):
        return str(value)
    name = getattr(value, "__name__", type(value).__name__) if callable(value) else ""
    return "A function" if name == "<lambda>" else name

"""The inspector's forms. The page may set only their fields, and pick only their options."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from tasuki.limits import Limits
from tasuki.models.hosts import HOSTS
from tasuki.studio.rendering import to_yaml
from tasuki.teamfile.fields import CodeName, Computed, Section
from tasuki.teamfile.spec import GuardrailSpec, LimitsSpec, RouterSpec

Value = str | bool | list[str]

Kind = Literal[
    "line",
    "number",
    "suggest",  # a line, with options that it need not be one of
    "text",
    "lines",  # a list, with an item on each line
    "schema",
    "code",
    "choice",
    "toggle",
    "picks",
    "add",  # adds an option to a list
    "item",  # heads the fields of a list's item, and removes it when it is set
]


class Option(Struct, frozen=True):
    value: str
    label: str
    hint: str = ""


class Field(Struct, frozen=True):
    """In the blank fields below, `value` is the default, which a file need not spell out.

    Fields that have a `group` are folded away under that title.
    """

    key: str
    label: str
    kind: Kind
    value: Value = ""
    hint: str = ""
    placeholder: str = ""
    options: tuple[Option, ...] = ()
    locked: bool = False
    group: str = ""


def options_of(names: Iterable[str]) -> tuple[Option, ...]:
    return tuple(Option(name, name) for name in names)


def _toggle(key: str, label: str, hint: str, default: bool = False) -> Field:
    return Field(key, label, "toggle", default, hint, group="More settings")


def _schema(key: str, label: str, hint: str) -> Field:
    return Field(key, label, "schema", "", hint, "order: string\nurgent?: boolean", group="Schemas")


SUGGESTED_MODELS = (*(f"{name}:{host.suggested}" for name, host in HOSTS.items() if host.suggested), "local:")
DEFAULT_CONTEXTS = {"handoff": "full", "forced": "full", "tool": "none"}
ALLOW_A_MODULE = "start the studio with --module NAME, or list the module under 'modules' in the file."

NAME = Field("name", "Name", "line")
ENTRY = Field("entry", "Entry agent", "choice", hint="It gets the user's first message.")
MODEL = Field("model", "Model", "suggest", placeholder="The team's model")
TEAM_MODEL = replace(MODEL, placeholder="Automatic", hint="For every agent that names none.")
TOOLS = Field("tools", "Tools", "picks", [])
APPROVALS = Field("approvals", "Needs approval", "picks", [])
BACKGROUND = Field(
    "background", "Runs in the background", "picks", [], "The conversation goes on.", group="More settings"
)
DESCRIPTION = Field("description", "Description", "line", placeholder="What other agents are told it is for")
INSTRUCTIONS = Field("instructions", "Instructions", "text", placeholder="Its role, and when to hand off")
INPUT = _schema("input", "Input schema", "What other agents must give it.")
STICKY = Field("sticky", "Stay with the last agent", "toggle", True, "Or each message starts at the entry.")
ON_BUSY = Field(
    "on_busy",
    "A message during a run",
    "choice",
    options=(
        Option("queue", "Waits its turn"),
        Option("steer", "Joins the run", "The agent reads it before its next model call."),
        Option("interrupt", "Stops the run"),
        Option("reject", "Is refused"),
    ),
)
AGENT_EXTRAS = (
    INPUT,
    _schema("output", "Output schema", "The fields of its answer. With none, it answers in text."),
    _toggle("must_route", "Must hand off", "It never answers the user itself."),
    _toggle("tool_search", "Search its tools", "Its model is offered only those that fit the message."),
)
TEAM_EXTRAS = (
    _schema("state", "State schema", "The fields that tools and steps share."),
    _schema("output", "Output schema", "The fields of the team's answer."),
)

KIND = Field(
    "kind",
    "Kind",
    "choice",
    options=(
        Option("handoff", "Handoff", "The model may hand the conversation over, for good."),
        Option("forced", "Forced", "The target always runs next, whatever the model does."),
        Option("tool", "As a tool", "The target does one task, and control comes back."),
    ),
)
_TARGET = Field("to", "Target", "choice")
_CONTEXT = Field(
    "context",
    "Context",
    "choice",
    options=(
        Option("full", "Full conversation", "The target sees all that was said and done."),
        Option("summary", "Summary", "The target sees the last six text messages."),
        Option("none", "Task only", "The target sees its task, or else the user's latest message."),
    ),
)
_LABEL = Field("label", "Label", "line", placeholder="A caption that no model sees")
_WHEN = Field("description", "When to take it", "text", placeholder="The target's description")
_NOTE = Field("note", "Note", "text", "", "What the target is told on arrival.", "The usual note")
_EXAMPLES = Field(
    "examples", "Example messages", "lines", "", "For the router, one on each line.", group="Router"
)
_TELL = _toggle("tell", "Give the target a note", "The usual one says who handed over.", default=True)
_APPROVAL = _toggle("approval", "Needs approval", "The run pauses until a person approves.")
_CHOSEN_PAYLOAD = _schema("input", "Payload schema", "What the model must fill in to hand off.")
_FORCED_PAYLOAD = _schema("input", "Payload schema", "What the answer before it must hold.")
_FINAL = _toggle("final", "Its answer is final", "It goes to the user word for word.")
_REMEMBER = _toggle("remember", "Remember earlier calls", "It sees its own calls in this thread.")
_IN_BACKGROUND = _toggle("background", "Runs in the background", "The conversation goes on meanwhile.")
EDGE_FIELDS = {
    "handoff": (_WHEN, _NOTE, _LABEL, _CHOSEN_PAYLOAD, _EXAMPLES, _TELL, _APPROVAL),
    "forced": (_NOTE, _LABEL, _FORCED_PAYLOAD, _TELL, _APPROVAL),
    "tool": (_WHEN, _LABEL, _FINAL, _REMEMBER, _IN_BACKGROUND, _APPROVAL),
}

_ROUTER = Field("router", "Use a router", "toggle", False, "Clear handoffs need no model call.")
_ROUTER_SETTINGS = (
    Field("precision", "Precision", "number", "", "The share that it should get right.", "0.98"),
    Field("trust_examples", "Trust the examples", "toggle", False, "It decides at once. For demos."),
)
_LIMITS = {
    "hops": "Handoffs in a run",
    "visits": "Visits to one agent",
    "model_calls": "Model calls in a visit",
    "depth": "Depth of delegation",
    "repairs": "Invalid replies in a row",
    "jobs": "Background jobs",
    "steps": "Steps in a run",
    "tokens": "Tokens in a run",
    "cost": "Dollars for a run",
    "seconds": "Seconds for a run",
    "concurrency": "Calls at once",
}
_STAGES = (
    Option("input", "The user's messages"),
    Option("output", "The team's answer"),
    Option("tool", "Tool calls"),
    Option("tool_result", "Tool results"),
)


def edge_fields(kind: str, declared: Any, targets: Sequence[str] = ()) -> list[Field]:
    """An edge with no `targets` to choose from cannot be changed."""
    context = replace(_CONTEXT, value=DEFAULT_CONTEXTS[kind])
    options = [filled(field, declared) for field in (context, *EDGE_FIELDS[kind])]
    if not targets:
        return read_only([replace(KIND, value=kind), *options])
    target = replace(_TARGET, value=str(declared.to), options=options_of(targets))
    return with_the_rest([replace(KIND, value=kind), target, *options], declared)


def router_fields(router: RouterSpec | None) -> list[Field]:
    fields = [replace(_ROUTER, value=router is not None)]
    if router:
        fields += [replace(filled(field, router), key=f"router.{field.key}") for field in _ROUTER_SETTINGS]
    return [replace(field, group="Router") for field in fields]


def limit_fields(limits: LimitsSpec | None) -> list[Field]:
    given = limits.given() if limits else {}
    fields = []
    for key in LimitsSpec.model_fields:
        value = _number(given[key]) if key in given else ""
        default = _number(getattr(Limits, key))
        fields.append(Field(f"limits.{key}", _LIMITS[key], "number", value, "", default, group="Limits"))
    fields[-1] = replace(fields[-1], hint="Write 'none' to lift a limit.")
    return fields


def guardrail_fields(guardrails: Sequence[GuardrailSpec], checks: Mapping[str, str]) -> list[Field]:
    fields = []
    for index, guardrail in enumerate(guardrails):
        key = f"guardrails.{index}"
        fields += [
            Field(key, guardrail.name or str(guardrail.check), "item", str(guardrail.check)),
            Field(f"{key}.on", "It checks", "choice", guardrail.on, options=_STAGES),
            Field(f"{key}.message", "Message", "line", guardrail.message, "", "Shown when it blocks"),
        ]
    options = tuple(Option(name, name, about) for name, about in checks.items())
    hint = "" if options else f"A guardrail is a Python function. To offer some here, {ALLOW_A_MODULE}"
    fields.append(Field("guardrails", "New guardrail", "add", hint=hint, options=options))
    return [replace(field, group="Guardrails") for field in fields]


def with_the_rest(fields: list[Field], section: Section, *drawn: str) -> list[Field]:
    """Add what the file sets that neither a field nor the canvas shows, so that no option is hidden."""
    shown = {*drawn, *(field.key.partition(".")[0] for field in fields)}
    rest = section.model_dump(
        mode="json", by_alias=True, exclude_unset=True, exclude_none=True, exclude=shown
    )
    if not rest:
        return fields
    text = to_yaml(rest, inline_lists=True)
    return [
        *fields,
        Field("rest", "Edit these in the file", "code", text, locked=True, group="Also set in the file"),
    ]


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
        return Field(field.key, field.label, "line", code, "Set in Python.", locked=True, group=field.group)
    return replace(field, value=_as_shown(field.kind, value))


def _as_shown(kind: Kind, value: Any) -> str | bool:
    if isinstance(value, str | bool):
        return value
    match kind:
        case "schema":
            return to_yaml(value, inline_lists=True) if isinstance(value, dict) else json.dumps(value)
        case "number":
            return _number(value)
        case "lines":
            return "\n".join(value)
    return str(getattr(value, "name", value))


def _number(value: float | None) -> str:
    return "none" if value is None else str(value).removesuffix(".0")


def _code_name(value: Any) -> str:
    if isinstance(value, Computed):
        return str(value.function)
    if isinstance(value, CodeName):
        return str(value)
    name = getattr(value, "__name__", type(value).__name__) if callable(value) else ""
    return "A function" if name == "<lambda>" else name

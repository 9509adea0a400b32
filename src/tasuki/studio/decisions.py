"""Calls that wait for a person, as cards, and what that person typed, as decisions."""

from __future__ import annotations

import json
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tasuki import Pending, UsageError
from tasuki._utils.schema import to_text
from tasuki.server.schemas import Body
from tasuki.server.turns import Verdict

_MOST_CHOICES = 8
_TRUTHS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}
_FORMS = {"boolean": "yes or no", "integer": "a whole number", "number": "a number"}


class Waiting(Struct):
    """A pending call. Its `arguments` are text, since JavaScript would round a long number in them.

    Attributes:
        choices: The answers that a question takes, if they are few. Otherwise `form` describes them.
        in_background: A new message leaves it open.
    """

    id: str
    kind: str
    agent: str
    tool: str
    question: str
    arguments: str
    choices: list[str]
    form: str
    in_background: bool
    deadline: float | None


class Decision(Body):
    """`text` is the answer, the reason for a rejection, or an approval's arguments if they were edited."""

    decision: Literal["approve", "reject", "answer"]
    text: str | None = None


def waiting(asked: Pending) -> Waiting:
    choices = _choices(asked.schema or {})
    return Waiting(
        id=asked.id,
        kind=asked.kind,
        agent=asked.agent,
        tool=asked.tool,
        question=asked.question,
        arguments=json.dumps(asked.arguments, indent=2, ensure_ascii=False),
        choices=[*choices] if len(choices) <= _MOST_CHOICES else [],
        form=_form(asked.schema or {}),
        in_background=bool(asked.job),
        deadline=asked.deadline,
    )


def verdict(given: Decision, schema: dict[str, Any] | None, by: str | None) -> Verdict:
    value: Any = given.text or ""
    if given.decision == "approve":
        value = None if given.text is None else _decoded(value, "The arguments must be a JSON object.", dict)
    elif given.decision == "answer":
        value = _answer(value, schema or {})
    return Verdict(given.decision, value, by)


def _choices(schema: dict[str, Any]) -> dict[str, Any]:
    if schema.get("type") == "boolean":
        return {"Yes": True, "No": False}
    return {to_text(value): value for value in schema.get("enum", ())}


def _form(schema: dict[str, Any]) -> str:
    """Describe the answers that fit. Any text needs no description."""
    kind = str(schema.get("type"))
    if "enum" in schema:
        return f"one of {', '.join(_choices(schema))}"
    if not schema or kind == "string":
        return ""
    return _FORMS.get(kind) or f"JSON that fits {to_text(schema)}"


def _answer(text: str, schema: dict[str, Any]) -> Any:
    form = _form(schema)
    if not form:
        return text
    choices = _choices(schema)
    if text in choices:
        return choices[text]
    problem = f"The answer must be {form}."
    if not choices:
        return _decoded(text, problem)
    loose = _TRUTHS if schema.get("type") == "boolean" else {key.casefold(): choices[key] for key in choices}
    word = text.strip(" .!\n").casefold()
    if word not in loose:
        raise UsageError(problem)
    return loose[word]


def _decoded(text: str, problem: str, kind: Any = Any) -> Any:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError):
        raise UsageError(problem) from None

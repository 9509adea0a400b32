"""A conversation, and what a team must do in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from tasuki._utils.schema import to_json, to_text
from tasuki.errors import UsageError

CHECKS = ("agent", "path", "tools", "calls", "forbidden", "output", "rubric")

_CALL_FORMS = (
    'a list of tools\' names, each alone or with its arguments, as in [{"refund": {"order": "A-1"}}]'
)


class Call(Struct, frozen=True, omit_defaults=True):
    """A call to a tool or a delegate: one that a model made, or one that a case describes."""

    tool: str
    arguments: dict[str, Any] = {}

    def __str__(self) -> str:
        arguments = (f"{name}={to_text(to_json(value))}" for name, value in self.arguments.items())
        return f"{self.tool}({', '.join(arguments)})"


class Turn(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """One message of a conversation, and what its run must get right. It need not expect anything.

    Attributes:
        message: Text, a list of OpenAI-style messages, or the value that a typed entry takes.
        agent: Who has control at the end.
        path: Everyone who had control, in order.
        tools: The tools and delegates that models call, at any depth: these and no others, in any order.
        output: Words that a text answer holds, in any letter case. For a typed answer, its value, or a
            dict of some of its fields.
        source: Where it was read, such as "cases.csv, line 7".
        calls: Calls that must be made, each a tool's name or `{name: some of its arguments}`.
        forbidden: Calls that must not be made, beyond those in `calls`. They are written the same way.
        rubric: What a good answer does, in words, for a model to judge.
        tag: A label by which the report groups results.
    """

    message: Any = None
    agent: str | None = None
    path: Sequence[str] | None = None
    tools: Sequence[str] | None = None
    output: Any = None
    source: str = ""
    calls: Any = None
    forbidden: Any = None
    rubric: str | None = None
    tag: str | None = None

    def __post_init__(self) -> None:
        if not self.has_message:
            raise UsageError("A turn needs a message.")
        self._validate_expectations()

    @property
    def has_message(self) -> bool:
        return bool(self.message.strip()) if isinstance(self.message, str) else self.message is not None

    @property
    def checks(self) -> list[str]:
        """The names of the expectations that are set."""
        return [check for check in CHECKS if getattr(self, check) is not None]

    @property
    def text(self) -> str:
        """The message as text, for reports."""
        return to_text(to_json(self.message))

    def error(self, problem: str) -> UsageError:
        place = self.source or f"The case {self.text[:60]!r}"
        return UsageError(f"{place}: {problem}")

    def _validate_expectations(self) -> None:
        if not isinstance(self.agent, str | None):
            raise UsageError(f"A case's agent is a name, not {self.agent!r}.")
        for field in ("rubric", "tag"):
            text = getattr(self, field)
            if text is not None and not (isinstance(text, str) and text.strip()):
                raise UsageError(f"A case's {field} must be some text, not {text!r}.")
        for field in ("path", "tools"):
            names = getattr(self, field)
            if names is not None and not _is_list_of(names, str):
                raise UsageError(f"A case's {field} must be a list of names, not {names!r}.")
        if isinstance(self.output, str) and not self.output.strip():
            raise UsageError("Any answer holds an empty output. Give some of its words, or leave it out.")
        for field in ("calls", "forbidden"):
            if getattr(self, field) is not None and not parse_calls(getattr(self, field)):
                raise UsageError(f"An empty {field!r} checks nothing. To expect no calls, give tools=[].")


class Case(Turn, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """A conversation: one `message`, a list of `turns`, or a `goal` that a model pursues as the user.

    It takes the fields of a `Turn`. Beside `turns` or a `goal`, they describe the whole conversation:
    `agent` and `output` are those of its end, and the others cover every turn.

    Attributes:
        turns: The user's messages in order, each with its own expectations.
        goal: What the user wants, and knows. A model plays the user, after any `message` or `turns`.
        max_turns: The most messages that the model may send as the user.
        recording: An exported thread. The case starts where that thread's last turn started, and that
            turn's tool results are used again. `case_from_thread` sets it.
    """

    turns: Sequence[Turn] = ()
    goal: str | None = None
    max_turns: int = 6
    recording: str | None = None

    def __post_init__(self) -> None:
        if not _is_list_of(self.turns, Turn):
            raise UsageError(f"A case's turns must be a list of Turn objects, not {self.turns!r}.")
        if self.goal is not None and not (isinstance(self.goal, str) and self.goal.strip()):
            raise UsageError(f"A case's goal must be some text, not {self.goal!r}.")
        if type(self.max_turns) is not int or self.max_turns < 1:
            raise UsageError(f"max_turns must be a whole number from 1 up, not {self.max_turns!r}.")
        if not isinstance(self.recording, str | None):
            raise UsageError("A case's recording is the text of an exported thread.")
        if not (self.has_message or self.is_conversation):
            raise UsageError("A case needs a message, turns or a goal.")
        if self.has_message and self.turns:
            raise UsageError("A case has a message or turns, not both. Make the message its first turn.")
        if not any(part.checks for part in (self, *self.turns)):
            raise UsageError(f"This case expects nothing. Give one of {', '.join(CHECKS)}.")
        self._validate_expectations()

    @property
    def is_conversation(self) -> bool:
        return bool(self.turns or self.goal)

    @property
    def text(self) -> str:
        """The goal, else the first message, for reports."""
        if self.goal:
            return self.goal
        return to_text(to_json(self.turns[0].message if self.turns else self.message))


def parse_calls(written: Any) -> list[Call]:
    """Read a `calls` or `forbidden` field: a list of names and mappings, or one of those alone."""
    if written is None:
        return []
    calls = []
    for item in written if isinstance(written, list | tuple) else [written]:
        by_tool: Any = {item: None} if isinstance(item, str) else item
        if not isinstance(by_tool, Mapping):
            raise UsageError(f"Calls must be {_CALL_FORMS}, not {written!r}.")
        for tool, arguments in by_tool.items():
            if not (isinstance(tool, str) and isinstance(arguments, Mapping | None)):
                raise UsageError(f"Calls must be {_CALL_FORMS}, not {written!r}.")
            calls.append(Call(tool, dict(arguments or {})))
    return calls


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, kind) for item in value)

"""What a team should do with a message, and whether it did."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from tasuki import events as ev
from tasuki._utils.schema import to_json, to_text
from tasuki.errors import UsageError
from tasuki.result import Result

CHECKS = ("agent", "path", "tools", "output")


class Case(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """A message, and one or more things that its run must get right.

    Attributes:
        message: Text, a list of OpenAI-style messages, or the value that a typed entry takes.
        agent: Who has control at the end.
        path: Everyone who had control, in order, from the entry on.
        tools: The tools and delegates that models call, at any depth: these and no others, in any order.
        output: Words that a text answer holds, in any letter case. For a typed answer, its value, or a
            dict of some of its fields.
        source: Where the case was read, such as "cases.csv, line 7".
    """

    message: Any
    agent: str | None = None
    path: Sequence[str] | None = None
    tools: Sequence[str] | None = None
    output: Any = None
    source: str = ""

    def __post_init__(self) -> None:
        if self.message is None or (isinstance(self.message, str) and not self.message.strip()):
            raise UsageError("A case needs a message.")
        if not self.checks:
            raise UsageError("This case expects nothing. Give its agent, path, tools or output.")
        if not isinstance(self.agent, str | None):
            raise UsageError(f"A case's agent is a name, not {self.agent!r}.")
        for check, names in (("path", self.path), ("tools", self.tools)):
            if not (
                names is None or (isinstance(names, list | tuple) and all(type(n) is str for n in names))
            ):
                raise UsageError(f"A case's {check} must be a list of names, not {names!r}.")
        if isinstance(self.output, str) and not self.output.strip():
            raise UsageError("Any answer holds an empty output. Give some of its words, or leave it out.")

    @property
    def checks(self) -> list[str]:
        """Which of `agent`, `path`, `tools` and `output` it expects."""
        return [check for check in CHECKS if getattr(self, check) is not None]

    @property
    def text(self) -> str:
        """The message, to show."""
        return to_text(to_json(self.message))

    def error(self, problem: str) -> UsageError:
        return UsageError(f"{self.source or f'The case {self.text[:60]!r}'}: {problem}")


def tools_called(events: Iterable[ev.StoredEvent]) -> list[str]:
    """The tools whose calls by a model were started, or wait for approval, each once and in order."""
    made: set[str] = set()
    names: dict[str, None] = {}
    for event in events:
        if isinstance(event, ev.ModelReplied):
            made.update(call.id for call in event.message.tool_calls if not call.control)
        elif isinstance(event, ev.ToolStarted | ev.Asked) and event.call_id in made:
            names[event.tool] = None
    return list(names)


def observed(result: Result[Any, Any]) -> dict[str, Any]:
    """What a run did, under the names of the checks."""
    ending = result.events[-1]
    output = ending.output if isinstance(ending, ev.RunEnded) else None
    return {
        "agent": result.agent,
        "path": result.path,
        "tools": tools_called(result.events),
        "output": output,
    }


def failed_checks(case: Case, seen: dict[str, Any]) -> list[str]:
    passed = {
        "agent": case.agent == seen["agent"],
        "path": list(case.path or ()) == seen["path"],
        "tools": set(case.tools or ()) == set(seen["tools"]),
        "output": case.output is None or _output_fits(to_json(case.output), seen["output"]),
    }
    return [check for check in case.checks if not passed[check]]


def _output_fits(expected: Any, output: Any) -> bool:
    if isinstance(output, str):
        return _holds_words(output, to_text(expected))
    if isinstance(expected, str):  # a table's cells are all text
        try:
            expected = msgspec.json.decode(expected if expected[0] in "{[" else expected.lower())
        except (ValueError, RecursionError):
            return output is not None and _holds_words(to_text(output), expected)
    return output is not None and _has_fields(output, expected)


def _holds_words(text: str, words: str) -> bool:
    """Whole words and numbers only: "no" is not in "know", nor "4" in "4.50". Some scripts have no spaces."""
    wanted = " ".join(words.casefold().split())
    before = r"(?<![a-z\d])" * _is_spaced(wanted[0]) + r"(?<!\d[.,])" * wanted[0].isdigit()
    after = r"(?![a-z\d])" * _is_spaced(wanted[-1]) + r"(?![.,]\d)" * wanted[-1].isdigit()
    return re.search(before + re.escape(wanted) + after, " ".join(text.casefold().split())) is not None


def _is_spaced(character: str) -> bool:
    return character.isascii() and character.isalnum()


def _has_fields(value: Any, expected: Any) -> bool:
    if isinstance(expected, dict) and isinstance(value, dict):
        return all(key in value and _has_fields(value[key], part) for key, part in expected.items())
    return bool(value == expected) and isinstance(value, bool) == isinstance(expected, bool)

"""Play an agent on a model that was never taught to call tools.

Asked for everything at once, a small model ignores its tools or calls them without end. So it gets up to
two small questions, each with a prompt and a grammar of its own: which tool, if any; and then either that
tool's arguments or the answer.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any, Protocol

from msgspec.structs import replace

from tasuki.completion import FINAL_ANSWER, Request, ToolSpec
from tasuki.messages import Message, ToolCall
from tasuki.models.local import grammars

CALL = "CALL "
QUOTED = re.compile(r'\A<quoted from="[^"]*" kind="(?P<kind>[^"]*)">\s*(?P<text>.*)</quoted>', re.DOTALL)
TOOL_KINDS = ("call to", "result of", "error from")


class Ask(Protocol):
    async def __call__(self, messages: Sequence[Message], grammar: str, *, aloud: bool = False) -> str:
        """One generation; the first message is the system prompt. `aloud` streams it to the listener."""


class Guide:
    """Leads a model to an agent's next move. A `small` one is also shown less, and held to a length."""

    def __init__(self, request: Request, ask: Ask, *, small: bool) -> None:
        self._request = replace(request, messages=_focused(request.messages)) if small else request
        self._ask, self._small = ask, small

    async def move(self) -> str | ToolCall:
        """An answer or one call."""
        if tool := await self._choose():
            return ToolCall("", tool.name, await self._arguments(tool))
        if (schema := self._request.brief.output) is not None:
            return await self._fill("Answer in JSON:", schema, aloud=True)
        return await self._ask(_prompt(self._request), grammars.PROSE if self._small else "", aloud=True)

    async def _choose(self) -> ToolSpec | None:
        request = self._request
        task, *since = request.messages[_task_start(request.messages) :]
        used = {message.name for message in since if message.role == "tool"}
        tools = _after_a_call(request, used) if used else request.brief.tools
        if not tools:
            return None
        if len(tools) == 1 and request.require_tool:
            return tools[0]
        by_call = {CALL + tool.name: tool for tool in tools}
        grammar = grammars.one_of(by_call, or_prose=not request.require_tool)
        bare_task = Message("user", QUOTED.sub(r"\g<text>", task.content).strip())
        return by_call.get(await self._ask([*_lesson(request), bare_task], grammar))

    async def _arguments(self, tool: ToolSpec) -> str:
        if tool.parameters.get("properties") == {}:
            return "{}"
        task = f"You call the tool {tool.name}: {tool.description}\nWrite its arguments in JSON:"
        return await self._fill(task, tool.parameters)

    async def _fill(self, task: str, schema: dict[str, Any], *, aloud: bool = False) -> str:
        prompt = _prompt(self._request, f"{task}\n{_fields(schema)}")
        return await self._ask(prompt, grammars.json_of(schema, bounded=self._small), aloud=aloud)


def _after_a_call(request: Request, used: set[str]) -> Sequence[ToolSpec]:
    """The tools still on offer once some were `used`: as few as will let the agent finish.

    Offered a second call, a small model takes it whatever the first returned. It lists a customer's cards,
    and then freezes one.
    """
    if not request.require_tool:
        return ()
    tools, last = request.brief.tools, request.messages[-1]
    fresh = [tool for tool in tools if tool.name not in used]
    asked_for = [
        tool for tool in fresh if (last.role == "system" or last.control) and tool.name in last.content
    ]
    return asked_for or [tool for tool in tools if tool.name == FINAL_ANSWER] or fresh or tools


def _lesson(request: Request) -> list[Message]:
    """The tools as worked examples, which a small model follows far better than a list."""
    tools = request.brief.tools
    listed = "\n".join(f"- {tool.name}: {tool.description}" for tool in tools)
    lesson = [Message("system", f"{request.instructions}\n\nYou can call these tools:\n{listed}")]
    if not request.require_tool:
        lesson += [Message("user", "Hello!"), Message("assistant", "Hello! How can I help?")]
    for tool in tools:
        lesson += [Message("user", tool.description or tool.name), Message("assistant", CALL + tool.name)]
    return lesson


def _quoted_kind(message: Message) -> str:
    quoted = QUOTED.match(message.content) if message.role == "user" else None
    return quoted["kind"] if quoted else ""


def _task_start(messages: Sequence[Message]) -> int:
    """Where the agent was last asked for something, by the user or by another agent."""
    for index in reversed(range(len(messages))):
        if messages[index].role == "user" and _quoted_kind(messages[index]) in ("", "task"):
            return index
    return 0


def _focused(messages: Sequence[Message]) -> list[Message]:
    """A view without what a small model would mix up with the result that it should report."""
    start = _task_start(messages)
    if messages[-1].role == "tool":
        earlier = [message for message in messages[:start] if message.role == "system"]
    else:
        earlier = [
            message for message in messages[:start] if not _quoted_kind(message).startswith(TOOL_KINDS)
        ]
    return [*earlier, *messages[start:]]


def _fields(schema: dict[str, Any]) -> str:
    lines = []
    for name, field in schema.get("properties", {}).items():
        about = field if isinstance(field, dict) else {}
        choices = f"One of {json.dumps(about['enum'], ensure_ascii=False)}." if "enum" in about else ""
        lines.append(" ".join(filter(None, [f"- {name}", about.get("description"), choices])))
    return "\n".join(lines)


def _prompt(request: Request, task: str = "") -> list[Message]:
    """The view as plain turns. Notes join the instructions: in the user's mouth, they would be answered."""
    notes = dict.fromkeys(message.content for message in request.messages if message.role == "system")
    turns = [Message("system", "\n\n".join(filter(None, [request.instructions, *notes, task])))]
    calls: dict[str, ToolCall] = {}
    for message in request.messages:
        calls |= {call.id: call for call in message.tool_calls}
        if message.role == "tool" and (message.error or not message.control):
            outcome = "It failed" if message.error else "Its result"
            ran = f"You ran {message.name} {calls[message.call_id].arguments}."
            turns.append(Message("user", f"{ran} {outcome}:\n{message.content}"))
        elif message.role in ("user", "assistant") and (message.content or message.attachments):
            turns.append(Message(message.role, message.content, attachments=message.attachments))
    if request.messages[-1].role == "tool" and not task:
        turns.append(Message("user", "Tell me the result in a sentence."))
    elif turns[-1].role != "user":
        turns.append(Message("user", "Go on."))
    return turns

"""A `Context` for calling one tool by itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tasuki._utils.schema import to_json
from tasuki.context import Context, Deps, State
from tasuki.events import FileSent
from tasuki.events.files import file_event
from tasuki.inputs import as_messages
from tasuki.messages import Message
from tasuki.nodes import Node
from tasuki.testing.scripted import ScriptError
from tasuki.tools import Tool
from tasuki.tools.calling import call_tool


class FakeContext(Context[Deps, State]):
    """Pass it to a tool, then look at its `state`.

    `answers` gives what `ctx.run` returns for each agent's name, and `delegated` lists what it was asked.
    `emitted` lists what it gave to `ctx.emit`, and `files` what it gave to `ctx.send_file`.
    """

    state: Any = None
    input: Any = None
    input_from: str | None = None
    messages: list[Message] = []  # noqa: RUF012 (replaced for each instance)

    def __init__(
        self,
        *,
        deps: Deps | None = None,
        state: State | None = None,
        input: Any = None,
        messages: Sequence[Any] = (),
        answers: Mapping[str, Any] | None = None,
        agent: str = "agent",
        thread: str | None = None,
        call_id: str = "call_test",
    ) -> None:
        self.deps = deps  # type: ignore[assignment]
        self.state = {} if state is None else state
        self.input = input
        self.messages = as_messages(messages)
        self.agent = agent
        self.thread = thread
        self.call_id = call_id
        self.delegated: list[tuple[str, Any]] = []
        self.emitted: list[Any] = []
        self.files: list[FileSent] = []
        self._answers = answers or {}

    def emit(self, data: Any) -> None:
        self.emitted.append(to_json(data))

    def send_file(self, name: str, data: bytes | str, media_type: str | None = None) -> None:
        self.files.append(file_event(self.call_id, name, data, media_type))

    async def run(self, agent: Node | str, input: Any) -> Any:
        name = agent if isinstance(agent, str) else agent.name
        if name not in self._answers:
            raise ScriptError(
                f"The tool delegated to {name!r}. Give its answer: FakeContext(answers={{{name!r}: ...}})."
            )
        self.delegated.append((name, input))
        return self._answers[name]

    async def call(self, tool: Callable[..., Any], /, **arguments: Any) -> Any:
        made = tool if isinstance(tool, Tool) else Tool(tool)
        loaded, _ = made.parse(to_json(arguments))
        content = (await call_tool(made, loaded, self)).content
        return content.data() if content else None

"""A model that follows a script, in process."""

from __future__ import annotations

import inspect
import re
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from tasuki._utils.names import TRANSFER_PREFIX, tool_name
from tasuki._utils.schema import to_json, to_text, well_formed
from tasuki.completion import Listener, Reply, Request, replay_steps
from tasuki.errors import TasukiError
from tasuki.messages import Message, ToolCall
from tasuki.usage import Usage

_ANY_AGENT = ""
_WORDS = re.compile(r"\s*\S+\s*|\s+")
_ONE_REQUEST = Usage(requests=1)


class ScriptError(TasukiError, AssertionError):
    """The run did not go as the script expected."""


def call(tool: str, /, **arguments: Any) -> ToolCall:
    """A step that calls a tool."""
    return ToolCall("", tool, to_text(to_json(arguments)))


def transfer(agent: str, /, **payload: Any) -> ToolCall:
    """A step that hands off to `agent`, by the edge's default name."""
    return call(tool_name(agent, TRANSFER_PREFIX), **payload)


class ScriptedModel:
    """Gives each step of a script in turn, and records what each agent was shown.

    A step is text, a `call` or a `transfer`, a list of those for one reply, a typed value, a `Reply`, an
    exception to raise, or a function (sync or async) from the `Request` to any of these.

    A call with no step left raises `ScriptError`, as does a request that a provider would refuse. Steps that
    are left over raise it when the `with` block ends, or at `assert_done()`.

    Args:
        script: The steps in order, or each agent's own steps by its name.
        repeat: Start again when the steps run out.
        record: Keep each request in `requests`.
    """

    name = "scripted"
    priced = True

    def __init__(
        self,
        script: Sequence[Any] | Mapping[str, Sequence[Any]],
        *,
        repeat: bool = False,
        record: bool = True,
    ) -> None:
        scripts = script if isinstance(script, Mapping) else {_ANY_AGENT: script}
        if any(isinstance(steps, str) for steps in scripts.values()):
            raise ScriptError("A script is a list of steps, such as ['Hello.'], not a bare string.")
        self._steps = {agent: deque(steps) for agent, steps in scripts.items()}
        self._repeat = repeat
        self._record = record
        self.requests: list[Request] = []

    def shown(self, agent: str, index: int = -1) -> Request:
        """Return the request of one of `agent`'s calls; by default its last."""
        requests = [request for request in self.requests if request.agent == agent]
        if not -len(requests) <= index < len(requests):
            raise ScriptError(
                f"{agent!r} made {len(requests)} calls. In order: {[r.agent for r in self.requests]}"
            )
        return requests[index]

    def assert_done(self) -> None:
        left = {agent or "any agent": [*steps] for agent, steps in self._steps.items() if steps}
        if left and not self._repeat:
            raise ScriptError(f"The script has unused steps: {left}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.assert_done()

    async def complete(self, request: Request, listener: Listener) -> Reply:
        if self._record:
            _check_messages(request)
            request = Request(
                request.agent, request.brief, [*request.messages], request.require_tool, request.prefix
            )
            self.requests.append(request)
        step = self._next_step(request)
        if callable(step):
            step = step(request)
            step = await step if inspect.isawaitable(step) else step
        reply = _reply(step)
        if listener.streaming:
            replay_steps(reply, listener)
            for word in _WORDS.findall(reply.text):
                listener.text(word)
        return reply

    async def aclose(self) -> None:
        """There is nothing to close."""

    def _next_step(self, request: Request) -> Any:
        steps = self._steps.get(request.agent, self._steps.get(_ANY_AGENT))
        if not steps:
            raise ScriptError(
                f"The script has no step left for {request.agent!r}, whose last message was: "
                f"{request.messages[-1].content[:300]!r}"
            )
        step = steps.popleft()
        if self._repeat:
            steps.append(step)
        return step


def _reply(step: Any) -> Reply:
    if type(step) is str:
        return Reply(well_formed(step), usage=_ONE_REQUEST)
    if isinstance(step, ToolCall):
        return Reply("", [step], _ONE_REQUEST)
    if isinstance(step, Reply):
        return step
    if isinstance(step, BaseException):
        raise step
    calls = [part for part in step if isinstance(part, ToolCall)] if isinstance(step, list | tuple) else ()
    if not calls:
        return Reply(to_text(to_json(step)), usage=_ONE_REQUEST)
    return Reply("".join([part for part in step if isinstance(part, str)]), calls, _ONE_REQUEST)


def _check_messages(request: Request) -> None:
    if problem := _broken_rule(request.messages):
        raise ScriptError(f"A provider would refuse this request from {request.agent!r}: {problem}.")


def _broken_rule(messages: Iterable[Message]) -> str | None:
    waiting: list[str] = []
    last = None
    for last in messages:
        if last.role == "tool":
            if not waiting or waiting.pop(0) != last.call_id:
                return f"the result of {last.name!r} follows no call of its own"
        elif waiting:
            break
        else:
            waiting = [made.id for made in last.tool_calls]
    if waiting:
        return "a call has no result"
    return "it is empty, or ends on an assistant's turn" if last is None or last.role == "assistant" else None

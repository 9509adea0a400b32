"""What the engine asks of a model, and what it gets back."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import msgspec
from msgspec import Struct

from tasuki._utils.schema import well_formed
from tasuki.hosted import HostedTool
from tasuki.messages import Citation, HostedCall, Message, Native, ToolCall
from tasuki.usage import Usage

FINAL_ANSWER = "final_answer"
"""The tool through which an agent that has other tools gives its typed output."""


class ToolSpec(Struct, frozen=True):
    """A tool as a model is told of it. `parameters` is a full JSON Schema of an object."""

    name: str
    description: str
    parameters: dict[str, Any]


class AgentPrompt(Struct, frozen=True, omit_defaults=True, dict=True):
    """The standing part of a request. An agent reuses one object for as long as it is unchanged.

    `output` is the JSON Schema of an object that the reply's text must be. It never comes with tools:
    an agent that has both gives its answer through one more tool. `hosted` are the tools that the provider
    runs.
    """

    instructions: str = ""
    tools: tuple[ToolSpec, ...] = ()
    output: dict[str, Any] | None = None
    hosted: tuple[HostedTool, ...] = ()

    def digest(self) -> str:
        """Return a short name that only an equal prompt has."""
        return hashlib.blake2b(msgspec.json.encode(self), digest_size=8).hexdigest()


Brief = AgentPrompt
"""Its name in version 0.1."""


class Request(Struct):
    """One call to a model.

    `messages` is what the agent sees. It is never empty and never ends on an assistant turn. Each call in it
    is directly followed by its result, in call order. Any other order of roles may occur.

    `require_tool` asks for a call rather than text; a model that cannot be forced ignores it.

    `prefix` names all that precedes the growing end of `messages`: the brief, and any trim or filter.
    `memo` is the model's scratch space for this agent. While a model is handed the same `memo`, `messages`
    has only grown, so it need encode only what is new. The engine extends that list after the call, so
    copy it to keep it.

    `model` is set only for middleware, which may pass on another model or the name of one.
    """

    agent: str
    brief: AgentPrompt
    messages: Sequence[Message]
    require_tool: bool = False
    prefix: str = ""
    memo: dict[Any, Any] = {}
    model: ChatModel | str | None = None

    @property
    def instructions(self) -> str:
        return self.brief.instructions

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer, in order."""
        return [tool.name for tool in self.brief.tools]

    def replace(
        self, *, instructions: str | None = None, tools: Iterable[str] | None = None, **changes: Any
    ) -> Request:
        """Return a copy with other `instructions`, only the named `tools`, or other values for its fields."""
        brief = changes.pop("brief", self.brief)
        if instructions is not None and instructions != brief.instructions:
            brief = msgspec.structs.replace(brief, instructions=well_formed(instructions))
        if tools is not None:
            kept = set(tools) | {FINAL_ANSWER}
            brief = msgspec.structs.replace(brief, tools=tuple(t for t in brief.tools if t.name in kept))
        return msgspec.structs.replace(self, brief=brief, **changes)


class Retry(Struct, frozen=True, gc=False):
    """An attempt that failed, `after` seconds into its call. The next went to `model`, after `delay`."""

    reason: str
    model: str
    after: float
    delay: float


class ResponseInfo(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True, gc=False):
    """How a reply arrived, for traces.

    Attributes:
        id: The provider's id for it.
        model: The model as the provider names it, which may be a dated version.
        first_chunk: If it was streamed, the seconds from the start of its last attempt to its first event.
        retries: The attempts that failed. The engine fills these in.
    """

    id: str = ""
    model: str = ""
    first_chunk: float | None = None
    retries: tuple[Retry, ...] = ()


NO_RESPONSE = ResponseInfo()


class Reply(Struct):
    """A whole reply. Its calls have a `provider_id` at most: the engine gives each its `id`.

    `model` is the "provider:name" that answered, which may be a fallback. Price lists are slow to load,
    so `usage.cost` may be left `None`, to be looked up by `model` if anyone asks.

    `hosted_calls`, `citations` and `commentary` are as on a `Message`. `reasoning` is as much of the model's
    reasoning as the provider shows, and is not stored.
    """

    text: str = ""
    calls: Sequence[ToolCall] = ()
    usage: Usage = Usage(requests=1)
    model: str = ""
    native: Native | None = None
    hosted_calls: Sequence[HostedCall] = ()
    citations: Sequence[Citation] = ()
    commentary: str = ""
    reasoning: str = ""
    response: ResponseInfo = NO_RESPONSE

    def as_message(self, agent: str, calls: tuple[ToolCall, ...]) -> Message:
        """Return it as the agent's turn. `calls` are its calls, with their ids."""
        return Message(
            role="assistant",
            content=self.text and well_formed(self.text),
            agent=agent,
            tool_calls=calls,
            native=self.native,
            hosted_calls=tuple(self.hosted_calls),
            citations=tuple(self.citations),
            commentary=self.commentary and well_formed(self.commentary),
        )


class Listener(Protocol):
    """Receives a reply as it arrives.

    It may also have any of `reasoning(delta)`, `commentary(text)`, `hosted_call(call)` and
    `arguments(tool, delta)`. A model calls those only if they exist.
    """

    @property
    def streaming(self) -> bool:
        """Whether anyone waits for `text`. If not, a model may fetch the reply whole and skip it."""

    def text(self, delta: str) -> None:
        """Take the next piece of the reply's text."""

    def retry(self, reason: str, model: str, delay: float) -> None:
        """Discard the text so far: the call starts again on `model`."""


@runtime_checkable
class ChatModel(Protocol):
    """Anything that can play an agent. One object serves many runs, threads and event loops at once.

    A subclass need only define `complete`.

    Attributes:
        name: "provider:name", by which its replies are reported and priced.
        priced: Whether the cost of its replies can be known. Only a run with a cost limit asks.
    """

    if TYPE_CHECKING:

        @property
        def name(self) -> str:
            return "custom"

        @property
        def priced(self) -> bool:
            return False

    else:  # plain attributes, so that a subclass can assign them
        name = "custom"
        priced = False

    async def complete(self, request: Request, listener: Listener) -> Reply:
        """Answer, or raise a `ModelError`. A reply that is cut off, refused or filtered raises."""

    async def aclose(self) -> None:
        """Close connections. The model may still be used afterwards."""
        return


def replay_steps(reply: Reply, listener: Listener) -> None:
    """Give a listener the reasoning, commentary and hosted calls of a reply that came whole."""
    steps = [("reasoning", reply.reasoning), ("commentary", reply.commentary)]
    for method, value in (*steps, *(("hosted_call", call) for call in reply.hosted_calls)):
        if value and hasattr(listener, method):
            getattr(listener, method)(value)

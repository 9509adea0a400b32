"""One call to a model: its text goes to the listeners, and its cost is recorded however it ends."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from time import time
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from tasuki import events as ev
from tasuki._utils.names import TRANSFER_PREFIX
from tasuki._utils.partial import PartialReader
from tasuki._utils.schema import TypeSchema, well_formed
from tasuki.agent import ModelChoice
from tasuki.completion import (
    FINAL_ANSWER,
    NO_RESPONSE,
    ChatModel,
    Reply,
    Request,
    ResponseInfo,
    Retry,
    replay_steps,
)
from tasuki.engine.budget import priced
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.sent import difference
from tasuki.engine.steps.available_tools import ToolsByName
from tasuki.engine.steps.context import call_read_only
from tasuki.errors import ModelError, TeamError
from tasuki.handoff import Handoff
from tasuki.messages import HostedCall, Message, ToolCall
from tasuki.usage import Usage

_LONGEST_FAILURE = 300


class ModelCall(Struct, frozen=True):
    """A request that is ready to send. Its answer must fit `schema`, and is not streamed if `is_silent`."""

    model: ChatModel
    request: Request
    schema: TypeSchema | None = None
    is_silent: bool = False


class Exchange(Struct, frozen=True):
    """A reply, the seconds that it took, and the request that was really sent."""

    reply: Reply
    seconds: float
    request: Request


class TextRelay:
    """The `Listener` that passes a reply's text on as events. It alone decides whether that is a draft.

    Text that `is_silent`, or that an output guardrail has yet to pass, is not passed on at all. Nor are
    reasoning and commentary then, which may hold the same words.
    """

    __slots__ = (
        "_call",
        "_cursor",
        "_has_relayed",
        "_outlook",
        "_partial",
        "failures",
        "is_draft",
        "parts",
        "streaming",
    )

    def __init__(self, cursor: FrameCursor, call: ModelCall) -> None:
        is_silent = call.is_silent or cursor.options.holds_text
        self.streaming = cursor.is_streaming and not is_silent
        self.is_draft = is_silent or cursor.writes_draft
        self.parts: list[str] = []
        self.failures: tuple[ev.ModelRetried, ...] = ()  # of the current request's attempts
        self._cursor = cursor
        self._call = call
        self._has_relayed = False  # anything but text
        self._outlook = _outlook(cursor, call) if self.streaming else "open"
        self._partial = self._new_reader() if self.streaming else None

    def text(self, delta: str) -> None:
        if self.streaming and delta:
            self.parts.append(delta)
            frame = self._cursor.frame
            event = ev.TextDelta(delta, self.is_draft, self._outlook, agent=frame.agent, frame=frame.id)
            for sink in self._cursor.sinks:
                sink(event)
            if self._partial and self._call.request.brief.output:
                self._publish_answer(self._partial.feed(delta))

    def arguments(self, tool: str, delta: str) -> None:
        if self._partial and tool == FINAL_ANSWER:
            self._publish_answer(self._partial.feed(delta))

    def reasoning(self, delta: str) -> None:
        if self.streaming and delta:
            self._relay(ev.ReasoningDelta, text=delta)

    def commentary(self, text: str) -> None:
        if self.streaming and text:
            self._relay(ev.Commentary, text=text)

    def hosted_call(self, call: HostedCall) -> None:
        if self._cursor.options.holds_text:  # as for any tool, a result may become the answer
            call = HostedCall(name=call.name, arguments=call.arguments, error=call.error)
        self._relay(ev.HostedCallFinished, call=call)

    def finish(self, reply: Reply) -> None:
        """Pass on whatever part of the reply came whole."""
        if not self._has_relayed and (reply.reasoning or reply.commentary or reply.hosted_calls):
            replay_steps(reply, self)
        if self.streaming and not self.parts:
            self.text(reply.text)
        if self._partial:
            answers = [call.arguments for call in reply.calls if call.name == FINAL_ANSWER]
            self._publish_answer(self._partial.read(answers[0] if answers else reply.text))

    def correct(self, reply: Reply) -> None:
        """Bring the listeners to `reply`, which middleware may have put in place of what they heard."""
        if self.parts and "".join(self.parts) != reply.text:
            self.retry("middleware", reply.model, 0.0)
        self.finish(reply)

    def silenced(self) -> TextRelay:
        """Return a relay for the same call that passes on no text."""
        return TextRelay(self._cursor, replace(self._call, is_silent=True))

    def drop(self) -> None:
        """Forget the text, so that a cancelled call leaves none in the conversation."""
        self.streaming = False
        self._partial = None
        self.parts.clear()

    def _new_reader(self) -> PartialReader | None:
        return PartialReader(self._call.schema) if self._call.schema and self.streaming else None

    def _publish_answer(self, so_far: tuple[Any, Any] | None) -> None:
        if so_far:
            frame = self._cursor.frame
            output, data = so_far
            self._cursor.publish(
                ev.PartialOutput(
                    output=output, data=data, draft=self.is_draft, agent=frame.agent, frame=frame.id
                )
            )

    def _relay(self, kind: Callable[..., ev.BaseEvent], **fields: Any) -> None:
        self._has_relayed = True
        frame = self._cursor.frame
        self._cursor.publish(kind(**fields, draft=self.is_draft, agent=frame.agent, frame=frame.id))

    def retry(self, reason: str, model: str, delay: float) -> None:
        self.parts.clear()
        self._has_relayed = False
        self._partial = self._new_reader()
        frame = self._cursor.frame
        event = ev.ModelRetried(
            reason=reason, model=model, delay=delay, agent=frame.agent, frame=frame.id, time=time()
        )
        self.failures += (event,)
        self._cursor.publish(event)


def _outlook(cursor: FrameCursor, call: ModelCall) -> Literal["final", "open", "typed"]:
    prompt = call.request.brief
    if call.schema or any(outer.team.settings.output for outer in cursor.outward()):
        return "typed"
    return "open" if prompt.tools or prompt.hosted else "final"


async def choose_model(cursor: FrameCursor, own: ModelChoice | None) -> ChatModel:
    """Return the model for the agent in control, given its `own` choice."""
    setup = cursor.run.setup
    choice: Any = setup.forced_model or own or cursor.options.model
    if hasattr(choice, "complete"):
        return choice  # type: ignore[no-any-return]
    if callable(choice):
        choice = await call_read_only(cursor, f"The model function of {cursor.frame.agent!r}", choice)
    if isinstance(choice, str):
        return setup.model_named(choice)
    if not hasattr(choice, "complete"):
        raise TeamError(
            f"{cursor.node!r} has no model. Name one on the agent or on the team, as in "
            "Team(..., model='openai:gpt-5.5'), or 'local:' for the embedded one."
        )
    return choice  # type: ignore[no-any-return]


async def request_reply(
    cursor: FrameCursor,
    model: ChatModel,
    request: Request,
    relay: TextRelay,
    *,
    on_record: Request | None = None,
    is_summary: bool = False,
) -> Exchange:
    """Call the model.

    `on_record` is the request that the journal implies, if `request` may differ from it.
    """
    journal = cursor.run.journal
    if journal.claim:
        await journal.save()
        journal.check_interrupt()
    if cursor.sinks:
        for sink in cursor.run.request_sinks:
            sink((cursor.frame.id, model, None if cursor.options.holds_text else request))
    relay.failures = ()
    started = time()
    try:
        pending = model.complete(request, relay)
        reply = await pending if hasattr(pending, "__await__") else None
    except asyncio.CancelledError:
        event = ev.ModelSpent(
            reason="cancelled",
            model=_last_tried(model, relay),
            seconds=time() - started,
            text="".join(relay.parts),
            draft=relay.is_draft,
            sent=sent_as(cursor, on_record, request),
            response=_with_retries(NO_RESPONSE, relay, started),
        )
        cursor.record(event)
        raise
    except ModelError as error:
        error.agent = error.agent or request.agent
        event = ev.ModelSpent(
            reason="compaction" if is_summary else "error",
            model=_last_tried(model, relay),
            usage=priced(cursor, error.usage or Usage(), model.name, started),
            seconds=time() - started,
            error=type(error).__name__,
            detail=_excerpt(str(error.args[0])),
            sent=sent_as(cursor, on_record, request),
            response=_with_retries(NO_RESPONSE, relay, started),
        )
        cursor.record(event)
        raise
    if not isinstance(reply, Reply):
        raise TeamError(f"{type(model).__name__}.complete must be an `async def` that returns a Reply.")
    relay.finish(reply)
    if cursor.run.limits.cost is not None:
        reply.usage = priced(cursor, reply.usage, reply.model or model.name, started)
    if relay.failures:
        reply.response = _with_retries(reply.response, relay, started)
    seconds = round((time() - started) * 10_000) / 10_000  # `round(x, 4)` goes through text, which is slow
    return Exchange(reply, seconds, request)


def _last_tried(model: ChatModel, relay: TextRelay) -> str:
    """Return the name of the model that a call ended on, which may be a fallback."""
    return relay.failures[-1].model if relay.failures else model.name


def _with_retries(response: ResponseInfo, relay: TextRelay, started: float) -> ResponseInfo:
    if not relay.failures:
        return response
    retries = [
        Retry(
            reason=_excerpt(failure.reason),
            model=failure.model,
            after=round(failure.time - started, 4),
            delay=round(failure.delay, 4),
        )
        for failure in relay.failures
    ]
    return replace(response, retries=tuple(retries))


def _excerpt(message: str) -> str:
    return well_formed(message.partition("\n")[0][:_LONGEST_FAILURE])


def sent_as(cursor: FrameCursor, on_record: Request | None, request: Request) -> ev.Sent | None:
    """Return how a request that was sent differs from the one on record."""
    return difference(cursor.thread.events, on_record, request) if on_record else None


def reply_message(cursor: FrameCursor, reply: Reply, tools: ToolsByName) -> Message:
    """Return a reply as the message to record next, with an id for each call."""
    thread = cursor.thread
    calls = []
    for index, call in enumerate(reply.calls):
        call_id = f"call_{thread.run.id}_{len(thread.events) + 1}-{index}"
        is_control = _is_control(call.name, tools)
        calls.append(ToolCall(call_id, call.name, call.arguments, call.provider_id, is_control))
    return reply.as_message(cursor.frame.agent, tuple(calls))


def _is_control(name: str, tools: ToolsByName) -> bool:
    """Return True for a call that only moves control, even one that the agent could not make."""
    tool = tools.get(name)
    return isinstance(tool, Handoff) or (tool is None and name.startswith((FINAL_ANSWER, TRANSFER_PREFIX)))

"""Public events as AG-UI's: agents are its steps, delegates its subagents, and pauses its interrupts."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterable, Iterator
from typing import Any

import msgspec
from ag_ui import core as ag
from ag_ui.encoder import EventEncoder

from tasuki._utils.schema import to_json, to_text, well_formed
from tasuki.events import START
from tasuki.server import public_events as public
from tasuki.server.chats import Chat
from tasuki.server.schemas import File, Outcome, PendingCall
from tasuki.server.streaming import sse
from tasuki.server.subscriptions import RunSubscription
from tasuki.server.transcripts import answer_id

Events = Iterator[ag.BaseEvent]

_ENCODER = EventEncoder()
_AS_CUSTOM = public.Custom | public.HostedCall | public.Commentary | public.JobChange
_APPROVAL_SCHEMA = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "reason": {"type": "string"},
        "editedArgs": {"type": "object"},
    },
    "required": ["approved"],
}


class EventStream:
    """Translates one run. It tracks the client's messages, because only a snapshot can take one back."""

    def __init__(self, subscription: RunSubscription, chat: Chat, body: ag.RunAgentInput) -> None:
        self._subscription = subscription
        self._expose = chat.service.team.expose
        self._page_tools = {tool.name for tool in chat.page_tools}
        self._ids: dict[str, Any] = {"thread_id": body.thread_id, "run_id": well_formed(body.run_id)}
        self._messages = list(body.messages)
        self._client_state = chat.state
        self._state: dict[str, Any] | None = None
        self._step = ""
        self._text_id = ""
        self._text: list[str] = []
        self._reasoning_id = ""
        self._subagents: list[str] = []
        # The subagent, if any, of each call that the client has and that has no result yet.
        self._open_calls: dict[str, str | None] = _open_calls(body.messages)

    async def chunks(self) -> AsyncGenerator[bytes, None]:
        yield _encode([ag.RunStartedEvent(**self._ids, protocol_version=ag.PROTOCOL_VERSION)])
        async for chunk in self._subscription.chunks(self._render):
            yield chunk
        yield _encode(self._finish(await self._subscription.outcome()))

    def _render(self, event: public.Event) -> bytes:
        if type(event) is public.TextDelta and self._text and not self._reasoning_id:
            # Most events are these, and building the protocol's model of each would double their cost.
            self._text.append(event.text)
            return sse({"type": "TEXT_MESSAGE_CONTENT", "messageId": self._text_id, "delta": event.text})
        return _encode(self._translate(event))

    def _translate(self, event: public.Event) -> Events:
        if self._reasoning_id and type(event) is not public.ReasoningDelta:
            yield from self._end_reasoning()
        match event:
            case public.TextDelta():
                yield from self._add_text(event)
            case public.TextEnded():
                yield from self._end_text(event)
            case public.ReasoningDelta():
                yield from self._add_reasoning(event.text)
            case public.RunStarted() | public.RunResumed():
                yield from self._step_to(event.agent)
            case public.HandedOff():
                yield from self._step_to(event.to)
            case _:
                yield from self._translate_work(event)

    def _translate_work(self, event: public.Event) -> Events:
        match event:
            case public.ToolStarted() if event.tool not in self._page_tools:  # it comes with the pause
                yield from self._start_call(
                    event.call_id, event.tool, event.arguments, event.delegate or None
                )
            case public.ToolFinished() if event.call_id in self._open_calls:
                yield self._result(event)
            case public.DelegateStarted() | public.DelegateFinished():
                yield self._subagent(event)
            case public.State():
                yield self._new_state(event.state)
            case public.File():
                yield ag.CustomEvent(name="file", value=File.of(event).model_dump())
            case _ if isinstance(event, _AS_CUSTOM):
                value = msgspec.to_builtins(event)
                yield ag.CustomEvent(name=value["type"], value=value)

    def _add_text(self, event: public.TextDelta) -> Events:
        if not self._text:
            self._text_id = answer_id(self._subscription.run_id)
            yield ag.TextMessageStartEvent(message_id=self._text_id, role="assistant", name=event.agent)
        self._text.append(event.text)
        yield ag.TextMessageContentEvent(message_id=self._text_id, delta=event.text)

    def _end_text(self, event: public.TextEnded) -> Events:
        yield ag.TextMessageEndEvent(message_id=self._text_id)
        if event.discarded:
            yield ag.MessagesSnapshotEvent(messages=self._messages)
        else:
            content = "".join(self._text)
            self._messages.append(ag.AssistantMessage(id=self._text_id, content=content, name=event.agent))
        self._text = []

    def _add_reasoning(self, text: str) -> Events:
        if not self._reasoning_id:
            self._reasoning_id = answer_id(self._subscription.run_id)
            yield ag.ReasoningStartEvent(message_id=self._reasoning_id)
            yield ag.ReasoningMessageStartEvent(message_id=self._reasoning_id, role="reasoning")
        yield ag.ReasoningMessageContentEvent(message_id=self._reasoning_id, delta=text)

    def _end_reasoning(self) -> Events:
        yield ag.ReasoningMessageEndEvent(message_id=self._reasoning_id)
        yield ag.ReasoningEndEvent(message_id=self._reasoning_id)
        self._reasoning_id = ""

    def _step_to(self, agent: str) -> Events:
        if self._step:
            yield ag.StepFinishedEvent(step_name=self._step)
        self._step = "" if agent == START else agent
        if self._step:
            yield ag.StepStartedEvent(step_name=self._step)

    def _start_call(
        self, call_id: str, tool: str, arguments: dict[str, Any] | None, subagent: str | None = None
    ) -> Events:
        if call_id in self._open_calls:
            return
        self._open_calls[call_id] = subagent
        text = to_text(arguments or {})
        call = ag.ToolCall(id=call_id, function=ag.FunctionCall(name=tool, arguments=text))
        message_id = answer_id(self._subscription.run_id)
        self._messages.append(ag.AssistantMessage(id=message_id, tool_calls=[call], subagent_run_id=subagent))
        ids: dict[str, Any] = {"tool_call_id": call_id, "subagent_run_id": subagent}
        yield ag.ToolCallStartEvent(**ids, tool_call_name=tool, parent_message_id=message_id)
        yield ag.ToolCallArgsEvent(**ids, delta=text)
        yield ag.ToolCallEndEvent(**ids)

    def _result(self, event: public.ToolFinished) -> ag.BaseEvent:
        result = {"outcome": event.outcome} if event.result is msgspec.UNSET else event.result
        fields: dict[str, Any] = {
            "tool_call_id": event.call_id,
            "content": to_text(result),
            "subagent_run_id": self._open_calls.pop(event.call_id),
        }
        message_id = answer_id(self._subscription.run_id)
        self._messages.append(ag.ToolMessage(id=message_id, **fields))
        return ag.ToolCallResultEvent(message_id=message_id, role="tool", **fields)

    def _subagent(self, event: public.DelegateStarted | public.DelegateFinished) -> ag.BaseEvent:
        if isinstance(event, public.DelegateStarted):
            self._subagents.append(event.id)
            return ag.SubagentStartedEvent(
                subagent_run_id=event.id,
                name=event.agent,
                parent_tool_call_id=event.call_id,
                parent_subagent_run_id=event.parent or None,
            )
        self._subagents.remove(event.id)
        if event.failed:
            return ag.SubagentErrorEvent(subagent_run_id=event.id, message=f"{event.agent} failed.")
        return ag.SubagentFinishedEvent(subagent_run_id=event.id)

    def _new_state(self, state: dict[str, Any]) -> ag.BaseEvent:
        """Send the state whole at first, beside the keys that are only the page's, and then its changes."""
        before = self._state
        self._state = state
        if before is None:
            own = {
                key: value for key, value in self._client_state.items() if not self._expose.shows_field(key)
            }
            return ag.StateSnapshotEvent(snapshot=_encodable(own) | state)
        changes: list[Any] = [{"op": "remove", "path": _pointer(key)} for key in before if key not in state]
        for key, value in state.items():
            if key not in before or before[key] != value:
                changes.append({"op": "add", "path": _pointer(key), "value": value})
        return ag.StateDeltaEvent(delta=changes)

    def _finish(self, outcome: Outcome) -> Events:
        if self._reasoning_id:
            yield from self._end_reasoning()
        if outcome.citations:
            yield ag.CustomEvent(
                name="citations", value=[source.model_dump() for source in outcome.citations]
            )
        if outcome.jobs:  # their pending calls are no interrupts, which a client must settle before it sends
            yield ag.CustomEvent(name="jobs", value=outcome.background())
        for call in outcome.awaited:
            yield from self._start_call(call.call_id, call.tool, call.arguments)
        for subagent in reversed(self._subagents):
            if outcome.error:
                yield ag.SubagentErrorEvent(subagent_run_id=subagent, message=outcome.error.message)
            else:
                suspended = ag.SubagentFinishedSuspendedOutcome()
                yield ag.SubagentFinishedEvent(subagent_run_id=subagent, outcome=suspended)
        yield from self._step_to("")
        usage = self._usage()
        if outcome.error and outcome.status != "cancelled":
            yield ag.RunErrorEvent(message=outcome.error.message, code=outcome.error.code, usage=usage)
        else:
            yield ag.RunFinishedEvent(
                **self._ids, result=outcome.output, outcome=_outcome(outcome), usage=usage
            )

    def _usage(self) -> list[ag.TokenUsage] | None:
        if not self._expose.usage:
            return None
        return [
            ag.TokenUsage(
                model=model,
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                total_tokens=usage.total_tokens,
                reasoning_tokens=usage.reasoning_tokens,
                cached_input_tokens=usage.cached_tokens,
                cache_write_input_tokens=usage.cache_write_tokens,
            )
            for model, usage in self._subscription.usage.items()
        ]


def _outcome(outcome: Outcome) -> Any:
    """Return why the run ended. To the protocol, one that waits only for the page's tools has succeeded."""
    if outcome.status == "cancelled":
        return ag.RunFinishedCancelledOutcome()
    interrupts = [_interrupt(call) for call in outcome.awaited if not call.is_page_call]
    if interrupts:
        return ag.RunFinishedInterruptOutcome(interrupts=interrupts)
    if outcome.awaited:
        return ag.RunFinishedSuccessOutcome(pending_tool_call_ids=[call.call_id for call in outcome.awaited])
    return None


def _interrupt(call: PendingCall) -> ag.Interrupt:
    is_question = call.kind == "question"
    metadata = call.model_dump(include={"kind", "agent", "tool", "arguments"}, exclude_none=True)
    return ag.Interrupt(
        id=call.id,
        reason="input_required" if is_question else "confirmation",
        message=call.prompt,
        tool_call_id=call.call_id,
        response_schema=call.answer_schema if is_question else _APPROVAL_SCHEMA,
        metadata=metadata if is_question else metadata | {"mayApprove": call.may_approve},
    )


def _open_calls(messages: Iterable[ag.Message]) -> dict[str, str | None]:
    calls: dict[str, str | None] = {}
    for message in messages:
        if isinstance(message, ag.AssistantMessage):
            calls.update((call.id, message.subagent_run_id) for call in message.tool_calls or ())
        elif isinstance(message, ag.ToolMessage):
            calls.pop(message.tool_call_id, None)
    return calls


def _pointer(key: str) -> str:
    return "/" + key.replace("~", "~0").replace("/", "~1")


def _encodable(state: dict[str, Any]) -> dict[str, Any]:
    """Return a client's own keys, unless they hold something that Python reads but JSON cannot hold."""
    try:
        return dict(to_json(state))
    except ValueError:
        return {}


def _encode(events: Iterable[ag.BaseEvent]) -> bytes:
    return "".join(map(_ENCODER.encode, events)).encode()

"""AG-UI: agents are its steps, and pauses its interrupts."""

import hashlib
import re
from collections.abc import AsyncGenerator, Iterator
from typing import Any

from ag_ui import core as ag
from ag_ui.encoder import EventEncoder
from fastapi import APIRouter, Request, Response

from tasuki import events as ev
from tasuki._utils.schema import well_formed
from tasuki.errors import UsageError
from tasuki.server.callers import Caller
from tasuki.server.paging import run_through
from tasuki.server.public_events import public_view
from tasuki.server.resumable import StreamEvent, TextEnded
from tasuki.server.schemas import THREAD_ID, Approval, Choice, Outcome, Rejection, Reply, Waiting
from tasuki.server.service import Service, new_id, parties
from tasuki.server.streaming import EVENT_STREAM, RunStream
from tasuki.server.subscriptions import RunSubscription
from tasuki.server.transcripts import spoken, unheard

router = APIRouter(tags=["ag-ui"])

_ENCODER = EventEncoder()
_APPROVAL_SCHEMA = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "reason": {"type": "string"},
        "editedArgs": {"type": "object"},
    },
    "required": ["approved"],
}


@router.post("/ag-ui", response_class=Response, responses=EVENT_STREAM)
async def run_agent(request: Request, body: ag.RunAgentInput) -> Response:
    """Send the user's latest message, or answer interrupts. `tools`, `state` and `context` are ignored."""
    service, caller = parties(request)
    if not re.fullmatch(THREAD_ID, body.thread_id) or well_formed(body.thread_id) != body.thread_id:
        raise UsageError("threadId must have 1 to 256 characters, and no slash.")
    choices = await _choices(service, caller, body) if body.resume else None
    if choices:
        watch = await service.resume(caller, body.thread_id, choices)
    else:
        said = (m for m in body.messages if isinstance(m, ag.UserMessage | ag.AssistantMessage))
        talk = await unheard(service, caller, body.thread_id, spoken((m.role, _content(m)) for m in said))
        watch = await service.send(caller, body.thread_id, talk, request_id=_request_id(body))
    return RunStream(_Stream(watch, body).chunks())


class _Stream:
    def __init__(self, watch: RunSubscription, body: ag.RunAgentInput) -> None:
        self._watch, self._earlier = watch, body.messages
        self._ids: dict[str, Any] = {"thread_id": body.thread_id, "run_id": well_formed(body.run_id)}
        self._step = ""
        self._message_id = ""
        self._reasoning_id = ""
        self._parts: list[str] = []
        self._said: list[ag.AssistantMessage] = []

    async def chunks(self) -> AsyncGenerator[bytes, None]:
        yield _encode([ag.RunStartedEvent(**self._ids)])
        async for chunk in self._watch.chunks(lambda event: _encode(list(self._translate(event)))):
            yield chunk
        outcome = await self._watch.outcome()
        if outcome.citations:
            cited = [each.model_dump() for each in outcome.citations]
            yield _encode([ag.CustomEvent(name="citations", value=cited)])
        yield _encode([*self._end_reasoning(), *self._step_to(""), self._last_event(outcome)])

    def _translate(self, event: StreamEvent) -> Iterator[ag.BaseEvent]:
        if not isinstance(event, ev.ReasoningDelta):
            yield from self._end_reasoning()
        match event:
            case ev.ReasoningDelta(draft=False):
                yield from self._reason(event.text)
            case ev.TextDelta(draft=False):
                if not self._parts:
                    self._message_id = new_id()
                    yield ag.TextMessageStartEvent(
                        message_id=self._message_id, role="assistant", name=event.agent
                    )
                self._parts.append(event.text)
                yield ag.TextMessageContentEvent(message_id=self._message_id, delta=event.text)
            case TextEnded():
                yield from self._end_text(event)
            case ev.RunStarted() | ev.RunResumed():
                yield from self._step_to(event.agent)
            case ev.HandedOff(frame=0):
                yield from self._step_to(event.to)
            # Not the protocol's tool calls, which need the arguments and results that clients may not see.
            case ev.ToolStarted() | ev.ToolFinished() | ev.HostedCallFinished() | ev.Commentary():
                if shown := public_view(event):
                    yield ag.CustomEvent(name=event.type, value=shown)

    def _reason(self, text: str) -> Iterator[ag.BaseEvent]:
        if not self._reasoning_id:
            self._reasoning_id = new_id()
            yield ag.ReasoningStartEvent(message_id=self._reasoning_id)
            yield ag.ReasoningMessageStartEvent(message_id=self._reasoning_id, role="reasoning")
        yield ag.ReasoningMessageContentEvent(message_id=self._reasoning_id, delta=text)

    def _end_reasoning(self) -> Iterator[ag.BaseEvent]:
        if self._reasoning_id:
            yield ag.ReasoningMessageEndEvent(message_id=self._reasoning_id)
            yield ag.ReasoningEndEvent(message_id=self._reasoning_id)
            self._reasoning_id = ""

    def _end_text(self, event: TextEnded) -> Iterator[ag.BaseEvent]:
        yield ag.TextMessageEndEvent(message_id=self._message_id)
        text, self._parts = "".join(self._parts), []
        if event.discarded:  # only a snapshot takes a message back
            yield ag.MessagesSnapshotEvent(messages=[*self._earlier, *self._said])
        else:
            self._said.append(ag.AssistantMessage(id=self._message_id, content=text, name=event.agent))

    def _step_to(self, agent: str) -> Iterator[ag.BaseEvent]:
        if self._step:
            yield ag.StepFinishedEvent(step_name=self._step)
        self._step = "" if agent == ev.START else agent
        if self._step:
            yield ag.StepStartedEvent(step_name=self._step)

    def _last_event(self, outcome: Outcome) -> ag.BaseEvent:
        if outcome.status == "cancelled":
            return ag.RunFinishedEvent(**self._ids, outcome=ag.RunFinishedCancelledOutcome())
        if outcome.error:
            return ag.RunErrorEvent(message=outcome.error.message, code=outcome.error.code)
        if interrupts := [_interrupt(one) for one in outcome.pending]:
            return ag.RunFinishedEvent(
                **self._ids, outcome=ag.RunFinishedInterruptOutcome(interrupts=interrupts)
            )
        return ag.RunFinishedEvent(**self._ids, result=outcome.output)


def _encode(events: list[ag.BaseEvent]) -> bytes:
    return "".join(map(_ENCODER.encode, events)).encode()


def _interrupt(waiting: Waiting) -> ag.Interrupt:
    is_question = waiting.kind == "question"
    return ag.Interrupt(
        id=waiting.id,
        reason="input_required" if is_question else "confirmation",
        message=waiting.prompt,
        response_schema=waiting.answer_schema if is_question else _APPROVAL_SCHEMA,
        metadata=waiting.model_dump(include={"kind", "agent", "tool", "arguments"}, exclude_none=True),
    )


async def _choices(service: Service, caller: Caller, body: ag.RunAgentInput) -> dict[str, Choice]:
    """The decisions in `resume`; none if they only make way for a new message, which closes the calls."""
    store = service.team.threads.store
    info = await service.info(caller, body.thread_id)
    latest = await run_through(store, info.id, info.length)
    asked = await service.asked(info, latest, [entry.interrupt_id for entry in body.resume or ()])
    questions = {pending_id for pending_id, event in asked.items() if event.kind == "question"}
    choices = {e.interrupt_id: _choice(e, e.interrupt_id in questions) for e in body.resume or ()}
    if not body.messages or body.messages[-1].role != "user":
        return choices
    if _has_request(latest, body) or _has_request(await store.read(info.id), body):
        return choices
    if not all(isinstance(choice, Rejection) for choice in choices.values()):
        raise UsageError("Answer the interrupts in one run, and send the new message in the next.")
    return {}


def _has_request(events: list[ev.StoredEvent], body: ag.RunAgentInput) -> bool:
    request_id = _request_id(body)
    return any(type(event) is ev.RunStarted and event.request_id == request_id for event in events)


def _choice(entry: ag.ResumeEntry, is_question: bool) -> Choice:
    if entry.status == "cancelled":
        return Rejection(decision="reject")
    if is_question:
        return Reply(decision="answer", value=entry.payload)
    match entry.payload:
        case {"approved": False, **rest}:
            return Rejection(decision="reject", reason=well_formed(str(rest.get("reason", ""))))
        case {"approved": True, **rest} if isinstance(edit := rest.get("editedArgs"), dict | None):
            return Approval(decision="approve", arguments=edit)
    raise UsageError('The payload for an approval is {"approved": true} or {"approved": false}.')


def _request_id(body: ag.RunAgentInput) -> str:
    """The same for a message that is sent again, so that it is not run again; but not if it was edited."""
    last = next((message for message in reversed(body.messages) if isinstance(message, ag.UserMessage)), None)
    return hashlib.sha256(ascii(last and (last.id, _content(last))).encode()).hexdigest()[:32]


def _content(message: ag.UserMessage | ag.AssistantMessage) -> Any:
    content = message.content
    return [_part(part) for part in content] if isinstance(content, list) else content


def _part(part: Any) -> dict[str, Any]:
    match part:
        case ag.TextPart():
            return {"text": part.text}
        case ag.ImagePart(source=ag.UrlSource(value=url)):
            return {"image_url": url}
        case ag.ImagePart() | ag.DocumentPart() | ag.AudioPart() | ag.VideoPart() if isinstance(
            part.source, ag.DataSource
        ):
            return {"file_data": f"data:{part.source.mime_type};base64,{part.source.value}"}
    raise UsageError("A message's parts can be text, images, and documents, audio or video given as data.")

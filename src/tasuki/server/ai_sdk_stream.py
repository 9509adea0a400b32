"""Public events as the chunks of the AI SDK's UI message stream."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from tasuki.completion import ToolSpec
from tasuki.events import START
from tasuki.server import public_events as public
from tasuki.server.schemas import Outcome, PendingCall
from tasuki.server.service import new_id
from tasuki.server.streaming import sse
from tasuki.server.subscriptions import RunSubscription
from tasuki.server.transcripts import answer_id

Chunk = dict[str, Any]
Chunks = Iterator[Chunk]

HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}

_WAITING = ("input-available", "approval-requested", "approval-responded")
_FAILURES = {
    "unknown": "The call was cut short, and may have run.",
    "not_run": "The call did not run.",
    "blocked": "A guardrail blocked the call.",
}


class MessageStream:
    """Translates one run into one assistant message.

    The client sends the message back by itself once the calls of its last step are settled. So a pause puts
    its calls in a step of their own, and a continued message starts a new step.

    Args:
        continued: If the client goes on with a message that it has, the state of each tool part in that.
    """

    def __init__(
        self,
        subscription: RunSubscription,
        page_tools: Sequence[ToolSpec] = (),
        continued: Mapping[str, str] | None = None,
    ) -> None:
        self._subscription = subscription
        self._page_tools = {tool.name for tool in page_tools}
        self._is_continued = continued is not None
        self._open_parts = {part for part, state in (continued or {}).items() if state in _WAITING}
        self._has_started = False
        self._is_step_empty = True
        self._text_id = ""
        self._reasoning_id = ""

    async def chunks(self) -> AsyncGenerator[bytes, None]:
        subscription = self._subscription
        async for chunk in subscription.chunks(lambda event: _encode(self._translate(event))):
            yield chunk
        if subscription.ending or subscription.failure or subscription.is_mid_run:
            yield _encode(self._finish(await subscription.outcome()))
        yield b"data: [DONE]\n\n"

    def _translate(self, event: public.Event) -> Chunks:
        if not self._has_started:
            yield from self._start()
        if self._reasoning_id and type(event) is not public.ReasoningDelta:
            yield self._end_reasoning()
        match event:
            case public.TextDelta():
                yield from self._add_text(event.agent, event.text)
            case public.TextEnded():
                yield from self._end_text(event.discarded)
            case public.Posted():
                yield from self._add_text(event.agent, event.text)
                yield from self._end_text(False)
            case public.ReasoningDelta():
                yield from self._add_reasoning(event.text)
            case _:
                yield from self._translate_work(event)

    def _translate_work(self, event: public.Event) -> Chunks:
        match event:
            case public.ToolStarted() if event.tool not in self._page_tools:  # it comes with the pause
                if event.call_id not in self._open_parts:
                    yield self._tool_part(event.call_id, event.tool, event.arguments, event.agent)
            case public.ToolFinished():
                yield from self._close_parts(event)
            case public.HostedCall():
                part_id = new_id()
                yield self._tool_part(part_id, event.tool, None, event.agent)
                yield self._output(part_id, "ok", msgspec.UNSET)
            case _:
                yield from self._data(event)

    def _start(self) -> Chunks:
        self._has_started = True
        if self._is_continued:
            yield {"type": "start"}
        else:
            yield {"type": "start", "messageId": answer_id(self._subscription.run_id)}
        yield {"type": "start-step"}

    def _next_step(self) -> Chunks:
        if not self._is_step_empty:
            yield {"type": "finish-step"}
            yield {"type": "start-step"}
        self._is_step_empty = True

    def _add_text(self, agent: str, text: str) -> Chunks:
        if not self._text_id:
            yield from self._next_step()  # text can be taken back only with its whole step
            self._text_id = new_id()
            yield {
                "type": "text-start",
                "id": self._text_id,
                "providerMetadata": {"tasuki": {"agent": agent}},
            }
        yield {"type": "text-delta", "id": self._text_id, "delta": text}

    def _end_text(self, is_discarded: bool) -> Chunks:
        yield {"type": "text-end", "id": self._text_id}
        if is_discarded:
            yield {"type": "reset-step"}
        self._text_id = ""
        self._is_step_empty = is_discarded

    def _add_reasoning(self, text: str) -> Chunks:
        if not self._reasoning_id:
            self._reasoning_id = new_id()
            self._is_step_empty = False
            yield {"type": "reasoning-start", "id": self._reasoning_id}
        yield {"type": "reasoning-delta", "id": self._reasoning_id, "delta": text}

    def _end_reasoning(self) -> Chunk:
        chunk = {"type": "reasoning-end", "id": self._reasoning_id}
        self._reasoning_id = ""
        return chunk

    def _tool_part(self, part_id: str, tool: str, arguments: dict[str, Any] | None, agent: str) -> Chunk:
        """Return a call that the server runs. `providerExecuted` keeps the page from running it too."""
        self._open_parts.add(part_id)
        self._is_step_empty = False
        return {
            "type": "tool-input-available",
            "toolCallId": part_id,
            "toolName": tool,
            "input": arguments or {},
            "providerExecuted": True,
            "toolMetadata": {"agent": agent},
        }

    def _close_parts(self, event: public.ToolFinished) -> Chunks:
        """Give the result to a call's part, and to those of its pauses, whose ids start with the call's."""
        for part_id in sorted(self._open_parts):
            if part_id == event.call_id or part_id.startswith(f"{event.call_id}."):
                yield self._output(part_id, event.outcome, event.result)

    def _output(self, part_id: str, outcome: str, result: Any) -> Chunk:
        self._open_parts.remove(part_id)
        if outcome == "rejected":
            return {"type": "tool-output-denied", "toolCallId": part_id}
        if outcome != "ok":
            text = _FAILURES.get(outcome, "The call failed.")
            return {"type": "tool-output-error", "toolCallId": part_id, "errorText": text}
        output = None if result is msgspec.UNSET else result
        return {"type": "tool-output-available", "toolCallId": part_id, "output": output}

    def _data(self, event: public.Event) -> Chunks:
        match event:
            case public.HandedOff() if event.agent != START:
                chunk = {"type": "data-handoff", "data": {"from": event.agent, "to": event.to}}
            case public.DelegateStarted():
                chunk = _delegate(event.id, event.agent, "running")
            case public.DelegateFinished():
                chunk = _delegate(event.id, event.agent, "failed" if event.failed else "done")
            case public.Custom():
                data = {"tool": event.tool, "toolCallId": event.call_id, "data": event.data}
                chunk = {"type": "data-custom", "data": data}
            case public.Commentary():
                chunk = {"type": "data-commentary", "data": {"agent": event.agent, "text": event.text}}
            case _ if isinstance(event, public.JobChange):
                chunk = {"type": "data-job", "id": f"job{event.job}", "data": msgspec.to_builtins(event)}
            case public.File():
                chunk = _file(event)
            case public.State():  # as metadata would be merged, a key could never go
                yield {"type": "data-state", "data": event.state, "transient": True}
                return
            case _:
                return
        self._is_step_empty = False
        yield chunk

    def _finish(self, outcome: Outcome) -> Chunks:
        if not self._has_started:
            yield from self._start()
        if self._reasoning_id:
            yield self._end_reasoning()
        yield from _sources(outcome)
        new_calls = [call for call in outcome.awaited if call.id not in self._open_parts]
        if new_calls:
            yield from self._next_step()
        for call in new_calls:
            yield from self._pause(call)
        yield {"type": "finish-step"}
        metadata = _metadata(outcome)
        if outcome.error:
            yield {"type": "message-metadata", "messageMetadata": metadata}
            is_cancelled = outcome.status == "cancelled"
            yield {"type": "abort"} if is_cancelled else {"type": "error", "errorText": outcome.error.message}
        else:
            reason = "tool-calls" if outcome.awaited else "stop"
            yield {"type": "finish", "finishReason": reason, "messageMetadata": metadata}

    def _pause(self, call: PendingCall) -> Chunks:
        part = self._tool_part(call.id, call.tool, call.arguments, call.agent)
        if call.is_page_call:
            yield part | {"providerExecuted": False}
        elif call.kind == "question":
            question = {"question": call.question, "schema": call.answer_schema, "tool": call.tool}
            yield part | {"toolName": "question", "input": question, "providerExecuted": False}
        else:
            yield part
            yield {
                "type": "tool-approval-request",
                "approvalId": call.id,
                "toolCallId": call.id,
                "reason": call.prompt,
                "approvalDescriptor": {"mayApprove": call.may_approve},
            }


def _delegate(part_id: str, agent: str, status: str) -> Chunk:
    return {"type": "data-delegate", "id": part_id, "data": {"agent": agent, "status": status}}


def _file(event: public.File) -> Chunk:
    """Clients before 7.1 drop `filename`, so the metadata has the name too."""
    return {
        "type": "file",
        "url": event.url,
        "mediaType": event.media_type,
        "filename": event.name,
        "providerMetadata": {"tasuki": {"name": event.name, "size": event.size}},
    }


def _sources(outcome: Outcome) -> Chunks:
    for url, title in {source.url: source.title for source in outcome.citations if source.url}.items():
        yield {"type": "source-url", "sourceId": url, "url": url, "title": title}


def _metadata(outcome: Outcome) -> dict[str, Any]:
    metadata: dict[str, Any] = {"agent": outcome.agent, "status": outcome.status}
    if outcome.jobs:
        metadata["background"] = outcome.background()
    if outcome.usage:
        metadata["usage"] = {
            "inputTokens": outcome.usage.input_tokens,
            "outputTokens": outcome.usage.output_tokens,
            "totalTokens": outcome.usage.total_tokens,
        }
    return metadata


def _encode(chunks: Iterable[Chunk]) -> bytes:
    return b"".join(map(sse, chunks))

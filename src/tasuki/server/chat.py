"""OpenAI's Chat Completions, so that any chat client can talk to a team."""

from collections.abc import AsyncGenerator
from time import time
from typing import Annotated, Any
from urllib.parse import unquote_to_bytes

import msgspec
from fastapi import APIRouter, Header, Request, Response
from pydantic import BaseModel, BeforeValidator, Field

from tasuki import events as ev
from tasuki._utils.schema import to_text, well_formed
from tasuki.server.answers import Answer
from tasuki.server.errors import Problem
from tasuki.server.resumable import StreamEvent
from tasuki.server.schemas import THREAD_ID, Name, Outcome
from tasuki.server.service import new_id, parties
from tasuki.server.streaming import EVENT_STREAM, RunStream
from tasuki.server.subscriptions import RunSubscription, sse
from tasuki.server.transcripts import spoken, unheard

router = APIRouter(prefix="/v1", tags=["openai"])


def _unquoted(header: str) -> str:
    """Headers arrive as Latin-1. Replacing bad bytes would give two ids the same thread."""
    try:
        return unquote_to_bytes(header.encode("latin-1")).decode()
    except UnicodeError:
        raise ValueError("write the id in UTF-8, percent-encoded as in a URL") from None


_QuotedThread = Annotated[str, Field(pattern=THREAD_ID), BeforeValidator(_unquoted)]
_NO_RETRY = {"x-should-retry": "false"}
_SPOILT = "The model's reply broke off, and its retry began differently, so the text before is void."


class ChatMessage(BaseModel):
    role: str
    content: str | list[dict[str, Any]] | None = None


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class Chat(BaseModel):
    """Other fields, such as `tools` and `temperature`, are ignored: the team has its own."""

    model: str = "tasuki"
    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None


@router.get("/models")
async def list_models() -> dict[str, Any]:
    """One model, the team. Any other name reaches it too."""
    return {"object": "list", "data": [await show_model("tasuki")]}


@router.get("/models/{model:path}")
async def show_model(model: str) -> dict[str, Any]:
    return {"id": model, "object": "model", "created": 0, "owned_by": "tasuki"}


@router.post("/chat/completions", responses=EVENT_STREAM)
async def complete(
    request: Request,
    body: Chat,
    x_tasuki_thread: Annotated[_QuotedThread | None, Header()] = None,
    idempotency_key: Annotated[Name | None, Header()] = None,
) -> Response:
    """The team's answer. Nothing is kept unless `X-Tasuki-Thread` names a thread, or the run pauses."""
    (service, caller), thread = parties(request), x_tasuki_thread
    talk = spoken((message.role, message.content) for message in body.messages)
    talk = await unheard(service, caller, thread, talk) if thread else talk
    watch = await service.send(caller, thread, talk, request_id=idempotency_key, keep=bool(thread))
    head = {"id": f"chatcmpl-{new_id()}", "created": int(time()), "model": well_formed(body.model)}
    if body.stream:
        stream = _Stream(watch, head, Answer(service.chat_hold))
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        return RunStream(stream.chunks(with_usage), _NO_RETRY | (watch.headers if thread else {}))
    outcome = await watch.finish()
    if watch.failure:
        response = watch.failure.response()
        # A retry is a new run: it would call the tools again, or add the message to its thread again.
        if watch.started_tools or (thread and not idempotency_key):
            response.headers.update(_NO_RETRY)
        return response
    message = {"role": "assistant", "content": _text(outcome), **_annotations(outcome)}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    completion = head | {"object": "chat.completion", "choices": [choice], "usage": _usage(watch)}
    headers = watch.headers if thread or outcome.status != "done" else None
    return Response(msgspec.json.encode(completion), headers=headers, media_type="application/json")


class _Stream:
    def __init__(self, watch: RunSubscription, head: dict[str, Any], answer: Answer) -> None:
        self._watch, self._head, self._answer = watch, head | {"object": "chat.completion.chunk"}, answer

    async def chunks(self, with_usage: bool) -> AsyncGenerator[bytes, None]:
        yield self._chunk({"role": "assistant", "content": ""})
        async for chunk in self._watch.chunks(self._render):
            yield chunk
        outcome = await self._watch.outcome()
        rest = [] if outcome.error else self._answer.finish(_text(outcome))
        if problem := outcome.error or (self._answer.is_spoilt and _spoilt(outcome)):
            yield sse({"error": problem.model_dump()})
            return
        usage = sse(self._head | {"choices": [], "usage": _usage(self._watch)}) if with_usage else b""
        yield self._content(rest) + self._chunk(_annotations(outcome), "stop") + usage + b"data: [DONE]\n\n"

    def _render(self, event: StreamEvent) -> bytes:
        if isinstance(event, ev.ReasoningDelta) and not event.draft:
            return self._chunk({"reasoning_content": event.text})
        return self._content(self._answer.hear(event))

    def _content(self, pieces: list[str]) -> bytes:
        return b"".join([self._chunk({"content": piece}) for piece in pieces])

    def _chunk(self, delta: dict[str, Any], finish_reason: str | None = None) -> bytes:
        return sse(self._head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})


def _text(outcome: Outcome) -> str:
    if outcome.status == "done":
        return "" if outcome.output is None else to_text(outcome.output)
    if outcome.status == "held":
        return f"A person has this conversation, and will answer in thread {outcome.thread}."
    return " ".join([f"Paused in thread {outcome.thread}.", *(one.prompt for one in outcome.pending)])


def _annotations(outcome: Outcome) -> dict[str, Any]:
    cited = [
        {"url": each.url, "title": each.title, "start_index": each.start, "end_index": each.end}
        for each in outcome.citations
        if each.url
    ]
    return (
        {"annotations": [{"type": "url_citation", "url_citation": each} for each in cited]} if cited else {}
    )


def _spoilt(outcome: Outcome) -> Problem:
    message = _SPOILT if outcome.status == "done" else f"{_SPOILT} {_text(outcome)}"
    return Problem(code="model_error", message=message)


def _usage(watch: RunSubscription) -> dict[str, int]:
    usage = watch.usage
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
    }

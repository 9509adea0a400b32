"""OpenAI's Chat Completions, so that any chat client can talk to a team."""

from collections.abc import AsyncIterator
from time import time
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Header, Request, Response
from pydantic import BaseModel, Field

from tasuki.events import TextDelta
from tasuki.server.guard import caller_of
from tasuki.server.narration import TextEnded, Told
from tasuki.server.schemas import THREAD_ID, Name, Outcome
from tasuki.server.service import new_id, service_of
from tasuki.server.transcripts import spoken, unheard
from tasuki.server.watching import EVENT_STREAM, Watch, sse
from tasuki.shapes import to_text, well_formed

router = APIRouter(prefix="/v1", tags=["openai"])

_NO_RETRY = {"x-should-retry": "false"}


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
    x_tasuki_thread: Annotated[str | None, Header(pattern=THREAD_ID)] = None,
    idempotency_key: Annotated[Name | None, Header()] = None,
) -> Response:
    """The team's answer. Nothing is kept unless `X-Tasuki-Thread` names a thread, or the run pauses."""
    service, caller, thread = service_of(request), caller_of(request), x_tasuki_thread
    talk = spoken((message.role, message.content) for message in body.messages)
    talk = await unheard(service, caller, thread, talk) if thread else talk
    watch = await service.send(caller, thread, talk, request_id=idempotency_key, keep=bool(thread))
    head = {"id": f"chatcmpl-{new_id()}", "created": int(time()), "model": well_formed(body.model)}
    if body.stream:
        stream = _Stream(watch, head, service.eager_chat)
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        return service.stream(stream.chunks(with_usage), _NO_RETRY | (watch.headers if thread else {}))
    outcome = await watch.finish()
    if watch.failure:
        response = watch.failure.response()
        # A retry is a new run: it would call the tools again, or add the message to its thread again.
        if watch.started_tools or (thread and not idempotency_key):
            response.headers.update(_NO_RETRY)
        return response
    message = {"role": "assistant", "content": _text(outcome)}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    completion = head | {"object": "chat.completion", "choices": [choice], "usage": _usage(watch)}
    headers = watch.headers if thread or outcome.status != "done" else None
    return Response(msgspec.json.encode(completion), headers=headers, media_type="application/json")


class _Stream:
    """This protocol cannot take text back, and no text is sure to be the answer until the run has ended.

    So the answer comes at the end, unless the server is `eager`.
    """

    def __init__(self, watch: Watch, head: dict[str, Any], eager: bool) -> None:
        self._watch, self._head, self._eager = watch, head | {"object": "chat.completion.chunk"}, eager
        self._gap = ""  # what parts the next text from the last

    async def chunks(self, with_usage: bool) -> AsyncIterator[bytes]:
        yield self._chunk({"role": "assistant", "content": ""})
        async for chunk in self._watch.chunks(self._render):
            yield chunk
        outcome = await self._watch.outcome()
        if outcome.error:
            yield sse({"error": outcome.error.model_dump()})
            return
        is_said = self._eager and outcome.status == "done"
        text = b"" if is_said else self._chunk({"content": self._gap + _text(outcome)})
        usage = sse(self._head | {"choices": [], "usage": _usage(self._watch)}) if with_usage else b""
        yield text + self._chunk({}, "stop") + usage + b"data: [DONE]\n\n"

    def _render(self, event: Told) -> bytes:
        if self._eager and isinstance(event, TextDelta) and not event.draft:
            text, self._gap = self._gap + event.text, ""
            return self._chunk({"content": text})
        if self._eager and isinstance(event, TextEnded):
            self._gap = "\n\n"
        return b""

    def _chunk(self, delta: dict[str, str], finish_reason: str | None = None) -> bytes:
        return sse(self._head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})


def _text(outcome: Outcome) -> str:
    if outcome.status == "done":
        return "" if outcome.output is None else to_text(outcome.output)
    if outcome.status == "held":
        return f"A person has this conversation, and will answer in thread {outcome.thread}."
    waits = (one.question or f"The call to {one.tool} waits for a decision." for one in outcome.pending)
    return " ".join([f"Paused in thread {outcome.thread}.", *waits])


def _usage(watch: Watch) -> dict[str, int]:
    usage = watch.usage
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
    }

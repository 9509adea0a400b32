"""OpenAI's Chat Completions, so that any chat client can talk to a team."""

import re
from collections.abc import AsyncGenerator
from time import time
from typing import Annotated, Any
from urllib.parse import unquote_to_bytes

import msgspec
from fastapi import APIRouter, Header, Request, Response
from pydantic import BaseModel, BeforeValidator, Field

from tasuki._utils.schema import to_text, well_formed
from tasuki.server import public_events as public
from tasuki.server.answers import AnswerBuffer
from tasuki.server.chats import Chat
from tasuki.server.errors import Problem
from tasuki.server.schemas import THREAD_ID, Name, Outcome
from tasuki.server.service import Service, new_id
from tasuki.server.streaming import EVENT_STREAM, RunStream, sse, thread_header
from tasuki.server.subscriptions import RunSubscription
from tasuki.server.transcripts import ChatMessage, Transcript
from tasuki.usage import Usage

router = APIRouter(prefix="/v1", tags=["openai"])

TEAM_MODEL = "tasuki"
PLAIN_MODEL = "tasuki-no-tools"

_NO_RETRY = {"x-should-retry": "false"}
_CONTRADICTED = "The model's reply broke off, and its retry began differently, so the text before is void."
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>&!~|]")


def _unquoted(header: str) -> str:
    """Decode a header, which arrives as Latin-1. Replacing bad bytes would give two ids the same thread."""
    try:
        return unquote_to_bytes(header.encode("latin-1")).decode()
    except UnicodeError:
        raise ValueError("write the id in UTF-8, percent-encoded as in a URL") from None


_QuotedThread = Annotated[str, Field(pattern=THREAD_ID), BeforeValidator(_unquoted)]
# A front end fills this one from a template, which gives nothing outside a chat.
_QuotedChat = Annotated[str, Field(pattern=f"^$|{THREAD_ID}"), BeforeValidator(_unquoted)]


class CompletionMessage(BaseModel):
    role: str
    content: str | list[dict[str, Any]] | None = None


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class CompletionRequest(BaseModel):
    """Other fields, such as `tools` and `temperature`, are ignored: the team has its own."""

    model: str = TEAM_MODEL
    messages: list[CompletionMessage] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None


@router.get("/models")
async def list_models() -> dict[str, Any]:
    """The team, and its model alone for titles and tags. Any other name reaches the team too."""
    return {"object": "list", "data": [await show_model(TEAM_MODEL), await show_model(PLAIN_MODEL)]}


@router.get("/models/{model:path}")
async def show_model(model: str) -> dict[str, Any]:
    return {"id": model, "object": "model", "created": 0, "owned_by": "tasuki"}


@router.post("/chat/completions", responses=EVENT_STREAM)
async def complete(
    request: Request,
    body: CompletionRequest,
    x_tasuki_thread: Annotated[_QuotedThread | None, Header()] = None,
    x_tasuki_chat: Annotated[_QuotedChat | None, Header()] = None,
    idempotency_key: Annotated[Name | None, Header()] = None,
) -> Response:
    """The team's answer. It is kept only if a header names a thread, or it pauses or sends a file."""
    service = Service(request)
    is_plain = body.model == PLAIN_MODEL
    thread = None if is_plain else x_tasuki_chat or x_tasuki_thread
    transcript = Transcript(_messages(body, is_plain), is_whole=bool(x_tasuki_chat))
    if thread:
        chat = Chat(service=service, thread=thread, attempt=idempotency_key or new_id(), has_one_stream=False)
        subscription = await chat.send(transcript)
    else:
        messages = [message.as_input() for message in transcript.with_content()]
        subscription = await service.send(None, messages, keep=False, without_tools=is_plain, stoppable=True)
    completion = _Completion(service, subscription, well_formed(body.model))
    headers = thread_header(subscription.thread)
    if body.stream:
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        return RunStream(completion.chunks(with_usage), _NO_RETRY | headers if thread else _NO_RETRY)
    outcome = await subscription.finish()
    if subscription.failure:
        response = subscription.failure.response()
        # A retry is a new run: it would call the tools again, or add the message to its thread again.
        if subscription.has_effects or (thread and not idempotency_key):
            response.headers.update(_NO_RETRY)
        return response
    is_kept = thread or outcome.files or outcome.jobs or outcome.status != "done"
    return Response(
        completion.whole(outcome), headers=headers if is_kept else None, media_type="application/json"
    )


def _messages(body: CompletionRequest, is_plain: bool) -> list[ChatMessage]:
    """Return the messages. With no instructions to protect, a client's count as the user's."""
    as_user = ("system", "developer") if is_plain else ()
    return [ChatMessage("user" if m.role in as_user else m.role, m.content) for m in body.messages]


class _Completion:
    def __init__(self, service: Service, subscription: RunSubscription, model: str) -> None:
        self._subscription = subscription
        self._head = {"id": f"chatcmpl-{new_id()}", "created": int(time()), "model": model}
        self._chunk_head = self._head | {"object": "chat.completion.chunk"}
        self._answer = AnswerBuffer(service.backend.chat_hold)
        self._shows_usage = service.team.expose.usage is not False

    def whole(self, outcome: Outcome) -> bytes:
        message = {"role": "assistant", "content": _text(outcome) + _links(outcome), **_annotations(outcome)}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return msgspec.json.encode(
            self._head | {"object": "chat.completion", "choices": [choice], "usage": self._usage()}
        )

    async def chunks(self, with_usage: bool) -> AsyncGenerator[bytes, None]:
        yield self._chunk({"role": "assistant", "content": ""})
        async for chunk in self._subscription.chunks(self._render):
            yield chunk
        outcome = await self._subscription.outcome()
        rest = [] if outcome.error else self._answer.finish(_text(outcome))
        problem = outcome.error or (_contradicted(outcome) if self._answer.is_contradicted else None)
        if problem:
            yield sse({"error": problem.model_dump()})
            return
        if outcome.files:
            rest.append(_links(outcome))
        usage = sse(self._chunk_head | {"choices": [], "usage": self._usage()}) if with_usage else b""
        yield self._content(rest) + self._chunk(_annotations(outcome), "stop") + usage + b"data: [DONE]\n\n"

    def _render(self, event: public.Event) -> bytes:
        if type(event) is public.ReasoningDelta:
            return self._chunk({"reasoning_content": event.text})
        return self._content(self._answer.add(event))

    def _content(self, pieces: list[str]) -> bytes:
        return b"".join([self._chunk({"content": piece}) for piece in pieces])

    def _chunk(self, delta: dict[str, Any], finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return sse(self._chunk_head | {"choices": [choice]})

    def _usage(self) -> dict[str, int]:
        usage = self._subscription.total_usage if self._shows_usage else Usage()
        return {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.total_tokens,
        }


def _text(outcome: Outcome) -> str:
    if outcome.status == "done":
        return "" if outcome.output is None else to_text(outcome.output)
    if outcome.status == "held":
        return f"A person has this conversation, and will answer in thread {outcome.thread}."
    return " ".join([f"Paused in thread {outcome.thread}.", *(call.prompt for call in outcome.awaited)])


def _links(outcome: Outcome) -> str:
    """Return a Markdown link to each file, since the protocol has no other place for one."""
    links = []
    for file in outcome.files:
        name = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", file.name)
        links.append(f"\n\n[{name}]({file.url})")
    return "".join(links)


def _annotations(outcome: Outcome) -> dict[str, Any]:
    annotations = []
    for source in outcome.citations:
        if source.url:
            cited = {
                "url": source.url,
                "title": source.title,
                "start_index": source.start,
                "end_index": source.end,
            }
            annotations.append({"type": "url_citation", "url_citation": cited})
    return {"annotations": annotations} if annotations else {}


def _contradicted(outcome: Outcome) -> Problem:
    message = _CONTRADICTED if outcome.status == "done" else f"{_CONTRADICTED} {_text(outcome)}"
    return Problem(code="model_error", message=message)

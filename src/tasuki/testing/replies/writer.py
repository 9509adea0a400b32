"""What the four APIs' reply writers share."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from tasuki.completion import Reply
from tasuki.messages import Citation, HostedCall, ToolCall
from tasuki.testing.signatures import Json

Ending = Literal["done", "cut", "refused"]


class PausedReply(Reply):
    """A step that the provider pauses, and the next step completes.

    Claude pauses before it runs the last of `hosted_calls`, and Gemini after `text`. On OpenAI's APIs, and on
    Gemini beside `calls`, it is a whole reply.
    """


@dataclass
class Writer(ABC):
    """Writes one reply to the request `body`. `number` makes its ids unique."""

    route: ClassVar[str]  # a pattern for the end of the request's path
    overflow: ClassVar[str]  # how this API says that a request is too long

    host: str
    path: str
    body: Json
    number: int
    reply: Reply
    ending: Ending = "done"
    waiting: dict[str, HostedCall] = field(default_factory=dict)  # for a later reply to answer, by id

    @abstractmethod
    def whole(self) -> Json: ...

    @abstractmethod
    def events(self) -> Iterator[Json]: ...

    def error(self, status: int, message: str) -> Json:
        kind = {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
        family = "server_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": family, "param": None, "code": kind}}

    def error_event(self, message: str) -> Json:
        return self.error(503, message)

    def frame(self, event: Json) -> str:
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n"

    def frames(self) -> list[str]:
        return [self.frame(event) for event in self.events()]

    @property
    def streamed(self) -> bool:
        return bool(self.body.get("stream"))

    @property
    def model(self) -> str:
        return str(self.body.get("model", ""))

    @property
    def pauses(self) -> bool:
        return isinstance(self.reply, PausedReply)

    @property
    def thought(self) -> str:
        return self.reply.reasoning or f"Thinking over request {self.number}."

    def call_id(self, prefix: str, index: int) -> str:
        return self.reply.calls[index].provider_id or f"{prefix}{self.number:06}{index:03}"


def fragments(text: str) -> list[str]:
    """Split text as a stream does: a word at a time."""
    return re.findall(r"\s*\S+|\s+", text)


def arguments_object(call: ToolCall | HostedCall) -> Json:
    """Return the arguments, for an API that can only give an object."""
    try:
        arguments = json.loads(call.arguments)
    except ValueError:
        return {}
    return arguments if isinstance(arguments, dict) else {}


def url_citation(citation: Citation) -> Json:
    """Return a citation as OpenAI's APIs write it."""
    return {
        "url": citation.url,
        "title": citation.title,
        "start_index": citation.start,
        "end_index": citation.end,
    }

"""What the APIs' codecs share. A codec makes bytes of a request and a reply of bytes, and does no I/O."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any, ClassVar, Generic, Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from tasuki.completion import AgentPrompt, Reply, Request
from tasuki.messages import Attachment, Message, Native, ToolCall
from tasuki.models.hosts import Host
from tasuki.models.http.errors import Failure
from tasuki.models.providers.wire import PDF, Json, dumps, files_of, marked, merged
from tasuki.models.settings import Settings
from tasuki.usage import Usage


class Mode(Struct, frozen=True, gc=False):
    """What may differ between requests with the same brief."""

    stream: bool
    force: bool
    may_think: bool


class Part(Struct, omit_defaults=True):
    """One piece of a reply, in order. `extra` is the provider's own; text and calls stay in the message."""

    kind: Literal["text", "call", "opaque"]
    extra: Json = {}
    length: int = 0


class Turn(Struct, gc=False):
    """A turn with nothing but a role and content, which is cheaper than a dict."""

    role: str
    content: Any


class Codec(ABC):
    """One model's requests and replies. `name` is its "provider:name"."""

    history_field: ClassVar[str]
    headers: ClassVar[dict[str, str]] = {}

    def __init__(self, name: str, host: Host, settings: Settings) -> None:
        self.name, self.host, self.settings = name, host, settings
        self.model = name.partition(":")[2]
        self.legal_id = re.compile(host.call_id).fullmatch
        # Equal codecs share their cached bytes, so a model made anew for each run adds nothing.
        shape = astuple(replace(settings, headers={}, credentials=None))
        self._key = f"codec {hash((name, host, repr(shape)))}"

    @abstractmethod
    def path(self, stream: bool) -> str:
        """Where a request goes, below the base URL."""

    @abstractmethod
    def fields(self, brief: AgentPrompt, mode: Mode) -> Json:
        """All of the body but the conversation."""

    @abstractmethod
    def transcript(self, request: Request) -> Transcript[Any]:
        """An empty conversation."""

    @abstractmethod
    def reader(self, request: Request, on_text: Callable[[str], None] | None = None) -> Reader:
        """A reader for one reply to `request`."""

    @property
    def must_stream(self) -> bool:
        return False

    def encode(self, request: Request, stream: bool = False) -> bytes:
        """The body of a request. Only what this view has not sent before is encoded."""
        transcript = request.memo.get(self._key)
        if transcript is None or transcript.length > len(request.messages):
            transcript = request.memo[self._key] = self.transcript(request)
        turns = transcript.extend(request.messages)
        brief = request.brief
        mode = Mode(stream, request.require_tool and bool(brief.tools), transcript.may_think)
        heads = brief.__dict__.setdefault(self._key, {})
        if (head := heads.get(mode)) is None:
            fields = merged(self.fields(brief, mode), self.settings.extra_body)
            fields.pop(self.history_field, None)
            head = heads[mode] = dumps({**fields, self.history_field: []})[:-2]
        return b"".join((head, *turns, b"]}"))

    def drop_reasoning(self, request: Request) -> bool:
        """Stop sending the reasoning that this view holds so far. Says whether there was any."""
        if not request.memo[self._key].has_reasoning:
            return False
        transcript = request.memo[self._key] = self.transcript(request)
        transcript.extend([message.replace(native=None) for message in request.messages])
        return True


C = TypeVar("C", bound=Codec)


class Transcript(ABC, Generic[C]):
    """A view in one API's form. It grows at its end, and only its last turn can still change."""

    may_think = True

    def __init__(self, codec: C, request: Request) -> None:
        self.codec, self.host, self.prefix = codec, codec.host, request.prefix
        self.length = 0
        self.has_reasoning = False
        self.turns: list[Any] = []
        self._settled: list[bytes] = []
        self._used_ids: set[str] = set()
        self._open_ids: list[str] = []
        self._with_files: list[Message] = []

    @abstractmethod
    def user(self, message: Message) -> None: ...

    @abstractmethod
    def assistant(self, message: Message) -> None: ...

    @abstractmethod
    def result(self, message: Message, call_id: str) -> None: ...

    def note(self, message: Message) -> None:
        self.user(marked(message))

    def extend(self, messages: Sequence[Message]) -> list[bytes]:
        """Take in the new messages, and return all turns as the pieces of a JSON array's inside."""
        user, assistant = self.user, self.assistant
        for message in messages[self.length :]:
            role = message.role
            if role == "user":
                user(message)
            elif role == "tool":
                self._close_call(message)
            else:
                (assistant if role == "assistant" else self.note)(message)
                if message.attachments:  # no API takes files in these roles
                    self.after_results(files_of(message))
                    self._send_files()
        self.length = len(messages)
        if len(self.turns) > 1:
            self._settled.append(dumps(self.turns[:-1])[1:-1] + b",")
            del self.turns[:-1]
        return [*self._settled, *map(dumps, self.turns)]

    def open_call(self, call: ToolCall) -> str:
        """The id that a call and its result go by: the provider's if it will do, else one of ours."""
        legal, used = self.codec.legal_id, self._used_ids
        chosen = call.provider_id if legal(call.provider_id) and call.provider_id not in used else call.id
        while not legal(chosen) or chosen in used:
            # Nine letters and digits suit every host.
            chosen = sha256(f"{chosen} {len(used)}".encode(errors="replace")).hexdigest()[:9]
        used.add(chosen)
        self._open_ids.append(chosen)
        return chosen

    def takes(self, file: Attachment) -> bool:
        """Whether the host accepts a file of this type."""
        return self.host.pdfs if file.media_type == PDF else file.media_type in self.host.images

    def after_results(self, message: Message) -> None:
        """Add a user turn once every open call has its result, since nothing may come between them."""
        self._with_files.append(message)

    def _close_call(self, message: Message) -> None:
        self.result(message, self._open_ids.pop(0))
        self._send_files()

    def _send_files(self) -> None:
        while self._with_files and not self._open_ids:
            self.user(self._with_files.pop(0))

    def parts(self, message: Message) -> list[tuple[Any, Json]]:
        """A reply's pieces in order: each a text, a call or `None`, with the provider's own fields.

        Those fields are kept only for the model that wrote them, after the same prefix, on an unedited reply.
        """
        native, text, calls = message.native, message.content, message.tool_calls
        if native and native.origin == self.codec.name and native.prefix == self.prefix:
            parts = _decode_parts(native.data)
            kinds = [part.kind for part in parts]
            if sum(part.length for part in parts) == len(text) and kinds.count("call") == len(calls):
                self.has_reasoning = True
                return _weave(parts, text, calls)
        return [(piece, {}) for piece in (text, *calls) if piece]


_decode_parts = msgspec.json.Decoder(list[Part]).decode


def _weave(parts: list[Part], text: str, calls: Sequence[ToolCall]) -> list[tuple[Any, Json]]:
    woven: list[tuple[Any, Json]] = []
    start, next_call = 0, iter(calls)
    for part in parts:
        if part.kind == "text":
            woven.append((text[start : start + part.length], part.extra))
            start += part.length
        else:
            woven.append((next(next_call) if part.kind == "call" else None, part.extra))
    return woven


class Reader(ABC):
    """Builds one reply, from a whole `body` or from each `event` of a stream. Raises `Failure`."""

    def __init__(self, codec: Codec, request: Request, on_text: Callable[[str], None] | None) -> None:
        self.codec, self.prefix, self.on_text = codec, request.prefix, on_text
        self.usage: Usage | None = None

    @abstractmethod
    def on_body(self, data: bytes) -> None: ...

    @abstractmethod
    def on_event(self, data: bytes) -> None: ...

    @abstractmethod
    def pieces(self) -> list[tuple[Any, Json]]:
        """What `Transcript.parts` will give back. Raises if the reply is no answer."""

    def body(self, data: bytes) -> None:
        """Read a whole JSON reply."""
        self._read(self.on_body, [data])

    def events(self, events: Sequence[bytes]) -> None:
        """Read the data of some stream events."""
        self._read(self.on_event, events)

    def reply(self) -> Reply:
        """The reply, once all of it has been read."""
        pieces = self.pieces()
        text = "".join([piece for piece, _ in pieces if isinstance(piece, str)])
        calls = [piece for piece, _ in pieces if isinstance(piece, ToolCall)]
        native = None
        if any(extra for _, extra in pieces):
            native = Native(self.codec.name, self.prefix, dumps([_part(*piece) for piece in pieces]).decode())
        return Reply(text, calls, self.spent() or Usage(requests=1, cost=None), self.codec.name, native)

    def spent(self) -> Usage | None:
        """The usage reported so far, at the user's own price if there is one."""
        price = self.codec.settings.price
        return replace(self.usage, cost=price.of(self.usage)) if price and self.usage else self.usage

    def _read(self, handle: Callable[[bytes], None], items: Sequence[bytes]) -> None:
        for data in items:
            try:
                handle(data)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                self._read_leniently(handle, data)

    def _read_leniently(self, handle: Callable[[bytes], None], data: bytes) -> None:
        """msgspec refuses half of a surrogate pair, which models do write."""
        if data.strip() == b"[DONE]":
            return
        text = data.decode(errors="replace")
        try:
            handle(dumps(json.loads(text)))
        except (json.JSONDecodeError, msgspec.DecodeError, RecursionError) as error:
            raise Failure(f"The reply is not in this API's format ({error}): {text}", retry=True) from None


def _part(piece: Any, extra: Json) -> Part:
    if isinstance(piece, str):
        return Part("text", extra, len(piece))
    return Part("call" if piece else "opaque", extra)

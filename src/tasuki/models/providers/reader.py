"""What the APIs' reply readers share."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from time import time
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tasuki.completion import Listener, Reply, Request, ResponseInfo
from tasuki.messages import Native, ToolCall
from tasuki.models.http.errors import Failure, cut_off
from tasuki.models.prices import with_cost
from tasuki.models.providers.pieces import SEPARATOR, Piece, assemble
from tasuki.models.providers.target import Target
from tasuki.models.providers.wire import Json, dumps
from tasuki.usage import Usage

if TYPE_CHECKING:
    from tasuki.models.providers.raw_text import Gate

_OPENING_EVENTS = 3  # a stream may open with a ping, or a filter's verdict


class Continuation(Struct, frozen=True):
    """What to add to a request so that the provider goes on with a reply that it paused."""

    fields: Json
    turn: Any = None


class _Names(Struct, rename="camel"):
    """Where the APIs put a response's id and model: at the top of a body or an event, or one level down."""

    id: str | None = None
    model: str | None = None
    response_id: str | None = None
    model_version: str | None = None
    message: _Names | None = None
    response: _Names | None = None


_decode_names = msgspec.json.Decoder(_Names).decode


class Reader(ABC):
    """Builds one reply, from a whole `body` or from the `events` of a stream. It raises `Failure`."""

    most_continuations = 10

    def __init__(
        self,
        target: Target,
        request: Request,
        on_text: Callable[[str], None] | None,
        listener: Listener | None,
    ) -> None:
        self.target = target
        self.request = request
        self.usage: Usage | None = None  # of the response that is being read
        self.idle_events = 0  # the events that only keep the connection open
        self._on_text = on_text
        self._listener = listener
        self._earlier_usage: Usage | None = None  # of the responses that were continued
        self._continuations = 0
        self._whole = False
        self._started = time()
        self._first_chunk: float | None = None
        self._opening: list[bytes] = []  # the body, or the first events
        self._has_streamed = False
        self._reasoning: list[str] = []
        self._held_commentary: list[str] = []
        self._gate: Gate | None = None
        if on_text and target.profile.raw_text:
            from tasuki.models.providers import raw_text  # slow to load, and only open-weight hosts need it

            self._gate = raw_text.Gate(request.tools, opens_in_reasoning=target.opens_in_reasoning)

    @abstractmethod
    def on_body(self, data: bytes) -> None: ...

    @abstractmethod
    def on_event(self, data: bytes) -> None: ...

    @abstractmethod
    def pieces(self) -> list[Piece]:
        """Return the reply's pieces in order. Raise if it is unfinished, cut off or refused."""

    def paused(self) -> Continuation | None:
        """If the provider paused the reply, prepare for the next response and return how to ask for it."""
        return None

    def current_usage(self) -> Usage | None:
        return self.usage

    @property
    def replayable(self) -> bool:
        """Whether the provider would take its own parts of this reply back."""
        return True

    def body(self, data: bytes) -> None:
        """Read a whole JSON reply."""
        self._whole = True
        self._opening = [data]
        self._read(self.on_body, [data])

    def events(self, events: Sequence[bytes]) -> bool:
        """Read the data of some stream events. Return True if the reply advanced."""
        self.idle_events = 0
        if len(self._opening) < _OPENING_EVENTS and events:
            self._opening += events[:_OPENING_EVENTS]
            if self._first_chunk is None:
                self._first_chunk = round(time() - self._started, 4)
        self._read(self.on_event, events)
        return self.idle_events < len(events)

    def continuation(self) -> Continuation | None:
        """Return how to go on with a paused reply, or None if the reply is over."""
        usage = self.current_usage()
        more = self.paused()
        if more is None:
            return None
        if usage:  # prices have tiers, so each request is priced alone
            usage = with_cost(self._priced(usage), self.target.name, time())
            self._earlier_usage = self._earlier_usage + usage if self._earlier_usage else usage
        self.usage = None
        self._continuations += 1
        if self._continuations > self.most_continuations:
            raise cut_off(f"the provider paused it {self._continuations} times", "Ask for less.")
        return more

    def reply(self) -> Reply:
        """Return the reply, once all of it has been read."""
        pieces = self.pieces()
        if self.target.profile.raw_text:
            pieces = self._parse_raw_text(pieces)
        reply, data = assemble(pieces)
        if data and self.replayable:
            reply.native = Native(self.target.name, self.request.prefix, data)
        reply.model = self.target.name
        reply.usage = self.spent() or Usage(requests=1, cost=None)
        reply.reasoning = "".join(self._reasoning)
        reply.response = self._response_info()
        if self._on_text:
            self._finish_stream(reply, self._on_text)
        return reply

    def _response_info(self) -> ResponseInfo:
        for data in self._opening:
            try:
                top = _decode_names(data)
            except (ValueError, RecursionError):
                continue
            names = top.message or top.response or top
            model = names.model or names.model_version or ""
            response_id = names.id or names.response_id or ""
            if model or response_id:
                return ResponseInfo(id=response_id, model=model, first_chunk=self._first_chunk)
        return ResponseInfo(first_chunk=self._first_chunk)

    def spent(self) -> Usage | None:
        """Return the usage that has been reported so far."""
        usage = self.current_usage()
        if usage is None:
            return self._earlier_usage
        usage = self._priced(usage)
        if self._earlier_usage:
            return self._earlier_usage + with_cost(usage, self.target.name, time())
        return usage

    def add_text(self, delta: str) -> None:
        """Stream a piece of text to the listener."""
        on_text = self._on_text
        if on_text is None or self._whole:
            return
        if self._held_commentary:
            self.release_commentary(before_call=False)
        if self._gate:
            reasoning, delta = self._gate.feed(delta)
            if reasoning:
                self.notify("reasoning", reasoning)
        if delta:
            self._has_streamed = True
            on_text(delta)

    def add_arguments(self, tool: str, delta: str) -> None:
        """Stream a piece of a call's arguments, in which a typed answer may be arriving."""
        if self._on_text is None or self._whole:
            return
        handler = getattr(self._listener, "arguments", None)
        if handler and delta:
            handler(tool, delta)

    def add_reasoning(self, delta: str) -> None:
        if delta:
            self._reasoning.append(delta)
            self.notify("reasoning", delta)
            if self._gate:
                self._gate.reasoning_is_parsed()

    def end_reasoning(self) -> None:
        """Part the reasoning so far from any that follows."""
        if self._reasoning and self._reasoning[-1] != SEPARATOR:
            self.add_reasoning(SEPARATOR)

    def hold_commentary(self, text: str) -> None:
        """Keep commentary back until the next piece shows whether it belongs to a message with calls."""
        if text and self._on_text and not self._whole:
            self._held_commentary.append(text)

    def release_commentary(self, *, before_call: bool) -> None:
        text = SEPARATOR.join(self._held_commentary)
        self._held_commentary.clear()
        if text and before_call:
            self.add_text(SEPARATOR + text if self._has_streamed else text)
        elif text:
            self.notify("commentary", text)

    def notify(self, method: str, value: Any) -> None:
        """Call one of the methods that a listener need not have."""
        handler = getattr(self._listener, method, None)
        if handler:
            handler(value)

    def _priced(self, usage: Usage) -> Usage:
        """Apply the user's own price, or the price of the model that this one is like."""
        settings = self.target.settings
        if settings.price:
            return replace(usage, cost=settings.price.of(usage) + self._search_fees(usage))
        if settings.like:
            return with_cost(usage, settings.like, time())
        return usage

    def _search_fees(self, usage: Usage) -> float:
        if not (usage.web_searches or usage.file_searches):
            return 0.0
        searches = Usage(web_searches=usage.web_searches, file_searches=usage.file_searches, cost=None)
        return with_cost(searches, self.target.settings.like or self.target.name, time()).cost or 0.0

    def _parse_raw_text(self, pieces: list[Piece]) -> list[Piece]:
        """Take out of the text any reasoning and calls that the server left in it."""
        from tasuki.models.providers import raw_text

        texts = [piece for piece in pieces if isinstance(piece.value, str)]
        text = "".join([str(piece.value) for piece in texts])
        parsed = raw_text.parse(text, self.request.tools)
        if text.strip():
            self.target.opens_in_reasoning = parsed.opened_in_reasoning
        if parsed.text == text:
            return pieces
        self._reasoning.append(parsed.reasoning)
        unsent = parsed.reasoning[self._gate.reasoning_sent if self._gate else 0 :]
        if unsent:
            self.notify("reasoning", unsent)
        opaque = [piece for piece in pieces if piece.value is None]
        calls = [piece for piece in pieces if isinstance(piece.value, ToolCall)]
        return [*opaque, Piece(parsed.text, texts[0].extra), *(calls or map(Piece, parsed.calls))]

    def _finish_stream(self, reply: Reply, on_text: Callable[[str], None]) -> None:
        """Send the listener the rest of the reply."""
        if self._held_commentary:
            self.release_commentary(before_call=bool(reply.calls))
        if self._whole and reply.commentary:
            self.notify("commentary", reply.commentary)
        rest = "" if self._has_streamed else reply.text
        if self._gate and self._has_streamed:
            sent = "".join(self._gate.sent)
            rest = reply.text.removeprefix(sent)
            if not reply.text.startswith(sent):
                if self._listener is None:
                    return
                self._listener.retry("The text so far was the model's reasoning.", self.target.name, 0.0)
        if rest:
            on_text(rest)

    def _read(self, handle: Callable[[bytes], None], items: Sequence[bytes]) -> None:
        for data in items:
            try:
                handle(data)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                self._read_leniently(handle, data)

    def _read_leniently(self, handle: Callable[[bytes], None], data: bytes) -> None:
        """Read it again with `json`: msgspec refuses half of a surrogate pair, which models do write."""
        if data.strip() == b"[DONE]":
            return
        text = data.decode(errors="replace")
        try:
            handle(dumps(json.loads(text)))
        except (json.JSONDecodeError, msgspec.DecodeError, RecursionError) as error:
            raise Failure(f"The reply is not in this API's format ({error}): {text}", retry=True) from None

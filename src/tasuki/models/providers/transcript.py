"""A view in one API's form, encoded once and then only extended."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from msgspec import Struct

from tasuki.completion import Request
from tasuki.messages import Attachment, Message, ToolCall
from tasuki.models.providers import wire
from tasuki.models.providers.pieces import Piece, restore
from tasuki.models.providers.target import Target
from tasuki.quoting import quote_hosted_call


class Turn(Struct, gc=False):
    """A turn with nothing but a role and content, which is cheaper than a dict."""

    role: str
    content: Any


class Transcript(ABC):
    """It grows at its end, and only its last turn can still change."""

    may_think = True

    def __init__(self, target: Target, request: Request) -> None:
        self.target = target
        self.host = target.host
        self.profile = target.profile
        self.prefix = request.prefix
        self.length = 0
        self.has_native_parts = False
        self.turns: list[Any] = []
        self._encoded = bytearray()
        self._used_ids: set[str] = set()
        self._open_ids: list[str] = []
        self._deferred: list[Message] = []

    @abstractmethod
    def user(self, message: Message) -> None: ...

    @abstractmethod
    def assistant(self, message: Message) -> None: ...

    @abstractmethod
    def result(self, message: Message, call_id: str) -> None: ...

    def note(self, message: Message) -> None:
        self.user(wire.marked(message))

    def can_extend(self, messages: Sequence[Message]) -> bool:
        return self.length <= len(messages)

    def extend(self, messages: Sequence[Message]) -> list[bytes | bytearray]:
        """Encode the new messages. Return all turns as fragments that join into the inside of an array."""
        for message in self.new_messages(messages):
            role = message.role
            if role == "user":
                self.user(message)
            elif role == "assistant" and not (message.hosted_calls or message.attachments):
                self.assistant(message)
            elif role == "tool":
                self.result(message, self._open_ids.pop(0))
                self._send_deferred()
            else:
                self._add_text_only(message)
        self.length = len(messages)
        if len(self.turns) > 1:
            wire.append_items(self._encoded, self.turns[:-1])
            del self.turns[:-1]
        return [self._encoded, *map(wire.dumps, self.turns)]

    def new_messages(self, messages: Sequence[Message]) -> Sequence[Message]:
        return messages[self.length :]

    def open_call(self, call: ToolCall) -> str:
        """Return the id for a call and its result: the provider's if it is legal and new, else ours."""
        is_legal = self.target.is_legal_id
        used = self._used_ids
        chosen = call.provider_id if is_legal(call.provider_id) and call.provider_id not in used else call.id
        while not is_legal(chosen) or chosen in used:
            # Nine letters and digits suit every host.
            chosen = sha256(f"{chosen} {len(used)}".encode(errors="replace")).hexdigest()[:9]
        used.add(chosen)
        self._open_ids.append(chosen)
        return chosen

    def takes(self, file: Attachment) -> bool:
        """Return True if the file is sent as a file. Any other is sent as `wire.file_as_text`."""
        return not wire.is_text(file) and self.profile.reads(wire.media_type(file))

    def after_results(self, message: Message) -> None:
        """Add a user turn once every open call has its result, since nothing may come between them."""
        self._deferred.append(message)

    def native_pieces(self, message: Message) -> list[Piece] | None:
        """Return a reply's pieces with the provider's own fields, if those may go back.

        They go only to the model that wrote them, after the same prefix, on an unedited reply.
        """
        native = message.native
        if native is None or native.origin != self.target.name or native.prefix != self.prefix:
            return None
        if not (message.content.strip() or message.tool_calls):
            return None
        return restore(native.data, message)

    def pieces(self, message: Message) -> list[Piece]:
        """Return a reply's pieces in order, with or without the provider's own fields."""
        pieces = self.native_pieces(message)
        if pieces is None:
            text = [Piece(message.content)] if message.content else []
            return [*text, *map(Piece, message.tool_calls)]
        self.has_native_parts = True
        return pieces

    def _add_text_only(self, message: Message) -> None:
        """Add an assistant's turn or a note. No API takes files in these, so files follow as a user turn."""
        if message.role == "system":
            self.note(message)
        else:
            if message.hosted_calls and self.native_pieces(message) is None:
                quoted = [quote_hosted_call(call, message.agent or "") for call in message.hosted_calls]
                files = tuple(file for call in message.hosted_calls for file in call.files)
                self.user(Message("user", "\n".join(quoted), attachments=files))
            self.assistant(message)
        if message.attachments:
            self.after_results(wire.files_of(message))
            self._send_deferred()

    def _send_deferred(self) -> None:
        while self._deferred and not self._open_ids:
            self.user(self._deferred.pop(0))

"""A reply as its provider ordered it, and the way between that and a `Message`."""

from __future__ import annotations

from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tasuki.completion import Reply
from tasuki.messages import Citation, HostedCall, Message, ToolCall
from tasuki.models.providers.wire import Json, dumps

SEPARATOR = "\n\n"


class Piece(Struct, gc=False):
    """A text, a call, or with no `value`, something that only the provider reads. `extra` is its own."""

    value: str | ToolCall | None
    extra: Json = {}
    commentary: bool = False  # the provider says that this text is no part of the answer
    citations: tuple[Citation, ...] = ()  # with positions in this text
    hosted_call: HostedCall | None = None  # the call that this piece completes


class _Part(Struct, omit_defaults=True):
    """A piece as it is stored in `Native.data`. Texts and calls stay in the message."""

    kind: Literal["text", "commentary", "call", "opaque"]
    extra: Json = {}
    length: int = 0
    gap: int = 0  # the characters that were put before it, to part it from the previous text


_decode_parts = msgspec.json.Decoder(list[_Part]).decode


class _Text:
    """Joins texts. Those of one passage run on, and a blank line parts two passages."""

    def __init__(self) -> None:
        self.fragments: list[str] = []
        self.length = 0
        self._passage = 0

    def add(self, text: str, passage: int) -> int:
        """Add a text, and return the number of characters that were put before it."""
        if not text:
            return 0
        gap = SEPARATOR if self.length and passage != self._passage else ""
        self.fragments += (gap, text)
        self.length += len(gap) + len(text)
        self._passage = passage
        return len(gap)


def assemble(pieces: list[Piece]) -> tuple[Reply, str]:
    """Return the reply, and the JSON from which `restore` rebuilds its pieces, if it needs any.

    Beside a call, all text is the message's content. Otherwise the content is the answer alone, and the text
    before a hosted call is commentary.
    """
    texts = []
    calls = []
    is_plain = True
    for piece in pieces:
        if isinstance(piece.value, str):
            texts.append(piece.value)
        elif piece.value:
            calls.append(piece.value)
        if piece.extra or piece.commentary or piece.citations or piece.hosted_call:
            is_plain = False
    if is_plain:
        return Reply("".join(texts), calls), ""
    return _assemble_with_parts(pieces, calls)


def _assemble_with_parts(pieces: list[Piece], calls: list[ToolCall]) -> tuple[Reply, str]:
    answer_start = _answer_start(pieces)
    content = _Text()
    commentary = _Text()
    citations: list[Citation] = []
    parts: list[_Part] = []
    passage = 0
    for index, piece in enumerate(pieces):
        value = piece.value
        passage += piece.commentary or piece.hosted_call is not None
        if not isinstance(value, str):
            parts.append(_Part("call" if value else "opaque", piece.extra))
        elif not calls and (piece.commentary or index < answer_start):
            parts.append(_Part("commentary", piece.extra, len(value), commentary.add(value, passage)))
            citations += [replace(each, start=0, end=0) for each in piece.citations]
        else:
            parts.append(_Part("text", piece.extra, len(value), content.add(value, passage)))
            citations += [_shifted(each, content.length - len(value)) for each in piece.citations]
        passage += piece.commentary
    reply = Reply(
        text="".join(content.fragments),
        calls=calls,
        commentary="".join(commentary.fragments),
        citations=citations,
        hosted_calls=[piece.hosted_call for piece in pieces if piece.hosted_call],
    )
    return reply, dumps(parts).decode() if any(piece.extra for piece in pieces) else ""


def restore(data: str, message: Message) -> list[Piece] | None:
    """Rebuild a reply's pieces from its message. Return None if the message has been edited."""
    texts = {"text": message.content, "commentary": message.commentary}
    positions = dict.fromkeys(texts, 0)
    calls = list(reversed(message.tool_calls))
    pieces = []
    for part in _decode_parts(data):
        if part.kind == "opaque":
            pieces.append(Piece(None, part.extra))
        elif part.kind == "call":
            if not calls:
                return None
            pieces.append(Piece(calls.pop(), part.extra))
        else:
            start = positions[part.kind] + part.gap
            positions[part.kind] = start + part.length
            pieces.append(Piece(texts[part.kind][start : start + part.length], part.extra))
    if calls or any(positions[kind] != len(text) for kind, text in texts.items()):
        return None
    return pieces


def _answer_start(pieces: list[Piece]) -> int:
    """Return the index of the last hosted call that text follows, or 0."""
    start = last_call = 0
    for index, piece in enumerate(pieces):
        if piece.hosted_call:
            last_call = index
        elif last_call and isinstance(piece.value, str) and piece.value.strip() and not piece.commentary:
            start = last_call
    return start


def _shifted(citation: Citation, by: int) -> Citation:
    return replace(citation, start=citation.start + by, end=citation.end + by) if citation.end else citation

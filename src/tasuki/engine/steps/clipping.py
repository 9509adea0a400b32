"""Shortening single messages that are too large for a context window."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from tasuki._utils.schema import to_text
from tasuki.engine import prompts
from tasuki.engine.history import estimate_tokens
from tasuki.messages import HostedCall, Message
from tasuki.quoting import list_sources

SHORTEST_CLIP = 150
"""In tokens. A message that is no longer than this is never clipped."""

_BYTES_PER_TOKEN = 3
_ROOM_FOR_MARKER = 30  # tokens


def largest_cap(sizes: Sequence[int], budget: int) -> int:
    """Return the largest size to which messages can be capped, so that together they fit the budget."""
    for index, size in enumerate(sorted(sizes)):
        share = budget // (len(sizes) - index)
        if size > share:
            return share
        budget -= size
    return max(sizes, default=0) + budget


def clip(message: Message, tokens: int) -> Message:
    """Return the message cut to about that size. Its text keeps its start and its end."""
    tokens = max(tokens, SHORTEST_CLIP)
    if estimate_tokens(message) <= tokens:
        return message
    share = (tokens - _ROOM_FOR_MARKER) // (1 + len(message.tool_calls) + len(message.hosted_calls))
    calls = []
    for call in message.tool_calls:
        arguments = clip_text(call.arguments, share)
        is_whole = arguments == call.arguments
        calls.append(call if is_whole else replace(call, arguments=to_text({"clipped": arguments})))
    clipped = message.replace(content=clip_text(message.content, share), tool_calls=tuple(calls))
    if message.has_extras:
        hosted_calls = tuple(_clip_hosted_call(call, share) for call in message.hosted_calls)
        clipped = clipped.replace(hosted_calls=hosted_calls, citations=(), commentary="", native=None)
    if clipped.attachments and estimate_tokens(clipped) > tokens:
        clipped = without_attachments(clipped, prompts.ATTACHMENT_TOO_LARGE)
    return message if clipped == message else clipped.replace(native=None)


def _clip_hosted_call(call: HostedCall, tokens: int) -> HostedCall:
    result = clip_text(f"{call.result}\n{list_sources(call.sources)}".strip(), tokens * 3 // 4)
    return replace(
        call, arguments=clip_text(call.arguments, tokens // 4), result=result, sources=(), files=()
    )


def clip_text(text: str, tokens: int) -> str:
    encoded = text.encode()
    size = tokens * _BYTES_PER_TOKEN
    if len(encoded) <= size + _ROOM_FOR_MARKER * _BYTES_PER_TOKEN:
        return text
    head = encoded[: size * 2 // 3].decode(errors="ignore")
    tail = encoded[len(encoded) - size // 3 :].decode(errors="ignore")
    return head + prompts.CLIPPED.format(count=len(text) - len(head) - len(tail)) + tail


def without_attachments(message: Message, marker: str) -> Message:
    return message.replace(content=f"{message.content}\n{marker}".strip(), attachments=())

"""Show a model text that it did not write, in a form that cannot pose as anything else."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from tasuki.messages import NOTE_TAG, Citation, HostedCall, Message

_OUR_TAGS = re.compile(rf"<(?=[\s/]*(?:quoted|{NOTE_TAG}))", re.IGNORECASE)


def quote(text: str, author: str, kind: str) -> str:
    """Attribute `text`, which can then neither close its quotation nor open a note."""
    if "<" in text:
        text = _OUR_TAGS.sub("&lt;", text)
    return f"{_opening_tag(author, kind)}\n{text}\n</quoted>"


def is_quotation(text: str) -> bool:
    return text.startswith("<quoted ")


def quote_hosted_call(call: HostedCall, author: str) -> str:
    """Quote a call that the provider ran: its arguments, its result and its sources."""
    return quote(_hosted_text(call), author, f"{'error from' if call.error else 'result of'} {call.name}")


def full_text(message: Message) -> str:
    """Return a message's content with its commentary, its hosted calls and its sources, as plain text."""
    if not message.has_extras:
        return message.content
    calls = [f"{call.name} {_hosted_text(call)}" for call in message.hosted_calls]
    return "\n\n".join(
        filter(None, [message.commentary, *calls, message.content, list_sources(message.citations)])
    )


def list_sources(citations: Iterable[Citation]) -> str:
    """Return each distinct source on a line, under a heading. Without any, the text is empty."""
    lines = dict.fromkeys(" ".join(filter(None, ["-", each.title, each.url])) for each in citations)
    return "\n".join(["Sources:", *lines]) if lines else ""


def _hosted_text(call: HostedCall) -> str:
    return "\n".join(filter(None, [call.arguments, call.result, list_sources(call.sources)]))


@lru_cache(maxsize=4096)
def _opening_tag(author: str, kind: str) -> str:
    import html  # slow to load, and a lone agent quotes nobody

    return f'<quoted from="{html.escape(author)}" kind="{html.escape(kind)}">'

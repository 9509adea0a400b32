"""A value that passes from one step to the next."""

from __future__ import annotations

from typing import Any

import msgspec
from msgspec import Struct

from tasuki._utils.schema import to_text
from tasuki.events import HandedOff, Member, Producers


class Value(Struct, frozen=True, kw_only=True):
    """A frame's current input or output, as plain JSON, with where it came from.

    Attributes:
        by: The node whose output it is, if any. That node's output type restores its type.
        seq: The event that set it.
        author: The member that wrote it, if that is known. A filter leaves a member's own values alone.
        arrival: The handoff that carried it.
        reader: The member that it was passed on to. It is empty for a value that `seq` itself wrote.
        is_request: It is the user's message, or a delegate's task.
        is_spoken: It is the text of a reply.
        was_sent: That text was streamed, and not as a draft.
    """

    data: Any = None
    by: Producers = ""
    seq: int = 0
    author: Member = ()
    arrival: HandedOff | None = None
    reader: Member = ()
    is_request: bool = False
    is_spoken: bool = False
    was_sent: bool = False


NO_VALUE = Value()


def with_text(data: Any, text: str) -> Any:
    """Return `data` after a filter has rewritten its text: as JSON again, if it was and still is."""
    if text == to_text(data):
        return data
    if isinstance(data, str):
        return text
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return text

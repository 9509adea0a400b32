"""One line of the chat, as the page is sent it."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

LineKind = Literal["user", "reply", "post", "delta", "sources", "move", "tool", "note", "error"]


class File(Struct, frozen=True):
    """The file at `index` among the `files_of` event `seq`."""

    name: str
    media_type: str
    seq: int
    index: int


class Source(Struct, frozen=True):
    title: str
    url: str


class Line(Struct, frozen=True):
    """It takes the place of an earlier line with its `key`. A `reply` also ends its frame's `delta`s.

    Attributes:
        detail: A call's result or progress, the verb of a move, or how a message arrived.
        given: A call's arguments, or a move's payload or note.
        decision: What a person decided about a call.
        step: The id of its row in the trace.
    """

    key: str
    kind: LineKind
    agent: str
    frame: int
    box: str
    text: str = ""
    detail: str = ""
    status: str = ""
    failed: bool = False
    arrow: str = ""
    given: str = ""
    decision: str = ""
    cost: str = ""
    step: str = ""
    files: Sequence[File] = ()
    sources: Sequence[Source] = ()

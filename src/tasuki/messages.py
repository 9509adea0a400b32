"""A conversation, in no provider's format."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tasuki.errors import UsageError

Role = Literal["user", "assistant", "tool", "system"]


class Attachment(Struct, frozen=True, omit_defaults=True, gc=False):
    """An image or a PDF: its bytes, or a URL that the provider fetches."""

    media_type: str
    data: bytes = b""
    url: str = ""
    name: str = ""

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Attachment:
        """Read an image or a PDF from disk."""
        file = Path(path)
        return cls(_media_type(file.name), data=file.read_bytes(), name=file.name)

    @classmethod
    def from_url(cls, url: str, media_type: str | None = None) -> Attachment:
        """Refer to an image or a PDF on the web. Tasuki itself never fetches it."""
        return cls(media_type or _media_type(url.partition("?")[0]), url=url)

    def __repr__(self) -> str:
        return f"Attachment({self.media_type!r}, {self.url or f'{len(self.data)} bytes'})"


def _media_type(name: str) -> str:
    import mimetypes

    media_type = mimetypes.guess_type(name)[0] or ""
    if not media_type.startswith(("image/", "application/pdf")):
        raise UsageError(
            f"{name!r} is not named like an image or a PDF. "
            "If it is one, give its type: Attachment('image/png', data=...)."
        )
    return media_type


class ToolCall(Struct, frozen=True, omit_defaults=True, gc=False):
    """A model's request to run a tool.

    `id` is Tasuki's own and unique everywhere; `provider_id` is whatever the provider called it.
    `arguments` is the text that the model wrote, which may not be valid JSON. `control` marks a call
    that only moves control, such as a transfer: other agents are not shown it.
    """

    id: str
    name: str
    arguments: str = "{}"
    provider_id: str = ""
    control: bool = False


class Native(Struct, frozen=True, omit_defaults=True, gc=False):
    """The parts of a reply that only its provider can read, such as reasoning and signatures.

    They go back only to the same `origin`, and only in a request with the same `prefix`.
    `data` is JSON text that belongs to the codec.
    """

    origin: str
    prefix: str
    data: str


class Message(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True, gc=False):
    """One turn of a conversation.

    | `role` | `content` | `agent` |
    |---|---|---|
    | `user` | the user's words, or a task or payload that an agent wrote | that agent, else `None` |
    | `assistant` | a reply, with any `tool_calls` | its author; `None` if imported |
    | `tool` | the result of the call `call_id` to the tool `name` | the caller |
    | `system` | a note from the program, never from a model | who may read it; `None` for all |
    """

    role: Role
    content: str = ""
    agent: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    call_id: str = ""
    name: str = ""
    error: bool = False
    control: bool = False
    native: Native | None = None

    def replace(self, **changes: Any) -> Message:
        """A copy with some fields changed."""
        return msgspec.structs.replace(self, **changes)


NOTE_TAG = "developer_note"
"""What marks a system message where an API can only take it as a user turn."""

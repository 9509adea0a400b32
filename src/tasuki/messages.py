"""A conversation, in no provider's format."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tasuki.errors import UsageError

Role = Literal["user", "assistant", "tool", "system"]

_OTHER_TEXT_TYPES = ("application/json", "application/xml", "application/yaml")
# Systems disagree about these, or do not know them.
_TYPES_BY_SUFFIX = {
    ".csv": "text/csv",
    ".md": "text/markdown",
    **dict.fromkeys((".jsonl", ".log", ".sql", ".toml", ".ts", ".yaml", ".yml"), "text/plain"),
}


class Attachment(Struct, frozen=True, omit_defaults=True, gc=False):
    """An image, a PDF, a text document, audio or video: its bytes, or a URL that the provider fetches."""

    media_type: str
    data: bytes = b""
    url: str = ""
    name: str = ""

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Attachment:
        """Read a file from disk. Its name gives its type."""
        file = Path(path)
        attachment = cls(_media_type(file.name), data=file.read_bytes(), name=file.name)
        if is_text_type(attachment.media_type):
            try:
                attachment.data.decode()
            except UnicodeDecodeError:
                raise UsageError(f"{file.name!r} is not UTF-8 text. Save it as UTF-8.") from None
        return attachment

    @classmethod
    def from_url(cls, url: str, media_type: str | None = None) -> Attachment:
        """Refer to a file on the web. Tasuki itself never fetches it."""
        return cls(media_type or _media_type(url.partition("?")[0]), url=url)

    def __repr__(self) -> str:
        return f"Attachment({self.media_type!r}, {self.url or f'{len(self.data)} bytes'})"


def is_text_type(media_type: str) -> bool:
    return media_type.startswith("text/") or media_type in _OTHER_TEXT_TYPES


def _media_type(name: str) -> str:
    import mimetypes

    media_type, compression = mimetypes.guess_type(name)
    media_type = _TYPES_BY_SUFFIX.get(Path(name).suffix.lower()) or media_type or ""
    is_known = media_type.startswith(("image/", "audio/", "video/", "application/pdf"))
    if compression or not (is_known or is_text_type(media_type)):
        raise UsageError(
            f"{name!r} is not named like an image, a PDF, a text document, audio or video. "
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


class Citation(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True, gc=False):
    """A source: a web page, or a document that has only a `title`.

    `content[start:end]` is the part of the message that it supports, if the provider says.
    `quote` is the source's own words.
    """

    url: str = ""
    title: str = ""
    quote: str = ""
    start: int = 0
    end: int = 0


class HostedCall(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True, gc=False):
    """A call that the provider ran while it wrote a reply.

    `name` is `web_search`, `web_fetch`, `code_execution` or the provider's own. `arguments` is JSON text.
    `result` is as much of the outcome as the provider shows, and `files` any images that it made.
    """

    name: str
    arguments: str = "{}"
    result: str = ""
    sources: tuple[Citation, ...] = ()
    files: tuple[Attachment, ...] = ()
    error: bool = False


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

    A reply may also have `hosted_calls`, `citations`, and `commentary`: the model's remarks on the way to
    an answer, which are no part of it.
    `control` marks a transfer's result, and a handoff's note.
    `team` names the nested teams that `agent` is in. `position` numbers the messages that a context filter
    is given, and is 0 everywhere else.

    When a background job finishes, its call is repeated with its real result. Both have the number of the
    `job`, and are `hidden_from` the members whom an edge has since denied that part of the conversation.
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
    hosted_calls: tuple[HostedCall, ...] = ()
    citations: tuple[Citation, ...] = ()
    commentary: str = ""
    team: tuple[str, ...] = ()
    position: int = 0
    job: int = 0
    hidden_from: tuple[tuple[str, ...], ...] = ()

    @property
    def has_extras(self) -> bool:
        """Whether it has hosted calls, citations or commentary."""
        return bool(self.hosted_calls or self.citations or self.commentary)

    @property
    def files(self) -> tuple[Attachment, ...]:
        """Its attachments, and the files that its hosted calls made."""
        if not self.hosted_calls:
            return self.attachments
        return (*self.attachments, *(file for call in self.hosted_calls for file in call.files))

    def replace(self, **changes: Any) -> Message:
        """A copy with some fields changed."""
        return msgspec.structs.replace(self, **changes)


NOTE_TAG = "developer_note"
"""What marks a system message where an API can only take it as a user turn."""

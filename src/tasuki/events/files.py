"""Checking the arguments of `ctx.send_file`."""

from __future__ import annotations

import re

from tasuki._utils.schema import well_formed
from tasuki.errors import UsageError
from tasuki.events.calls import FileSent

MAX_FILE_BYTES = 32_000_000

_LONGEST_NAME = 255
# A name may come from a model, and goes into headers, links and the user's own folders.
_UNSAFE_IN_NAME = re.compile(r"[/\\\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+(; ?[\w-]+=[\w-]+)*", re.ASCII)


def file_event(call_id: str, name: str, data: bytes | str, media_type: str | None) -> FileSent:
    if not isinstance(name, str) or not name.strip(". ") or len(name) > _LONGEST_NAME:
        raise UsageError(f"A file's name is text of up to {_LONGEST_NAME} characters, such as 'receipt.pdf'.")
    if not isinstance(data, bytes | bytearray | memoryview | str):
        raise UsageError(f"A file's data is bytes or text, not {type(data).__name__}. Read it first.")
    content = well_formed(data).encode() if isinstance(data, str) else bytes(data)
    if len(content) > MAX_FILE_BYTES:
        raise UsageError(f"A file may have at most {MAX_FILE_BYTES:,} bytes. Give the user a link instead.")
    media_type = media_type or _guess_type(name)
    if not _MEDIA_TYPE.fullmatch(media_type):
        raise UsageError(f"{media_type!r} is not a media type, such as 'application/pdf'.")
    safe_name = _UNSAFE_IN_NAME.sub("_", well_formed(name))
    return FileSent(call_id=call_id, name=safe_name, media_type=media_type, size=len(content), data=content)


def _guess_type(name: str) -> str:
    import mimetypes

    media_type, compression = mimetypes.guess_type(f"file.{name.rpartition('.')[2]}")
    return media_type if media_type and not compression else "application/octet-stream"

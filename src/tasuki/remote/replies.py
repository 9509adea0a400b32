"""Reading a task that has stopped as a reply."""

from __future__ import annotations

from typing import Any

from a2a import types as a2a
from msgspec import Struct

from tasuki._utils.schema import to_text
from tasuki.errors import UsageError
from tasuki.events import FileSent, RemoteAsk, RemoteState
from tasuki.events.files import file_event
from tasuki.remote.connection import Connection
from tasuki.remote.parts import data_of, text_of
from tasuki.remote.tasks import State, TaskReader, digest, is_file

_MOST_FILES = 20


class RemoteReply(Struct, frozen=True, kw_only=True):
    """What a remote agent said. `text` includes its `data` as JSON, and the links that were not fetched."""

    state: RemoteState
    text: str = ""
    data: list[Any] = []
    files: list[FileSent] = []
    asks: tuple[RemoteAsk, ...] = ()
    artifacts: tuple[str, ...] = ()


async def read_reply(reader: TaskReader, connection: Connection) -> RemoteReply:
    groups = reader.reply()
    parts = [part for group in groups for part in group]
    data = data_of(parts)
    files = []
    links = []
    for number, part in enumerate(filter(is_file, parts)):
        file = await _read_file(part, connection) if number < _MOST_FILES else None
        files += [file] if file else []
        links += [] if file else [f"{part.filename or 'A file'}: {part.url or 'could not be passed on'}"]
    texts = [*map(text_of, groups), *map(to_text, data), *links]
    is_rejection = reader.task.status.state == State.TASK_STATE_REJECTED
    asks = reader.asks
    return RemoteReply(
        state="waiting" if asks else "handed_back" if is_rejection or reader.is_handed_back else "done",
        text="\n\n".join(filter(None, texts)),
        data=data,
        files=files,
        asks=asks,
        artifacts=tuple(map(digest, reader.task.artifacts)) if asks else (),
    )


async def _read_file(part: a2a.Part, connection: Connection) -> FileSent | None:
    content = await connection.download(part.url) if part.url else part.raw
    if content is None:
        return None
    try:
        return file_event("", part.filename or "file", content, part.media_type)
    except UsageError:  # it is too large, or has a name or a type that no file can
        return None

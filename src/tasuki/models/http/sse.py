"""Server-sent events."""

from __future__ import annotations

import json
from codecs import BOM_UTF8

from tasuki.models.providers.wire import dumps

_PINGS = {b"ping", b"keepalive"}
_LONGEST_PING = 1024


class EventStream:
    """Turns bytes, however they are split, into the data of each event. Every API repeats the name there.

    Hosts frame an error in several ways. Each comes out as an object with an `error`, as all readers expect.
    """

    def __init__(self) -> None:
        self._partial: list[bytes] = []
        self._data: bytes | None = None
        self._name = b""
        self._unframed: list[bytes] = []
        self._after_return = False
        self._begun = False
        self._partial_size = 0

    @property
    def is_in_long_event(self) -> bool:
        """Whether an event has begun that is too long to be a keep-alive, such as an image."""
        return self._partial_size > _LONGEST_PING and self._partial[0].startswith(b"data:")

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the events that `chunk` completes."""
        events = []
        data = self._data
        name = self._name
        for line in self._lines(chunk):
            if not line:
                if data and name not in _PINGS:
                    events.append(data)
                    if name == b"error":  # in case its data does not say so
                        events.append(_as_error(data))
                data = None
                name = b""
            elif line[:5] == b"data:":  # quicker than `startswith`
                data = line[5:].lstrip() if data is None else data + b"\n" + line[5:]
            elif line.startswith(b"event:"):
                name = line[6:].strip()
            elif line.startswith(b"error:"):
                events.append(_as_error(line[6:]))
            elif line.startswith(b"{") or self._unframed:
                self._unframed.append(line)
        self._data = data
        self._name = name
        return events

    def end(self) -> list[bytes]:
        """Return a last event that no blank line followed, and any bare JSON, which is how Gemini fails."""
        events = self.feed(b"\n\n\n")
        return [*events, b"\n".join(self._unframed)] if self._unframed else events

    def _lines(self, chunk: bytes) -> list[bytes]:
        if self._after_return and chunk.startswith(b"\n"):
            chunk = chunk[1:]  # the second half of a CRLF
        self._after_return = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        lines = chunk.split(b"\n")
        rest = lines.pop()
        if lines and self._partial:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial.clear()
            self._partial_size = 0
        if lines and not self._begun:
            lines[0] = lines[0].removeprefix(BOM_UTF8)
            self._begun = True
        if rest:
            self._partial.append(rest)
            self._partial_size += len(rest)
        return lines


def _as_error(data: bytes) -> bytes:
    text = data.decode(errors="replace").strip()
    try:
        return dumps({"error": json.loads(text)})
    except (ValueError, RecursionError):
        return dumps({"error": text})

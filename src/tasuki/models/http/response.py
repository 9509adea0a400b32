"""The seam between a transport, which moves bytes, and a reader, which understands them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from msgspec import Struct

from tasuki.models.http import errors
from tasuki.models.http.idle_timeout import IdleTimeout
from tasuki.models.http.sse import EventStream
from tasuki.models.providers.reader import Reader

_LARGEST_REPLY = 256 * 2**20


class Response(Struct):
    """Takes what comes back, and restarts `timeout` whenever the reply advances.

    Comments, pings, empty events and padding only keep a connection open, so they do not restart it.
    """

    _reader: Reader
    _sent: int
    _timeout: IdleTimeout
    _status: int = 0
    _headers: Mapping[str, str] = {}
    _stream: EventStream | None = None
    _chunks: list[bytes] = []
    _size: int = 0

    def start(self, status: int, headers: Mapping[str, str]) -> None:
        """Take the status and the headers. The content type decides how the body is read."""
        self._status = status
        self._headers = headers
        is_stream = status < 300 and "event-stream" in headers.get("content-type", "").lower()
        self._stream = EventStream() if is_stream else None

    def feed(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size > _LARGEST_REPLY:
            raise errors.Failure(f"The reply is larger than {_LARGEST_REPLY >> 20} MB.")
        if self._stream:
            advanced = self._reader.events(self._stream.feed(chunk)) or self._stream.is_in_long_event
        else:
            self._chunks.append(chunk)
            advanced = not chunk.isspace()
        if advanced:
            self._timeout.restart()

    def end(self) -> None:
        if self._stream:
            self._reader.events(self._stream.end())
        elif self._status < 300:
            self._reader.body(b"".join(self._chunks))
        else:
            raise errors.from_response(self._status, self._headers, b"".join(self._chunks), self._sent)


class Transport(Protocol):
    @property
    def secrets(self) -> list[str]:
        """The texts that must not appear in an error."""

    async def post(self, path: str, body: bytes, headers: Mapping[str, str], response: Response) -> None:
        """Send one request, with `headers` added to the usual ones. A network fault raises `Failure`."""

    async def aclose(self) -> None: ...

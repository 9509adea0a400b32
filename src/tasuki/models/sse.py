"""Server-sent events."""

from __future__ import annotations


class EventStream:
    """Turns bytes, however they are split, into the data of each event. Every API repeats the name there."""

    def __init__(self) -> None:
        self._partial: list[bytes] = []
        self._data: bytes | None = None
        self._after_return = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """The events that `chunk` completes."""
        events = []
        data = self._data
        for line in self._lines(chunk):
            if not line:
                if data:
                    events.append(data)
                data = None
            elif line.startswith(b"data:"):
                data = line[5:].lstrip() if data is None else data + b"\n" + line[5:]
        self._data = data
        return events

    def end(self) -> list[bytes]:
        """The last event, if no blank line followed it."""
        return self.feed(b"\n\n\n")

    def _lines(self, chunk: bytes) -> list[bytes]:
        if self._after_return and chunk.startswith(b"\n"):
            chunk = chunk[1:]  # the second half of a CRLF
        self._after_return = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        rest = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if lines and self._partial:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial.clear()
        if rest:
            self._partial.append(rest)
        return lines

"""Streaming a run's answer alone to a client that can never take text back."""

from __future__ import annotations

import math

from tasuki import events as ev
from tasuki.server.resumable import StreamEvent, TextEnded

CHAT_HOLD = 300


class Answer:
    """Holds back the start of each reply, for as long as it may prove to be something else.

    A reply that ends while it is held is dropped, unless it turns out to be the run's answer.
    """

    def __init__(self, hold: int) -> None:
        self.is_spoilt = False  # the client has text from a failed call, and the retry says otherwise
        self._holds: dict[str, float] = {"final": 0, "repeated": 0, "open": hold, "typed": math.inf}
        self._pieces: list[str] = []  # of the latest reply
        self._released = 0  # how many of those are no longer held
        self._room: float = 0  # how many more characters may be held
        self._is_whole = True
        self._ahead = ""  # what the client already has of this reply, from a call that failed
        self._gap = ""  # what parts this reply from a remark that the client has

    def hear(self, event: StreamEvent) -> list[str]:
        """The pieces to send now."""
        if type(event) is ev.TextDelta and not event.draft:
            if self._is_whole:
                self._start_reply(self._holds[event.outlook])
            self._pieces.append(event.text)
            self._room -= 0 if event.text.isspace() else len(event.text)  # a blank reply is asked for again
            return self._release() if self._room < 0 else []
        if type(event) is TextEnded:
            if event.discarded:
                self._ahead = "".join(self._pieces[: self._released]) + self._ahead
                self._pieces = []
                self._released = 0
            self._is_whole = True
        return []

    def finish(self, text: str) -> list[str]:
        """The last pieces, now that `text` is known to be the answer."""
        if "".join(self._pieces) != text:
            self._start_reply(0)
            self._pieces.append(text)
        pieces = self._release()
        self.is_spoilt |= bool(self._ahead)
        return pieces

    def _start_reply(self, hold: float) -> None:
        self._gap = "\n\n" if self._released else self._gap
        self._pieces = []
        self._released = 0
        self._room = hold
        self._is_whole = False

    def _release(self) -> list[str]:
        pieces = self._pieces[self._released :]
        self._released = len(self._pieces)
        if self._ahead:
            pieces = [rest for piece in pieces if (rest := self._unsent(piece))]
        if self._gap and pieces:
            pieces = [self._gap, *pieces]
            self._gap = ""
        return [] if self.is_spoilt else pieces

    def _unsent(self, piece: str) -> str:
        had = self._ahead[: len(piece)]
        self._ahead = self._ahead[len(piece) :]
        self.is_spoilt |= not piece.startswith(had)
        return piece[len(had) :]

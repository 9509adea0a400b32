"""Streaming a run's answer alone to a client that can never take text back."""

from __future__ import annotations

import math

from tasuki.server import public_events as public

CHAT_HOLD = 300


class AnswerBuffer:
    """Holds back the start of each reply, for as long as it may prove to be something else.

    A reply that ends while it is held is dropped, unless it turns out to be the run's answer.
    """

    def __init__(self, hold: int) -> None:
        self.is_contradicted = False  # the client has text from a failed call, and the retry says otherwise
        self._holds: dict[str, float] = {"final": 0, "repeated": 0, "open": hold, "typed": math.inf}
        self._pieces: list[str] = []  # of the latest reply
        self._released = 0  # how many of those are no longer held
        self._room: float = 0  # how many more characters may be held
        self._is_whole = True
        self._ahead = ""  # the text of this reply that the client already has, from a call that failed
        self._gap = ""  # the separator between this reply and a remark that the client has

    def add(self, event: public.Event) -> list[str]:
        """Return the pieces to send now."""
        if type(event) is public.TextDelta:
            if self._is_whole:
                self._start_reply(self._holds[event.outlook])
            self._pieces.append(event.text)
            if not event.text.isspace():  # a blank reply is asked for again
                self._room -= len(event.text)
            return self._release() if self._room < 0 else []
        if type(event) is public.TextEnded:
            if event.discarded:
                self._ahead = "".join(self._pieces[: self._released]) + self._ahead
                self._pieces = []
                self._released = 0
            self._is_whole = True
        return []

    def finish(self, text: str) -> list[str]:
        """Return the last pieces, now that `text` is known to be the answer."""
        if "".join(self._pieces) != text:
            self._start_reply(0)
            self._pieces.append(text)
        pieces = self._release()
        self.is_contradicted |= bool(self._ahead)
        return pieces

    def _start_reply(self, hold: float) -> None:
        if self._released:
            self._gap = "\n\n"
        self._pieces = []
        self._released = 0
        self._room = hold
        self._is_whole = False

    def _release(self) -> list[str]:
        pieces = self._pieces[self._released :]
        self._released = len(self._pieces)
        if self._ahead:
            pieces = list(filter(None, map(self._unsent, pieces)))
        if self._gap and pieces:
            pieces = [self._gap, *pieces]
            self._gap = ""
        return [] if self.is_contradicted else pieces

    def _unsent(self, piece: str) -> str:
        had = self._ahead[: len(piece)]
        self._ahead = self._ahead[len(piece) :]
        self.is_contradicted |= not piece.startswith(had)
        return piece[len(had) :]

"""Messages stored as ranges of what is already on record, so that no filter stores a copy each time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tasuki.events import Selection
from tasuki.messages import Message


class IndexSpace(NamedTuple):
    """Index space for stored ranges: `earlier` (negative), then `shown` (from 0), then `transcript`.

    `earlier` is what the same reader was last given, such as a delegate's context or a trimmed view.
    """

    earlier: Sequence[Message]
    shown: Sequence[Message]
    transcript: Sequence[Message]

    def select(self, messages: Sequence[Message], positions: Mapping[Message, int]) -> Selection:
        """Return `messages` as ranges. `positions` says where each first stands in the transcript."""
        before = [*self.earlier, *self.shown]
        indexes = range(len(self.shown) - 1, -len(self.earlier) - 1, -1)
        known = dict(zip(reversed(before), indexes, strict=True))
        selection: list[tuple[int, int] | Message] = []
        for message in messages:
            last = selection[-1] if selection else None
            if isinstance(last, tuple) and self._at(last[1]) == message:
                selection[-1] = (last[0], last[1] + 1)
                continue
            # What was shown before comes first: it is one range, where transfers break up the transcript.
            index = known.get(message)
            if index is None and message in positions:
                index = len(self.shown) + positions[message]
            selection.append(message if index is None else (index, index + 1))
        return tuple(selection)

    def expand(self, selection: Selection) -> list[Message]:
        """Return the messages that `select` stored."""
        messages: list[Message] = []
        for item in selection:
            if isinstance(item, Message):
                messages.append(item)
                continue
            for part, first in zip(self, (-len(self.earlier), 0, len(self.shown)), strict=True):
                messages += part[max(item[0] - first, 0) : max(item[1] - first, 0)]
        return messages

    def _at(self, index: int) -> Message | None:
        if index < 0:
            return self.earlier[index]
        if index < len(self.shown):
            return self.shown[index]
        index -= len(self.shown)
        return self.transcript[index] if index < len(self.transcript) else None

"""Messages written as ranges of what is on record, so that no filter stores a copy each time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tasuki.events import Selection
from tasuki.messages import Message


class Record(NamedTuple):
    """Three lists, end to end, whose places count from the start of `shown`. So `earlier` has negative ones.

    `earlier` is what the same edge showed last time, which a trim or another edge may since have replaced.
    """

    earlier: Sequence[Message]
    shown: Sequence[Message]
    transcript: Sequence[Message]

    def select(self, messages: Sequence[Message], places: Mapping[Message, int]) -> Selection:
        """`places` says where each message first stands in the transcript."""
        earlier = () if self.earlier is self.shown else self.earlier
        before = [*earlier, *self.shown]
        known = dict(zip(reversed(before), range(len(self.shown) - 1, -len(earlier) - 1, -1), strict=True))
        selection: list[tuple[int, int] | Message] = []
        for message in messages:
            last = selection[-1] if selection else None
            if isinstance(last, tuple) and self._at(last[1]) == message:
                selection[-1] = (last[0], last[1] + 1)
            else:
                # What was shown before comes first: it is one range, where transfers break up the transcript.
                place = known.get(message)
                if place is None and message in places:
                    place = len(self.shown) + places[message]
                selection.append(message if place is None else (place, place + 1))
        return tuple(selection)

    def expand(self, selection: Selection) -> list[Message]:
        messages: list[Message] = []
        for item in selection:
            if isinstance(item, Message):
                messages.append(item)
                continue
            for part, first in zip(self, (-len(self.earlier), 0, len(self.shown)), strict=True):
                messages += part[max(item[0] - first, 0) : max(item[1] - first, 0)]
        return messages

    def _at(self, place: int) -> Message | None:
        if place < len(self.shown):
            return (self.earlier if place < 0 else self.shown)[place]
        place -= len(self.shown)
        return self.transcript[place] if place < len(self.transcript) else None

"""What one member may see: the record that every restriction narrows."""

from __future__ import annotations

import copy
from bisect import bisect_left
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Struct

from tasuki.engine.history.authors import as_filter_input, content_for, is_note, is_written_by
from tasuki.events import FilterRef, Member
from tasuki.messages import Message


class FilterInput(Struct, kw_only=True):
    """The conversation that a member's filters are given: `earlier`, then the transcript from `start`.

    It stays unfiltered, so that no message passes a filter twice. `passed_from` is where the filters' output
    begins in `Visibility.shown`.
    """

    earlier: list[Message]
    start: int
    passed_from: int = 0
    _numbered: list[Message] = []
    _count: int = 0

    def position_of(self, index: int) -> int:
        """Return the `Message.position` that the transcript's message at `index` is given."""
        return len(self.earlier) + index - self.start + 1

    def messages(self, transcript: list[Message], reader: Member, first: int = 1) -> list[Message]:
        """Return the messages that have content, from position `first` on."""
        unread = self.start + max(self._count - len(self.earlier), 0)
        for message in (*self.earlier[self._count :], *transcript[unread:]):
            self._count += 1
            content = content_for(message, reader)
            if content is not None:
                self._numbered.append(as_filter_input(content, reader).replace(position=self._count))
        return self._numbered[bisect_left(self._numbered, first, key=attrgetter("position")) :]


class FilteredInput(NamedTuple):
    """The `Value` that was set by event `seq`, as a member's filters left it."""

    seq: int
    data: Any


class Visibility(Struct, kw_only=True):
    """A member may see `shown`, then the transcript from `start`.

    If it has `filters`, it sees `shown` alone. Messages from `start` on move there as they pass.

    Attributes:
        member: An agent, a node or a nested team. It is empty for everyone whom no edge has restricted.
        since: The event that last started `shown` again.
        cut_at: The last event that did so other than by a filter, as a "none" or "summary" edge does.
        inputs_from: The first event whose input it may see.
        edge_at: The last restricted edge to it, even one that only added to `shown`.
        done: The parts of the transcript after `start` that have been through its filters, in a branch.
        filtered_at: The event that last added to it what its filters had passed.
        opening: How many messages `shown` had then.
        digest: How many of those are presented as one summary.
        request: The user's current message, as far as it is in `shown`.
    """

    member: Member = ()
    shown: list[Message]
    start: int
    since: int = 0
    cut_at: int = 0
    inputs_from: int = 0
    edge_at: int = 0
    done: tuple[range, ...] = ()
    filtered_at: int = 0
    opening: int = 0
    digest: int = 0
    request: Message | None = None
    filters: tuple[FilterRef, ...] = ()
    filter_input: FilterInput | None = None
    input: FilteredInput | None = None

    def messages(self, transcript: list[Message], offset: int = 0) -> list[Message]:
        """Return the messages that it may see, from index `offset` on."""
        if self.filters:
            self.admit_exempt(transcript)
            return self.shown[offset:]
        if offset >= len(self.shown):
            return transcript[self.start + offset - len(self.shown) :]
        return self.shown[offset:] + transcript[self.start :]

    def count(self, transcript: list[Message]) -> int:
        """Return how many messages it may see."""
        if self.filters:
            self.admit_exempt(transcript)
            return len(self.shown)
        return len(self.shown) + len(transcript) - self.start

    def admit_exempt(self, transcript: list[Message]) -> None:
        """Move messages into `shown`, up to the first that must pass the filters."""
        while self.start < len(transcript):
            message = transcript[self.start]
            if not self.has_had(self.start):
                if self.is_exempt(message):
                    self.shown.append(message)
                elif content_for(message, self.member) is not None:
                    return
            self.start += 1

    def is_exempt(self, message: Message) -> bool:
        """Return True for the member's own turns and the program's notes, which no filter changes."""
        if is_note(message):
            return not message.name
        return all(is_written_by(message, ref.target) for ref in self.filters)

    def copy(self, *, shift: int = 0, after: int = 0) -> Visibility:
        """Return a copy, for a transcript in which messages from index `after` stand `shift` places later."""
        copied = copy.copy(self)
        copied.start += shift
        copied.done = tuple(range(span.start + shift, span.stop + shift) for span in self.done)
        if self.filter_input:
            start = self.filter_input.start
            copied.shown = self.shown.copy()
            copied.filter_input = FilterInput(
                earlier=self.filter_input.earlier,
                start=start + shift if start >= after else start,
                passed_from=self.filter_input.passed_from,
            )
        return copied

    def reopen(self, missed_from: int, passed_from: int) -> None:
        """Go back for messages that a join has put before those from `passed_from`, which it has had."""
        self.done = (range(passed_from, self.start), *self.done)
        self.start = missed_from

    def has_had(self, index: int) -> bool:
        return any(index in span for span in self.done)


def restarted(
    member: Member,
    shown: list[Message],
    *,
    start: int,
    seq: int,
    filters: tuple[FilterRef, ...] = (),
) -> Visibility:
    """Return the visibility of a member that sees only `shown` of what was said before `start`."""
    return Visibility(
        member=member,
        shown=shown,
        start=start,
        since=seq,
        cut_at=seq,
        inputs_from=seq,
        edge_at=seq,
        opening=len(shown),
        filters=filters,
        filter_input=FilterInput(earlier=[], start=start, passed_from=len(shown)) if filters else None,
    )

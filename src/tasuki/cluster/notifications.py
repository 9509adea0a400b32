"""The news that workers send to servers by NOTIFY. It may be lost, unlike the journal and the inbox."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from tasuki import events as ev
from tasuki._utils.schema import well_formed
from tasuki.cluster.inbox import Inbox
from tasuki.errors import StoreError
from tasuki.messages import HostedCall
from tasuki.result import Event
from tasuki.server import HTTPError
from tasuki.stores.database import key_of

# PostgreSQL takes less than 8,000 bytes in a payload, and JSON may spend six on one character.
_LARGEST_PAYLOAD = 7900
_LONGEST_TEXT = 1000
_GATHER_SECONDS = 0.02


_ReplyEvent = ev.TextDelta | ev.ReasoningDelta | ev.Commentary | ev.HostedCallFinished | ev.ModelRetried


class Saved(Struct, tag=0, array_like=True):
    """The journal has grown to `length`."""

    thread: str
    length: int


class Delta(Struct, tag=1, array_like=True):
    """The piece with this `number`, from 0, of the reply that follows the run's event `after`."""

    thread: str
    after: int
    number: int
    event: _ReplyEvent


class Emitted(Struct, tag=3, array_like=True):
    """The `part`, from 0, of the `parts` in the JSON of a `custom` event that follows the event `after`."""

    thread: str
    after: int
    part: int
    parts: int
    text: str


class Ended(Struct, tag=2, array_like=True):
    """A turn has left the inbox. `refusal` is the status, code and message of one that could not run."""

    thread: str
    turn_id: str
    refusal: tuple[int, str, str] | None = None


Notification = Saved | Delta | Emitted | Ended
decode_payload = msgspec.json.Decoder[Notification](Notification).decode_lines


def address(thread: str) -> str:
    """Return the name by which notifications refer to a thread."""
    return key_of(thread).hex()


def ended(thread: str, turn_id: str, error: HTTPError | None) -> Ended:
    refusal = None
    if error is not None:
        refusal = (error.status, error.problem.code, error.problem.message[:_LONGEST_TEXT])
    return Ended(thread=address(thread), turn_id=turn_id, refusal=refusal)


class Publisher:
    """Sends all that has gathered in one statement, so the cost does not grow with the number of runs."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._waiting: list[Notification] = []
        self._sending: asyncio.Task[None] | None = None

    def send(self, notification: Notification) -> None:
        self._waiting.append(notification)
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send_all())

    async def flush(self) -> None:
        if self._sending:
            await self._sending

    async def _send_all(self) -> None:
        while self._waiting:
            payloads = list(_into_payloads(self._waiting))
            self._waiting = []
            with suppress(StoreError):
                await self._inbox.notify(payloads)
            await asyncio.sleep(_GATHER_SECONDS)


def _into_payloads(notifications: Iterable[Notification]) -> Iterator[str]:
    """Pack notifications, one a line, into as few payloads as fit."""
    payload = bytearray()
    for notification in notifications:
        line = msgspec.json.encode(notification) + b"\n"
        if len(payload) + len(line) > _LARGEST_PAYLOAD:
            yield payload.decode()
            payload.clear()
        payload += line
    yield payload.decode()


class DeltaPublisher:
    """Publishes the text of one run as it is written, but for drafts, and if asked its `custom` events."""

    def __init__(self, publisher: Publisher, thread: str, *, with_custom: bool = False) -> None:
        self._with_custom = with_custom
        self._publisher = publisher
        self._thread = address(thread)
        self._after = 0
        self._number = 0

    def on_event(self, event: Event) -> None:
        if isinstance(event, ev.FROM_JOBS):  # a reply goes on after it
            return
        if event.seq:
            self._after = event.seq
            self._number = 0
        elif isinstance(event, ev.TextDelta | ev.ReasoningDelta | ev.Commentary) and not event.draft:
            for start in range(0, len(event.text), _LONGEST_TEXT):
                text = well_formed(event.text[start : start + _LONGEST_TEXT])
                self._publish(msgspec.structs.replace(event, text=text))
        elif isinstance(event, ev.HostedCallFinished):  # clients are told only its name
            self._publish(msgspec.structs.replace(event, call=HostedCall(event.call.name[:_LONGEST_TEXT])))
        elif isinstance(event, ev.ModelRetried) and self._number:
            self._publish(msgspec.structs.replace(event, reason=well_formed(event.reason[:_LONGEST_TEXT])))
        elif isinstance(event, ev.Custom) and self._with_custom:
            self._publish_custom(event)

    def _publish_custom(self, event: ev.Custom) -> None:
        text = msgspec.json.encode(event).decode()
        starts = range(0, len(text), _LONGEST_TEXT)
        for part, start in enumerate(starts):
            piece = text[start : start + _LONGEST_TEXT]
            self._publisher.send(
                Emitted(thread=self._thread, after=self._after, part=part, parts=len(starts), text=piece)
            )

    def _publish(self, event: _ReplyEvent) -> None:
        self._publisher.send(Delta(thread=self._thread, after=self._after, number=self._number, event=event))
        self._number += 1

"""What workers tell servers at once, by NOTIFY. A note may be lost: the journal and inbox never are."""

from __future__ import annotations

import asyncio
from contextlib import suppress

import msgspec
from msgspec import Struct

from tasuki import events as ev
from tasuki._utils.schema import well_formed
from tasuki.cluster.inbox import Inbox
from tasuki.errors import StoreError
from tasuki.result import Event
from tasuki.server import HTTPError
from tasuki.stores.database import key_of

# PostgreSQL takes 8,000 bytes in a payload, and JSON may spend six on one character.
_LONGEST_TEXT = 1000
_GATHER_SECONDS = 0.02


class Saved(Struct, tag=0, array_like=True):
    """The journal has grown to `length`."""

    thread: str
    length: int


class Said(Struct, tag=1, array_like=True):
    """The piece with this `number`, from 0, of the reply that follows the stored event `after`."""

    thread: str
    after: int
    number: int
    event: ev.TextDelta | ev.ModelRetried


class Ended(Struct, tag=2, array_like=True):
    """A job has left the inbox. `refusal` is the status, code and message of one that could not run."""

    thread: str
    job: str
    refusal: tuple[int, str, str] | None = None


Note = Saved | Said | Ended
decode = msgspec.json.Decoder[Note](Note).decode


def address(thread: str) -> str:
    return key_of(thread).hex()


def ended(thread: str, job_id: str, refusal: HTTPError | None) -> Ended:
    if refusal is None:
        return Ended(address(thread), job_id)
    problem = refusal.problem
    return Ended(address(thread), job_id, (refusal.status, problem.code, problem.message[:_LONGEST_TEXT]))


class Publisher:
    """Sends all that has gathered in one statement, so the cost does not grow with the number of runs."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._notes: list[Note] = []
        self._sending: asyncio.Task[None] | None = None

    def send(self, note: Note) -> None:
        self._notes.append(note)
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send_all())

    async def flush(self) -> None:
        if self._sending:
            await self._sending

    async def _send_all(self) -> None:
        while self._notes:
            notes, self._notes = self._notes, []
            with suppress(StoreError):
                await self._inbox.notify([msgspec.json.encode(note).decode() for note in notes])
            await asyncio.sleep(_GATHER_SECONDS)


class Speaker:
    """Publishes the text of one run as it is written. Drafts are left out."""

    def __init__(self, publisher: Publisher, thread: str) -> None:
        self._publisher, self._thread = publisher, address(thread)
        self._after = self._number = 0

    def hear(self, event: Event) -> None:
        if event.seq:
            self._after, self._number = event.seq, 0
        elif isinstance(event, ev.TextDelta) and not event.draft:
            for start in range(0, len(event.text), _LONGEST_TEXT):
                text = well_formed(event.text[start : start + _LONGEST_TEXT])
                self._say(msgspec.structs.replace(event, text=text))
        elif isinstance(event, ev.ModelRetried) and self._number:
            self._say(msgspec.structs.replace(event, reason=well_formed(event.reason[:_LONGEST_TEXT])))

    def _say(self, event: ev.TextDelta | ev.ModelRetried) -> None:
        self._publisher.send(Said(self._thread, self._after, self._number, event))
        self._number += 1

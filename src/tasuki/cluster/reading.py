"""How a server reads threads that workers write: stored events, with notified text between them."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from weakref import WeakSet

import msgspec

from tasuki import events as ev
from tasuki.cluster.inbox import TO_SERVERS, Inbox
from tasuki.cluster.listener import Listener
from tasuki.cluster.notifications import Delta, Emitted, Ended, Notification, Saved, address, decode_payload
from tasuki.errors import StoreError
from tasuki.server import Feed, HTTPError
from tasuki.server.paging import PAGE
from tasuki.stores import Store

POLL_SECONDS = 1.0
"""How long a reader waits for a notification before it looks for itself."""


class Subscription:
    """One client's position in a thread. With `turn_id`, it also learns when that turn ends."""

    def __init__(self, store: Store, thread: str, turn_id: str = "") -> None:
        self.thread = thread
        self.address = address(thread)
        self.turn_id = turn_id
        self.after = 0
        self.is_accepted = False
        self.has_ended = False
        self.refusal: HTTPError | None = None
        self._store = store
        self._known_length = 0
        self._deltas: list[Delta] = []
        self._parts: list[str] = []  # Of the `custom` event that is arriving.
        self._emitted: deque[tuple[int, ev.Custom]] = deque()  # Each with the stored event that it follows.
        self._must_poll = False
        self._next_delta = (0, 0)  # The `after` and `number` of the piece that continues the current reply.
        self._from_jobs = 0  # How many of the last events read are jobs'. A reply goes on after those.
        self._notified = asyncio.Event()

    def notify(self, notification: Notification) -> None:
        match notification:
            case Saved():
                self._known_length = max(self._known_length, notification.length)
            case Delta():
                self._deltas.append(notification)
                self._known_length = max(self._known_length, notification.after)
            case Emitted():
                self._add_part(notification)
            case Ended():
                self._must_poll = True
                if notification.turn_id == self.turn_id and not self.has_ended:
                    self.has_ended = True
                    self.refusal = notification.refusal and HTTPError(*notification.refusal)
        self._notified.set()

    async def wait(self, seconds: float) -> bool:
        """Return True if a notification came in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._notified.wait()
        was_notified = self._notified.is_set()
        self._notified.clear()
        return was_notified

    async def new_events(self, *, poll: bool) -> Feed:
        """Yield the new events.

        Unless told to `poll`, read only as far as notifications have told, so that no stored event overtakes
        the `custom` events before it.
        """
        poll = poll or self._must_poll
        self._must_poll = False
        while True:
            through = self.after + PAGE if poll else min(self._known_length, self.after + PAGE)
            stored = (
                await self._store.read_range(self.thread, self.after, through) if through > self.after else []
            )
            events = self._take_emitted()
            for event in stored:
                self.after += 1
                self._from_jobs = self._from_jobs + 1 if isinstance(event, ev.FROM_JOBS) else 0
                events += [event, *self._take_emitted()]
            events += self._take_deltas()
            if events:
                yield events
            if len(stored) < PAGE:
                return

    def _add_part(self, emitted: Emitted) -> None:
        """Gather a `custom` event. One that has lost a part is dropped."""
        if emitted.part == 0:
            self._parts = []
        if emitted.part != len(self._parts):
            return
        self._parts.append(emitted.text)
        if len(self._parts) == emitted.parts:
            with suppress(msgspec.DecodeError):
                event = msgspec.json.decode("".join(self._parts), type=ev.Custom)
                self._emitted.append((emitted.after, event))
            self._parts = []

    def _take_emitted(self) -> list[ev.LiveEvent]:
        events: list[ev.LiveEvent] = []
        while self._emitted and self._emitted[0][0] <= self.after:
            events.append(self._emitted.popleft()[1])
        return events

    def _take_deltas(self) -> list[ev.LiveEvent]:
        """Return the pieces that continue the reply after the run's last stored event."""
        events: list[ev.LiveEvent] = []
        if self._next_delta[0] != self.after - self._from_jobs:
            self._next_delta = (self.after - self._from_jobs, 0)
        for delta in self._deltas:
            # After a gap the pieces are dropped, and the rest of the reply comes with its stored event.
            if (delta.after, delta.number) == self._next_delta:
                events.append(delta.event)
                self._next_delta = (delta.after, delta.number + 1)
        self._deltas = [delta for delta in self._deltas if delta.after > self.after]
        return events


class Subscriptions:
    """Delivers notifications, and makes up for lost news of a turn's end. It belongs to one event loop."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._loop = asyncio.get_running_loop()
        # A feed that nobody starts to read never runs its clean-up, so subscriptions are held weakly.
        self._by_address: dict[str, WeakSet[Subscription]] = {}
        self._listener = Listener(inbox.server, TO_SERVERS, self._on_payload)
        self.ready = self._loop.run_in_executor(None, self._listener.wait)
        self._checking = asyncio.create_task(self._check_turns())

    def add(self, subscription: Subscription) -> Callable[[], None]:
        """Return the function that removes it again."""
        self._by_address.setdefault(subscription.address, WeakSet()).add(subscription)
        self._inbox.pool.runs_in_flight = len(self._by_address)
        return partial(self._remove, subscription)

    def _remove(self, subscription: Subscription) -> None:
        subscriptions = self._by_address.get(subscription.address, WeakSet())
        subscriptions.discard(subscription)
        if not subscriptions:
            self._by_address.pop(subscription.address, None)
        self._inbox.pool.runs_in_flight = len(self._by_address)

    def waiting(self) -> list[Subscription]:
        """Return the subscriptions whose turns have yet to end."""
        every = (one for subscriptions in self._by_address.values() for one in subscriptions)
        return [one for one in every if one.is_accepted and not one.has_ended]

    async def aclose(self) -> None:
        self._checking.cancel()
        await asyncio.to_thread(self._listener.close)

    def _on_payload(self, payload: str) -> None:
        # Others may use the channel, and the loop may have closed without a drain.
        with suppress(msgspec.DecodeError, RuntimeError):
            wanted = [one for one in decode_payload(payload) if one.thread in self._by_address]
            if wanted:
                self._loop.call_soon_threadsafe(self._deliver, wanted)

    def _deliver(self, notifications: list[Notification]) -> None:
        for notification in notifications:
            for subscription in self._by_address.get(notification.thread, ()):
                subscription.notify(notification)

    async def _check_turns(self) -> None:
        gone: list[Notification] = []
        while True:
            await asyncio.sleep(POLL_SECONDS)
            self._deliver(gone)  # A round late, because the worker's own notification says more.
            gone = []
            self._by_address = {key: found for key, found in self._by_address.items() if found}
            addresses = {one.turn_id: one.address for one in self.waiting()}
            if addresses:
                with suppress(StoreError):
                    unended = await self._inbox.unended(list(addresses))
                    gone = [Ended(thread=addresses[key], turn_id=key) for key in addresses.keys() - unended]

"""Sending a message into a run that is under way. `steps/steering.py` takes it in."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from tasuki.engine.history import open_branch
from tasuki.engine.journal import mailbox
from tasuki.engine.journal.mailbox import Mail
from tasuki.engine.journal.thread import Thread
from tasuki.engine.journal.writer import Journal
from tasuki.engine.runner import Runner
from tasuki.engine.setup import Setup
from tasuki.engine.steps.guardrails import check_messages, enforce
from tasuki.engine.steps.rewriting import guardrail_costs
from tasuki.errors import StoreError, ThreadBusy, ThreadNotFound
from tasuki.stores import Store

_FIRST_PAUSE = 0.01
_LONGEST_PAUSE = 0.25


async def steer(
    setup: Setup, thread_id: str, given: Any, deps: Any, options: Mapping[str, Any], request_id: str
) -> Journal:
    """Offer a message to the thread's run, and return the thread once that run has ended.

    The run took the message if the thread has its `request_id`. If not, it is the next run's.
    """
    journals = setup.journals
    with suppress(ThreadBusy):
        return await journals.open(thread_id, "reject")
    mail = await _checked_mail(setup, thread_id, given, deps, options, request_id)
    if mail is None:
        return await journals.open(thread_id)
    sender = _Sender(journals.store, thread_id, mail)
    sending = asyncio.create_task(sender.keep_signalling())
    try:
        journal = await journals.open(thread_id)
    finally:
        sending.cancel()
    journal.expects_mail = True  # from those who queued behind this sender
    try:
        await sender.clean_up()
    except BaseException:
        await journals.close(journal)
        raise
    return journal


class _Sender:
    def __init__(self, store: Store, thread_id: str, mail: Mail) -> None:
        self.entry = 0
        self._store = store
        self._thread_id = thread_id
        self._mail = mail

    async def keep_signalling(self) -> None:
        """The holder may change while the sender waits, so once is not enough."""
        pause = _FIRST_PAUSE
        while True:
            with suppress(StoreError):  # at worst, the message waits its turn
                self.entry = self.entry or await mailbox.post(self._store, self._thread_id, self._mail)
                if self.entry:
                    await self._store.signal(self._thread_id)
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)

    async def clean_up(self) -> None:
        with suppress(StoreError):  # the next sender will, or the thread's deletion
            if self.entry:
                await mailbox.discard(self._store, self._thread_id, self.entry)


async def _checked_mail(
    setup: Setup, thread_id: str, given: Any, deps: Any, options: Mapping[str, Any], request_id: str
) -> Mail | None:
    """Run the input guardrails here, so that one that trips fails this caller and not the run.

    Return None for a list of turns, which only a run of its own can take.
    """
    scratch = Journal(await _copy_to_read(setup, thread_id))
    scratch.id = thread_id
    runner = Runner(replace(setup, observers=()), scratch, deps)
    await runner.start(given, options)
    started = scratch.thread.run.started
    assert started is not None
    if any(message.role != "user" or message.agent for message in started.messages):
        return None
    enforce(scratch.thread.root.step.verdict)
    for parallel in (False, True):
        enforce(await check_messages(runner.cursor, started.messages, parallel=parallel))
    return Mail(
        request_id=request_id,
        messages=started.messages,
        metadata=started.metadata,
        spent=guardrail_costs(scratch.thread),
        limits=started.limits,
    )


async def _copy_to_read(setup: Setup, thread_id: str) -> Thread:
    """Return a thread with no events, in which a guardrail finds the real one's messages and state."""
    copy = Thread()
    with suppress(ThreadNotFound):
        async with setup.journals.read(thread_id) as stored:
            copy.root.history = open_branch(stored.root.history, 0).history
            copy.root.scope.state = stored.root.scope.state
            copy.state_type = stored.state_type
            copy.assigned = stored.root.agent
    return copy

"""Messages on their way into a run that another task holds.

The store's log only carries them. A sender keeps its message until the journal has it, so none is lost.
"""

from __future__ import annotations

from typing import Any

import msgspec

from tasuki import events as ev
from tasuki.engine.journal.writer import Journal
from tasuki.messages import Message
from tasuki.stores import LogEntry, Store
from tasuki.stores.encoding import to_json


class Mail(msgspec.Struct, frozen=True, kw_only=True):
    """A message that has passed the input guardrails, with the model calls that they made.

    If it has `limits`, it joins only a run that has the same.
    """

    request_id: str
    messages: list[Message]
    metadata: dict[str, Any] | None
    spent: list[ev.ModelSpent]
    limits: dict[str, Any] | None = None


async def post(store: Store, thread_id: str, mail: Mail) -> int:
    """Return the entry's id, or 0 if the store did not keep it, as before the thread's first save."""
    stored = await store.append_log(_log_of(thread_id), [LogEntry(to_json(mail), thread=thread_id)])
    return stored[0].id if stored else 0


async def unread(store: Store, journal: Journal) -> list[Mail]:
    """Return the messages that the journal does not have, in the order in which they were sent."""
    entries = await store.read_log(_log_of(str(journal.id)))
    sent = [msgspec.json.decode(entry.data, type=Mail) for entry in entries]
    by_id = {mail.request_id: mail for mail in sent if mail.limits in (None, journal.thread.run.limits)}
    return [mail for request_id, mail in by_id.items() if request_id not in journal.thread.requests]


async def discard(store: Store, thread_id: str, through: int) -> None:
    await store.trim_log(_log_of(thread_id), through)


def _log_of(thread_id: str) -> str:
    return f"steer/{thread_id}"

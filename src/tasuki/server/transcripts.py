"""Chat clients send the whole conversation each time. This picks out what a run may take from it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tasuki import events as ev
from tasuki.errors import UsageError
from tasuki.inputs import as_messages
from tasuki.server.callers import Caller
from tasuki.server.paging import run_through
from tasuki.server.service import Service

Talk = list[dict[str, Any]]


def spoken(messages: Iterable[tuple[str, Any]]) -> Talk:
    """What the user and the assistant said. Instructions, calls and results are not a client's to give."""
    talk = [
        {"role": role, "content": said} for role, said in messages if role in ("user", "assistant") and said
    ]
    if not talk or talk[-1]["role"] != "user":
        raise UsageError("The messages must end with one from the user that is not empty.")
    return talk


async def unheard(service: Service, caller: Caller, thread: str, talk: Talk) -> Talk:
    """The part that a thread lacks: all of it if the thread is new, else the user's latest messages."""
    info = await service.find(caller, thread)
    if info is None:
        return talk
    answered = max((n + 1 for n, message in enumerate(talk) if message["role"] == "assistant"), default=0)
    latest = talk[answered:]
    if len(latest) == 1:
        return latest
    # A run that paused or failed left no answer between its message and the next.
    events = await run_through(service.team.threads.store, info.id, info.length)
    heard = next(event.messages[-1] for event in reversed(events) if type(event) is ev.RunStarted)
    known = (n + 1 for n, message in enumerate(as_messages(latest[:-1])) if message == heard)
    return latest[max(known, default=0) :]

"""How a run unwinds when it must wait for a person, and how parallel steps end together."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Coroutine, Sequence
from typing import Any


class Halt(BaseException):
    """Unwinds a run that waits for a person. It is no `Exception`, so users' handlers let it through."""


class Paused(Halt):
    """A call waits for a decision."""


class Held(Halt):
    """Control has reached a `Human`. The arguments are their name, and their deadline or None."""


async def gather_all(steps: Sequence[Coroutine[Any, Any, None]], limit: int | None = None) -> None:
    """Run the steps, at most `limit` at once, and then raise the gravest of their errors.

    Every step is left to finish, since one that was cut short would leave its effect unknown.
    """
    if len(steps) == 1:
        await steps[0]
        return
    running: Sequence[Awaitable[None]] = steps
    if limit is not None and limit < len(steps):
        slots = asyncio.Semaphore(limit)
        running = [_in_turn(slots, step) for step in steps]
    errors = [outcome for outcome in await asyncio.gather(*running, return_exceptions=True) if outcome]
    if errors:
        raise min(errors, key=precedence)


def precedence(error: BaseException) -> int:
    """Rank a failure first, then a pause.

    A person takes over last, as approvals come before control moves.
    """
    return isinstance(error, Halt) + isinstance(error, Held)


async def _in_turn(slots: asyncio.Semaphore, step: Coroutine[Any, Any, None]) -> None:
    try:
        async with slots:
            await step
    finally:
        step.close()  # if it was cancelled before its turn, it never started

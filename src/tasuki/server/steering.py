"""Streaming a run to a client whose message may join it part-way."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from itertools import takewhile

from tasuki import events as ev
from tasuki.errors import TasukiError
from tasuki.server.turns import Feed, Turn, Turns, has_message_of


async def steered_feed(
    turns: Turns, turn: Turn, own: Feed, after: int, on_joined: Callable[[ev.Steered], Awaitable[None]]
) -> Feed:
    """Yield the run that the turn's message joins, from there on, and then the turn's `own` feed.

    That one is silent until the run is over. Then it repeats the run, or has a run of its own if the
    message came too late. Either way it has the ending.
    """
    following = _from_arrival(turns, turn, after)
    first = asyncio.create_task(_next(own))
    joined = asyncio.create_task(_next(following))
    try:
        await asyncio.wait([first, joined], return_when=asyncio.FIRST_COMPLETED)
        has_joined = joined.done() and joined.result()
        if has_joined:
            await _tell(on_joined, turn, has_joined)
            yield has_joined
            async for batch in following:
                yield batch
        joined.cancel()
        if own_start := await first:
            if not has_joined:
                await _tell(on_joined, turn, own_start)
            yield own_start
        async for batch in own:
            yield batch
    finally:
        first.cancel()
        joined.cancel()
        await asyncio.gather(first, joined, return_exceptions=True)
        await following.aclose()
        await own.aclose()


async def _next(feed: Feed) -> Sequence[ev.LiveEvent]:
    async for batch in feed:
        return batch
    return ()


async def _tell(
    on_joined: Callable[[ev.Steered], Awaitable[None]], turn: Turn, batch: Sequence[ev.LiveEvent]
) -> None:
    for event in batch:
        if type(event) is ev.Steered and has_message_of(turn, event):
            await on_joined(event)


async def _from_arrival(turns: Turns, turn: Turn, after: int) -> Feed:
    """Yield the events from where the message joined a run, up to that run's ending. None, if it did not."""
    has_joined = False
    with suppress(TasukiError):  # the turn's own feed says how it went
        async with aclosing(turns.follow(turn.thread, after)) as batches:
            async for batch in batches:
                if not has_joined:
                    start = next((n for n, event in enumerate(batch) if has_message_of(turn, event)), None)
                    if start is None:
                        continue
                    if type(batch[start]) is not ev.Steered:
                        return
                    has_joined = True
                    batch = batch[start:]
                shown = list(takewhile(lambda event: type(event) is not ev.RunEnded, batch))
                if shown:
                    yield shown
                if len(shown) < len(batch):
                    return

"""Handing events to users' callbacks."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from tasuki.engine.cursor import Run, Sink

log = logging.getLogger("tasuki")


def as_sink(run: Run, callback: Callable[[Any], Any]) -> Sink:
    """An observer never slows or breaks a run: async ones queue up behind it, and failures are logged."""

    def sink(event: Any) -> None:
        try:
            outcome = callback(event)
        except Exception:
            log.exception("An on_event callback raised")
            return
        if outcome is not None and inspect.isawaitable(outcome):
            run.callbacks = asyncio.ensure_future(_after(run.callbacks, outcome))

    return sink


async def _after(earlier: asyncio.Future[None] | None, outcome: Awaitable[Any]) -> None:
    if earlier:
        await earlier
    try:
        await outcome
    except Exception:
        log.exception("An on_event callback raised")

"""A run's first model call, started while a parallel guardrail is still checking its input.

Nothing of the reply is recorded or streamed until the check passes. The agent's turn then takes the call
over, if it would have sent the very same request. So the journal is as if the check had come first.
"""

from __future__ import annotations

import asyncio
import copy
from typing import Any

from tasuki.completion import Request
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.model_calls import Exchange, ModelCall, TextRelay
from tasuki.engine.steps.model_middleware import ask_model, record_discarded


class HeadStart:
    """A model call under way, whose events are kept back."""

    def __init__(self, cursor: FrameCursor, call: ModelCall, on_record: Request) -> None:
        self._cursor = cursor
        self._call = call
        self._on_record = on_record
        self._held: list[Any] | None = []
        self._is_discarded = False
        gated = copy.copy(cursor)
        gated.sinks = (self._sink,)
        self.relay = TextRelay(gated, call)
        self._task = asyncio.create_task(ask_model(cursor, call, self.relay, on_record=on_record))

    def matches(self, call: ModelCall) -> bool:
        mine = self._call.request
        request = call.request
        is_same = (request.brief, request.require_tool) == (mine.brief, mine.require_tool)
        return call.model is self._call.model and is_same and request.messages == mine.messages

    async def take(self) -> Exchange:
        """Let its events out, and wait for its reply."""
        held = self._held or []
        self._held = None
        for event in held:
            self._sink(event)
        return await self._task

    async def discard(self) -> None:
        """Stop it, unless it was taken, and record only what it cost."""
        if self._held is None or self._is_discarded:
            return
        self._is_discarded = True
        self.relay.drop()
        self._task.cancel()
        [outcome] = await asyncio.gather(self._task, return_exceptions=True)
        if isinstance(outcome, Exchange):
            record_discarded(self._cursor, outcome, self._call.model, self._on_record)

    def _sink(self, event: Any) -> None:
        if self._held is not None:
            self._held.append(event)
            return
        for sink in self._cursor.sinks:
            sink(event)

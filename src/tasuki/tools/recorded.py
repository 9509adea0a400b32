"""The results of an earlier run's calls, to give again in a replay."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from tasuki import events as ev
from tasuki._utils.callbacks import run_in_thread_if_sync
from tasuki._utils.schema import to_json

CallStart = ev.ToolStarted | ev.Asked | ev.JobStarted
"""The events that first give a valid call's arguments."""


class RecordedResults:
    """A stand-in that has a recorded result for some calls, and passes the others to `fallback`.

    The engine takes a recorded result as it is: middleware and guardrails have already been applied to it.
    """

    def __init__(self, events: Iterable[ev.StoredEvent], fallback: Callable[[Any], Any]) -> None:
        self._fallback = fallback
        self._results: defaultdict[bytes, deque[ev.ToolFinished]] = defaultdict(deque)
        keys: dict[str, bytes] = {}
        changes: defaultdict[str, tuple[ev.Change, ...]] = defaultdict(tuple)
        for event in events:
            if isinstance(event, CallStart):
                keys.setdefault(event.call_id, _key(event.tool, requested_arguments(event)))
            # A call that asked a question wrote state then, and its answer may have too.
            if isinstance(event, ev.Asked | ev.Decided | ev.ToolFinished):
                changes[event.call_id] += event.changes
            if isinstance(event, ev.ToolFinished) and event.call_id in keys:
                self._results[keys[event.call_id]].append(replace(event, changes=changes[event.call_id]))

    def take(self, tool: str, arguments: dict[str, Any]) -> ev.ToolFinished | None:
        """Return the next recorded result of this call, if one is left."""
        results = self._results.get(_key(tool, arguments))
        return results.popleft() if results else None

    async def __call__(self, use: Any) -> Any:
        return await run_in_thread_if_sync(self._fallback, use)


def requested_arguments(event: CallStart) -> dict[str, Any]:
    """Return a call's arguments as they were before any middleware changed them."""
    if isinstance(event, ev.ToolStarted) and event.requested is not None:
        return event.requested
    return event.arguments


def _key(tool: str, arguments: dict[str, Any]) -> bytes:
    return msgspec.json.encode([tool, to_json(arguments)], order="sorted")

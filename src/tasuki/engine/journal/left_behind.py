"""The calls of the runs that a fork left behind. Their effects stand, though no agent can see them."""

from __future__ import annotations

from dataclasses import dataclass, field

from tasuki import events as ev
from tasuki.engine.journal.call import fingerprint_of


@dataclass(slots=True, kw_only=True)
class EarlierCall:
    """A call that started in `run`.

    Attributes:
        events: Its files, its result and the review of that.
        changes: The writes that were recorded with its questions and their answers.
        is_settled: The conversation has had its result since, or a person has let it run again.
    """

    run: ev.RunStarted
    started: ev.ToolStarted
    fingerprint: bytes
    events: list[ev.FileSent | ev.ToolFinished | ev.ToolReviewed] = field(default_factory=list)
    changes: tuple[ev.Change, ...] = ()
    is_settled: bool = False

    @property
    def result(self) -> ev.ToolFinished | None:
        return next((event for event in self.events if type(event) is ev.ToolFinished), None)

    @property
    def outcome(self) -> ev.Outcome:
        return self.result.outcome if self.result else "unknown"


class LeftBehind:
    def __init__(self) -> None:
        self.by_tool: dict[str, list[EarlierCall]] = {}
        self._by_id: dict[str, EarlierCall] = {}

    def add(self, event: ev.StoredEvent, run: ev.RunStarted | None) -> None:
        """Take note of an event of `run` that is not in the thread's lineage."""
        if type(event) is ev.ToolStarted and run and not event.delegation:
            call = EarlierCall(run=run, started=event, fingerprint=fingerprint_of(event))
            restarted = self._by_id.get(event.call_id)
            if restarted:
                self.by_tool[event.tool].remove(restarted)
            self._by_id[event.call_id] = call
            self.by_tool.setdefault(event.tool, []).append(call)
        elif isinstance(event, ev.FileSent | ev.ToolFinished | ev.ToolReviewed):
            earlier = self._by_id.get(event.call_id.removesuffix(".after"))
            if earlier:
                earlier.events.append(event)
        elif isinstance(event, ev.Asked | ev.Decided) and event.call_id in self._by_id:
            self._by_id[event.call_id].changes += event.changes

    def settle_repeated(self, started: ev.ToolStarted) -> None:
        for call in self.by_tool.get(started.tool, ()):
            call.is_settled |= call.fingerprint == fingerprint_of(started)

    def settle_reused(self, result: ev.ToolFinished) -> None:
        """Settle the call that gave the result, and the same call in other runs."""
        calls = self.by_tool.get(result.tool, [])
        for reused in (call for call in calls if call.started.seq == result.reused):
            for call in calls:
                is_twin = call.run is not reused.run and call.fingerprint == reused.fingerprint
                call.is_settled |= call is reused or is_twin

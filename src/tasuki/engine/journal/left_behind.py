"""The calls of the runs that a fork left behind. Their effects stand, though no agent can see them."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from tasuki import events as ev
from tasuki.engine.journal.call import fingerprint_of


class EarlierCall(Struct, kw_only=True):
    """A call that started in `run`.

    Attributes:
        events: Its files, its result and the review of that.
        changes: The writes that were recorded with its questions and their answers.
        is_settled: The conversation has had its result since, or a person has let it run again.
    """

    run: ev.RunStarted
    started: ev.ToolStarted
    fingerprint: bytes
    events: list[ev.FileSent | ev.ToolFinished | ev.ToolReviewed] = []
    changes: tuple[ev.Change, ...] = ()
    is_settled: bool = False

    @property
    def result(self) -> ev.ToolFinished | None:
        return next((event for event in self.events if type(event) is ev.ToolFinished), None)

    @property
    def outcome(self) -> ev.Outcome:
        return self.result.outcome if self.result else "unknown"


class LeftBehind(Struct):
    by_tool: dict[str, list[EarlierCall]] = {}
    _by_id: dict[str, EarlierCall] = {}
    _job_runs: dict[int, ev.RunStarted | None] = {}
    _job_calls: set[str] = set()

    def add(self, event: ev.StoredEvent, run: ev.RunStarted | None) -> None:
        """Take note of an event of `run` that is not in the thread's lineage."""
        if type(event) is ev.JobStarted:
            self._job_runs[event.job] = run
            self._job_calls.add(event.call_id)
        elif type(event) is ev.JobEvent:
            self._add_from_job(event)
        elif getattr(event, "call_id", "") not in self._job_calls:  # its first result only says that it began
            self._add(event, run)

    def _add_from_job(self, wrapper: ev.JobEvent) -> None:
        """Keep only the starts of a job's delegate: its frames are not the thread's, so none is reused."""
        event = wrapper.event
        if not event.frame or type(event) is ev.ToolStarted:
            self._add(replace(event, seq=wrapper.seq, frame=0), self._job_runs.get(wrapper.job))

    def _add(self, event: ev.StoredEvent, run: ev.RunStarted | None) -> None:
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

"""One run on one thread: start or resume it, drive the loop, and record how it ended."""

from __future__ import annotations

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from time import time
from typing import Any

from msgspec.structs import force_setattr, replace

from tasuki import events as ev
from tasuki._utils.blocking import on_calling_thread
from tasuki.approvals import Decision
from tasuki.engine.budget import exceeded
from tasuki.engine.cursor import FrameCursor, JobControl, Run
from tasuki.engine.halting import Held, Paused
from tasuki.engine.journal.replay import replay
from tasuki.engine.journal.thread import Job, Thread, new_id
from tasuki.engine.journal.writer import Journal
from tasuki.engine.loop import DRIVER, drive
from tasuki.engine.results import result_of
from tasuki.engine.run_input import checked_metadata, read_run_input, state_type_for
from tasuki.engine.setup import Setup
from tasuki.engine.steps.approvals import NewDecision, validate_decisions
from tasuki.engine.steps.closing import abandon, drop_pending_edges, finish_abandoning
from tasuki.engine.steps.guardrails import check_decision, checked
from tasuki.engine.steps.output import final_output
from tasuki.engine.steps.preflight import check_resumable, check_state_fits
from tasuki.engine.steps.remote_services import cancel_remote_tasks
from tasuki.engine.steps.rewrite_input import rewrite_run_input
from tasuki.engine.steps.rewriting import rewriters
from tasuki.engine.steps.teams import asker_in, first_agent
from tasuki.engine.stream import SavedOnly, Sink, outgoing
from tasuki.errors import GuardrailTripped, RunCancelled, StoreError, TasukiError, UsageError
from tasuki.events.copying import detached
from tasuki.limits import Limits, checked_limits
from tasuki.result import Result, RunResult

_MOST_RESTARTS = 5
_PROGRESS = (ev.ModelReplied, ev.ToolFinished, ev.RunEnded, ev.RunStarted, ev.JobStarted)


class Runner:
    """Runs one thread, for as long as its caller holds the journal.

    Attributes:
        has_run: It has driven the loop, as opposed to only reading the thread.
        was_stopped: Its run was cancelled or interrupted.
        has_lost_caller: Whoever waited for its run died with an earlier process.
    """

    def __init__(
        self, setup: Setup, journal: Journal, deps: Any = None, jobs: JobControl | None = None
    ) -> None:
        run = Run(setup=setup, journal=journal, driver=DRIVER, limits=setup.limits, deps=deps, jobs=jobs)
        self.setup = setup
        self.journal = journal
        self.thread = journal.thread
        self.cursor = FrameCursor(run, self.thread.root, setup.root_options)
        self.has_run = False
        self.was_stopped = False
        self.has_lost_caller = False

    def listen(self, sink: Sink | None, on_event: Callable[[Any], Any] | None, *, saved_only: bool) -> None:
        """Send the run's events to a stream's sink and to a user's callback."""
        sinks = [sink] if sink else []
        if on_event:
            sinks.append(self.cursor.run.callbacks.sink(on_calling_thread(on_event)))
        if sinks and saved_only and self.journal.claim:
            sinks = [SavedOnly(self.journal, sinks)]
        for each in sinks:
            self.cursor.listen(each)
            self.journal.on_event = self._publish_from_outside

    async def start(self, given: Any, options: Mapping[str, Any], request_id: str | None = None) -> None:
        """Record a new message, closing any unfinished run. Nothing is recorded if an argument is refused."""
        cursor = self.cursor
        thread = self.thread
        guardrails = cursor.options.guardrails
        state = options.get("state")
        messages, typed = read_run_input(cursor, given, has_state=state is not None)
        state_type = self._choose_state_type(state)
        stored_state = thread.root.scope.state
        event = ev.RunStarted(
            run=new_id(),
            messages=messages,
            input=typed,
            changes=cursor.options.state_type.opening_changes(stored_state, state),
            metadata=checked_metadata(options.get("metadata")),
            limits=_named(options.get("limits")),
            unattended=bool(options.get("unattended")),
            request_id=request_id,
            guarded=bool(guardrails) and any(guardrail.on == "input" for guardrail in guardrails),
            state_type=state_type,
            format=ev.JOURNAL_FORMAT,
            agent=self._first_agent(),
        )
        review = None
        if event.guarded and rewriters(guardrails, "input"):
            event, review = await rewrite_run_input(cursor, event)
        if thread.events and not thread.root.is_closed:
            event = replace(event, closed=tuple(asked.id for asked in thread.pending()))
            await cancel_remote_tasks(cursor, but_question=True)
            self._abandon_last_run()
        if thread.root.scope.state is not stored_state:  # the last run, or a job, has written since
            event = replace(
                event, changes=cursor.options.state_type.opening_changes(thread.root.scope.state, state)
            )
        self._add_observers(())
        cursor.record(event)
        if review:
            review.record()
            if review.blocker:
                cursor.record(checked("input", review.blocker, review.reason))

    def start_follow_up(self, job: Job) -> None:
        """Begin a run with no message, in which an agent tells the user of a job's outcome."""
        self._choose_state_type()
        self._add_observers(())
        event = ev.RunStarted(
            run=new_id(),
            messages=[],
            limits=job.thread.run.limits,
            job=job.id,
            unattended=True,
            format=ev.JOURNAL_FORMAT,
            agent=self._first_agent(asker_in((), job)),
        )
        self.cursor.record(event)

    async def validate(self, decisions: Mapping[str, Decision]) -> list[NewDecision]:
        """Return the decisions that are new, once it is clear that the run can go on. Nothing is recorded."""
        self._choose_state_type()
        if not self._is_over:
            check_state_fits(self.cursor)
        new = await validate_decisions(self.cursor, decisions)
        if not (self._is_over or self.thread.root.abandoned):
            await check_resumable(self.cursor, new)
        return new

    async def resume(
        self,
        decisions: Sequence[NewDecision],
        limits: Limits | None,
        *,
        unattended: bool = False,
        request_id: str | None = None,
    ) -> Result[Any, Any]:
        """Record the decisions and go on, unless the run is over or with a person."""
        if self.thread.root.abandoned:
            await self._end_abandoned_run()
        if self._is_over or self.thread.root.abandoned:
            return self.report()
        self._add_observers(self.thread.run_events())
        event = ev.RunResumed(
            run=new_id(),
            limits=_named(limits),
            unattended=unattended,
            request_id=request_id,
            format=ev.JOURNAL_FORMAT,
        )
        self.cursor.record(event)
        return await self.run_to_end(decisions)

    def report(self, thread: Thread | None = None) -> Result[Any, Any]:
        """Return where the run stands, without going on with it."""
        self._choose_state_type()
        return self._deliver(self.result(thread))

    def is_latest(self, request_id: str) -> bool:
        started = self.thread.run.started
        return started is not None and started.seq == self.thread.requests[request_id]

    def keeps_crashing(self) -> bool:
        """Return True if the run has been resumed again and again, and has got nowhere."""
        since = takewhile(lambda event: not isinstance(event, _PROGRESS), self.thread.own_events_backwards())
        return sum(isinstance(event, ev.RunResumed) for event in since) > _MOST_RESTARTS

    async def give_up(self) -> None:
        """Mark a run that `keeps_crashing` as failed, so that only a person's resume tries it again."""
        self.has_run = True
        self.cursor.record(ev.RunEnded(status="failed", error="Its process kept stopping."))
        await self.journal.save()

    async def abandon(self) -> None:
        """Close the open calls of an unfinished run, and end it as cancelled."""
        if self.thread.status in ("running", "paused", "cancelled") and not self._is_over:
            await cancel_remote_tasks(self.cursor)
            abandon(self.cursor, "the run was cancelled")
            await self._end_abandoned_run()

    async def repeat(self, request_id: str, limits: Limits | None) -> Result[Any, Any]:
        """Return the result of a message that the thread already has.

        If its run was cut short, go on with it.
        """
        thread = self.thread
        if self.is_latest(request_id) and thread.status in ("running", "failed", "cancelled"):
            return await self.resume(await self.validate({}), limits)
        end = _end_of_run(thread.events, thread.requests[request_id])
        return self.report(thread if end == len(thread.events) else replay(thread.events[:end]))

    async def run_to_end(self, decisions: Sequence[NewDecision] = ()) -> Result[Any, Any]:
        """Drive the loop until the run ends, pauses or fails."""
        self.journal.team = self.setup.team.entry
        self.has_run = True
        try:
            await self._drive(decisions)
        except Paused:
            await self._wait_for_person(ev.RunEnded(status="paused"))
        except Held as held:
            await self._wait_for_person(ev.RunEnded(status="held", agent=held.args[0], expiry=held.args[1]))
        except BaseException as error:
            await self._stop(error)
            raise
        if self.journal.claim:
            await self.journal.save()
        return self._deliver(self.result())

    def result(self, thread: Thread | None = None) -> Result[Any, Any]:
        load_output = partial(final_output, self.setup.team, self.cursor.run.originals)
        return result_of(
            thread or self.thread, self.journal.id, load_output, self.cursor.options.state_type.load
        )

    async def close(self) -> None:
        """Free the thread, and only then wait for async listeners, which may want it themselves."""
        if self.journal.claim:
            await self.setup.journals.close(self.journal)
        if self.cursor.run.callbacks.last and not self.was_stopped:
            await self.cursor.run.callbacks.last

    @property
    def _is_over(self) -> bool:
        return self.thread.root.is_closed or self.thread.status == "held"

    def _publish_from_outside(self, event: ev.StoredEvent, holds_text: bool) -> None:
        shown = outgoing(event, self.thread.root, holds_text=holds_text or self.cursor.options.holds_text)
        for sink in self.cursor.sinks:
            sink(shown)

    def _first_agent(self, asker: str = "") -> str:
        thread = self.thread
        if thread.holder:
            return thread.holder
        if thread.assigned in self.setup.team.nodes:
            return thread.assigned
        return first_agent(self.setup.team, thread.root, asker)

    def _abandon_last_run(self) -> None:
        is_with_person = self.thread.holder or self.thread.assigned
        abandon(self.cursor, "a new message came first")
        if not is_with_person:  # a person's turn does not cancel a pending `then`
            drop_pending_edges(self.cursor)

    async def _end_abandoned_run(self) -> None:
        """Finish closing a run that a message or a person had begun to close, as in a fork made just then."""
        finish_abandoning(self.cursor)
        if self.thread.status != "cancelled":
            self.cursor.record(ev.RunEnded(status="cancelled"))
        await self.journal.save()

    def _deliver(self, result: Result[Any, Any]) -> Result[Any, Any]:
        if self.cursor.is_streaming:
            self.cursor.publish(RunResult(result=result, agent=result.agent, time=time()))
        return result

    def _choose_state_type(self, state: Any = None) -> str:
        """If the team declares no state type, use the class of `state=`. Return that class's name."""
        options = self.cursor.options
        if options.state_type.kind or (state is None and not self.thread.state_type):
            return ""
        name, state_type = state_type_for(self.setup, self.thread, state)
        self.cursor.options = replace(options, state_type=state_type or options.state_type)
        return name

    def _drive(self, decisions: Sequence[NewDecision]) -> Awaitable[None]:
        seconds = self._apply_limits().seconds
        if seconds is None and self.journal.claim is None:  # nothing but its own task can stop this run
            return drive(self.cursor)
        return self._drive_in_time(decisions, seconds)

    async def _drive_in_time(self, decisions: Sequence[NewDecision], seconds: float | None) -> None:
        try:
            async with asyncio.timeout(
                None if seconds is None else seconds - self.thread.run.worked
            ) as deadline:
                self.journal.when_interrupted(partial(_expire, deadline))
                if decisions:
                    await self._record_decisions(decisions)
                await drive(self.cursor)
                return
        except TimeoutError:
            if not deadline.expired():
                raise
        finally:
            self.journal.when_interrupted(None)
        self.journal.check_interrupt()
        raise exceeded(self.cursor, "seconds")

    async def _record_decisions(self, decisions: Sequence[NewDecision]) -> None:
        """Record them all, once the input guardrails have passed the text in each."""
        for cursor, _ in decisions:
            cursor.sinks = self.cursor.sinks  # the observers have joined since
        passed = [(cursor, await check_decision(cursor, event)) for cursor, event in decisions]
        for cursor, event in passed:
            cursor.record(event)

    def _apply_limits(self) -> Limits:
        run = self.cursor.run
        if self.thread.run.limits:
            run.limits = dataclasses.replace(run.limits, **self.thread.run.limits)
        return run.limits

    async def _wait_for_person(self, ending: ev.RunEnded) -> None:
        self.cursor.record(ending)
        self.journal.must_sync = True
        await self.setup.journals.ensure_stored(self.journal)

    async def _stop(self, error: BaseException) -> None:
        """Record why the run stopped. Its open calls stay open, for a resume or the next message."""
        self.was_stopped = isinstance(error, asyncio.CancelledError | RunCancelled | KeyboardInterrupt)
        if isinstance(error, asyncio.CancelledError) and self.thread.run.is_unattended:
            # Its team is closing, and nobody chose to cancel it. Left as it is, another process takes it up.
            with suppress(StoreError):
                await self.journal.save()
            return
        running = tuple(call.name for call in self.thread.calls() if call.in_flight)
        last = next(self.thread.own_events_backwards())
        if isinstance(error, GuardrailTripped) and isinstance(last, ev.Checked) and last.decision:
            ending = ev.RunEnded(status="paused")  # only the decision was refused
        elif self.was_stopped:
            ending = ev.RunEnded(status="cancelled", running=running)
        else:
            message = error.message if isinstance(error, GuardrailTripped) else ""
            ending = ev.RunEnded(status="failed", error=_describe(error), running=running, message=message)
        self.cursor.record(ending)
        if isinstance(error, TasukiError):
            error.result = self.result()
        with suppress(StoreError):  # the first error is the one to report
            await self.journal.save()

    def _add_observers(self, so_far: Sequence[ev.StoredEvent]) -> None:
        for observer in self.setup.observers:
            listener = observer(self.journal.id, detached(so_far))
            run = self.cursor.run
            self.cursor.listen(run.callbacks.sink(partial(self._tell_observer, listener)), wants_text=False)
            if hasattr(listener, "on_request"):
                run.request_sinks += (run.callbacks.sink(partial(_call_with, listener.on_request)),)

    def _tell_observer(self, listener: Callable[[Any], Any], event: ev.LiveEvent) -> Any:
        outcome = listener(event)
        if type(outcome) is ev.TraceParent and type(event) is ev.RunStarted:
            force_setattr(self.thread.events[event.seq - 1], "trace", str(outcome))  # it has yet to be saved
        return outcome


def typed_result(setup: Setup, thread: Thread, thread_id: str) -> Result[Any, Any]:
    """Return where a thread's latest run stands, with the team's types."""
    journal = Journal(thread)
    journal.id = thread_id
    runner = Runner(setup, journal)
    with suppress(UsageError):  # the class of its state is unknown here, so that stays plain JSON
        return runner.report()
    return runner.result()


def _call_with(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    return function(*arguments)


def _expire(deadline: asyncio.Timeout) -> None:
    if not deadline.expired():
        deadline.reschedule(0)


def _end_of_run(events: Sequence[ev.StoredEvent], start: int) -> int:
    """Return the event at which the run that began at `start` was done or held, or was left behind."""
    for index in range(start, len(events)):
        event = events[index]
        if isinstance(event, ev.RunStarted | ev.Forked):
            return index
        if type(event) is ev.RunEnded and event.status in ("done", "held"):
            return event.seq
    return len(events)


def _describe(error: BaseException) -> str:
    """Return an error's type, with its message if it is ours. Only those are known to hold no secret."""
    if isinstance(error, TasukiError) and error.args:
        return f"{type(error).__name__}: {error.args[0]}"
    return type(error).__name__


def _named(limits: Limits | None) -> dict[str, Any] | None:
    return None if limits is None else checked_limits(limits).named()

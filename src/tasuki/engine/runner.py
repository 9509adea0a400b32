"""One run on one thread: start or resume it, drive the loop, and record how it ended."""

from __future__ import annotations

import asyncio
import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from time import time
from typing import Any

from tasuki import events as ev
from tasuki._utils.schema import SchemaValidationError, to_json
from tasuki.agent import ModelChoice
from tasuki.approvals import Decision
from tasuki.engine.budget import charge, exceeded
from tasuki.engine.compile.team import CompiledTeam
from tasuki.engine.cursor import FrameCursor, Held, Paused, Run, Sink
from tasuki.engine.history.sharing import shown_after
from tasuki.engine.journal.thread import Thread
from tasuki.engine.journal.writer import Journal, Journals
from tasuki.engine.listeners import as_sink
from tasuki.engine.loop import drive, drive_child
from tasuki.engine.state import StateType
from tasuki.engine.steps.approvals import checked_decisions
from tasuki.engine.steps.closing import drop_debts, wind_up
from tasuki.engine.steps.output import final_output
from tasuki.engine.steps.planning import plan
from tasuki.engine.steps.subagents import first_agent
from tasuki.errors import RunCancelled, StoreError, TasukiError, UsageError
from tasuki.guardrails import ToolUse
from tasuki.handoff import Handoff
from tasuki.inputs import read_input
from tasuki.limits import Limits, checked_limits
from tasuki.nodes import Human, Node
from tasuki.result import Result, RunResult

Observer = Callable[[str | None, Sequence[ev.StoredEvent]], Callable[[ev.LiveEvent], Any]]
"""Called as a run starts or resumes, with its thread's id and its events so far. It returns a listener."""


@dataclasses.dataclass(frozen=True)
class Setup:
    """What a team gives each of its runs."""

    roster: CompiledTeam
    journals: Journals
    limits: Limits
    observers: Sequence[Observer] = ()
    forced_model: ModelChoice | None = None
    default_model: ModelChoice | None = None
    stand_in: Callable[[ToolUse], Any] | None = None
    state_types: dict[str, StateType] = dataclasses.field(default_factory=dict)  # that runs' `state=` gave


class Runner:
    """It lives while its caller holds the journal."""

    def __init__(self, setup: Setup, journal: Journal, deps: Any = None) -> None:
        self.setup, self.journal, self.thread = setup, journal, journal.thread
        run = Run(journal, setup.limits, deps, drive_child, setup.forced_model, setup.stand_in)
        self.line = FrameCursor(run, setup.roster, self.thread.root, [], streaming=False)
        self.line.model = self.line.model or setup.default_model
        self._cancelled = False

    def listen(self, sink: Sink | None, on_event: Callable[[Any], Any] | None) -> None:
        line = self.line
        line.sinks += filter(None, (sink, on_event and as_sink(line.run, on_event)))
        line.streaming = bool(line.sinks)

    def start(
        self, given: Any, state: Any, metadata: Any, limits: Limits | None, request_id: str | None
    ) -> None:
        """Record a new message. Nothing is recorded if any argument is refused."""
        line, thread, roster = self.line, self.thread, self.setup.roster
        messages, typed = read_input(given, len(thread.root.talk.transcript), line.run.plain)
        if typed is not None:
            _check_entry_input(roster, typed, has_state=state is not None)
        event = ev.RunStarted(_new_id(), messages, typed, (), _metadata(metadata), _named(limits), request_id)
        if state is not None or thread.state_type:
            event.state_type = self._choose_state_type(state)
        is_assigned = thread.assigned in roster.nodes
        event.agent = thread.holder or (thread.assigned if is_assigned else first_agent(roster, thread.root))
        event.guarded = any(guardrail.on == "input" for guardrail in line.guardrails)
        event.changes = line.state_type.opening_changes(thread.root.scope.state, state)
        if not thread.root.closed and thread.events:
            wind_up(line, "a new message came first")
            if not (thread.holder or thread.assigned):  # a person's turn does not cancel what is owed
                drop_debts(line)
            event.changes = line.state_type.opening_changes(thread.root.scope.state, state)
        self._observe(())
        line.record(event)

    async def resume(self, decisions: Mapping[str, Decision], limits: Limits | None) -> Result[Any, Any]:
        """Record the decisions and go on, unless the run is over or with a person."""
        thread = self.thread
        self._choose_state_type()
        decided = await checked_decisions(self.line, decisions)
        if thread.root.closed or thread.status == "held":
            return self._deliver(self.result())
        self._observe(thread.events[thread.started.seq - 1 :] if thread.started else ())
        self.line.record(ev.RunResumed(_new_id(), _named(limits)))
        for line, event in decided:
            line.record(event)
        return await self.conduct()

    async def repeat(self, request_id: str, limits: Limits | None) -> Result[Any, Any]:
        """The result of a message that the thread already has. If its run was cut short, it goes on."""
        thread, start = self.thread, self.thread.requests[request_id]
        self._choose_state_type()
        later = next((e.seq for e in thread.events[start:] if type(e) is ev.RunStarted), None)
        if later is None and thread.status in ("running", "failed", "cancelled"):
            return await self.resume({}, limits)
        endings = [e.seq for e in thread.events[start:later] if type(e) is ev.RunEnded]
        done = next(
            (seq for seq in endings if getattr(thread.events[seq - 1], "status", "") in ("done", "held")),
            None,
        )
        return self._deliver(self.result(Thread(thread.events[: done or (later and later - 1)])))

    async def transfer(self, to: Node | Handoff | str, note: str | None) -> None:
        """A person moves the thread, wherever it stands."""
        line, roster = self.line, self.setup.roster
        edge = (
            Handoff(to)
            if isinstance(to, Human) and to.name not in roster.nodes
            else roster.edge(to, "The transfer")
        )
        wind_up(line, "a person took over the thread")
        move = plan(self.thread.holder or "A person", edge, "person")
        talk = line.frame.talk
        shown = talk.select(
            move.to, await shown_after(talk, move, edge.context) if edge.context != "full" else ()
        )
        text = " ".join(filter(None, (move.note, note)))
        line.record(ev.HandedOff(move.to, "person", note=text, context=move.context, shown=shown))
        line.record(ev.RunEnded("held" if isinstance(edge.to, Human) else "done"))
        self.journal.must_sync = True
        await self.journal.save()

    async def conduct(self) -> Result[Any, Any]:
        """Drive the loop until the run ends, pauses or fails."""
        try:
            await self._drive_in_time()
        except Paused:
            await self._wait_for_person(ev.RunEnded("paused"))
        except Held as held:
            await self._wait_for_person(ev.RunEnded("held", agent=held.args[0]))
        except BaseException as error:
            await self._stop(error)
            raise
        await self.journal.save()
        return self._deliver(self.result())

    def result(self, thread: Thread | None = None) -> Result[Any, Any]:
        load_output = partial(final_output, self.setup.roster, self.line.run.originals)
        return Result(thread or self.thread, self.journal.id, load_output, self.line.state_type.load)

    async def close(self) -> None:
        """Free the thread before waiting for async listeners, which may want it themselves."""
        await self.setup.journals.close(self.journal)
        if self.line.run.callbacks and not self._cancelled:
            await self.line.run.callbacks

    def _deliver(self, result: Result[Any, Any]) -> Result[Any, Any]:
        if self.line.streaming:
            self.line.emit(RunResult(result, agent=result.agent, time=time()))
        return result

    def _choose_state_type(self, state: Any = None) -> str:
        """If the team declares none, it is the class of the `state=` that this thread was last given."""
        if self.line.state_type.kind:
            return ""
        known, name = self.setup.state_types, self.thread.state_type
        if not isinstance(state, Mapping | None):
            name = type(state).__name__
            if name not in known or known[name].kind is not type(state):
                known[name] = StateType(type(state))
        if name and name not in known:
            raise UsageError(f"This thread's state is a {name}. To go on, declare it: Team(state={name}).")
        self.line.state_type = known.get(name, self.line.state_type)
        return name

    async def _drive_in_time(self) -> None:
        seconds = self._apply_limits().seconds
        if seconds is None and self.journal.claim is None:  # nothing but its own task can stop this run
            return await drive(self.line)
        try:
            async with asyncio.timeout(None if seconds is None else seconds - self.thread.worked) as deadline:
                self.journal.when_interrupted(partial(self._interrupt, deadline))
                return await drive(self.line)
        except TimeoutError:
            if not deadline.expired():
                raise
        finally:
            self.journal.when_interrupted(None)
        self.journal.check_interrupt()
        raise exceeded(self.line, "seconds")

    @staticmethod
    def _interrupt(deadline: asyncio.Timeout) -> None:
        if not deadline.expired():
            deadline.reschedule(0)

    def _apply_limits(self) -> Limits:
        run, thread = self.line.run, self.thread
        if thread.limits:
            run.limits = dataclasses.replace(run.limits, **thread.limits)
        if run.limits.cost is not None and thread.started:
            for event in thread.events[thread.started.seq :]:
                if isinstance(event, ev.ModelReplied | ev.ModelSpent):
                    charge(self.line, event.usage, event.model, event.time)
        return run.limits

    async def _wait_for_person(self, ending: ev.RunEnded) -> None:
        self.line.record(ending)
        self.journal.must_sync = True
        if self.journal.id is None:  # it must be found again, so now it needs a thread
            await self.setup.journals.claim(self.journal, _new_id(), "queue")

    async def _stop(self, error: BaseException) -> None:
        """Record why the run stopped. Its open calls stay open, for a resume or the next message."""
        cancelled = isinstance(error, asyncio.CancelledError | RunCancelled | KeyboardInterrupt)
        self._cancelled = cancelled
        calls = (call for frame in self.thread.frames.values() for call in frame.calls.values())
        running = tuple(call.name for call in calls if call.in_flight)
        # Only our own messages are known to hold no secret.
        detail = f": {error.args[0]}" if isinstance(error, TasukiError) and error.args else ""
        text = "" if cancelled else type(error).__name__ + detail
        self.line.record(ev.RunEnded("cancelled" if cancelled else "failed", None, text, running))
        if isinstance(error, TasukiError):
            error.result = self.result()
        with suppress(StoreError):  # the first error is the one to report
            await self.journal.save()

    def _observe(self, so_far: Sequence[ev.StoredEvent]) -> None:
        for observer in self.setup.observers:
            self.line.sinks.append(as_sink(self.line.run, observer(self.journal.id, so_far)))


def _named(limits: Limits | None) -> dict[str, Any] | None:
    return None if limits is None else checked_limits(limits).named()


def _new_id() -> str:
    return os.urandom(8).hex()


def _check_entry_input(roster: CompiledTeam, typed: Any, *, has_state: bool) -> None:
    entry = roster.nodes[roster.entry]
    if roster.wiring.entry and not (has_state or entry.input) and roster.settings.state.has_fields(typed):
        raise UsageError(
            "The input's keys are fields of the graph's state, which an input does not set. Pass them as "
            "run(text, state={...}). If they really are the input, pass state={} beside it."
        )
    try:
        if entry.input_schema:
            entry.input_schema.load(typed)
    except SchemaValidationError as error:
        raise UsageError(
            f"{entry!r} takes {entry.input_schema}, and the input does not fit: {error}."
        ) from None


def _metadata(metadata: Any) -> dict[str, Any] | None:
    with suppress(ValueError):
        if isinstance(metadata, Mapping | None):
            return to_json(dict(metadata)) if metadata else None
    raise UsageError("metadata must be a dict whose values fit JSON.")

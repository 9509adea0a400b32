"""One thread of one team at the command line: what `run`, `chat` and `resume` share."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import dataclass
from time import time
from typing import Any, TextIO

import typer

from tasuki import (
    Decision,
    DecisionConflict,
    Event,
    LimitExceeded,
    Limits,
    Result,
    TasukiError,
    ThreadNotFound,
    UsageError,
)
from tasuki import events as ev
from tasuki._utils.blocking import block_on
from tasuki._utils.schema import schema_of, to_text
from tasuki.cli.asking import Person, describe, job_text
from tasuki.cli.exits import ExitCode, exit_code, report
from tasuki.cli.importing import import_first
from tasuki.cli.loading import deps_factory, load_deps, open_team
from tasuki.cli.news import News
from tasuki.cli.options import json_or_text
from tasuki.cli.terminal import YELLOW, note, print_json, print_text
from tasuki.cli.transcript import Transcript
from tasuki.result import RunResult, event_to_json
from tasuki.stores import ThreadInfo
from tasuki.tracing.formatting import call_text, spending

AnyResult = Result[Any, Any]


def new_thread_id() -> str:
    return os.urandom(6).hex()


def _ending_of(result: AnyResult) -> ev.RunEnded | None:
    return next((event for event in reversed(result.events) if isinstance(event, ev.RunEnded)), None)


@dataclass
class Conversation:
    """Its fields are the command's options, from which it can spell out the command that goes on."""

    spec: str
    thread: str
    model: str | None
    store: str | None
    deps_spec: str | None
    limits: Limits | None
    as_json: bool = False
    quiet: bool = False
    waits: bool = True
    out: TextIO | None = None

    def __post_init__(self) -> None:
        if self.as_json and self.quiet:
            raise UsageError("Choose --json or --quiet, not both.")
        import_first(self.deps_spec)
        self.team = open_team(self.spec, model=self.model, store=self.store)
        self._deps: dict[str, Any] = {}  # by thread
        # Deps that are missing or misnamed are refused now, before anyone types.
        if self.deps_spec is None:
            load_deps(self.team, None)
        else:
            deps_factory(self.team, self.deps_spec)
        self.switch_to(self.thread)

    def switch_to(self, thread: str) -> None:
        self.thread = thread
        info = self.info()
        self._news = News(self.team.threads, thread, info.length if info else 0)

    def info(self) -> ThreadInfo | None:
        return block_on(self.team.threads.store.info(self.thread))

    def typed(self, text: str) -> Any:
        """An entry that takes a typed value is given JSON as that. A reply such as 42 stays text."""
        shape = schema_of(self.team.members[self.team.entry].input)
        if (wanted := shape.schema.get("type") if shape else "string") == "string":
            return text
        value = json_or_text(text)
        return text if value is None or (wanted == "object" and not isinstance(value, dict)) else value

    def send(self, message: Any, **options: Any) -> AnyResult:
        deps = self._thread_deps(options.get("metadata") or {})
        events = self.team.stream(message, thread=self.thread, deps=deps, limits=self.limits, **options)
        return block_on(self._show(events))

    def resume(self, decisions: Mapping[str, Decision] | None = None) -> AnyResult:
        if decisions and self.info():
            latest = self.latest()
            if decisions.keys() <= {call.id for call in latest.pending if call.job}:
                # No run starts, and the last answer is no reply to them.
                self._is_new(RunResult(result=latest))
        events = self.team.resume_stream(
            self.thread, decisions, deps=self._thread_deps({}), limits=self.limits
        )
        return block_on(self._show(events))

    def decide(self, decisions: Mapping[str, Decision], *, can_ask_again: bool) -> AnyResult:
        """Resume. If the decisions are refused and `can_ask_again`, say why, and return what still waits."""
        try:
            return self.resume(decisions)
        except UsageError as error:  # one did not fit or came too late, and nothing was recorded
            if not can_ask_again or error.result is not None:
                raise
            report(error)
            return self.latest()

    def wake(self) -> None:
        """Take up the jobs and deadlines that an earlier process left."""
        block_on(self.team.wake(self.thread, deps=self._thread_deps({})))

    def show_news(self) -> None:
        block_on(self._news.show(self._show_stored))

    def wait_for_jobs(self, result: AnyResult) -> AnyResult:
        """Show background work until none is running, and return the last result."""
        info = self.info()
        has_job_events = any(isinstance(event, ev.FROM_JOBS) for event in result.events)
        if not (self.waits and info and (info.jobs or info.is_unattended or result.jobs or has_job_events)):
            return result
        if running := [str(job.id) for job in result.jobs if job.status == "running"]:
            note(f"Waiting for background job {', '.join(running)}. Ctrl-C leaves it for later.")
        last = block_on(self._news.show_until_idle(self._show_stored))
        if self.as_json:
            print_json(event_to_json(RunResult(result=last, agent=last.agent, time=time())))
        return last

    def latest(self) -> AnyResult:
        return block_on(self.team.threads.result(self.thread))

    def settle(self, result: AnyResult, person: Person) -> AnyResult:
        """Ask about what is pending and go on, until nothing waits or the person leaves."""
        while decisions := person.decide_all(result.pending if result.status in ("paused", "done") else ()):
            result = self.wait_for_jobs(self.decide(decisions, can_ask_again=person.is_present))
        return result

    def finish(self, result: AnyResult) -> None:
        """Say where the run stands, and end the command with the code for that."""
        result = self.wait_for_jobs(result)
        if result.status in ("failed", "cancelled"):  # a follow-up run, or one before a job's decision
            self.explain_jobs(result)
            note(f"The last run {'failed' if result.status == 'failed' else 'was cancelled'}.", YELLOW)
            note(f"To try again from there: {self._command('resume')}")
            raise typer.Exit(ExitCode.FAILED)
        if result.status != "done":
            self.explain_wait(result)
            raise typer.Exit(ExitCode.WAITING)
        if self.quiet:
            answer = result.to_json()["output"]
            print_text("" if answer is None else to_text(answer))
        elif not self.as_json:
            note(" · ".join([f"thread {self.thread}", *spending(result.usage)]))
        self.explain_jobs(result)
        if result.pending:
            raise typer.Exit(ExitCode.WAITING)

    def explain_jobs(self, result: AnyResult) -> None:
        """Say what background work is left as the command ends, and how to go on with it."""
        running = [job for job in result.jobs if job.status == "running"]
        for job in running:
            note(job_text(job), YELLOW)
        if running:
            note(f"If it stops with this command, this takes it up: {self._command('resume')}")
        if any(pending.job for pending in result.pending):
            self._explain_pending(result)

    def explain_wait(self, result: AnyResult) -> None:
        if result.status == "held":
            note(f"Held: {result.agent} has thread {self.thread}, so no agent answers.", YELLOW)
            note(f"To reply:     {self._command('threads post', 'TEXT')}")
            note(f"To hand back: {self._command('threads transfer', self.team.entry)}")
            return
        self._explain_pending(result)

    def _explain_pending(self, result: AnyResult) -> None:
        flags = []
        for pending in result.pending:
            note(f"{'Waiting' if pending.job else 'Paused'}: {describe(pending)}", YELLOW)
            # Running a call again that may have taken effect is nothing to suggest.
            is_approval = pending.kind == "approval"
            flags += ["--approve", pending.id] if is_approval else ["--answer", f"{pending.id}=TEXT"]
        if any(pending.kind == "unknown" for pending in result.pending):
            note(
                "Find out whether it did. If so, give its result as TEXT. If not, --approve ID runs it again."
            )
        note(f"To go on (--reject ID refuses a call):\n  {self._command('resume', flags=flags)}")

    def explain_stop(self, error: TasukiError | KeyboardInterrupt) -> None:
        if isinstance(error, KeyboardInterrupt):
            self.explain_cancel(f"To go on: {self._command('resume')}")
            return
        report(error)
        if isinstance(error, LimitExceeded):
            raised = f"{error.limit}={self._limit(error) * 2 or 'none'}"
            note(f"To go on: {self._command('resume', flags=['--limit', raised])}")
        elif isinstance(error, DecisionConflict):
            note(f"Nothing was recorded. To see what waits now: {self._command('resume')}")
        elif error.result is not None:
            note(f"To try again from there: {self._command('resume')}")

    def explain_cancel(self, advice: str) -> None:
        try:
            result = self.latest()
        except ThreadNotFound:
            return note("\nCancelled before the message was sent.")
        if result.status == "done" and result.jobs:
            return note(f"\nLeft the background work unfinished. {advice}")
        running = getattr(_ending_of(result), "running", ())
        doubt = f" {', '.join(running)} had started, and may yet take effect." if running else ""
        return note(f"\nCancelled.{doubt} {advice}")

    @contextmanager
    def to_the_end(self) -> Iterator[None]:
        """Close the team afterwards. If the run stops short, say why and how to go on, and exit."""
        with self.team:
            try:
                yield
            except (TasukiError, KeyboardInterrupt) as error:
                self.explain_stop(error)
                raise typer.Exit(exit_code(error)) from None

    def _thread_deps(self, new_metadata: dict[str, Any]) -> Any:
        """Made from the thread's metadata, so that a served thread goes on as its owner's."""
        if self.deps_spec is not None and self.thread not in self._deps:
            known = self.info()
            metadata = (known.metadata if known else {}) | new_metadata
            self._deps[self.thread] = load_deps(self.team, self.deps_spec, metadata)
        return self._deps.get(self.thread)

    async def _show(self, events: AsyncGenerator[Event, None]) -> AnyResult:
        transcript = Transcript(self.out or sys.stdout)
        try:
            async with aclosing(events):
                async for event in events:
                    is_new = self._is_new(event)
                    if self.as_json:
                        print_json(event_to_json(event))
                    elif is_new and not self.quiet:
                        transcript.show(event)
                    if isinstance(event, ev.RunStarted) and event.closed:
                        await self._explain_closed()
        finally:
            transcript.close()
        assert isinstance(event, RunResult)
        return event.result

    def _is_new(self, event: Event) -> bool:
        """Note that the event is shown. A result counts as its run's ending, which two streams may share."""
        seq = getattr(_ending_of(event.result), "seq", 0) if isinstance(event, RunResult) else event.seq
        if seq in self._news.shown:
            return False
        if seq and (isinstance(event, RunResult) or getattr(event, "status", "") != "done"):
            self._news.shown.add(seq)
        return True

    async def _explain_closed(self) -> None:
        for call in (await self.team.threads.result(self.thread)).closed:
            fate = "It may have run." if call.kind == "unknown" else "It was not decided."
            note(
                f"This message closed {call_text(call.tool, call.arguments)}, which was waiting. {fate}",
                YELLOW,
            )

    def _show_stored(self, event: ev.StoredEvent) -> None:
        if self.as_json:
            print_json(event_to_json(event))
        if self.as_json or self.quiet:
            return
        transcript = Transcript(self.out or sys.stdout)
        if not isinstance(event, ev.RunEnded):
            transcript.show(event)
        elif event.output is not None:
            transcript.say(event.agent, to_text(event.output))
        elif event.status in ("paused", "failed"):
            note(f"A run in the background has {event.status}. {event.error}".strip(), YELLOW)

    def _limit(self, error: LimitExceeded) -> float:
        """The bound that was reached: the run's latest, else the team's."""
        changes = [getattr(event, "limits", None) or {} for event in getattr(error.result, "events", ())]
        bounds = [
            getattr(self.team.limits, error.limit),
            *(c[error.limit] for c in changes if error.limit in c),
        ]
        return bounds[-1] or 0

    def _command(self, command: str, *more: str, flags: Sequence[str] = ()) -> str:
        store = "URL" if self.store and "://" in self.store else self.store  # a URL may hold a password
        options = {"--store": store} | (
            {"--model": self.model, "--deps": self.deps_spec} if command == "resume" else {}
        )
        given = [word for name, value in options.items() if value for word in (name, value)]
        places, given = [self.spec, self.thread, *more], [*given, *flags]
        words = [*given, "--", *places] if any(p.startswith("-") for p in places) else [*places, *given]
        return f"tasuki {command} {shlex.join(words)}"

"""One thread of one team at the command line: what `run`, `chat` and `resume` share."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import dataclass
from typing import Any

import typer

from tasuki import Decision, Event, LimitExceeded, Limits, Result, TasukiError, ThreadNotFound, UsageError
from tasuki._utils.blocking import block_on
from tasuki._utils.schema import schema_of, to_text
from tasuki.cli.asking import Person, describe
from tasuki.cli.exits import ExitCode, exit_code, report
from tasuki.cli.importing import import_first
from tasuki.cli.loading import deps_factory, load_deps, open_team
from tasuki.cli.options import json_or_text
from tasuki.cli.terminal import YELLOW, note, print_json, print_text
from tasuki.cli.transcript import Transcript
from tasuki.result import RunResult, event_to_json
from tasuki.tracing.formatting import spending

AnyResult = Result[Any, Any]


def new_thread_id() -> str:
    return os.urandom(6).hex()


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
        events = self.team.resume_stream(
            self.thread, decisions, deps=self._thread_deps({}), limits=self.limits
        )
        return block_on(self._show(events))

    def latest(self) -> AnyResult:
        return block_on(self.team.threads.result(self.thread))

    def settle(self, result: AnyResult, person: Person) -> AnyResult:
        """Ask about what is pending and go on, until the run no longer waits or the person leaves."""
        while result.status == "paused" and result.pending:
            try:
                decisions = {pending.id: person.decide(pending) for pending in result.pending}
            except (EOFError, KeyboardInterrupt):
                break
            try:
                result = self.resume(decisions)
            except UsageError as error:  # an answer or an edit did not fit, and nothing was recorded
                if not person.is_present or error.result is not None:
                    raise
                report(error)
        return result

    def finish(self, result: AnyResult) -> None:
        """Say where the run stands, and end the command with the code for that."""
        if result.status != "done":
            self.explain_wait(result)
            raise typer.Exit(ExitCode.WAITING)
        if self.quiet:
            answer = result.to_json()["output"]
            print_text("" if answer is None else to_text(answer))
        elif not self.as_json:
            note(" · ".join([f"thread {self.thread}", *spending(result.usage)]))

    def explain_wait(self, result: AnyResult) -> None:
        if result.status == "held":
            note(f"Held: {result.agent} has thread {self.thread}, so no agent answers.", YELLOW)
            note(f"To reply:     {self._command('threads post', 'TEXT')}")
            note(f"To hand back: {self._command('threads transfer', self.team.entry)}")
            return
        flags = []
        for pending in result.pending:
            note(f"Paused: {describe(pending)}", YELLOW)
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
        elif error.result is not None:
            note(f"To try again from there: {self._command('resume')}")

    def explain_cancel(self, advice: str) -> None:
        try:
            running = getattr(self.latest().events[-1], "running", ())
        except ThreadNotFound:
            return note("\nCancelled before the message was sent.")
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
            known = block_on(self.team.threads.store.info(self.thread))
            metadata = (known.metadata if known else {}) | new_metadata
            self._deps[self.thread] = load_deps(self.team, self.deps_spec, metadata)
        return self._deps.get(self.thread)

    async def _show(self, events: AsyncGenerator[Event, None]) -> AnyResult:
        transcript = Transcript(sys.stdout)
        try:
            async with aclosing(events):
                async for event in events:
                    if self.as_json:
                        print_json(event_to_json(event))
                    elif not self.quiet:
                        transcript.show(event)
        finally:
            transcript.close()
        assert isinstance(event, RunResult)
        return event.result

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

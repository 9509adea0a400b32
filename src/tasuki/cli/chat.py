"""`tasuki chat`."""

from __future__ import annotations

import os
import sys
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from time import monotonic

import typer

from tasuki import Pending, RunCancelled, TasukiError, UsageError
from tasuki._utils.blocking import block_on
from tasuki.cli.asking import Person, describe, job_text
from tasuki.cli.conversation import AnyResult, Conversation, new_thread_id
from tasuki.cli.exits import ExitCode, exit_code, report
from tasuki.cli.loading import DepsOption, ModelOption, StoreOption, TeamArgument
from tasuki.cli.options import LimitOption, ThreadOption, limits_of
from tasuki.cli.terminal import YELLOW, note

_HELP = """\
/new starts a new thread · /resume goes on with a stopped run · Ctrl-C cancels a run · Ctrl-D leaves
/jobs lists background work · /decide asks about what waits · /cancel JOB stops a job"""
_NEWS_SECONDS = 0.4

Run = Callable[[], AnyResult]


def chat(
    team: TeamArgument,
    thread: ThreadOption = None,
    limit: LimitOption = None,
    model: ModelOption = None,
    store: StoreOption = None,
    deps: DepsOption = None,
) -> None:
    """Talk with a team, and settle its approvals and questions in place."""
    talk = Conversation(
        team, new_thread_id() if thread is None else thread, model, store, deps, limits_of(limit)
    )
    person = Person()
    can_redraw = (
        person.is_present and sys.stdout.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")
    )
    with talk.team:
        raise typer.Exit((_LiveChat if can_redraw else _Chat)(talk, person).converse())


class _Chat:
    """Takes a line, and runs it to its end before the next."""

    def __init__(self, talk: Conversation, person: Person) -> None:
        self.talk = talk
        self.person = person
        self._ready: deque[Run] = deque()  # each gives a run's result, or raises its error

    def converse(self) -> ExitCode:
        """A person at a terminal carries on after any trouble. A pipe cannot react, so it stops there."""
        is_present = self.person.is_present
        note(f"thread {self.talk.thread}\n{_HELP}" if is_present else f"thread {self.talk.thread}")
        self._open()
        code = ExitCode.DONE
        while is_present or code is ExitCode.DONE:
            try:
                code = self._end_turn(self._ready.popleft()) if self._ready else self._take(self._read())
            except EOFError:
                self._leave()
                return ExitCode.DONE
            except KeyboardInterrupt:
                self._interrupt()
                code = ExitCode.INTERRUPTED
        return code

    @property
    def _is_busy(self) -> bool:
        return False

    def _open(self) -> None:
        info = self.talk.info()
        if info and (info.jobs or info.deadline):
            self.talk.wake()
        if info and info.status == "paused":
            self._ready.append(self.talk.latest)

    def _read(self) -> str:
        self.talk.show_news()
        return self.person.read("you> ").strip()

    def _start(self, run: Run) -> None:
        self._ready.append(run)

    def _send(self, message: object) -> AnyResult:
        return self.talk.send(message)

    def _interrupt(self) -> None:
        """Ctrl-C came while no run was in the foreground."""

    def _leave(self) -> None:
        if self.talk.info():
            last = self.talk.wait_for_jobs(self.talk.latest())
            self.talk.show_news()  # a job may have ended since the last prompt
            self.talk.explain_jobs(last)

    def _take(self, text: str) -> ExitCode:
        match text.split():
            case ["/quit" | "/exit"]:
                raise EOFError
            case ["/help"]:
                note(_HELP)
            case ["/new"] if self._is_busy:
                note("A run is under way. Wait for it, or cancel it with Ctrl-C.")
            case ["/new"]:
                self.talk.switch_to(new_thread_id())
                note(f"thread {self.talk.thread}")
            case ["/resume"]:
                self._start(self.talk.resume)
            case ["/jobs"]:
                self._list_jobs()
            case ["/decide"]:
                return self._decide_later_calls()
            case ["/cancel", *words]:
                self._cancel_job("".join(words))
            case _ if text:
                self._start(partial(self._send, self.talk.typed(text)))
        return ExitCode.DONE

    def _end_turn(self, run: Run) -> ExitCode:
        try:
            result = run()
            if self._is_busy:  # a later message has the thread, and its result will say how that stands
                return ExitCode.DONE
            awaited = [call for call in result.pending if not call.job]
            if result.status == "paused" and awaited and self._ask(awaited):
                return ExitCode.DONE
        except (KeyboardInterrupt, RunCancelled):
            self.talk.explain_cancel("Send a new message, or /resume.")
            return ExitCode.INTERRUPTED
        except TasukiError as error:
            self.talk.explain_stop(error)
            return exit_code(error)
        if result.status != "done":
            self.talk.explain_wait(result)
        elif result.pending:
            note("/decide settles what waits. You can go on talking meanwhile.")
        return ExitCode.WAITING if result.status == "paused" else ExitCode.DONE

    def _ask(self, calls: Sequence[Pending]) -> bool:
        """Ask about them and go on. Return False if the person has left them open."""
        decisions = self.person.decide_all(calls)
        if decisions:
            self._start(partial(self.talk.decide, decisions, can_ask_again=self.person.is_present))
        return bool(decisions)

    def _decide_later_calls(self) -> ExitCode:
        pending = self.talk.latest().pending if self.talk.info() else []
        if not pending:
            note("Nothing waits for a decision.")
        try:
            self._ask(pending)
        except UsageError as error:  # a pipe's line was no decision
            report(error)
            return exit_code(error)
        return ExitCode.DONE

    def _list_jobs(self) -> None:
        result = self.talk.latest() if self.talk.info() else None
        if not (result and result.jobs):
            note("There is no background work.")
            return
        for job in result.jobs:
            note(job_text(job))
        for pending in result.pending:
            note(f"Waiting: {describe(pending)}", YELLOW)

    def _cancel_job(self, number: str) -> None:
        if not number.isdecimal():
            note("Name the job by its number, as in /cancel 1. /jobs lists them.")
        elif not (
            self.talk.info() and block_on(self.talk.team.threads.cancel(self.talk.thread, job=int(number)))
        ):
            note(f"There is no open job {number}.")


class _LiveChat(_Chat):
    """Keeps the prompt open while runs go on, so that a message can steer one and news can come in."""

    def __init__(self, talk: Conversation, person: Person) -> None:
        from tasuki.cli.prompt import Prompt

        super().__init__(talk, person)
        self._prompt = Prompt()
        self._pool = ThreadPoolExecutor(max_workers=64)
        self._runs: list[Future[AnyResult]] = []
        self._next_news = 0.0
        talk.out = self._prompt.out

    @property
    def _is_busy(self) -> bool:
        return bool(self._runs or self._ready)

    def _read(self) -> str:
        from tasuki.cli.prompt import Woken

        try:
            return self._prompt.read("...> " if self._runs else "you> ", self._tick).strip()
        except Woken:
            return ""

    def _tick(self) -> bool:
        """Show any news, and return True once a run has ended."""
        for run in [run for run in self._runs if run.done()]:
            self._runs.remove(run)
            self._ready.append(run.result)
        if not self._is_busy and monotonic() >= self._next_news:
            self._next_news = monotonic() + _NEWS_SECONDS
            self.talk.show_news()
        return bool(self._ready)

    def _start(self, run: Run) -> None:
        self._runs.append(self._pool.submit(run))

    def _send(self, message: object) -> AnyResult:
        on_busy = self.talk.team.on_busy
        return self.talk.send(message, on_busy="steer" if on_busy == "queue" else on_busy)

    def _interrupt(self) -> None:
        block_on(self.talk.team.threads.store.interrupt(self.talk.thread))  # its jobs go on

    def _leave(self) -> None:
        """Let the runs under way end. Jobs are not waited for, since the person wants to leave."""
        while not all(run.done() for run in self._runs):
            try:
                wait(self._runs)
            except KeyboardInterrupt:
                self._interrupt()
        for run in self._runs:
            if isinstance(error := run.exception(), TasukiError):
                self.talk.explain_stop(error)
        if self.talk.info():
            self.talk.explain_jobs(self.talk.latest())

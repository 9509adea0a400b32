"""The calls that run a team: async, sync and streamed."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Coroutine, Mapping
from functools import partial
from typing import Any, Generic, Unpack, overload

from tasuki._utils.blocking import block_on
from tasuki.approvals import Decision
from tasuki.engine.dispatch import Dispatcher, WhenBusy
from tasuki.engine.stream import Sink, events_of
from tasuki.errors import UsageError
from tasuki.options import (
    Deps,
    Output,
    ResumeOptions,
    RunOptions,
    State,
    checked_on_busy,
    unknown_option,
)
from tasuki.result import Result, TypedEvent

Decisions = Mapping[str, Decision] | None

_RUN_OPTIONS = RunOptions.__optional_keys__ | {"deps"}
_RESUME_OPTIONS = ResumeOptions.__optional_keys__ | {"deps"}


class Runnable(Generic[Deps, State, Output]):
    """The half of a `Team` that takes messages and decisions. Each call ends in `_run` or `_resume`."""

    deps_type: type[Deps] | None
    on_busy: WhenBusy
    _dispatcher: Dispatcher

    # Each of these has two signatures, so that a type checker asks for `deps` if the team declares them.
    @overload
    async def run(
        self, input: Any, *, deps: Deps, **options: Unpack[RunOptions[State]]
    ) -> Result[Output, State]: ...
    @overload
    async def run(
        self: Runnable[None, State, Output], input: Any, **options: Unpack[RunOptions[State]]
    ) -> Result[Output, State]: ...
    async def run(
        self, input: Any, *, deps: Any = None, **options: Unpack[RunOptions[State]]
    ) -> Result[Output, State]:
        """Send text, a typed value or a list of messages, and wait until the run ends or pauses.

        `deps` is what tools reach as `ctx.deps`. It is never stored, so `resume` needs it too.
        """
        return await self._run(input, deps, options, None)

    @overload
    def run_sync(
        self, input: Any, *, deps: Deps, **options: Unpack[RunOptions[State]]
    ) -> Result[Output, State]: ...
    @overload
    def run_sync(
        self: Runnable[None, State, Output], input: Any, **options: Unpack[RunOptions[State]]
    ) -> Result[Output, State]: ...
    def run_sync(
        self, input: Any, *, deps: Any = None, **options: Unpack[RunOptions[State]]
    ) -> Result[Output, State]:
        """`run`, for code that is not async. It works from any thread, and inside a running event loop."""
        return block_on(self._run(input, deps, options, None))

    @overload
    def stream(
        self, input: Any, *, deps: Deps, **options: Unpack[RunOptions[State]]
    ) -> AsyncGenerator[TypedEvent[Output, State], None]: ...
    @overload
    def stream(
        self: Runnable[None, State, Output], input: Any, **options: Unpack[RunOptions[State]]
    ) -> AsyncGenerator[TypedEvent[Output, State], None]: ...
    def stream(
        self, input: Any, *, deps: Any = None, **options: Unpack[RunOptions[State]]
    ) -> AsyncGenerator[TypedEvent[Output, State], None]:
        """`run`, as events. The last carries the `Result`, and closing the stream early cancels the run."""
        return events_of(partial(self._run, input, deps, options))

    @overload
    async def resume(
        self, thread: str | None, decisions: Decisions = None, *, deps: Deps, **options: Unpack[ResumeOptions]
    ) -> Result[Output, State]: ...
    @overload
    async def resume(
        self: Runnable[None, State, Output],
        thread: str | None,
        decisions: Decisions = None,
        **options: Unpack[ResumeOptions],
    ) -> Result[Output, State]: ...
    async def resume(
        self,
        thread: str | None,
        decisions: Decisions = None,
        *,
        deps: Any = None,
        **options: Unpack[ResumeOptions],
    ) -> Result[Output, State]:
        """Go on after a pause, a crash, a failure or a limit. A finished run just gives its result again."""
        return await self._resume(thread, decisions, deps, options, None)

    @overload
    def resume_sync(
        self, thread: str | None, decisions: Decisions = None, *, deps: Deps, **options: Unpack[ResumeOptions]
    ) -> Result[Output, State]: ...
    @overload
    def resume_sync(
        self: Runnable[None, State, Output],
        thread: str | None,
        decisions: Decisions = None,
        **options: Unpack[ResumeOptions],
    ) -> Result[Output, State]: ...
    def resume_sync(
        self,
        thread: str | None,
        decisions: Decisions = None,
        *,
        deps: Any = None,
        **options: Unpack[ResumeOptions],
    ) -> Result[Output, State]:
        """`resume`, for code that is not async."""
        return block_on(self._resume(thread, decisions, deps, options, None))

    @overload
    def resume_stream(
        self, thread: str | None, decisions: Decisions = None, *, deps: Deps, **options: Unpack[ResumeOptions]
    ) -> AsyncGenerator[TypedEvent[Output, State], None]: ...
    @overload
    def resume_stream(
        self: Runnable[None, State, Output],
        thread: str | None,
        decisions: Decisions = None,
        **options: Unpack[ResumeOptions],
    ) -> AsyncGenerator[TypedEvent[Output, State], None]: ...
    def resume_stream(
        self,
        thread: str | None,
        decisions: Decisions = None,
        *,
        deps: Any = None,
        **options: Unpack[ResumeOptions],
    ) -> AsyncGenerator[TypedEvent[Output, State], None]:
        """`resume`, as events."""
        return events_of(partial(self._resume, thread, decisions, deps, options))

    async def recover(
        self, thread: str, *, deps: Deps | None = None, **options: Unpack[ResumeOptions]
    ) -> Result[Output, State] | None:
        """`resume` a run whose process died, and tell `notify` of its answer, since its caller is gone.

        Return None if the run has gone on meanwhile, so that any number of processes may try.
        """
        self._check_options(deps, options, _RESUME_OPTIONS, "recover")
        return await self._dispatcher.recover(thread, deps, options)

    def _run(
        self, given: Any, deps: Any, options: Mapping[str, Any], sink: Sink | None
    ) -> Coroutine[Any, Any, Result[Output, State]]:
        self._check_options(deps, options, _RUN_OPTIONS, "run")
        on_busy = checked_on_busy(options.get("on_busy") or self.on_busy)
        return self._dispatcher.run(given, deps, on_busy, options, sink)

    async def _resume(
        self,
        thread: str | None,
        decisions: Decisions,
        deps: Any,
        options: Mapping[str, Any],
        sink: Sink | None,
    ) -> Result[Output, State]:
        self._check_options(deps, options, _RESUME_OPTIONS, "resume")
        if thread is None:
            raise UsageError("That run had no thread, so it left nothing to resume. Pass thread= to run.")
        on_busy = checked_on_busy(options.get("on_busy") or self.on_busy)
        return await self._dispatcher.resume(thread, decisions or {}, deps, on_busy, options, sink)

    def _check_options(self, deps: Any, options: Mapping[str, Any], known: frozenset[str], call: str) -> None:
        if problem := unknown_option(options, known, call):
            raise UsageError(problem)
        if self.deps_type is not None and deps is None:
            wanted = getattr(self.deps_type, "__name__", self.deps_type)
            raise UsageError(
                f"This team's tools need deps, which are never stored. Pass {call}(..., deps={wanted}(...))."
            )

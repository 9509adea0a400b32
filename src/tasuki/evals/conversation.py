"""One run of a case: its turns in order, on a thread of its own."""

from __future__ import annotations

import os
from collections.abc import Callable
from time import perf_counter
from typing import Any, TypedDict, TypeVar

from msgspec.structs import asdict, replace

from tasuki import events as ev
from tasuki.agent import ModelChoice
from tasuki.errors import AuthenticationError, MissingExtra, TasukiError, TeamError, UsageError
from tasuki.evals import actors
from tasuki.evals.cases import Case, Turn
from tasuki.evals.checks import calls_made, failed_checks, tool_names
from tasuki.evals.outcome import Outcome, TurnOutcome
from tasuki.evals.recordings import RecordedTurn, StandIn, recorded_turns
from tasuki.guardrails import ToolUse
from tasuki.limits import Limits
from tasuki.result import Result, usage_of
from tasuki.team import Team
from tasuki.threads import Threads
from tasuki.tools.recorded import RecordedResults
from tasuki.usage import Usage

FATAL = (AuthenticationError, MissingExtra, TeamError)  # every other case would meet it too

T = TypeVar("T", bound=TurnOutcome)


class EvalOptions(TypedDict, total=False):
    """The options of `evaluate`.

    Attributes:
        concurrency: How many cases run at once; 8 by default.
        repeats: How many times each case runs, for pass^k; once by default.
        real_tools: Run tools, hooks and graph functions for real. A call that needs approval still pauses.
        stand_in: Gives the result of each of those when they are not run. By default it is "Done."
        judge_model: The model that judges rubrics.
        user_model: The model that plays the user of a case with a goal.
        deps: As for `Team.run`.
        limits: As for `Team.run`: they bound each turn.
        on_outcome: Called as each run of a case finishes.
        keep_in: Where to store each run's thread, to trace it. `Outcome.thread` then has its id.
    """

    concurrency: int
    repeats: int
    real_tools: bool
    stand_in: Callable[[ToolUse], Any] | None
    judge_model: ModelChoice | None
    user_model: ModelChoice | None
    deps: Any
    limits: Limits | None
    on_outcome: Callable[[Outcome], Any] | None
    keep_in: Threads | None


class Conversation:
    """Plays a case. `team` has `stand_in` already, which is `None` if tools really run."""

    def __init__(
        self, team: Team[Any, Any, Any], case: Case, stand_in: StandIn | None, options: EvalOptions
    ) -> None:
        self._team = team
        self._case = case
        self._stand_in = stand_in
        self._options = options
        self._thread: str | None = None
        self._recorded: RecordedTurn | None = None
        self._opening_options: dict[str, Any] = {}
        self._turns: list[TurnOutcome] = []
        self._exchanges: list[dict[str, Any]] = []  # as the judge and the simulated user are shown them
        self._user_usage = Usage()

    async def play(self, repeat: int) -> Outcome:
        outcome = await self._play(repeat)
        keep_in = self._options.get("keep_in")
        threads = self._team.threads
        if keep_in is None or not await threads.store.info("case"):
            return outcome
        kept = await keep_in.import_(await threads.export("case"), into=f"eval-{os.urandom(6).hex()}")
        return replace(outcome, thread=kept)

    async def _play(self, repeat: int) -> Outcome:
        case = self._case
        await self._open()
        if not case.is_conversation:
            return Outcome(**asdict(await self._take_turn(case)), repeat=repeat)
        for turn in [Turn(case.message)] if case.has_message else case.turns:
            await self._take_turn(turn)
        error = await self._pursue_goal(case.goal) if case.goal else ""
        whole = self._summarize(repeat, error)
        earlier = self._exchanges[: len(self._exchanges) - len(self._turns)]
        return await self._grade(whole, self._turns, earlier)

    async def _open(self) -> None:
        """Give the case a store of its own if it needs a thread, and load its recording."""
        case = self._case
        if case.is_conversation or case.recording or self._options.get("keep_in"):
            self._team = self._team.override(store=":memory:")
            self._thread = "case"
        if not case.recording:
            return
        threads = self._team.threads
        source, turns = await import_recording(case, threads)
        self._recorded = turns[-1]
        self._opening_options = await self._recorded.prepare(threads, source, into="case")
        for turn in turns[:-1]:
            self._exchanges.append({"user": turn.message, "assistant": turn.ended and turn.ended.output})
        if self._stand_in:
            self._team = self._team.override(stand_in=RecordedResults(self._recorded.events, self._stand_in))

    async def _take_turn(self, turn: Turn) -> TurnOutcome:
        message = turn.message
        options = {"thread": self._thread, "deps": self._options.get("deps")}
        if self._recorded and not self._turns:
            options |= self._opening_options
            if message == self._recorded.message:
                message = self._recorded.input
        started = perf_counter()
        result, error = await try_run(self._team, message, limits=self._options.get("limits"), **options)
        outcome = TurnOutcome(turn, [], "failed", perf_counter() - started, error=error)
        if result:
            last, events = await self._with_jobs(result)
            outcome = replace(
                self._observe(outcome, last, events), path=result.path, seconds=perf_counter() - started
            )
        outcome = await self._grade(outcome, [outcome], self._exchanges)
        self._turns.append(outcome)
        self._exchanges.append(actors.as_exchange(outcome))
        return outcome

    async def _with_jobs(self, result: Result[Any, Any]) -> tuple[Result[Any, Any], list[ev.StoredEvent]]:
        """Wait for the run's jobs, whose follow-up is part of the turn. Return its result and its events."""
        events = result.events
        if result.thread is None or not any(isinstance(event, ev.JobStarted) for event in events):
            return result, events
        threads = self._team.threads
        return await threads.wait(result.thread), await threads.events(result.thread, events[0].seq - 1)

    def _observe(
        self, outcome: TurnOutcome, result: Result[Any, Any], events: list[ev.StoredEvent]
    ) -> TurnOutcome:
        calls = calls_made(events)
        spent = [
            usage_of(e) for e in map(ev.unwrapped, events) if isinstance(e, ev.ModelReplied | ev.ModelSpent)
        ]
        endings = [event for event in events if isinstance(event, ev.RunEnded)]
        return replace(
            outcome,
            status=result.status,
            agent=result.agent,
            tools=tool_names(calls),
            calls=calls,
            output=endings[-1].output if endings else None,
            usage=sum(spent, Usage()),
            routed=any(isinstance(event, ev.Routed) for event in events),
            stand_ins=_count_effects(events) if self._stand_in else 0,
        )

    async def _pursue_goal(self, goal: str) -> str:
        """Let a model play the user until it is done. Return its error, if it had one."""
        for _ in range(self._case.max_turns):
            if self._turns and self._turns[-1].error:
                break
            try:
                result = await actors.next_user_message(
                    self._options.get("user_model"), goal, self._exchanges
                )
            except FATAL:
                raise
            except TasukiError as error:
                return f"The simulated user failed with {describe(error)}"
            self._user_usage += _total(result)
            if actors.DONE in result.output.casefold():
                break
            await self._take_turn(Turn(result.output))
        return "" if self._turns else "The simulated user was done before its first message."

    def _summarize(self, repeat: int, error: str) -> Outcome:
        turns = self._turns
        if not turns:
            return Outcome(self._case, [], "failed", 0.0, error=error, repeat=repeat)
        calls = [call for turn in turns for call in turn.calls]
        path: list[str] = []
        for turn in turns:
            is_same_agent = path[-1:] == turn.path[:1]
            path += turn.path[1:] if is_same_agent else turn.path
        return Outcome(
            case=self._case,
            failed=[],
            status=turns[-1].status,
            seconds=sum(turn.seconds for turn in turns),
            error=error,
            agent=turns[-1].agent,
            path=path,
            tools=tool_names(calls),
            calls=calls,
            output=turns[-1].output,
            usage=sum((turn.usage for turn in turns), Usage()),
            eval_usage=sum((turn.eval_usage for turn in turns), self._user_usage),
            routed=any(turn.routed for turn in turns),
            stand_ins=sum(turn.stand_ins for turn in turns),
            turns=turns,
            repeat=repeat,
        )

    async def _grade(self, outcome: T, turns: list[TurnOutcome], earlier: list[dict[str, Any]]) -> T:
        """Fill in the failed checks, asking the judge about `turns` if there is a rubric."""
        expected = outcome.case
        if outcome.error:
            return replace(outcome, failed=expected.checks)
        failed = failed_checks(expected, outcome)
        if expected.rubric is None:
            return replace(outcome, failed=failed)
        try:
            result = await actors.judge(self._options.get("judge_model"), expected.rubric, turns, earlier)
        except FATAL:
            raise
        except TasukiError as error:
            return replace(
                outcome, failed=[*failed, "rubric"], error=f"The judge failed with {describe(error)}"
            )
        return replace(
            outcome,
            failed=failed if result.output.met else [*failed, "rubric"],
            verdict=result.output.reason,
            eval_usage=outcome.eval_usage + _total(result),
        )


async def import_recording(case: Case, threads: Threads) -> tuple[str, list[RecordedTurn]]:
    """Store a case's recording in `threads`, and return its id and its turns."""
    try:
        thread = await threads.import_(case.recording or "", into="recording")
    except UsageError as error:
        raise case.error(f"its recording cannot be read. {error}") from None
    turns = recorded_turns(await threads.events(thread))
    if not turns:
        raise case.error("its recording has no turn. Save the case again.")
    return thread, turns


async def try_run(
    team: Team[Any, Any, Any], message: Any, **options: Any
) -> tuple[Result[Any, Any] | None, str]:
    """Run a message, and return its result and its error. A run that raised may have a partial result."""
    try:
        return await team.run(message, **options), ""
    except FATAL:
        raise
    except Exception as error:
        partial = getattr(error, "result", None)
        return partial if isinstance(partial, Result) else None, describe(error)


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _total(result: Result[Any, Any]) -> Usage:
    return sum(result.usage.by_agent.values(), Usage())


def _count_effects(events: list[ev.StoredEvent]) -> int:
    """Count the calls that got a stand-in's result. Delegates really run, so they are left out."""
    started = {event.call_id for event in events if isinstance(event, ev.ToolStarted)}
    return len(started - {event.call_id for event in events if isinstance(event, ev.FrameOpened)})

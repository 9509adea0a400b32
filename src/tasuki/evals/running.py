"""Running cases through a team, many at once and with no effect on the world."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Iterable
from time import perf_counter
from typing import Any, TypedDict, Unpack

from tasuki import events as ev
from tasuki._utils.blocking import block_on
from tasuki.errors import AuthenticationError, MissingExtra, TeamError, UsageError, nearest
from tasuki.evals.cases import Case, failed_checks, observed
from tasuki.evals.files import read_cases
from tasuki.evals.names import in_team_terms
from tasuki.evals.outcome import Outcome
from tasuki.evals.report import Report
from tasuki.guardrails import ToolUse
from tasuki.limits import Limits
from tasuki.nodes import FunctionNode
from tasuki.result import Result, usage_of
from tasuki.team import Team
from tasuki.usage import Usage

Cases = Iterable[Case] | str | os.PathLike[str]

_STAND_IN = "Done."
_FATAL = (AuthenticationError, MissingExtra, TeamError)  # every other case would meet it too


class EvalOptions(TypedDict, total=False):
    """The options of `evaluate`.

    Attributes:
        concurrency: How many cases run at once; 8 by default.
        real_tools: Run tools, hooks and graph functions for real. A call that needs approval still pauses.
        stand_in: Gives the result of each of those when they are not run. By default it is "Done."
        deps: As for `Team.run`.
        limits: As for `Team.run`: they bound each case.
        on_outcome: Called as each case finishes.
    """

    concurrency: int
    real_tools: bool
    stand_in: Callable[[ToolUse], Any] | None
    deps: Any
    limits: Limits | None
    on_outcome: Callable[[Outcome], Any] | None


async def evaluate(team: Team[Any, Any, Any], cases: Cases, **options: Unpack[EvalOptions]) -> Report:
    """Run each case, or each one in a file, as a new conversation. The team's store is not touched."""
    _check(team, options)
    cases = read_cases(cases) if isinstance(cases, str | os.PathLike) else cases
    given = list(cases) if isinstance(cases, Iterable) else []
    if not given or not all(isinstance(case, Case) for case in given):
        raise UsageError("Give the path of a cases file, or a list of one or more Case objects.")
    waiting, outcomes = enumerate(in_team_terms(given, team)), dict[int, Outcome]()
    stand_in = None if options.get("real_tools") else options.get("stand_in") or _default_stand_in(team)
    harmless = team.override(store=":memory:", stand_in=stand_in)

    async def work() -> None:
        for place, case in waiting:
            outcomes[place] = await _try(harmless, case, options)
            if on_outcome := options.get("on_outcome"):
                on_outcome(outcomes[place])
            await asyncio.sleep(0)  # runs that never wait must not starve a cancel

    started = perf_counter()
    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(options.get("concurrency", 8), len(given))):
                workers.create_task(work())
    except ExceptionGroup as group:
        raise group.exceptions[0] from group.exceptions[0].__cause__
    return Report([outcomes[place] for place in range(len(given))], perf_counter() - started)


def evaluate_sync(team: Team[Any, Any, Any], cases: Cases, **options: Unpack[EvalOptions]) -> Report:
    """`evaluate`, for code that is not async."""
    return block_on(evaluate(team, cases, **options))


def _check(team: Team[Any, Any, Any], options: EvalOptions) -> None:
    if not isinstance(team, Team):
        raise UsageError(
            f"evaluate takes a Team, not {team!r}. Make one with Team(agent) or load_team(file)."
        )
    for name in options.keys() - EvalOptions.__optional_keys__:
        raise UsageError(f"evaluate has no option {name!r}. {nearest(name, EvalOptions.__optional_keys__)}")
    if options.get("concurrency", 1) < 1:
        raise UsageError("concurrency must be 1 or more.")
    if options.get("real_tools") and options.get("stand_in"):
        raise UsageError("Tools either run for real or have a stand-in. Choose one.")
    if team.deps_type is not None and options.get("deps") is None:
        raise UsageError("This team needs deps. Pass evaluate(..., deps=...).")


def _default_stand_in(team: Team[Any, Any, Any]) -> Callable[[ToolUse], Any]:
    """A graph's function gives nothing, so that the step after it gets the output of the one before."""
    nodes = (node for roster in team.compiled.nested() for node in roster.nodes.values())
    functions = {node.name for node in nodes if isinstance(node, FunctionNode)}

    async def stand_in(use: ToolUse) -> str | None:
        return None if use.tool in functions else _STAND_IN

    return stand_in


async def _try(team: Team[Any, Any, Any], case: Case, options: EvalOptions) -> Outcome:
    started, problem = perf_counter(), ""
    try:
        result = await team.run(case.message, deps=options.get("deps"), limits=options.get("limits"))
    except _FATAL:
        raise
    except Exception as error:
        problem = f"{type(error).__name__}: {error}"
        if not isinstance(partial := getattr(error, "result", None), Result):
            return Outcome(case, case.checks, "failed", perf_counter() - started, error=problem)
        result = partial
    seconds, seen, events = perf_counter() - started, observed(result), result.events
    return Outcome(
        case,
        case.checks if problem else failed_checks(case, seen),
        result.status,
        seconds,
        **seen,
        error=problem,
        usage=sum((usage_of(e) for e in events if isinstance(e, ev.ModelReplied | ev.ModelSpent)), Usage()),
        routed=any(type(event) is ev.Routed for event in events),
        stand_ins=0 if options.get("real_tools") else _effects(events),
    )


def _effects(events: list[ev.StoredEvent]) -> int:
    """Delegates really run, so their calls do not count."""
    started = {event.call_id for event in events if isinstance(event, ev.ToolStarted)}
    return len(started - {event.call_id for event in events if isinstance(event, ev.FrameOpened)})

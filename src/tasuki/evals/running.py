"""Running cases through a team, many at once and with no effect on the world."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from time import perf_counter
from typing import Any, TypeVar, Unpack

from tasuki._utils.blocking import block_on
from tasuki.agent import Agent
from tasuki.errors import UsageError, nearest
from tasuki.evals.cases import Case
from tasuki.evals.conversation import Conversation, EvalOptions, import_recording
from tasuki.evals.files import read_cases
from tasuki.evals.names import resolve_names
from tasuki.evals.outcome import Outcome
from tasuki.evals.recordings import StandIn
from tasuki.evals.report import Report
from tasuki.guardrails import ToolUse
from tasuki.nodes import FunctionNode
from tasuki.team import Team
from tasuki.threads import Threads

Cases = Iterable[Case] | str | os.PathLike[str]
Item = TypeVar("Item")
Value = TypeVar("Value")

CONCURRENCY = 8
_STAND_IN_RESULT = "Done."


async def evaluate(team: Team[Any, Any, Any], cases: Cases, **options: Unpack[EvalOptions]) -> Report:
    """Run each case, or each one in a file, as a conversation of its own. The team's store is not touched."""
    _check_options(team, options)
    listed = resolve_names(_load(cases), team)
    await _check_cases(listed, options)
    stand_in = None if options.get("real_tools") else options.get("stand_in") or default_stand_in(team)
    harmless = team.override(store=":memory:", stand_in=stand_in, notify=tell_nobody)
    on_outcome = options.get("on_outcome")

    async def play(run: tuple[Case, int]) -> Outcome:
        case, repeat = run
        outcome = await Conversation(harmless, case, stand_in, options).play(repeat)
        if on_outcome:
            on_outcome(outcome)
        return outcome

    started = perf_counter()
    runs = [(case, repeat) for case in listed for repeat in range(options.get("repeats", 1))]
    outcomes = await map_concurrently(play, runs, options.get("concurrency", CONCURRENCY))
    return Report(outcomes, perf_counter() - started)


def evaluate_sync(team: Team[Any, Any, Any], cases: Cases, **options: Unpack[EvalOptions]) -> Report:
    """`evaluate`, for code that is not async."""
    return block_on(evaluate(team, cases, **options))


async def map_concurrently(
    function: Callable[[Item], Awaitable[Value]], items: Sequence[Item], concurrency: int
) -> list[Value]:
    """Apply `function` to some items at a time, and return the values in order. An error stops them all."""
    waiting = enumerate(items)
    values: dict[int, Value] = {}

    async def work() -> None:
        for place, item in waiting:
            values[place] = await function(item)
            await asyncio.sleep(0)  # runs that never wait must not starve a cancel

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(concurrency, len(items))):
                workers.create_task(work())
    except ExceptionGroup as group:
        raise group.exceptions[0] from group.exceptions[0].__cause__
    return [values[place] for place in range(len(items))]


def tell_nobody(_notice: object) -> None:
    """Take the place of a team's `notify`, so that a trial run pages no one."""


def default_stand_in(team: Team[Any, Any, Any]) -> StandIn:
    """Answer "Done." A graph's function gives nothing, so the next step gets the output of the one before."""
    nodes = (node for inner in team.compiled.nested() for node in inner.nodes.values())
    functions = {node.name for node in nodes if isinstance(node, FunctionNode)}

    async def stand_in(use: ToolUse) -> str | None:
        return None if use.tool in functions else _STAND_IN_RESULT

    return stand_in


def check_team(team: Team[Any, Any, Any], deps: Any, caller: str) -> None:
    if not isinstance(team, Team):
        raise UsageError(
            f"{caller} takes a Team, not {team!r}. Make one with Team(agent) or load_team(file)."
        )
    if team.deps_type is not None and deps is None:
        raise UsageError(f"This team needs deps. Pass {caller}(..., deps=...).")


def check_count(name: str, count: int) -> None:
    if type(count) is not int or count < 1:
        raise UsageError(f"{name} must be 1 or more.")


def _load(cases: Cases) -> list[Case]:
    if isinstance(cases, str | os.PathLike):
        return read_cases(cases)
    listed = list(cases) if isinstance(cases, Iterable) else []
    if not listed or not all(isinstance(case, Case) for case in listed):
        raise UsageError("Give the path of a cases file, or a list of one or more Case objects.")
    return listed


def _check_options(team: Team[Any, Any, Any], options: EvalOptions) -> None:
    check_team(team, options.get("deps"), "evaluate")
    for name in options.keys() - EvalOptions.__optional_keys__:
        raise UsageError(f"evaluate has no option {name!r}. {nearest(name, EvalOptions.__optional_keys__)}")
    check_count("concurrency", options.get("concurrency", 1))
    check_count("repeats", options.get("repeats", 1))
    if options.get("real_tools") and options.get("stand_in"):
        raise UsageError("Tools either run for real or have a stand-in. Choose one.")
    for model in filter(None, (options.get("judge_model"), options.get("user_model"))):
        Team(Agent("judge"), model=model)  # a misspelt provider fails now


async def _check_cases(cases: list[Case], options: EvalOptions) -> None:
    """Refuse a case that cannot be played, before any model call is paid for."""
    for case in cases:
        if case.goal and not options.get("user_model"):
            raise case.error("a goal needs a model to play the user. Give user_model= or --user-model.")
        for part in (case, *case.turns):
            if part.rubric and not options.get("judge_model"):
                raise part.error("a rubric needs a model to judge it. Give judge_model= or --judge-model.")
        if case.recording:
            await import_recording(case, Threads())

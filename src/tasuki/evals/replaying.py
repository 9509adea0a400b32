"""Running stored threads against a changed team, to find where each first goes another way."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.errors import UsageError
from tasuki.evals.conversation import try_run
from tasuki.evals.recordings import RecordedTurn, recorded_turns
from tasuki.evals.running import (
    CONCURRENCY,
    check_count,
    check_team,
    default_stand_in,
    map_concurrently,
    tell_nobody,
)
from tasuki.limits import Limits
from tasuki.messages import ToolCall
from tasuki.result import Result
from tasuki.team import Team
from tasuki.threads import Threads
from tasuki.tools.recorded import CallStart, RecordedResults, requested_arguments


class Step(Struct, frozen=True):
    """Something that a run did. `wording` is a model's free text, which differs on almost every run."""

    action: str
    wording: str = ""
    seq: int = 0

    def __str__(self) -> str:
        return f"{self.action}: {self.wording}" if self.wording else self.action


class _Steps(NamedTuple):
    recorded: list[Step]
    replayed: list[Step]


class Divergence(Struct, frozen=True):
    """The first step at which a replay differs. `turn` counts from 1, and `seq` is the recorded event."""

    turn: int
    message: str
    seq: int
    recorded: str
    replayed: str


class Replay(Struct, frozen=True):
    """One thread's replay. `reworded` counts the turns that took the same steps in other words."""

    thread: str
    turns: int
    reworded: int = 0
    divergence: Divergence | None = None


async def replay(
    team: Team[Any, Any, Any],
    ids: Iterable[str] | str | None = None,
    *,
    threads: Threads | None = None,
    compare_text: bool = False,
    concurrency: int = CONCURRENCY,
    deps: Any = None,
    limits: Limits | None = None,
    on_replay: Callable[[Replay], Any] | None = None,
) -> list[Replay]:
    """Run each turn of stored threads again, from where it started, with its recorded tool results.

    Models are really called. No tool runs, and no store is written to.

    Args:
        team: The changed team.
        ids: The threads to replay; by default, all of them.
        threads: Where they are stored; by default, in the team's store.
        compare_text: Count an answer or a task in other words as a divergence.
        concurrency: How many threads are replayed at once.
        deps: As for `Team.run`.
        limits: As for `Team.run`: they bound each turn.
        on_replay: Called as each thread finishes.
    """
    check_team(team, deps, "replay")
    check_count("concurrency", concurrency)
    source = threads or team.threads
    chosen = await _choose_threads(source, ids)

    async def replay_thread(thread: str) -> Replay:
        harmless = team.override(store=":memory:", notify=tell_nobody)
        copy = await harmless.threads.import_(await source.export(thread), into="recording")
        turns = recorded_turns(await harmless.threads.events(copy))
        result = Replay(thread=thread, turns=len(turns))
        for number, turn in enumerate(turns, 1):
            steps = await _run_again(harmless, copy, turn, deps=deps, limits=limits)
            divergence = _first_divergence(number, turn, steps, compare_text=compare_text)
            if divergence:
                result = msgspec.structs.replace(result, divergence=divergence)
                break
            if _first_divergence(number, turn, steps, compare_text=True):
                result = msgspec.structs.replace(result, reworded=result.reworded + 1)
        if on_replay:
            on_replay(result)
        return result

    return await map_concurrently(replay_thread, chosen, concurrency)


async def _choose_threads(source: Threads, ids: Iterable[str] | str | None) -> list[str]:
    if ids is None:
        chosen = [info.id for info in await source.list()]
    else:
        chosen = [ids] if isinstance(ids, str) else list(dict.fromkeys(ids))
        for thread in chosen:
            await source.info(thread)  # a misspelt id fails before any model is called
    if not chosen:
        raise UsageError("There are no threads to replay. Name the store that holds them.")
    return chosen


async def _run_again(team: Team[Any, Any, Any], source: str, turn: RecordedTurn, **options: Any) -> _Steps:
    options |= await turn.prepare(team.threads, source, into="replay")
    with_results = team.override(stand_in=RecordedResults(turn.events, default_stand_in(team)))
    result, error = await try_run(with_results, turn.input, **options)
    if await team.threads.store.info("replay"):
        await team.threads.delete("replay")
    events = result.events if isinstance(result, Result) else []
    # A background delegate works in line here, and its own steps were not part of the recorded run.
    jobs = {event.tool for event in turn.events if isinstance(event, ev.JobStarted)}
    apart = jobs & {event.tool for event in events if isinstance(event, ev.ToolStarted) and event.delegation}
    replayed = _steps(events, apart) if events else []
    if error:
        replayed.append(Step(f"the run fails with {error}"))
    return _Steps(_steps(turn.events, apart), replayed)


def _first_divergence(
    number: int, turn: RecordedTurn, steps: _Steps, *, compare_text: bool
) -> Divergence | None:
    recorded, replayed = steps
    if turn.ended is None or turn.ended.status not in ("done", "held"):
        replayed = replayed[: len(recorded)]  # the recording stops short, so the rest has nothing to match
    ending = Step("the run ends", seq=turn.events[-1].seq)
    for old, new in zip_longest(recorded, replayed, fillvalue=ending):
        if old.action != new.action or (compare_text and old.wording != new.wording):
            return Divergence(
                turn=number, message=to_text(turn.message), seq=old.seq, recorded=str(old), replayed=str(new)
            )
    return None


def _steps(events: Sequence[ev.StoredEvent], apart: Container[str]) -> list[Step]:
    """List a run's calls, handoffs and answer, in an order that does not depend on timing."""
    steps = list(_Timeline(events, apart).walk(0))
    last = events[-1]
    if isinstance(last, ev.RunEnded) and last.status == "done":
        if isinstance(last.output, str):
            steps.append(Step(f"{last.agent} answers", last.output, last.seq))
        else:
            steps.append(Step(f"{last.agent} answers {_canonical(last.output)}", seq=last.seq))
    return steps


class _Timeline:
    """A run's events by frame. Frames that ran at once are walked one after another.

    `apart` names the delegates whose own steps are left out.
    """

    def __init__(self, events: Sequence[ev.StoredEvent], apart: Container[str]) -> None:
        self._apart = apart
        self._frames: defaultdict[int, list[ev.StoredEvent]] = defaultdict(list)
        self._delegates: dict[str, int] = {}  # the frame that each call opened
        self._arguments: dict[str, Any] = {}  # of the calls that were valid, as the model gave them
        for event in events:
            self._index(event)

    def _index(self, event: ev.StoredEvent) -> None:
        if isinstance(event, ev.FrameOpened):
            # A frame that a tool's own code opened is left out, since no tool runs in a replay.
            if event.kind != "delegate":
                self._frames[event.parent].append(event)
            elif event.key == event.call_id:
                self._delegates[event.call_id] = event.seq
            return
        self._frames[event.frame].append(event)
        if isinstance(event, CallStart):
            self._arguments.setdefault(event.call_id, requested_arguments(event))

    def walk(self, frame: int) -> Iterator[Step]:
        for event in self._frames[frame]:
            if isinstance(event, ev.ModelReplied):
                yield from self._calls(event)
            elif isinstance(event, ev.HandedOff):
                yield Step(f"{_name(event.agent)} hands off to {event.to}", event.task, event.seq)
            elif isinstance(event, ev.FrameOpened):
                yield Step(f"{event.agent} starts", seq=event.seq)
                yield from self.walk(event.seq)

    def _calls(self, reply: ev.ModelReplied) -> Iterator[Step]:
        """Yield a reply's calls, sorted, since they run at once. One that was invalid did nothing."""
        calls = [call for call in reply.message.tool_calls if call.id in self._arguments and not call.control]
        steps = [(self._call_step(reply, call), call) for call in calls]
        for step, call in sorted(steps, key=lambda pair: pair[0].action):
            yield step
            if call.id in self._delegates and call.name not in self._apart:
                yield from self.walk(self._delegates[call.id])

    def _call_step(self, reply: ev.ModelReplied, call: ToolCall) -> Step:
        arguments = _canonical(self._arguments[call.id])
        if call.id in self._delegates or call.name in self._apart:
            return Step(f"{reply.agent} delegates to {call.name}", arguments, reply.seq)
        return Step(f"{reply.agent} calls {call.name} {arguments}", seq=reply.seq)


def _name(agent: str) -> str:
    return "the start" if agent == ev.START else agent


def _canonical(value: Any) -> str:
    return msgspec.json.encode(value, order="sorted").decode()

"""A run, and each of its lines of control: a frame, with the live things that no journal holds."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from time import time
from typing import Any

from tasuki import events as ev
from tasuki._utils.schema import Json, to_json
from tasuki.agent import ModelChoice
from tasuki.delegation import AgentTool
from tasuki.engine.compile.agent import CompiledAgent
from tasuki.engine.compile.team import CompiledTeam
from tasuki.engine.compile.wiring import Exits
from tasuki.engine.journal.frame import Frame
from tasuki.engine.journal.writer import Journal
from tasuki.engine.state import StateType
from tasuki.engine.withholding import without_text
from tasuki.errors import ResumeError, nearest
from tasuki.guardrails import Guardrail, ToolUse
from tasuki.limits import Limits
from tasuki.nodes import Node

Sink = Callable[[Any], None]
Originals = dict[int, tuple[Json, Any]]  # by the id of a value's JSON: that JSON, and the value


class Halt(BaseException):
    """Unwinds a run that waits for a person. It is no `Exception`, so users' handlers let it through."""


class Paused(Halt):
    """A call waits for a decision."""


class Held(Halt):
    """Control has reached the `Human` named in its argument."""


@dataclass(slots=True)
class Run:
    """What all of a run's lines share. `drive` is the loop, for steps that open a child frame."""

    journal: Journal
    limits: Limits
    deps: Any
    drive: Callable[[FrameCursor], Awaitable[None]]
    forced_model: ModelChoice | None = None
    stand_in: Callable[[ToolUse], Any] | None = None  # gives the result of each effect, which does not run
    cost: float = 0.0  # kept only under a cost limit
    originals: Originals = field(default_factory=dict)
    callbacks: asyncio.Future[None] | None = None  # the last async `on_event` call

    def plain(self, value: Any) -> Json:
        """A value as JSON. Within this run, the JSON leads back to the value even with no declared type."""
        plain = to_json(value)
        is_own_object = isinstance(plain, dict | list | str)  # a small number's id is every such number's
        if is_own_object and (type(plain) is not type(value) or isinstance(plain, list)):
            self.originals[id(plain)] = plain, value
        return plain


class FrameCursor:
    """A frame at work. A child line inherits whatever its parent's options imply for it."""

    outer: FrameCursor | None = None  # its parent frame's
    delegation: AgentTool | None = None  # the options under which its home frame was opened
    wired = True  # a delegate follows `then`, but not the graph that it was borrowed from
    is_team = True  # its frame is a whole team's, so the team's entry and output type apply
    withholding = False  # an output guardrail has yet to pass its text
    draft = False  # its text cannot be the run's answer
    model: ModelChoice | None = None
    guardrails: Sequence[Guardrail] = ()
    state_type: StateType

    def __init__(
        self, run: Run, roster: CompiledTeam, frame: Frame, sinks: list[Sink], streaming: bool
    ) -> None:
        self.run, self.frame, self.sinks, self.streaming = run, frame, sinks, streaming
        self.thread = run.journal.thread
        self.state_type = roster.settings.state
        self._join(roster)

    def _join(self, roster: CompiledTeam) -> None:
        self.roster, settings = roster, roster.settings
        self.model = settings.model or self.model
        if settings.state.kind:
            self.state_type = settings.state
        if settings.guardrails:
            self.guardrails = [
                *self.guardrails,
                *(g for g in settings.guardrails if g not in self.guardrails),
            ]
            self.withholding = any(guardrail.on == "output" for guardrail in self.guardrails)

    def child(self, frame: Frame, roster: CompiledTeam | None = None) -> FrameCursor:
        line = object.__new__(FrameCursor)
        vars(line).update(vars(self))
        line.frame, line.outer, line.is_team = frame, self, frame.kind == "team"
        line.wired = line.is_team or (self.wired and frame.kind == "branch")
        line.draft = not line.is_team or self.more_follows
        if roster:
            line._join(roster)
        return line

    @property
    def node(self) -> Node:
        name = self.frame.agent
        if node := self.roster.nodes.get(name):
            return node
        raise ResumeError(
            f"This thread's unfinished work is with {name!r}, which the team no longer has. "
            f"{nearest(name, self.roster.nodes)} Restore it, or send the thread a new message."
        )

    @property
    def kit(self) -> CompiledAgent:
        if kit := self.roster.kits.get(self.frame.agent):
            return kit
        raise ResumeError(f"{self.node!r} was an agent when this thread stopped. Send it a new message.")

    @property
    def state_types(self) -> tuple[StateType, ...]:
        return self.state_type, *self.roster.state_types

    def exits(self, name: str) -> Exits | None:
        return (self.roster.exits if self.wired else self.roster.forced).get(name)

    @property
    def more_follows(self) -> bool:
        """Whether another step is sure to come after the current one."""
        exits = self.exits(self.frame.agent)
        return self.draft or bool(self.frame.debts or (exits and exits.fixed and not self._has_tool_node))

    @property
    def _has_tool_node(self) -> bool:
        return getattr(self.roster.nodes.get(self.frame.agent), "tool_node", None) is not None

    def record(self, event: ev.StoredEvent) -> None:
        """The only way in which a run changes anything."""
        self.stamp(event)
        self.thread.apply(event)
        if self.sinks:
            self.announce(event)

    def stamp(self, event: ev.StoredEvent) -> None:
        event.seq, event.time, event.frame = len(self.thread.events) + 1, time(), self.frame.id
        event.agent = event.agent or self.frame.agent

    def announce(self, event: ev.StoredEvent) -> None:
        self.emit(without_text(event, self.frame) if self.withholding else event)

    def emit(self, event: ev.BaseEvent) -> None:
        for sink in self.sinks:
            sink(event)


async def together(jobs: Sequence[Awaitable[None]]) -> None:
    """Let every job finish, since one cut short would leave its effect unknown. Then raise the worst."""
    if len(jobs) == 1:
        return await jobs[0]
    raised = [outcome for outcome in await asyncio.gather(*jobs, return_exceptions=True) if outcome]
    if raised:
        raise min(raised, key=precedence)
    return None


def precedence(error: BaseException) -> int:
    """A failure comes first. A person takes over last, since approvals settle before control moves."""
    return isinstance(error, Halt) + isinstance(error, Held)

"""A frame at work: the journal's record of it, with the live objects that no journal holds."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Sequence
from time import time
from typing import Any, NamedTuple, Protocol

from msgspec import Struct, field
from msgspec.structs import force_setattr, replace

from tasuki import events as ev
from tasuki._utils.schema import Json, to_json
from tasuki.delegation import AgentTool
from tasuki.engine.compile.agent import CompiledAgent
from tasuki.engine.compile.team import CompiledTeam
from tasuki.engine.frame_options import FrameOptions
from tasuki.engine.journal.fold import apply
from tasuki.engine.journal.frame import Frame
from tasuki.engine.journal.thread import Job
from tasuki.engine.journal.writer import Journal
from tasuki.engine.setup import Setup
from tasuki.engine.stream import CallbackQueue, Sink, outgoing
from tasuki.errors import ResumeError, nearest
from tasuki.limits import Limits
from tasuki.nodes import Node

Originals = dict[int, tuple[Json, Any]]
"""By the id of a value's JSON: that JSON, and the value that it came from."""


class Driver(NamedTuple):
    """The ways back into the loop, for steps that open a child. They are passed in, so imports point down."""

    drive: Callable[[FrameCursor], Awaitable[None]]
    run_agent: Callable[..., Awaitable[Any]]
    call_tool: Callable[..., Awaitable[Any]]


class JobControl(Protocol):
    """How steps reach background jobs, which have runs of their own."""

    async def start(self, journal: Journal, job: Job, deps: Any) -> None: ...
    async def close_cancelled(self, journal: Journal, job: Job, deps: Any) -> None: ...


class Run(Struct, kw_only=True):
    """What all the frames of a run share. One that cannot start jobs has no `jobs`."""

    setup: Setup
    journal: Journal
    driver: Driver
    limits: Limits
    deps: Any
    jobs: JobControl | None = None
    originals: Originals = {}
    callbacks: CallbackQueue = field(default_factory=CallbackQueue)
    request_sinks: tuple[Sink, ...] = ()  # observers that are told of each model call as it starts

    def to_json(self, value: Any) -> Json:
        """Return a value as JSON.

        Within this run, the JSON leads back to the value even with no declared type.
        """
        plain = to_json(value)
        has_own_id = isinstance(plain, dict | list | str)  # a small number's id is every such number's
        if has_own_id and (type(plain) is not type(value) or isinstance(plain, list)):
            self.originals[id(plain)] = (plain, value)
        return plain


class FrameCursor:
    """What each step is given. `record` is the only way in which a step changes anything.

    Attributes:
        exits: Returns the forced and graph edges that lead on from a member, in this frame.
        outer: The cursor of the parent frame.
        sinks: The listeners to this frame's events.
        is_streaming: One of them wants text as it arrives.
    """

    __slots__ = ("exits", "frame", "is_streaming", "options", "outer", "run", "sinks", "team", "thread")

    def __init__(
        self, run: Run, frame: Frame, options: FrameOptions, outer: FrameCursor | None = None
    ) -> None:
        self.run = run
        self.thread = run.journal.thread
        self.frame = frame
        self.options = options
        self.team = options.team
        self.exits = (self.team.exits if options.follows_graph else self.team.forced).get
        self.outer = outer
        self.sinks: Sequence[Sink] = outer.sinks if outer else ()
        self.is_streaming: bool = outer.is_streaming if outer else False

    def child(
        self, frame: Frame, team: CompiledTeam | None = None, delegation: AgentTool | None = None
    ) -> FrameCursor:
        """Return the cursor of a child frame, which runs in `team` if that is another."""
        kind = frame.kind
        options = replace(
            self.options,
            delegation=delegation if kind == "delegate" else self.options.delegation,
            is_team=kind == "team",
            follows_graph=kind == "team" or (kind == "branch" and self.options.follows_graph),
            is_draft=kind != "team" or self.writes_draft,
        )
        return FrameCursor(self.run, frame, options.within(team) if team else options, self)

    def outward(self) -> Iterator[FrameCursor]:
        """Yield this cursor, and then each one around it up to the root's."""
        cursor: FrameCursor | None = self
        while cursor:
            yield cursor
            cursor = cursor.outer

    @property
    def is_conversation(self) -> bool:
        """Whether the frame talks with the user, as no delegate, branch or job does."""
        return self.frame.history is self.thread.root.history and not self.thread.job

    @property
    def jobs(self) -> JobControl:
        assert self.run.jobs is not None
        return self.run.jobs

    @property
    def node(self) -> Node:
        """The member that has control."""
        name = self.frame.agent
        if name in self.team.nodes:
            return self.team.nodes[name]
        raise ResumeError(
            f"This thread's unfinished work is with {name!r}, which the team no longer has. "
            f"{nearest(name, self.team.nodes)} Restore it, or send the thread a new message."
        )

    @property
    def agent(self) -> CompiledAgent:
        """The agent that has control."""
        compiled = self.team.agents.get(self.frame.agent)
        if compiled is None:
            raise ResumeError(f"{self.node!r} was an agent when this thread stopped. Send it a new message.")
        return compiled

    @property
    def writes_draft(self) -> bool:
        """Whether another step will, or may, come between this member's answer and the run's."""
        if self.options.is_draft or self.frame.pending_edges:
            return True
        exits = self.exits(self.frame.agent)
        if exits is None:
            return False
        # A router that only stands between an agent and its tools does not make its answer a draft.
        tool_node = getattr(self.team.nodes.get(self.frame.agent), "tool_node", None)
        return bool(set(exits.targets) - {ev.END, tool_node}) or (exits.is_open_ended and not tool_node)

    def listen(self, sink: Sink, *, wants_text: bool = True) -> None:
        self.sinks = (*self.sinks, sink)
        self.is_streaming = self.is_streaming or wants_text

    def record(self, event: ev.StoredEvent) -> None:
        """Add an event of this frame to the thread, and tell the listeners."""
        self.apply(event, self.frame.id)
        if self.sinks:
            self.publish(event)

    def apply(self, event: ev.StoredEvent, frame: int) -> None:
        # Events are frozen, but nobody else has this one yet.
        force_setattr(event, "seq", len(self.thread.events) + 1)
        force_setattr(event, "time", time())
        if frame:
            force_setattr(event, "frame", frame)
        if not event.agent:
            force_setattr(event, "agent", self.frame.agent)
        apply(self.thread, event)

    def publish(self, event: ev.BaseEvent) -> None:
        """Give an event to the listeners, as far as they may see it."""
        shown = outgoing(event, self.frame, holds_text=self.options.holds_text)
        for sink in self.sinks:
            sink(shown)

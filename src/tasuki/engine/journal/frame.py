"""Where one line of control stands. Only the journal's events change it: see `fold.py`."""

from __future__ import annotations

from typing import Any, NamedTuple

from msgspec import Struct

from tasuki import events as ev
from tasuki.engine.history import Fork, History, RemoteContext
from tasuki.engine.journal.call import Call, Snapshot, caller_id
from tasuki.engine.journal.due import ACT, DONE, Due, RunBranches, TakeMove
from tasuki.engine.value import NO_VALUE, Value
from tasuki.messages import Citation


class PendingEdge(NamedTuple):
    """The forced targets of `source`, which handed off elsewhere. They run when that chain finishes."""

    source: str
    targets: tuple[str, ...]


class Write(NamedTuple):
    """One step's changes to the state. `branch` tells parallel branches apart at their join."""

    writer: str
    changes: tuple[ev.Change, ...]
    branch: int = 0
    call: Call | None = None


class Scope(Struct):
    """The state as plain JSON. A branch has its own, and `log` keeps its writes for the join."""

    state: dict[str, Any]
    log: list[Write] | None = None
    writers: dict[str, str] = {}


class Step(Struct):
    """The work since the frame's last reply, answer or handoff. The next of those replaces it.

    Attributes:
        run: With `seq`, the run and the event that began it. Calls derive their ids from them.
        reply: The reply that began it, if one did.
        children: Child frames, by the key that finds them again after a resume.
        delegates: The same frames, by the call that opened them.
        nested: The calls that `ctx.call` made, by the call that made them.
        verdict: The guardrails' latest verdict.
    """

    run: str
    seq: int
    reply: ev.ModelReplied | ev.Routed | None = None
    calls: dict[str, Call] = {}
    children: dict[str, Frame] = {}
    delegates: dict[str, list[Frame]] = {}
    nested: dict[str, list[Call]] = {}
    verdict: ev.Checked | None = None

    @property
    def id(self) -> str:
        return f"call_{self.run}_{self.seq}"

    @property
    def handoff_call_id(self) -> str:
        """The id of the approval and the hook of the edge that this step leaves by."""
        return f"{self.id}.handoff"


class RemoteTurn(Struct):
    """Where a remote agent's turn stands.

    Attributes:
        before: Its context as the turn found it.
        number: That of the message under way, from 0.
        delivery: The latest news of that message.
    """

    before: RemoteContext | None = None
    number: int = 0
    delivery: ev.RemoteDelivery | None = None
    reply: ev.RemoteReplied | None = None


class Visit(Struct):
    """One member's time in control. It is replaced when control moves.

    Attributes:
        invalid_replies: How many replies in a row were sent back.
        repairs: Why each of its replies without calls was sent back.
        results: The latest result of each call, by its tool and arguments, and how often in a row it came.
        must_answer: A transfer was refused, so even an agent with `must_route` may answer.
        handed_back: A person gave it control, so the frame's input was not meant for it.
        is_reporting: It has control to tell the user of a job's outcome, so `must_call` does not apply.
        not_taken: The targets of transfers that lost to another in the same reply.
        used_tools: The tools that have succeeded.
    """

    member: ev.Member
    model_calls: int = 0
    invalid_replies: int = 0
    repairs: tuple[str, ...] = ()
    results: dict[tuple[str, str], tuple[str, int]] = {}
    must_answer: bool = False
    handed_back: bool = False
    is_reporting: bool = False
    not_taken: tuple[str, ...] = ()
    used_tools: set[str] = set()
    remote: RemoteTurn | None = None

    def times_given(self, call: Call, result: str) -> int:
        """Return how often in a row this call has had this result, counting the present one."""
        last, count = self.results.get((call.name, call.arguments), (None, 0))
        return count + 1 if last == result else 1

    def count_result(self, call: Call, result: str) -> None:
        self.results[call.name, call.arguments] = (result, self.times_given(call, result))


class Route(Struct):
    """The way that control has taken through a frame. The root's is replaced by each new message.

    Attributes:
        entered_at: Its first handoff. In a branch, that is the fan-out's own edge.
        was_forced: A forced or graph edge has fired, or was still pending when the run was cut short.
        idle_edges: The edges that a model has taken since the last text or tool result.
    """

    path: list[str] = []
    visits: dict[str, int] = {}
    entered_at: int = 0
    was_forced: bool = False
    idle_edges: set[tuple[str, str]] = set()


class Sticky(Struct):
    """What a team remembers from one message to the next.

    Attributes:
        entry_agents: The members at which a message has started.
        payloads: The payload that each member was last handed.
        teams: Each nested team's last frame.
    """

    entry_agents: set[str] = set()
    payloads: dict[str, Value] = {}
    teams: dict[str, Frame] = {}


class Child(Struct):
    """A child frame's tie to its parent.

    Attributes:
        fork: How its history began, if it has one of its own.
        caller: The nearest call that it runs under.
        model_calls: Those of a delegate, with its branches and nested teams.
        effects: The tools, hooks and nodes that have started within a delegate.
        state_after: The state when it closed.
        citations: The sources of a delegate's text answer.
    """

    parent: Frame
    opened: ev.FrameOpened
    depth: int
    fork: Fork | None = None
    caller: Call | None = None
    model_calls: int = 0
    effects: list[Call] = []
    closed: ev.FrameClosed | None = None
    state_after: Snapshot | None = None
    citations: tuple[Citation, ...] = ()


class Frame(Struct, eq=False, kw_only=True):
    """One line of control: the conversation itself, a delegation, a graph's branch or a nested team.

    Attributes:
        agent: The name of the member that has control.
        team: The nested teams that it runs in.
        child: Its tie to its parent, unless it is the root.
        abandoned: Why its work is being closed, if it is. That comes before anything that is `due`.
        writes: Changes to the state that have yet to be merged. They too come before what is `due`.
        prompts: The digest of each agent's latest instructions and tools.
    """

    id: int
    agent: str
    history: History
    scope: Scope
    step: Step
    visit: Visit
    route: Route
    sticky: Sticky
    team: ev.Member = ()
    child: Child | None = None
    due: Due = ACT
    abandoned: str = ""
    input: Value = NO_VALUE
    output: Value = NO_VALUE
    writes: list[Write] = []
    pending_edges: list[PendingEdge] = []
    prompts: dict[str, str] = {}

    def __repr__(self) -> str:
        return f"Frame({self.id}, {self.agent!r}, {self.due})"

    @property
    def member(self) -> ev.Member:
        return self.visit.member

    @property
    def kind(self) -> str:
        return self.child.opened.kind if self.child else "root"

    @property
    def depth(self) -> int:
        return self.child.depth if self.child else 0

    @property
    def caller(self) -> Call | None:
        """The nearest call that it runs under."""
        return self.child.caller if self.child else None

    @property
    def is_closed(self) -> bool:
        return self.due is DONE

    @property
    def has_open_work(self) -> bool:
        """Whether closing it now would drop a call, a child, a move or a write."""
        if self.pending_edges or self.writes or isinstance(self.due, RunBranches | TakeMove):
            return True
        has_open_call = any(not call.is_finished for call in self.step.calls.values())
        return has_open_call or any(not child.is_closed for child in self.step.children.values())

    @property
    def delegation(self) -> Child | None:
        """The nearest delegation that this frame is, or is a part of."""
        child = self.child
        while child and child.opened.kind != "delegate":
            child = child.parent.child
        return child

    def call(self, call_id: str, name: str) -> Call:
        """Return the step's call with that id, adding it if code, rather than a model, has just made it."""
        call = self.step.calls.get(call_id)
        if call is None:
            call = self.step.calls[call_id] = Call(call_id, name, caller=self.caller)
            maker = caller_id(call_id)
            if maker:
                call.caller = self.step.calls.get(maker, self.caller)
                self.step.nested.setdefault(maker, []).append(call)
        return call

    def payload_of(self, name: str) -> Value | None:
        """Return the payload that a member was last handed, unless an edge has hidden it since."""
        payload = self.sticky.payloads.get(name)
        return payload if payload and self.history.is_meant_for((*self.team, name), payload) else None

    def begin_step(self, run: str, seq: int, due: Due) -> None:
        self.step = Step(run, seq)
        self.due = due

    def stand_at(self, agent: str) -> None:
        self.agent = agent
        self.visit = Visit((*self.team, agent))

    def arrive(self, agent: str) -> None:
        self.stand_at(agent)
        self.route.path.append(agent)
        self.route.visits[agent] = self.route.visits.get(agent, 0) + 1

    def settle_pending_edges(self, reached: str) -> None:
        """Strike a forced target that control has reached, by whatever route."""
        remaining = []
        for source, targets in self.pending_edges:
            if targets != (reached,):
                remaining.append(PendingEdge(source, tuple(name for name in targets if name != reached)))
        self.pending_edges = remaining


def new_frame(frame_id: int, run: str, history: History, scope: Scope) -> Frame:
    """Return a frame in which nobody has control yet."""
    return Frame(
        id=frame_id,
        agent="",
        history=history,
        scope=scope,
        step=Step(run, frame_id),
        visit=Visit(("",)),
        route=Route(),
        sticky=Sticky(),
    )

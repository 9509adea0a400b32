"""Where one line of control stands. Only the journal's events change it; see `thread.py`."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from tasuki.engine.history.transcript import Conversation
from tasuki.events import (
    Answered,
    Asked,
    Change,
    Checked,
    Decided,
    FannedOut,
    FrameClosed,
    HandedOff,
    Makers,
    Move,
    Target,
    ToolFinished,
)
from tasuki.handoff import Handoff
from tasuki.messages import Message

Snapshot = tuple[int, dict[str, Any]]
"""An event's seq, and the state as it was then."""


class Call:
    """One effect: a model's call, a handoff's hook or a graph node."""

    in_batch = False
    in_flight = False  # its start is on record, and nothing since
    attempts = 0
    started_with: dict[str, Any] | None = None
    asked: Asked | None = None
    decision: Decided | None = None  # on `asked`
    approved = False
    edit: Decided | None = None
    result: ToolFinished | None = None
    reviewing = False
    replacement: str | None = None
    changes: tuple[Change, ...] = ()
    move: Move | None = None
    found: Snapshot | None = None  # at its first start
    left: Snapshot | None = None  # once its writes were merged, if code made the call

    def __init__(self, call_id: str, name: str, arguments: str = "{}", control: bool = False) -> None:
        self.id, self.name, self.arguments, self.control = call_id, name, arguments, control

    @property
    def settled(self) -> bool:
        return self.result is not None and not self.reviewing

    @property
    def is_vouched_for(self) -> bool:
        """Whether a person has said how it ended, after a crash left that unknown."""
        answered = self.decision is not None and self.decision.decision == "answer"
        return answered and self.asked is not None and self.asked.kind == "unknown"

    def message(self, result: ToolFinished, agent: str, remark: str = "") -> Message:
        """Its result as its model is shown it."""
        text = result.content if self.replacement is None else self.replacement
        if result.left_out and self.replacement is None:
            text = f"{text[: -result.left_out]}\n[{result.left_out} more characters were left out]"
        if result.remark or remark:
            text = f"[{' '.join(filter(None, (result.remark, remark)))}]\n{text}"
        failed = result.outcome != "ok"
        return Message("tool", text, agent, (), result.attachments, self.id, self.name, failed, self.control)


class Debt(NamedTuple):
    debtor: str
    targets: tuple[str, ...]


class Write(NamedTuple):
    """One step's changes to the state. `branch` tells parallel branches apart at their join."""

    writer: str
    changes: tuple[Change, ...]
    branch: int = 0
    call_id: str = ""


class Scope:
    """The state as plain JSON. A branch has its own, and `log` keeps its writes for the join."""

    __slots__ = ("log", "state", "writers")

    def __init__(self, state: dict[str, Any], log: list[Write] | None = None) -> None:
        self.state, self.log = state, log
        self.writers: dict[str, str] = {}


class Frame:
    """One line of control: the conversation itself, a delegation, a graph's branch or a nested team."""

    kind = "root"
    parent: Frame | None = None
    depth = 0
    above: tuple[str, ...] = ()  # the agents of the frames that it lies in
    key = ""
    call_id = ""
    memory = ""
    base = 0  # how much of the transcript it inherited

    # What is due next. The loop takes the first that is set.
    closed = False
    unchecked: list[Message] | None = None
    batch: list[Call] | None = None
    move: Move | None = None
    fan: FannedOut | None = None
    next: list[Target] | None = None
    answer: Answered | None = None

    input: Any = None
    input_by: Makers = ""
    arrival: HandedOff | None = None
    handed_back = False  # by a person, so `input` was not meant for this agent
    output: Any = None
    output_by: Makers = ""
    verdict: Checked | None = None
    ending: FrameClosed | None = None
    left: Snapshot | None = None  # when it closed
    reply: Message | None = None

    step = ("", 0)  # the run and the event that began the current step; calls derive their ids from it
    unsettled = 0
    model_calls = 0  # in this visit
    turns = 0  # model calls in this frame and its branches and nested teams
    slips = 0
    forced = False  # a forced or graph edge has fired, or was owed when the run was cut short
    must_answer = False  # a transfer was refused, so even a routing agent may answer
    routed = False  # the open reply is the router's
    started_tools = False
    not_taken: tuple[str, ...] = ()
    strays: Mapping[str, Handoff] = MappingProxyType({})  # edges that Commands brought; not in the journal
    delegates: dict[str, list[Frame]] | None = None  # `children`, by the call that opened them

    def __init__(self, frame_id: int, agent: str, talk: Conversation, scope: Scope) -> None:
        self.id, self.agent, self.talk, self.scope = frame_id, agent, talk, scope
        self.calls: dict[str, Call] = {}
        self.children: dict[str, Frame] = {}
        self.writes: list[Write] = []
        self.debts: list[Debt] = []
        self.path: list[str] = []
        self.visits: dict[str, int] = {}
        self.digests: dict[str, str] = {}  # each agent's brief
        self.payloads: dict[str, HandedOff] = {}  # what each agent was last handed; it outlasts the run
        self.taken: set[tuple[str, str]] = set()  # edges taken since any text or tool result
        self.used: set[str] = set()  # tools that succeeded in this visit

    @property
    def step_id(self) -> str:
        return f"call_{self.step[0]}_{self.step[1]}"

    @property
    def gate_id(self) -> str:
        """The id of the approval and hook of the edge that this step leaves by."""
        return f"{self.step_id}.handoff"

    @property
    def home(self) -> Frame:
        """The delegation, or the root, that this frame is a part of."""
        frame = self
        while frame.parent and frame.kind != "delegate":
            frame = frame.parent
        return frame

    def call(self, call_id: str, name: str) -> Call:
        return self.calls.get(call_id) or self.calls.setdefault(call_id, Call(call_id, name))

    def begin_step(self, run: str, seq: int) -> None:
        self.step = (run, seq)
        self.move = self.next = self.answer = self.verdict = None
        if self.calls or self.children:
            self.calls, self.children, self.delegates = {}, {}, None

    def arrive(self, agent: str) -> None:
        self.agent = agent
        self.path.append(agent)
        self.visits[agent] = self.visits.get(agent, 0) + 1
        self.model_calls = self.slips = 0
        self.must_answer, self.not_taken, self.reply = False, (), None
        self.strays = Frame.strays
        self.used.clear()

    def settle_debts(self, reached: str) -> None:
        owed = (Debt(debtor, tuple(t for t in targets if t != reached)) for debtor, targets in self.debts)
        self.debts = [debt for debt in owed if debt.targets]

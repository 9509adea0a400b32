"""What handoffs, answers, child frames and fan-outs do to a thread."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.engine.history.transcript import Conversation
from tasuki.engine.journal.frame import Debt, Frame, Scope, Write
from tasuki.messages import Message

if TYPE_CHECKING:
    from tasuki.engine.journal.thread import Thread

HOPS = ("model", "router", "code")


def handed_off(thread: Thread, frame: Frame, event: ev.HandedOff) -> None:
    talk, source = frame.talk, frame.agent
    if event.trigger in HOPS:
        thread.hops += 1
        if event.trigger != "code":
            frame.taken.add((source, event.edge))
    elif event.trigger == "person":
        thread.holder, thread.assigned = "", event.to
        frame.input = frame.input if frame.unchecked is None else ""  # it never passed its check
        frame.closed, frame.unchecked, frame.visits = False, None, {}
        talk.greeted.add(event.to)
    else:
        frame.forced = True
        frame.taken.clear()
    if event.owes:
        frame.debts = [*(debt for debt in frame.debts if debt.debtor != source), Debt(source, event.owes)]
    if frame.debts:
        frame.settle_debts(event.to)
    _hand_input(frame, event)
    if event.context != "full":
        shown = talk.expand(event.to, event.shown, thread.shown.get((source, event.edge), ()))
        talk.restrict(event.to, shown, event.seq, event.context)
        if event.context == "filter":
            thread.shown[source, event.edge] = shown
    if event.task:
        talk.add(Message("user", event.task, source, name=event.to))
    if event.note:
        talk.add(Message("system", event.note, event.to))
    frame.begin_step(thread.run, event.seq)
    frame.arrive(event.to)


def _hand_input(frame: Frame, event: ev.HandedOff) -> None:
    """A person has no payload to give, so the one that their target last had stands."""
    frame.handed_back = event.trigger == "person"
    if event.has_input:
        frame.input, frame.input_by, frame.arrival = event.input, event.by, event
    if event.task or (event.has_input and not isinstance(event.input, str)):
        frame.payloads[event.to] = event
    elif frame.payloads and not frame.handed_back:
        frame.payloads.pop(event.to, None)


def answered(thread: Thread, frame: Frame, event: ev.Answered) -> None:
    if not event.silent:
        frame.input = frame.output = event.output
        frame.input_by = frame.output_by = event.agent if event.by == "" else event.by
        frame.arrival, frame.handed_back = None, False
        frame.taken.clear()
        if not event.spoken and (text := to_text(event.output)).strip():
            frame.talk.add(Message("assistant", text, event.agent))
    frame.begin_step(thread.run, event.seq)
    frame.reply, frame.move = None, event.then
    frame.answer = None if event.then else event


def debts_dropped(thread: Thread, frame: Frame, event: ev.DebtsDropped) -> None:
    frame.debts = []
    if not (frame.answer and frame.answer.end):  # cut short, so the next message starts the sequence again
        frame.forced = True


def frame_opened(thread: Thread, parent: Frame, event: ev.FrameOpened) -> None:
    frame = _OPENERS[event.kind](thread, parent, event)
    frame.kind, frame.parent, frame.depth = event.kind, parent, parent.depth + 1
    frame.key, frame.call_id, frame.memory = event.key, event.call_id, event.memory
    frame.step, frame.above = (thread.run, event.seq), event.path
    if event.call_id:
        parent.delegates = parent.delegates or {}
        parent.delegates.setdefault(event.call_id, []).append(frame)
    thread.frames[frame.id] = parent.children[event.key] = frame


def _open_delegate(thread: Thread, parent: Frame, event: ev.FrameOpened) -> Frame:
    shown = []
    if event.shown:
        edge = (parent.agent, parent.calls[event.call_id].name)
        shown = thread.shown[edge] = parent.talk.expand(parent.agent, event.shown, thread.shown.get(edge, ()))
    inherited = shown + thread.memories.get(event.memory, [])
    frame = Frame(event.seq, event.agent, Conversation(event.seq, inherited), parent.scope)
    frame.base, frame.input = len(inherited), event.input
    frame.talk.hear(event.messages)
    frame.arrive(event.agent)
    return frame


def _open_branch(thread: Thread, parent: Frame, event: ev.FrameOpened) -> Frame:
    """A branch starts at the fan-out's source, and reaches its node by an ordinary handoff."""
    assert parent.fan is not None
    frame = Frame(event.seq, parent.agent, parent.talk.branch(event.seq), Scope(parent.scope.state, []))
    frame.input, frame.input_by = parent.input, parent.input_by
    frame.base, frame.next = len(frame.talk.transcript), [parent.fan.branches[int(event.key)]]
    return frame


def _open_team(thread: Thread, parent: Frame, event: ev.FrameOpened) -> Frame:
    last = parent.talk.teams.get(parent.agent)
    talk = parent.talk.shared_with(parent.agent, event.seq, last.talk if last else None)
    frame = Frame(event.seq, event.agent, talk, parent.scope)
    frame.base = len(frame.talk.transcript)
    frame.input, frame.input_by = parent.input, parent.input_by
    if event.input is not None:  # the payload that the team has kept
        frame.input, frame.input_by = event.input, ""
    if last:
        frame.payloads = last.payloads
    frame.unchecked = [] if event.guarded else None
    frame.arrive(event.agent)
    frame.talk.greeted.add(event.agent)
    return frame


_OPENERS = {"delegate": _open_delegate, "branch": _open_branch, "team": _open_team}


def frame_closed(thread: Thread, frame: Frame, event: ev.FrameClosed) -> None:
    parent = frame.parent
    assert parent is not None
    frame.closed, frame.ending, frame.left = True, event, (event.seq, frame.scope.state)
    del thread.frames[frame.id]
    if frame.memory:
        thread.memories.setdefault(frame.memory, []).extend(frame.talk.transcript[frame.base :])
    if frame.kind == "team":
        parent.talk.teams[parent.agent] = frame
        if frame.talk is not parent.talk:
            parent.talk.take_back(frame.talk, frame.base)
        parent.path += frame.path
        if not event.error:  # a transfer that is still to be made leads out of the team
            parent.move, parent.not_taken = frame.move, frame.not_taken
    if frame.kind == "delegate":
        frame.talk = Conversation(frame.id, [])  # a wide delegation need not keep every child's views


def fanned_out(thread: Thread, frame: Frame, event: ev.FannedOut) -> None:
    frame.begin_step(thread.run, event.seq)
    frame.fan, frame.forced = event, True
    for node in {target.node for target in event.branches}:
        frame.visits[node] = frame.visits.get(node, 0) + 1
        frame.settle_debts(node)


def joined(thread: Thread, frame: Frame, event: ev.Joined) -> None:
    assert frame.fan is not None
    arrivals, branches = list(frame.fan.waiting), []
    for index, target in enumerate(frame.fan.branches):
        if branch := frame.children.get(str(index)):
            frame.talk.join(branch.talk, branch.base, target.node if target.sent else "")
            _take_up(frame, branch, f"{target.node} (branch {index + 1})")
            arrivals += [
                _listed(t) if target.listed else t for t in (branch.ending.next if branch.ending else ())
            ]
            branches += [branch] if branch.output_by else []
    if branches:
        frame.output = [branch.output for branch in branches]
        frame.output_by = tuple(by if isinstance(by := b.output_by, str) else "" for b in branches)
    frame.begin_step(thread.run, event.seq)
    frame.fan, frame.next = None, arrivals or _owed(frame)


def _take_up(frame: Frame, branch: Frame, label: str) -> None:
    frame.writes += [Write(label, write.changes, branch.id) for write in branch.scope.log or ()]
    frame.path += branch.path
    frame.agent = branch.agent
    if frame.debts or branch.debts:
        _take_up_debts(frame, branch)


def _take_up_debts(frame: Frame, branch: Frame) -> None:
    """A branch settles debts to the nodes that it reached. What it still owes is paid after the join."""
    for node in branch.path:
        frame.settle_debts(node)
    for target in branch.ending.next if branch.ending else ():
        branch.settle_debts(target.node)
    frame.debts += branch.debts


def _owed(frame: Frame) -> list[ev.Target]:
    """Branches that never meet finish their chain, so the newest debt falls due."""
    debtor, names = frame.debts[-1] if frame.debts else ("", ())
    return [ev.Target(name, debtor, frame.output, frame.output_by) for name in names]


def _listed(target: ev.Target) -> ev.Target:
    if target.sent or target.listed:  # the branch fanned out in its turn
        return target
    return replace(target, input=[target.input], by=(target.by if isinstance(target.by, str) else "",))


HANDLERS: dict[type, Callable[[Thread, Frame, Any], None]] = {
    ev.HandedOff: handed_off,
    ev.Answered: answered,
    ev.DebtsDropped: debts_dropped,
    ev.FrameOpened: frame_opened,
    ev.FrameClosed: frame_closed,
    ev.FannedOut: fanned_out,
    ev.Joined: joined,
}

"""What child frames, fan-outs and joins do to a thread."""

from __future__ import annotations

from msgspec.structs import replace

from tasuki import events as ev
from tasuki.engine.history import History, merge_child, open_branch, open_delegate
from tasuki.engine.journal.apply_calls import guard_repeats
from tasuki.engine.journal.call import Snapshot
from tasuki.engine.journal.due import ACT, DONE, Advance, CheckInput, RunBranches, TakeMove
from tasuki.engine.journal.frame import Child, Frame, Scope, Sticky, Write, new_frame
from tasuki.engine.journal.thread import Thread
from tasuki.engine.value import Value


def frame_opened(thread: Thread, parent: Frame, event: ev.FrameOpened) -> None:
    frame = new_frame(event.seq, thread.run.id, parent.history, parent.scope)
    frame.team = parent.team
    caller = parent.step.calls.get(event.call_id, parent.caller)
    frame.child = Child(parent=parent, opened=event, depth=parent.depth + 1, caller=caller)
    _OPENERS[event.kind](frame, frame.child, event)
    if event.call_id:
        parent.step.delegates.setdefault(event.call_id, []).append(frame)
    parent.step.children[event.key] = frame
    thread.frames[frame.id] = frame


def _open_delegate(frame: Frame, child: Child, event: ev.FrameOpened) -> None:
    parent = child.parent
    call = parent.step.calls.get(event.call_id)
    child.fork = open_delegate(parent.history, parent.member, call.name if call else "", event)
    frame.history = child.fork.history
    frame.input = Value(data=event.input, seq=event.seq, is_request=True)
    frame.arrive(event.agent)


def _open_branch(frame: Frame, child: Child, event: ev.FrameOpened) -> None:
    """A branch starts at the fan-out's source, and reaches its node by an ordinary handoff."""
    parent = child.parent
    assert isinstance(parent.due, RunBranches)
    child.fork = open_branch(parent.history, event.seq)
    frame.history = child.fork.history
    frame.scope = Scope(parent.scope.state, log=[])
    frame.input = replace(parent.input, arrival=None)
    target = parent.due.fan.branches[int(event.key)]
    if target.sent:  # each item is a conversation of its own
        frame.history.remotes.clear()
    frame.due = Advance([target])
    frame.stand_at(parent.agent)


def _open_team(frame: Frame, child: Child, event: ev.FrameOpened) -> None:
    parent = child.parent
    last = parent.sticky.teams.get(parent.agent)
    frame.team = parent.member
    frame.sticky = last.sticky if last else Sticky()
    given = parent.history.input(parent.member, parent.input)
    if event.input is not None:  # the payload that the team has kept, which is no newer for being used again
        given = Value(data=event.input, seq=parent.sticky.payloads.get(parent.agent, given).seq)
    frame.input = replace(given, arrival=None, author=parent.member)  # it has passed the team's filters
    frame.due = CheckInput([]) if event.guarded else ACT
    frame.arrive(event.agent)
    frame.sticky.entry_agents.add(event.agent)


_OPENERS = {"delegate": _open_delegate, "branch": _open_branch, "team": _open_team}


def frame_abandoned(thread: Thread, frame: Frame, event: ev.FrameAbandoned) -> None:
    frame.abandoned = event.reason


def frame_closed(thread: Thread, frame: Frame, event: ev.FrameClosed) -> None:
    child = frame.child
    assert child is not None
    child.closed = event
    child.state_after = Snapshot(event.seq, frame.scope.state)
    del thread.frames[frame.id]
    if event.error:
        guard_repeats(thread, child.effects)
    if frame.kind == "team":
        _leave_team(frame, child.parent, has_failed=bool(event.error))
    elif frame.kind == "delegate" and child.fork:
        merge_child(child.fork)
        child.fork = None
        child.citations = frame.history.citations_of(frame.output.data)
        frame.history = History(frame.id)  # a wide delegation need not keep every child's messages
    frame.due = DONE


def _leave_team(frame: Frame, parent: Frame, *, has_failed: bool) -> None:
    parent.sticky.teams[parent.agent] = frame
    parent.route.path += frame.route.path
    if isinstance(frame.due, TakeMove) and not has_failed:  # a transfer that leads out of the team
        parent.due = frame.due
        parent.visit.not_taken = frame.visit.not_taken


def fanned_out(thread: Thread, frame: Frame, event: ev.FannedOut) -> None:
    frame.begin_step(thread.run.id, event.seq, RunBranches(event))
    frame.route.was_forced = True
    for node in {target.node for target in event.branches}:
        frame.route.visits[node] = frame.route.visits.get(node, 0) + 1
        frame.settle_pending_edges(node)


def joined(thread: Thread, frame: Frame, event: ev.Joined) -> None:
    assert isinstance(frame.due, RunBranches)
    fan = frame.due.fan
    arrivals = list(fan.waiting)
    outputs = []
    for index, target in enumerate(fan.branches):
        branch = frame.step.children.get(str(index))
        if branch:
            arrivals += _merge_branch(frame, branch, target, f"{target.node} (branch {index + 1})")
            outputs += [branch.output] if branch.output.by else []
    if outputs:
        producers = tuple(_one_producer(output.by) for output in outputs)
        frame.output = Value(data=[output.data for output in outputs], by=producers, seq=event.seq)
    frame.begin_step(thread.run.id, event.seq, Advance(arrivals or _pending_targets(frame)))


def _merge_branch(frame: Frame, branch: Frame, target: ev.Target, label: str) -> list[ev.Target]:
    """Take over a branch's messages, writes and pending edges. Return the nodes that it leads on to."""
    child = branch.child
    assert child is not None and child.fork is not None  # noqa: PT018
    sent_at = branch.route.entered_at if target.sent else 0
    merge_child(child.fork, sent_to=(*frame.team, target.node), sent_at=sent_at)
    frame.writes += [Write(label, write.changes, branch=branch.id) for write in branch.scope.log or ()]
    frame.route.path += branch.route.path
    frame.stand_at(branch.agent)
    following = child.closed.next if child.closed else ()
    if frame.pending_edges or branch.pending_edges:
        for node in branch.route.path:
            frame.settle_pending_edges(node)
        for arrival in following:
            branch.settle_pending_edges(arrival.node)
        frame.pending_edges += branch.pending_edges
    return [_as_list(arrival) if target.listed else arrival for arrival in following]


def _pending_targets(frame: Frame) -> list[ev.Target]:
    """Return the latest pending `then` targets. Used when no join node follows."""
    if not frame.pending_edges:
        return []
    source, names = frame.pending_edges[-1]
    return [
        ev.Target(node=name, source=source, input=frame.output.data, by=frame.output.by) for name in names
    ]


def _as_list(target: ev.Target) -> ev.Target:
    """Wrap a mapped branch's output, so that the join gets a list even of one."""
    if target.sent or target.listed:  # the branch fanned out in its turn
        return target
    return replace(target, input=[target.input], by=(_one_producer(target.by),))


def _one_producer(by: ev.Producers) -> str:
    return by if isinstance(by, str) else ""

"""What handoffs and answers do to a thread."""

from __future__ import annotations

from msgspec.structs import replace

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.engine.journal.due import ACT, CheckInput, FollowEdges, TakeMove
from tasuki.engine.journal.frame import Frame, PendingEdge
from tasuki.engine.journal.thread import Thread
from tasuki.engine.value import Value
from tasuki.messages import Message


def handed_off(thread: Thread, frame: Frame, event: ev.HandedOff) -> None:
    source = frame.agent
    if event.trigger == "person":
        _hand_back(thread, frame, event)
    else:
        _count_edge(thread, frame, event)
    if event.owes:
        others = [edge for edge in frame.pending_edges if edge.source != source]
        frame.pending_edges = [*others, PendingEdge(source, event.owes)]
    if frame.pending_edges:
        frame.settle_pending_edges(event.to)
    _hand_input(frame, event)
    if event.views:
        frame.history.take_edge(event.views, event.seq, frame.input.seq)
    if event.task:
        frame.history.add(Message("user", event.task, source, name=event.to, team=frame.team))
    if event.note:
        frame.history.add(Message("system", event.note, event.to, control=True, team=frame.team))
    if event.remark:
        frame.history.add(Message("system", event.remark, event.to, name="person", team=frame.team))
    frame.route.entered_at = frame.route.entered_at or event.seq
    frame.begin_step(thread.run.id, event.seq, ACT)
    frame.arrive(event.to)
    frame.visit.handed_back = event.trigger == "person"


def _count_edge(thread: Thread, frame: Frame, event: ev.HandedOff) -> None:
    if event.trigger not in ev.HOP_TRIGGERS:
        frame.route.was_forced = True
        frame.route.idle_edges.clear()
        return
    thread.run.hops += 1
    if event.trigger != "code":
        frame.route.idle_edges.add((frame.agent, event.edge))


def _hand_back(thread: Thread, root: Frame, event: ev.HandedOff) -> None:
    thread.holder = ""
    thread.hold = None
    for job in thread.jobs.values():  # the person may have told the user
        job.is_announced |= job.finished is not None
    thread.assigned = event.to
    if isinstance(root.due, CheckInput):  # the message never passed its check
        root.input = Value(data="")
    root.abandoned = ""
    root.route.visits = {}
    root.sticky.entry_agents.add(event.to)
    if kept := root.payload_of(event.to):  # it is handed over anew, so it outlasts this edge's restriction
        root.sticky.payloads[event.to] = replace(kept, seq=event.seq)


def _hand_input(frame: Frame, event: ev.HandedOff) -> None:
    """Set the frame's input, and the payload that the target keeps.

    A person has none to give or take away.
    """
    if event.has_input:
        author = frame.member if event.task else ()
        if not event.task and (event.by, event.input) == (frame.input.by, frame.input.data):
            author = frame.input.author
        frame.input = Value(
            data=event.input,
            by=event.by,
            seq=event.seq,
            author=author,
            arrival=event,
            reader=() if event.task else (*frame.team, event.to),
        )
    payloads = frame.sticky.payloads
    if event.task or (event.has_input and not isinstance(event.input, str)):
        payloads[event.to] = frame.input
    elif payloads and event.trigger != "person":
        payloads.pop(event.to, None)


def answered(thread: Thread, frame: Frame, event: ev.Answered) -> None:
    if not event.silent:
        frame.input = frame.output = Value(
            data=event.output,
            by=event.agent if event.by == "" else event.by,
            seq=event.seq,
            author=frame.member,
            is_spoken=event.spoken,
            was_sent=event.spoken and _was_sent(frame),
        )
        frame.visit.handed_back = False
        frame.route.idle_edges.clear()
        if not event.spoken and (text := to_text(event.output)).strip():
            frame.history.add(Message("assistant", text, event.agent, team=frame.team))
    frame.begin_step(thread.run.id, event.seq, TakeMove(event.then) if event.then else FollowEdges(event))


def _was_sent(frame: Frame) -> bool:
    """Return True if the text of this step's reply, or its nested team's, was streamed as no draft."""
    if isinstance(frame.step.reply, ev.ModelReplied):
        return not frame.step.reply.draft
    if frame.visit.remote and frame.visit.remote.reply:
        return not frame.visit.remote.reply.draft
    team = frame.step.children.get("team")
    return team is not None and team.output.was_sent


def debts_dropped(thread: Thread, frame: Frame, event: ev.DebtsDropped) -> None:
    frame.pending_edges = []
    if not (isinstance(frame.due, FollowEdges) and frame.due.answer.end):
        frame.route.was_forced = True  # it was cut short, so the next message starts the sequence again

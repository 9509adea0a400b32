"""What replies, calls and decisions do to a thread."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tasuki import events as ev
from tasuki.engine.journal.frame import Call, Frame, Write
from tasuki.messages import Message

if TYPE_CHECKING:
    from tasuki.engine.journal.thread import Thread

_OUTRANKED = "Its request to move control was not taken, because an earlier call made one."


def briefed(thread: Thread, frame: Frame, event: ev.Briefed) -> None:
    frame.digests[event.agent] = event.digest
    if event.brief is not None:
        thread.briefs[event.digest] = event.brief


def trimmed(thread: Thread, frame: Frame, event: ev.Trimmed) -> None:
    frame.talk.restrict(event.agent, frame.talk.expand(event.agent, event.shown), event.seq)


def model_replied(thread: Thread, frame: Frame, event: ev.ModelReplied) -> None:
    thread.steps += 1
    thread.tokens += event.usage.input_tokens + event.usage.output_tokens
    frame.model_calls += 1
    (frame if frame.parent is None else frame.home).turns += 1
    routed(thread, frame, event)


def routed(thread: Thread, frame: Frame, event: ev.Routed | ev.ModelReplied) -> None:
    message = event.message
    frame.begin_step(thread.run, event.seq)
    frame.talk.fresh, frame.routed = False, type(event) is ev.Routed
    spoke = bool(message.content) and not message.content.isspace()
    if spoke:
        frame.taken.clear()
    if spoke or message.tool_calls:
        frame.talk.add(message)
    if not message.tool_calls:
        frame.reply = message
        return
    frame.batch = batch = []
    for made in message.tool_calls:
        frame.calls[made.id] = call = Call(made.id, made.name, made.arguments, made.control)
        call.in_batch = True
        batch.append(call)
    frame.unsettled = len(batch)


def model_spent(thread: Thread, frame: Frame, event: ev.ModelSpent) -> None:
    thread.tokens += event.usage.total_tokens
    if event.text.strip():
        frame.talk.add(Message("assistant", f"{event.text}\n[interrupted]", event.agent, error=True))


def repaired(thread: Thread, frame: Frame, event: ev.Repaired) -> None:
    frame.slips += frame.reply is not None
    frame.reply = frame.move = None
    if event.detail:
        frame.talk.add(Message("system", event.detail, event.agent, error=True))
    frame.talk.add(Message("system", event.note, event.agent))


def tool_started(thread: Thread, frame: Frame, event: ev.ToolStarted) -> None:
    call = frame.call(event.call_id, event.tool)
    call.in_flight, call.started_with = True, event.arguments
    call.attempts += 1
    call.found = call.found or (event.seq, frame.scope.state)
    frame.home.started_tools = True
    thread.steps += call.attempts == 1 and not call.in_batch
    if thread.doubtful and call.approved:
        thread.doubtful.discard(thread.fingerprint(event.tool, event.arguments))


def tool_suspended(thread: Thread, frame: Frame, event: ev.ToolSuspended) -> None:
    frame.calls[event.call_id].in_flight = False


def asked(thread: Thread, frame: Frame, event: ev.Asked) -> None:
    call = frame.call(event.call_id, event.tool)
    call.asked, call.decision, call.in_flight = event, None, False
    call.changes += event.changes


def decided(thread: Thread, frame: Frame, event: ev.Decided) -> None:
    call = frame.calls[event.call_id]
    call.decision = event
    call.changes += event.changes
    if event.decision == "approve":
        call.approved = True
        call.edit = call.edit if event.value is None else event


def tool_finished(thread: Thread, frame: Frame, event: ev.ToolFinished) -> None:
    call = frame.call(event.call_id, event.tool)
    call.result, call.reviewing, call.move, call.in_flight = event, event.review, event.move, False
    call.changes += event.changes
    if event.outcome == "unknown" and call.started_with is not None:
        thread.doubtful.add(thread.fingerprint(call.name, call.started_with))
    elif event.outcome == "refused":
        thread.hops += 1
        frame.must_answer = True
    if not call.in_batch:
        call.left = (event.seq, frame.scope.state)
    if not event.review:
        _settled(frame, call)


def tool_reviewed(thread: Thread, frame: Frame, event: ev.ToolReviewed) -> None:
    call = frame.calls[event.call_id]
    call.reviewing, call.replacement, call.move = False, event.content, event.move or call.move
    call.changes += event.changes
    _settled(frame, call)


def _settled(frame: Frame, call: Call) -> None:
    if call.in_batch:
        frame.unsettled -= 1
        if not frame.unsettled:
            _close_batch(frame)
    elif call.changes:
        frame.writes.append(Write(call.name, call.changes, call_id=call.id))


def _close_batch(frame: Frame) -> None:
    """Results, writes and moves take effect in call order, whichever call finished first."""
    results, slipped = [], False
    for call in frame.batch or ():
        assert call.result is not None
        outcome, remark = call.result.outcome, ""
        slipped = slipped or outcome == "invalid"
        if outcome == "ok":
            frame.used.add(call.name)
        if not call.control and outcome != "invalid":
            frame.taken.clear()
        if call.changes:
            frame.writes.append(Write(call.name, call.changes))
        if call.move is not None:
            if frame.move is None and (outcome == "ok" or call.move.trigger == "graph"):
                frame.move = call.move
            else:
                frame.not_taken += (call.move.to,)
                remark = "" if call.control else _OUTRANKED
        results.append(call.message(call.result, frame.agent, remark))
    frame.talk.add_results(results)
    frame.slips = frame.slips + 1 if slipped else 0
    frame.batch = None


HANDLERS: dict[type, Callable[[Thread, Frame, Any], None]] = {
    ev.Briefed: briefed,
    ev.Trimmed: trimmed,
    ev.ModelReplied: model_replied,
    ev.Routed: routed,
    ev.ModelSpent: model_spent,
    ev.Repaired: repaired,
    ev.ToolStarted: tool_started,
    ev.ToolSuspended: tool_suspended,
    ev.Asked: asked,
    ev.Decided: decided,
    ev.ToolFinished: tool_finished,
    ev.ToolReviewed: tool_reviewed,
}

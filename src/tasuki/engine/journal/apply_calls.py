"""What calls, their results and people's decisions do to a thread."""

from __future__ import annotations

from collections.abc import Iterable

from tasuki import events as ev
from tasuki.engine.journal.call import Call, Snapshot, fingerprint_of
from tasuki.engine.journal.due import ACT, DONE, RunCalls, RunJob, TakeMove
from tasuki.engine.journal.frame import Frame, Write
from tasuki.engine.journal.thread import Thread
from tasuki.messages import Message

_OUTRANKED = "Its request to move control was not taken, because an earlier call made one."
_IN_BACKGROUND = "Its request to move control was not taken, because it ran in the background."


def tool_started(thread: Thread, frame: Frame, event: ev.ToolStarted) -> None:
    call = frame.call(event.call_id, event.tool)
    call.started = event
    call.in_flight = True
    call.suspended = False
    call.attempts += 1
    if call.attempts == 1:
        call.state_before = Snapshot(event.seq, frame.scope.state)
        if not call.from_model:
            thread.run.spending.steps += 1
        if (call.caller or frame.child) and not event.delegation:
            tell_callers(frame, call)
    if thread.unknown_outcomes and call.approved:
        thread.unknown_outcomes.discard(fingerprint_of(event))
    if call.approved:
        thread.left_behind.settle_repeated(event)


def tell_callers(frame: Frame, call: Call) -> None:
    """Note the call on each call and delegation above it, which must report it if they fail."""
    caller = call.caller
    while caller:
        caller.effects = caller.effects or []
        caller.effects.append(call)
        caller = caller.caller
    delegation = frame.delegation
    while delegation:
        delegation.effects.append(call)
        delegation = delegation.parent.delegation


def guard_repeats(thread: Thread, calls: Iterable[Call]) -> None:
    """Make a repeat of each call need approval, if it may have taken effect."""
    for call in calls:
        if call.started and call.may_have_taken_effect:
            thread.unknown_outcomes.add(fingerprint_of(call.started))


def file_sent(thread: Thread, frame: Frame, event: ev.FileSent) -> None:
    """A file is for the user alone, so it changes nothing."""


def tool_suspended(thread: Thread, frame: Frame, event: ev.ToolSuspended) -> None:
    call = frame.step.calls[event.call_id]
    call.in_flight = False
    call.suspended = True
    call.retry_children += event.retry


def asked(thread: Thread, frame: Frame, event: ev.Asked) -> None:
    call = frame.call(event.call_id, event.tool)
    call.asked = event
    call.decision = None
    call.in_flight = False
    call.suspended = False
    call.changes += event.changes
    thread.asked[event.id] = call


def decided(thread: Thread, frame: Frame, event: ev.Decided) -> None:
    call = frame.step.calls[event.call_id]
    call.decision = event
    call.changes += event.changes
    thread.decisions[event.id] = event
    if call.asked and call.has_checkpoint and (call.asked.kind == "question" or event.decision == "approve"):
        call.resumes = (call.asked.checkpoint, event)
    if event.decision == "approve":
        call.approved = True
        if event.value is not None:
            call.edit = event


def tool_finished(thread: Thread, frame: Frame, event: ev.ToolFinished) -> None:
    call = frame.call(event.call_id, event.tool)
    if event.reused:
        thread.left_behind.settle_reused(event)
    call.result = event
    call.reviewing = event.review
    call.move = event.move
    call.in_flight = False
    call.suspended = False
    call.changes += event.changes
    if event.outcome == "refused":
        thread.run.hops += 1
        frame.visit.must_answer = True
    elif event.outcome != "ok" or event.unsent:
        guard_repeats(thread, [call, *(call.effects or ())])
    if not call.from_model:
        call.state_after = Snapshot(event.seq, frame.scope.state)
    if not event.review:
        _finish(frame, call)


def tool_reviewed(thread: Thread, frame: Frame, event: ev.ToolReviewed) -> None:
    call = frame.step.calls[event.call_id]
    call.reviewing = False
    call.review = event
    call.move = event.move or call.move
    call.changes += event.changes
    if event.unsent:
        guard_repeats(thread, [call, *(call.effects or ())])
    _finish(frame, call)


def _finish(frame: Frame, call: Call) -> None:
    if not call.from_model:
        if call.changes:
            frame.writes.append(Write(call.name, call.changes, call=call))
        return
    assert isinstance(frame.due, RunCalls)
    frame.due.unfinished -= 1
    if not frame.due.unfinished:
        _finish_reply(frame, frame.due.calls)


def _finish_reply(frame: Frame, calls: list[Call]) -> None:
    """Apply results, writes and moves in call order, whichever call finished first."""
    frame.due = DONE if type(frame.due) is RunJob else ACT
    results = []
    has_invalid = False
    for call in calls:
        result = call.result
        assert result is not None
        if result.outcome == "ok":
            frame.visit.used_tools.add(call.name)
        if result.outcome == "invalid":
            has_invalid = True
        elif not call.control:
            frame.route.idle_edges.clear()
            frame.visit.count_result(call, result.content)
        if call.changes:
            frame.writes.append(Write(call.name, call.changes, call=call))
        remark = _queue_move(frame, call, call.move) if call.move else ""
        results.append(_result_message(frame, call, result, remark))
    frame.history.add_results(results)
    frame.visit.invalid_replies = frame.visit.invalid_replies + 1 if has_invalid else 0


def _queue_move(frame: Frame, call: Call, move: ev.Move) -> str:
    """Make the reply's first move due. Return what to tell the model about a later one."""
    if frame.due is ACT and (call.succeeded or move.trigger == "graph"):
        frame.due = TakeMove(move)
        return ""
    if frame.due is DONE:
        return _IN_BACKGROUND
    frame.visit.not_taken += (move.to,)
    return "" if call.control else _OUTRANKED


def _result_message(frame: Frame, call: Call, result: ev.ToolFinished, remark: str) -> Message:
    review = call.review
    text = result.content
    if review and review.content is not None:
        text = review.content
    elif result.left_out:
        text = f"{text[: -result.left_out]}\n[{result.left_out} more characters were left out]"
    if result.remark or remark:
        text = f"[{' '.join(filter(None, (result.remark, remark)))}]\n{text}"
    return Message(
        role="tool",
        content=text,
        agent=frame.agent,
        attachments=review.attachments if review and review.attachments is not None else result.attachments,
        call_id=call.id,
        name=call.name,
        error=result.outcome != "ok" or result.unsent,
        control=call.control,
        team=frame.team,
    )

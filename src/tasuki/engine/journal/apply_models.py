"""What an agent's prompts, views and replies do to a thread."""

from __future__ import annotations

from msgspec.structs import replace

from tasuki import events as ev
from tasuki.engine.journal.call import Call
from tasuki.engine.journal.due import ACT, RunCalls, TakeMove, ValidateReply
from tasuki.engine.journal.frame import Frame, Step
from tasuki.engine.journal.thread import Thread
from tasuki.messages import Message


def briefed(thread: Thread, frame: Frame, event: ev.Briefed) -> None:
    frame.prompts[event.agent] = event.digest
    if event.brief is not None:
        thread.prompts[event.digest] = event.brief


def filtered(thread: Thread, frame: Frame, event: ev.Filtered) -> None:
    frame.history.change_views([event.view], event.seq, event.input_seq)


def trimmed(thread: Thread, frame: Frame, event: ev.Trimmed) -> None:
    frame.history.trim(frame.member, event)


def model_replied(thread: Thread, frame: Frame, event: ev.ModelReplied) -> None:
    spending = thread.run.spending
    spending.steps += 1
    spending.tokens += event.usage.input_tokens + event.usage.output_tokens
    spending.calls.append(event)
    frame.visit.model_calls += 1
    if frame.child and (delegation := frame.delegation):
        delegation.model_calls += 1
    if frame.history.trims:
        frame.history.confirm_trim(frame.member)
    replied(thread, frame, event)


def replied(thread: Thread, frame: Frame, event: ev.Routed | ev.ModelReplied) -> None:
    message = event.message.replace(team=frame.team) if frame.team else event.message
    has_text = bool(message.content) and not message.content.isspace()
    frame.history.is_fresh = False
    if has_text:
        frame.route.idle_edges.clear()
    if has_text or message.tool_calls:
        frame.history.add(message)
    calls = {}
    for made in message.tool_calls:
        calls[made.id] = Call(
            made.id, made.name, made.arguments, control=made.control, from_model=True, caller=frame.caller
        )
    frame.step = Step(thread.run.id, event.seq, reply=event, calls=calls)
    frame.due = RunCalls(list(calls.values()), unfinished=len(calls)) if calls else ValidateReply(message)


def model_spent(thread: Thread, frame: Frame, event: ev.ModelSpent) -> None:
    thread.run.spending.tokens += event.usage.total_tokens
    thread.run.spending.calls.append(event)
    if event.text.strip():
        text = f"{event.text}\n[interrupted]"
        frame.history.add(Message("assistant", text, event.agent, error=True, team=frame.team))


def reviewed(thread: Thread, frame: Frame, event: ev.Reviewed) -> None:
    if event.output is not None:
        frame.output = replace(frame.output, data=event.output)


def repaired(thread: Thread, frame: Frame, event: ev.Repaired) -> None:
    if isinstance(frame.due, ValidateReply):
        frame.visit.invalid_replies += 1
        frame.visit.repairs += (event.slip,)
    if isinstance(frame.due, ValidateReply | TakeMove):
        frame.due = ACT
    if event.detail:
        frame.history.add(Message("system", event.detail, event.agent, error=True, team=frame.team))
    frame.history.add(Message("system", event.note, event.agent, team=frame.team))

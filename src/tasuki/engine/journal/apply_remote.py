"""What messages to and from a remote agent do to a thread."""

from __future__ import annotations

from tasuki import events as ev
from tasuki.engine.history import RemoteContext, mark_told
from tasuki.engine.journal.frame import Frame, RemoteTurn
from tasuki.engine.journal.thread import Thread


def remote_delivery(thread: Thread, frame: Frame, event: ev.RemoteDelivery) -> None:
    contexts = frame.history.remotes
    turn = frame.visit.remote = frame.visit.remote or RemoteTurn(before=contexts.get(frame.member))
    turn.delivery = event
    context = RemoteContext(id=event.context, task=event.task, thread=event.thread, seq=event.seq)
    if event.status == "sent" and turn.reply is None:
        mark_told(frame.history, frame.member, context)
    elif event.status == "refused" and turn.reply is None:
        contexts.pop(frame.member, None)
        if turn.before:
            contexts[frame.member] = turn.before
    elif event.status == "accepted":
        contexts[frame.member] = contexts[frame.member]._replace(
            id=event.context, task=event.task, question=""
        )
    elif event.status == "failed":  # another try starts from the turn's first message
        contexts[frame.member] = contexts.get(frame.member, context).without_task()
        turn.before = turn.before and turn.before.without_task()
        turn.reply = None
        turn.number += 1


def remote_replied(thread: Thread, frame: Frame, event: ev.RemoteReplied) -> None:
    turn = frame.visit.remote
    assert turn is not None
    turn.reply = event
    turn.delivery = None
    turn.number += 1
    context = frame.history.remotes[frame.member]
    question = next((ask.id for ask in event.asks if ask.form == "text"), "")
    waiting = context._replace(question=question, artifacts=event.artifacts)
    frame.history.remotes[frame.member] = waiting if event.asks else context.without_task()
    frame.history.is_fresh = False
    if event.message.content.strip() or event.message.attachments:
        frame.history.add(event.message.replace(team=frame.team))

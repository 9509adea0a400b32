"""What a client may see of a thread."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tasuki import events as ev
from tasuki.approvals import Pending
from tasuki.server.callers import Caller
from tasuki.server.resumable import ResumableStream, StreamEvent, TextEnded
from tasuki.server.schemas import Said, Waiting

# Fields are listed to be shown, so that a new event or field stays private.
_PUBLIC_FIELDS: dict[type, tuple[str, ...]] = {
    ev.RunStarted: (),
    ev.RunResumed: (),
    ev.HandedOff: ("to", "trigger"),
    ev.ToolStarted: ("call_id", "tool"),
    ev.ToolFinished: ("call_id", "tool", "outcome"),
    ev.Repaired: (),
    ev.Decided: ("id", "decision"),
    ev.Posted: ("text",),
}


def public_view(event: StreamEvent) -> dict[str, Any] | None:
    """The conversation's text, who has control and which tools run; nothing of what agents are told."""
    if isinstance(event, ev.TextDelta | ev.ReasoningDelta | ev.Commentary):
        return None if event.draft else {"type": event.type, "agent": event.agent, "text": event.text}
    if isinstance(event, ev.HostedCallFinished):
        return None if event.frame else {"type": event.type, "agent": event.agent, "tool": event.call.name}
    if isinstance(event, TextEnded):
        return {"type": event.type, "agent": event.agent, "discarded": event.discarded}
    fields = _PUBLIC_FIELDS.get(type(event))
    if fields is None or event.frame:
        return None
    shown = {name: getattr(event, name) for name in fields}
    return {"type": event.type, "agent": event.agent, "seq": event.seq, **shown}


def waiting(pending: Pending, caller: Caller) -> Waiting:
    return Waiting(
        id=pending.id,
        kind=pending.kind,
        agent=pending.agent,
        tool=pending.tool,
        arguments=pending.arguments if caller.may_approve(pending.kind, pending.tool) else None,
        question=pending.question,
        answer_schema=pending.schema,
    )


def history(narrator: ResumableStream, events: Sequence[ev.StoredEvent]) -> Iterator[Said]:
    """The messages in a journal: just the text that its streams gave."""
    for event in narrator.tell(events):
        if isinstance(event, ev.TextDelta):
            yield Said(seq=narrator.seq + 1, role="assistant", agent=event.agent, text=event.text)
        elif isinstance(event, ev.Posted):
            yield Said(seq=event.seq, role="person", agent=event.agent, text=event.text)
        elif isinstance(event, ev.RunStarted):
            for message in event.messages:
                if message.role in ("user", "assistant") and message.content and message.agent is None:
                    yield Said(seq=event.seq, role=message.role, text=message.content)

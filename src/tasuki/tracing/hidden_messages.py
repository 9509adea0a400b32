"""What was said before a model call, but kept from its agent by a handoff, a delegation or a trim."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from tasuki import events as ev
from tasuki.engine.journal.replay import past_call
from tasuki.messages import Message
from tasuki.quoting import quote


def left_out(events: Sequence[ev.StoredEvent], seq: int) -> list[Message]:
    """Return them for the model call that is event `seq`.

    Transfers and notes to other agents do not count.
    """
    thread, visible, _ = past_call(events, seq)
    frame = thread.frames[ev.unwrapped(events[seq - 1]).frame]
    said = frame.history.everything()
    delegation = frame.delegation
    if delegation:
        said = [*_without_call(delegation.parent.history.everything(), delegation.opened.call_id), *said]

    unmatched = Counter(map(_identity, visible))
    digests = "\n".join(message.content for message in visible if "<quoted" in message.content)
    missing = []
    for message in filter(_is_substance, reversed(said)):  # of two equal messages, the later one is kept
        quoted = quote(message.content, message.agent or message.role, "earlier message")
        if unmatched[_identity(message)]:
            unmatched[_identity(message)] -= 1
        elif quoted in digests:
            digests = digests.replace(quoted, "", 1)
        else:
            missing.append(message)
    return missing[::-1]


def _identity(message: Message) -> tuple[object, ...]:
    calls = [call.id for call in message.tool_calls if not call.control]
    return message.role, message.agent, message.content, message.call_id, *calls


def _is_substance(message: Message) -> bool:
    if message.control or (message.role == "system" and message.agent is not None):
        return False
    return bool(message.content or message.attachments or any(not c.control for c in message.tool_calls))


def _without_call(said: list[Message], call_id: str) -> list[Message]:
    """The call that delegated is the delegate's task, so it has seen that."""
    return [m.replace(tool_calls=tuple(c for c in m.tool_calls if c.id != call_id)) for m in said]

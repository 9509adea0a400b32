"""What the target of a restricted edge is shown: the task alone, a digest, or what a filter keeps."""

from __future__ import annotations

from itertools import islice

from tasuki import events as ev
from tasuki._utils.callbacks import call_user_function
from tasuki._utils.schema import to_text
from tasuki.engine.history.render import quote
from tasuki.engine.history.transcript import Conversation, without_plumbing
from tasuki.errors import CallbackError, UsageError
from tasuki.handoff import ContextRule
from tasuki.inputs import as_messages
from tasuki.messages import Message

SUMMARY_LENGTH = 6


async def shown_after(talk: Conversation, move: ev.Move, rule: ContextRule) -> list[Message]:
    """Where the target's view starts again. A payload is not in it, since that follows in the transcript."""
    # A digest or the task alone must not bring back what a filter kept from the target.
    cleared = None if callable(rule) else talk.cleared_for(move.to)
    request = cleared[1] if cleared else talk.request
    if move.task:
        task = []
    elif move.has_input:
        author = None if move.by == "" else move.by if isinstance(move.by, str) else move.source
        task = [Message("user", to_text(move.input), author, name=move.to)]
    else:
        task = [request] if request else []
    if rule == "none":
        return task
    said = cleared[0] if cleared else talk.spoken()
    return await _narrowed(rule, said, task, request, f"the handoff to {move.to!r}")


async def shown_to_delegate(talk: Conversation, caller: str, rule: ContextRule, owner: str) -> list[Message]:
    """A delegate is shown nothing that its caller may not see."""
    if rule == "none":
        return []
    said = talk.visible(caller)
    return said if rule == "full" else await _narrowed(rule, without_plumbing(said), [], talk.request, owner)


async def _narrowed(
    rule: ContextRule, said: list[Message], task: list[Message], request: Message | None, owner: str
) -> list[Message]:
    """A digest of what was `said`, or what a filter keeps. `task` is what the reader cannot work without."""
    if not callable(rule):
        return _digest(said, task, request)
    returned = await call_user_function(f"The context filter of {owner}", rule, said.copy())
    try:
        kept = as_messages(list(returned))
    except (TypeError, UsageError) as error:
        raise CallbackError(f"The context filter of {owner} must return a list of messages") from error
    return kept if any(message.role == "user" for message in kept) else task + kept


def _digest(conversation: list[Message], task: list[Message], request: Message | None) -> list[Message]:
    """The last few texts as one quotation. The user's current message stays a message of its own."""
    texts = (m for m in reversed(conversation) if m.role in ("user", "assistant"))
    recent = [*islice((m for m in texts if m.content.strip() or m.attachments), SUMMARY_LENGTH)][::-1]
    whole = [request] if request and (request in recent or request in task) else []
    quoted = [m for m in recent if m not in whole]
    lines = [quote(m.content, m.agent or m.role, "earlier message") for m in quoted]
    attachments = tuple(attachment for m in quoted for attachment in m.attachments)
    digest = [
        Message("user", "\n".join(["The conversation so far, in brief:", *lines]), attachments=attachments)
    ]
    unseen = [m for m in task if m not in whole and all(m.content != other.content for other in quoted)]
    return (digest if quoted else []) + whole + unseen

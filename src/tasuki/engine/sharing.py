"""What the target of a restricted edge is shown: the task alone, a digest, or what a filter keeps."""

from __future__ import annotations

from tasuki import events as ev
from tasuki.callbacks import consult
from tasuki.engine.conversation import Conversation
from tasuki.engine.view import quote
from tasuki.errors import CallbackError, UsageError
from tasuki.handoff import ContextRule
from tasuki.inputs import as_messages
from tasuki.messages import Message
from tasuki.shapes import to_text

SUMMARY_LENGTH = 6


async def shown_after(talk: Conversation, move: ev.Move, rule: ContextRule) -> ev.Selection:
    """Where the target's view starts again. A payload is not in it, since that follows in the transcript."""
    if move.task:
        task = []
    elif move.has_input:
        author = None if move.by == "" else move.by if isinstance(move.by, str) else move.source
        task = [Message("user", to_text(move.input), author, name=move.to)]
    else:
        task = [talk.request] if talk.request else []
    owner = f"the handoff to {move.to!r}"
    return talk.select(move.to, await share(rule, talk.transcript, task, talk.request, owner))


async def share(
    rule: ContextRule, said: list[Message], task: list[Message], request: Message | None, owner: str
) -> list[Message]:
    """What `rule` lets through of all that was `said`. `task` is what the reader cannot work without."""
    if rule == "none":
        return task
    if rule == "full":
        return said
    conversation = _without_plumbing(said)
    if rule == "summary":
        return _digest(conversation, task, request)
    returned = await consult(f"The context filter of {owner}", rule, conversation)
    try:
        kept = as_messages(list(returned))
    except (TypeError, UsageError) as error:
        raise CallbackError(f"The context filter of {owner} must return a list of messages") from error
    return kept if any(message.role == "user" for message in kept) else task + kept


def _digest(conversation: list[Message], task: list[Message], request: Message | None) -> list[Message]:
    """The last few texts as one quotation. The user's current message stays a message of its own."""
    spoken = [
        m for m in conversation if m.role in ("user", "assistant") and (m.content.strip() or m.attachments)
    ]
    recent = spoken[-SUMMARY_LENGTH:]
    whole = [request] if request and (request in recent or request in task) else []
    quoted = [m for m in recent if m not in whole]
    lines = [quote(m.content, m.agent or m.role, "earlier message") for m in quoted]
    attachments = tuple(attachment for m in quoted for attachment in m.attachments)
    digest = [
        Message("user", "\n".join(["The conversation so far, in brief:", *lines]), attachments=attachments)
    ]
    unseen = [m for m in task if m not in whole and all(m.content != other.content for other in quoted)]
    return (digest if quoted else []) + whole + unseen


def _without_plumbing(said: list[Message]) -> list[Message]:
    """Leave out transfers and notes, so that "the last five messages" means what a user would think."""
    kept = []
    for message in said:
        if message.control or (message.role == "system" and message.agent is not None):
            continue
        if any(call.control for call in message.tool_calls):
            calls = tuple(call for call in message.tool_calls if not call.control)
            message = message.replace(tool_calls=calls, native=None)
        if message.content or message.tool_calls or message.attachments or message.role == "tool":
            kept.append(message)
    return kept

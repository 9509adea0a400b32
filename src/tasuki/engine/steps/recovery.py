"""Getting past a request that a provider will not take, so that no message can kill a thread.

Each cut is on trial. It stands if the provider then replies, and is undone if nothing helps.
"""

from __future__ import annotations

from collections.abc import Callable

from tasuki import events as ev
from tasuki.completion import ChatModel
from tasuki.engine import prompts
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.clipping import without_attachments
from tasuki.engine.steps.compaction import shrink
from tasuki.errors import ContextOverflow, ModelError
from tasuki.messages import Message

_Remedy = Callable[[Message, bool], Message]
"""Takes a message of an earlier turn, and whether that turn was answered."""


async def recover(cursor: FrameCursor, model: ChatModel, error: ModelError) -> bool:
    """Change the agent's view so that the call may succeed. Return False if the error must stand."""
    if isinstance(error, ContextOverflow):
        if await shrink(cursor, model, error):
            return True
    elif error.input_refused and _withhold_earlier_input(cursor):
        return True
    trim = cursor.frame.history.trim_of(cursor.frame.member)
    # After a passing fault, a cut for an overflow may yet help, and its summary has been paid for.
    if trim and trim.trial and not (error.transient and trim.trial == "overflow"):
        cursor.record(ev.Trimmed(reason="undone", shown=(), left_out=0))
    return False


def _withhold_earlier_input(cursor: FrameCursor) -> bool:
    """Try the next remedy on earlier turns. The current one stays whole: if it is the cause, it must fail."""
    history = cursor.frame.history
    member = cursor.frame.member
    trim = history.trim_of(member)
    tried = trim.refusals if trim else 0
    messages = history.visible(member, undo_trial=True)
    candidates = _candidates(messages)
    if tried >= len(candidates):
        return False
    shown = candidates[tried]
    changed = sum(before != after for before, after in zip(messages, shown, strict=True))
    cursor.record(ev.Trimmed(reason="refused", shown=history.select_trim(member, shown), left_out=changed))
    return True


def _candidates(messages: list[Message]) -> list[list[Message]]:
    """Return each distinct view that a remedy gives, the likeliest and mildest first."""
    answered = _answered_turns(messages)
    views = [messages]
    for remedy in _REMEDIES:
        earlier = [
            remedy(message, was_answered) for message, was_answered in zip(messages, answered, strict=False)
        ]
        view = earlier + messages[len(earlier) :]
        if view not in views:
            views.append(view)
    return views[1:]


def _answered_turns(messages: list[Message]) -> list[bool]:
    """Return, for each message before the user's current one, whether its turn ended with an answer."""
    answered: list[bool] = []
    has_answer = False
    for index, message in enumerate(messages):
        if message.role == "user" and message.agent is None:
            answered += [has_answer] * (index - len(answered))
            has_answer = False
        elif message.role != "system":
            has_answer = message.role == "assistant" and not message.tool_calls
    return answered


def _unanswered_attachments(message: Message, was_answered: bool) -> Message:
    return message if was_answered else _all_attachments(message, was_answered)


def _unanswered_input(message: Message, was_answered: bool) -> Message:
    if was_answered or message.role not in ("user", "tool") or message.control:
        return message
    return message.replace(content=prompts.TEXT_REFUSED, attachments=())


def _linked_attachments(message: Message, was_answered: bool) -> Message:
    """A URL that worked in an earlier turn may have expired."""
    has_link = any(attachment.url for attachment in message.attachments)
    return _all_attachments(message, was_answered) if has_link else message


def _all_attachments(message: Message, was_answered: bool) -> Message:
    return without_attachments(message, prompts.ATTACHMENT_REFUSED) if message.attachments else message


def _everything(message: Message, was_answered: bool) -> Message:
    return _all_attachments(_unanswered_input(message, was_answered), was_answered)


_REMEDIES: tuple[_Remedy, ...] = (
    _unanswered_attachments,
    _linked_attachments,
    _unanswered_input,
    _all_attachments,
    _everything,
)

"""Taking in the messages that were sent to a run while it was under way."""

from __future__ import annotations

from tasuki import events as ev
from tasuki.engine import prompts
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal import mailbox
from tasuki.engine.journal.call import Call
from tasuki.engine.journal.mailbox import Mail
from tasuki.engine.steps.results import finish


async def take_messages(cursor: FrameCursor) -> None:
    for mail in await _unread(cursor):
        for spent in mail.spent:
            cursor.record(spent)
        cursor.record(ev.Steered(messages=mail.messages, request_id=mail.request_id, metadata=mail.metadata))


async def put_off(cursor: FrameCursor, call: Call) -> None:
    """If a message is waiting, close a call that has yet to start, so that the model decides again."""
    is_only_planned = call.result is None and not call.attempts and call.asked is None
    if is_only_planned and await _unread(cursor):
        finish(cursor, call, prompts.MESSAGE_FIRST, "not_run")


async def _unread(cursor: FrameCursor) -> list[Mail]:
    """Return the messages that wait, if this frame may take them.

    A delegate or a branch does not talk with the user. A nested team checks its input only as it starts.
    """
    if not cursor.is_conversation:
        return []
    nested = [outer.team.settings for outer in cursor.outward() if outer.frame.child]
    if any(guardrail.on == "input" for settings in nested for guardrail in settings.guardrails):
        return []
    return await mailbox.unread(cursor.run.setup.journals.store, cursor.run.journal)

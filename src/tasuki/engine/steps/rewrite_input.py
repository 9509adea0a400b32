"""Rewriting a user's message, or the text in a person's decision, before it is recorded."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from msgspec.structs import replace

from tasuki import events as ev
from tasuki._utils.schema import Json, to_text, well_formed
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.rewriting import Review, rewriters
from tasuki.messages import Attachment, Message, is_text_type
from tasuki.quoting import full_text

T = TypeVar("T")

_Edit = Callable[[str], str]


async def rewrite_run_input(cursor: FrameCursor, opening: ev.RunStarted) -> tuple[ev.RunStarted, Review]:
    """Return the start of a run, with its input after the guardrails that rewrite."""
    review = Review(cursor, "input", opening=opening)
    if opening.input is None:
        messages = await _rewrite(cursor, review, opening.messages, _edit_messages)
        return replace(opening, messages=messages), review
    typed = await _rewrite(cursor, review, opening.input, _edit_json)
    if review.blocker:
        return replace(opening, messages=[Message("user")], input=None), review
    if review.rewritten:
        opening = replace(opening, messages=[Message("user", to_text(typed))], input=typed)
    return opening, review


async def rewrite_decision(cursor: FrameCursor, decision: ev.Decided) -> tuple[ev.Decided, Review]:
    """Return a person's decision, with each text in it after the guardrails that rewrite."""
    review = Review(cursor, "input")
    try:
        value = await _rewrite(cursor, review, decision.value, _edit_json)
    finally:
        review.record_cost()
    if not review.rewritten:
        return decision, review
    review.record()
    move = decision.move
    if move and move.has_input and move.input == decision.value:
        move = replace(move, input=value, task=move.task and to_text(value))
    return replace(decision, value=value, move=move, rewritten=True), review


async def _rewrite(cursor: FrameCursor, review: Review, value: T, edit: Callable[[T, _Edit], T]) -> T:
    """Ask about all the text at once, as for any input check. Only if it changes, ask about each part."""
    for guardrail in rewriters(cursor.options.guardrails, "input"):
        parts = list(dict.fromkeys(_parts(value, edit)))
        text = "\n".join(parts)
        whole = await review.ask(guardrail, text) if parts else None
        changed = {}
        for part in parts if whole and whole.value != text else ():
            rewrite = whole if len(parts) == 1 else await review.ask(guardrail, part)
            if rewrite:
                changed[part] = review.adopt(guardrail, _as_text, part, rewrite)
        if review.blocker:
            return edit(value, lambda _: "")  # it may hold what the guardrail is there to keep out
        value = edit(value, _replacing(changed))
    return value


def _parts(value: T, edit: Callable[[T, _Edit], T]) -> Iterator[str]:
    found: list[str] = []

    def note(text: str) -> str:
        found.append(text)
        return text

    edit(value, note)
    return filter(None, found)


def _replacing(changed: dict[str, str]) -> _Edit:
    return lambda text: changed.get(text, text)


def _as_text(_: str, new: Any) -> str:
    if not isinstance(new, str):
        raise ValueError(f"it must be text, not {type(new).__name__}")
    return well_formed(str(new))


def _edit_messages(messages: list[Message], edit: _Edit) -> list[Message]:
    return [_edit_message(message, edit) for message in messages]


def _edit_message(message: Message, edit: _Edit) -> Message:
    text = full_text(message)
    content = edit(text)
    edited = message.replace(
        content=message.content if content == text else content,
        tool_calls=tuple(replace(call, arguments=edit(call.arguments)) for call in message.tool_calls),
        attachments=tuple(_edit_attachment(attachment, edit) for attachment in message.attachments),
    )
    if edited == message:
        return message
    return edited.replace(content=content, native=None, commentary="", citations=(), hosted_calls=())


def _edit_attachment(attachment: Attachment, edit: _Edit) -> Attachment:
    if not (attachment.data and is_text_type(attachment.media_type)):
        return attachment
    text = attachment.data.decode(errors="replace")
    edited = edit(text)
    return attachment if edited == text else replace(attachment, data=edited.encode())


def _edit_json(value: Json, edit: _Edit) -> Json:
    if isinstance(value, dict):
        return {key: _edit_json(item, edit) for key, item in value.items()}
    if isinstance(value, list):
        return [_edit_json(item, edit) for item in value]
    if isinstance(value, bool) or value is None:
        return value
    text = to_text(value)  # a card's number is no safer for being typed
    edited = edit(text)
    return value if edited == text else edited

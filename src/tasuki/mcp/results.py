"""A server's results, resources and prompts as values and messages."""

from __future__ import annotations

import base64
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import msgspec

from tasuki._utils.schema import to_text
from tasuki.messages import Attachment, Message, is_text_type
from tasuki.tools.results import media_type_of

if TYPE_CHECKING:
    import mcp_types as types

_SHOWN_TYPES = ("image/png", "image/jpeg", "image/webp", "image/gif", "application/pdf")


def result_value(result: types.CallToolResult) -> Any:
    """Return text or structured data, with any images and PDFs beside it."""
    value, attachments = _contents(result)
    return [value, *attachments] if attachments else value


def failure_text(result: types.CallToolResult) -> str:
    value, _ = _contents(result)
    return to_text(value) or "The tool failed, and gave no reason."


def resource_parts(result: types.ReadResourceResult) -> list[str | Attachment]:
    """Return each part of a resource as text, or else as an attachment of whatever type it has."""
    return [_text_of(item) if _is_text(item) else _attachment(item) for item in result.contents]


def resource_value(result: types.ReadResourceResult) -> Any:
    """Return a resource as a tool's result."""
    texts, attachments = _split(map(_shown, result.contents))
    return ["\n".join(texts), *attachments] if attachments else "\n".join(texts)


def prompt_messages(result: types.GetPromptResult) -> list[Message]:
    messages = []
    for message in result.messages:
        texts, attachments = _split([_part(message.content)])
        messages.append(Message(message.role, "".join(texts), attachments=tuple(attachments)))
    return messages


def _contents(result: types.CallToolResult) -> tuple[Any, list[Attachment]]:
    texts, attachments = _split(map(_part, result.content))
    values = texts if result.structured_content is None else _with_data(texts, result.structured_content)
    value = values[0] if len(values) == 1 else "\n".join(map(to_text, values))
    return value, attachments


def _split(parts: Iterable[str | Attachment]) -> tuple[list[str], list[Attachment]]:
    listed = list(parts)
    texts = [part for part in listed if isinstance(part, str)]
    return texts, [part for part in listed if isinstance(part, Attachment)]


def _with_data(texts: list[str], data: Any) -> list[Any]:
    """Return structured content, after any text that does more than repeat it."""
    is_wrapped = isinstance(data, dict) and data.keys() == {"result"}  # as servers send a plain value
    inner = data["result"] if is_wrapped else data
    if inner in (texts, [_decoded(text) for text in texts]):
        return [inner]
    new = [text for text in texts if text != inner and _decoded(text) not in (inner, data)]
    return [*new, inner]


def _decoded(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text


def _part(block: Any) -> str | Attachment:
    if block.type == "resource_link":
        return f"{block.name}: {block.uri}"
    return _shown(block.resource if block.type == "resource" else block)


def _shown(item: Any) -> str | Attachment:
    """Return content as a model can take it. The effect has happened, so nothing here is a failure."""
    if _is_text(item):
        return _text_of(item)
    attachment = _attachment(item)
    if attachment.media_type not in _SHOWN_TYPES:
        return f"[The result held {attachment.media_type}, which cannot be shown.]"
    if not attachment.data:
        return f"[The result held {attachment.media_type}, which was damaged.]"
    return attachment


def _is_text(item: Any) -> bool:
    return hasattr(item, "text") or is_text_type(item.mime_type or "")


def _text_of(item: Any) -> str:
    return item.text if hasattr(item, "text") else _bytes_of(item).decode(errors="replace")


def _attachment(item: Any) -> Attachment:
    data = _bytes_of(item)
    # A provider refuses a file with the wrong label, and would do so on every later turn of the thread.
    return Attachment(media_type_of(data) or item.mime_type or "application/octet-stream", data=data)


def _bytes_of(item: Any) -> bytes:
    try:
        return base64.b64decode(item.blob if hasattr(item, "blob") else item.data)
    except ValueError:
        return b""

"""A server's result as a tool's return value."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

from tasuki._utils.schema import to_text
from tasuki.errors import ToolError
from tasuki.messages import Attachment

if TYPE_CHECKING:
    import mcp_types as types

_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/webp": rb"(?s)RIFF....WEBP",
    "image/gif": rb"GIF8",
    "application/pdf": rb"%PDF",
}


def result_value(result: types.CallToolResult, redacted: Callable[[str], str]) -> Any:
    """Text or structured data, with any images and PDFs beside it. A failure raises `ToolError`."""
    parts = [_part(block) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    attachments = [part for part in parts if isinstance(part, Attachment)]
    values = texts if result.structured_content is None else _with_data(texts, result.structured_content)
    value = values[0] if len(values) == 1 else "\n".join(map(to_text, values))
    if result.is_error:
        raise ToolError(redacted(to_text(value)) or "The tool failed, and gave no reason.")
    return [value, *attachments] if attachments else value


def _with_data(texts: list[str], data: Any) -> list[Any]:
    """Structured content, after whatever text does more than repeat it."""
    is_wrapped = isinstance(data, dict) and data.keys() == {"result"}  # as servers send a plain value
    inner = data["result"] if is_wrapped else data
    said = [_decoded(text) for text in texts]
    if inner in (texts, said):
        return [inner]
    return [
        *(t for t, value in zip(texts, said, strict=True) if inner not in (t, value) and value != data),
        inner,
    ]


def _decoded(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text


def _part(block: Any) -> str | Attachment:
    if block.type == "resource_link":
        return f"{block.name}: {block.uri}"
    item = block.resource if block.type == "resource" else block
    if (text := getattr(item, "text", None)) is not None:
        return str(text)
    kind = getattr(item, "mime_type", None) or block.type
    if kind not in _SIGNATURES:
        return f"[The result held {kind}, which cannot be shown.]"
    try:
        data = base64.b64decode(item.blob if block.type == "resource" else item.data)
    except ValueError:
        data = b""
    if not data:  # the effect has happened, so this must not look like a failure
        return f"[The result held {kind}, which was damaged.]"
    # A provider refuses a file with the wrong label, and would do so on every later turn of the thread.
    found = (known for known, signature in _SIGNATURES.items() if re.match(signature, data))
    return Attachment(next(found, kind), data=data)

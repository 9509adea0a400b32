"""Small pieces that every API's JSON is made of."""

from __future__ import annotations

import json
import re
from base64 import b64encode
from functools import lru_cache
from typing import Any

import msgspec

from tasuki.messages import NOTE_TAG, Attachment, Message, ToolCall

Json = dict[str, Any]
PDF = "application/pdf"

# Stand-ins, for APIs that refuse empty text or a conversation in the order that it happened.
EMPTY = "(empty)"
OPENING = "(The conversation begins.)"
ACKNOWLEDGEMENT = "Noted."
# What Gemini takes in place of the signature on a call that it did not write.
NO_SIGNATURE = b64encode(b"skip_thought_signature_validator").decode()

_encode = msgspec.json.Encoder().encode
_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def dumps(value: Any) -> bytes:
    """Encode JSON. Half of a surrogate pair, which no provider accepts, becomes U+FFFD."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        text = json.dumps(value, ensure_ascii=False, default=_plain)
        return _encode(json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")))


def _plain(value: Any) -> Any:
    return msgspec.structs.asdict(value)


def as_arguments(value: Any) -> str:
    """The text of a call's arguments, which a reply may hold as text, as an object or not at all."""
    if not value:
        return "{}"
    return value if isinstance(value, str) else dumps(value).decode()


def arguments_text(call: ToolCall) -> str:
    """A call's arguments as the text of a JSON object, whatever the model wrote."""
    try:
        _decode_object(call.arguments)
    except (ValueError, RecursionError):
        return dumps(arguments_object(call)).decode()
    return call.arguments


def arguments_object(call: ToolCall) -> Json:
    """A call's arguments as an object, whatever the model wrote."""
    try:
        return msgspec.json.decode(call.arguments.strip() or "{}", type=Json)
    except (ValueError, RecursionError):
        return {"INVALID_JSON": call.arguments}


@lru_cache(maxsize=1024)
def legal_name(name: str) -> str:
    """A called tool's name as every API accepts it. A model can make up any name."""
    return re.sub(r"^(?![A-Za-z_])", "_", re.sub(r"[^A-Za-z0-9_-]", "_", name))[:64]


def cache_control(cache: bool | str) -> Json:
    return {"type": "ephemeral", "ttl": cache} if isinstance(cache, str) else {"type": "ephemeral"}


def marked(note: Message) -> Message:
    """A note as a user turn, for where a system message cannot go."""
    return Message("user", f"<{NOTE_TAG}>\n{note.content}\n</{NOTE_TAG}>")


def base64(file: Attachment) -> str:
    return b64encode(file.data).decode()


def url_of(file: Attachment) -> str:
    return file.url or f"data:{file.media_type};base64,{base64(file)}"


def named_pdf(file: Attachment) -> Json:
    return {"filename": file.name or "document.pdf", "file_data": url_of(file)}


def left_out(file: Attachment) -> str:
    """What a model reads in place of a file that it cannot be sent."""
    name = f" {file.name!r}" if file.name else ""
    return f"[The attached {file.media_type} file{name} is left out: this model cannot be sent it.]"


def files_of(message: Message) -> Message:
    """A message's files as a user turn, for where its own turn can only be text."""
    source = f"the tool {message.name} returned" if message.role == "tool" else "came with the message above"
    return Message("user", f"(Files that {source}.)", attachments=message.attachments)


def present(**fields: Any) -> Json:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None}


def merged(base: Json, extra: Json) -> Json:
    """`extra` laid over `base`, objects field by field. `None` removes a field."""
    result = dict(base)
    for name, value in extra.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, dict) and isinstance(base.get(name), dict):
            result[name] = merged(base[name], value)
        else:
            result[name] = value
    return result

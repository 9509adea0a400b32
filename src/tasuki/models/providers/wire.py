"""Small pieces that every API's JSON is made of."""

from __future__ import annotations

import json
import re
from base64 import b64encode
from functools import lru_cache
from typing import Any

import msgspec

from tasuki.messages import NOTE_TAG, Attachment, Message, ToolCall, is_text_type
from tasuki.quoting import quote

Json = dict[str, Any]
PDF = "application/pdf"

# Stand-ins, for APIs that refuse empty text or a conversation in the order that it happened.
EMPTY = "(empty)"
OPENING = "(The conversation begins.)"
SILENCE = "…"  # no words, since a model repeats what it seems to have said
# What Gemini takes in place of the signature on a call that it did not write.
NO_SIGNATURE = b64encode(b"skip_thought_signature_validator").decode()

_MEDIA_ALIASES = {
    "image/jpg": "image/jpeg",
    "audio/x-wav": "audio/wav",
    "audio/wave": "audio/wav",
    "audio/vnd.wave": "audio/wav",
    "audio/mp3": "audio/mpeg",
    "audio/x-aiff": "audio/aiff",
    "audio/x-flac": "audio/flac",
}

_encoder = msgspec.json.Encoder()
_encode = _encoder.encode
_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def dumps(value: Any) -> bytes:
    """Encode JSON. Half of a surrogate pair, which no provider accepts, becomes U+FFFD."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        text = json.dumps(value, ensure_ascii=False, default=_plain)
        return _encode(json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")))


def append_items(encoded: bytearray, values: list[Any]) -> None:
    """Add items of an array, each with a comma after it. They may be long, so they are encoded in place."""
    start = len(encoded)
    try:
        _encoder.encode_into(values, encoded, start)
    except UnicodeEncodeError:
        encoded[start:] = dumps(values)
    encoded[-1:] = b","
    del encoded[start]  # the opening bracket


def _plain(value: Any) -> Any:
    return msgspec.structs.asdict(value)


def as_arguments(value: Any) -> str:
    """Return a call's arguments as text. A reply may hold them as text, as an object or not at all."""
    if not value:
        return "{}"
    return value if isinstance(value, str) else dumps(value).decode()


def arguments_text(call: ToolCall) -> str:
    """Return a call's arguments as the text of a JSON object, whatever the model wrote."""
    try:
        _decode_object(call.arguments)
    except (ValueError, RecursionError):
        return dumps(arguments_object(call)).decode()
    return call.arguments


def arguments_object(call: ToolCall) -> Json:
    """Return a call's arguments as an object, whatever the model wrote."""
    try:
        return msgspec.json.decode(call.arguments.strip() or "{}", type=Json)
    except (ValueError, RecursionError):
        return {"INVALID_JSON": call.arguments}


@lru_cache(maxsize=1024)
def legal_name(name: str) -> str:
    """Return a called tool's name as every API accepts it. A model can make up any name."""
    return re.sub(r"^(?![A-Za-z_])", "_", re.sub(r"[^A-Za-z0-9_-]", "_", name))[:64]


def cache_control(cache: bool | str) -> Json:
    return {"type": "ephemeral", "ttl": cache} if isinstance(cache, str) else {"type": "ephemeral"}


def marked(note: Message) -> Message:
    """Return a note as a user turn, for where a system message cannot go."""
    return Message("user", f"<{NOTE_TAG}>\n{note.content}\n</{NOTE_TAG}>")


def base64(file: Attachment) -> str:
    return b64encode(file.data).decode()


def media_type(file: Attachment) -> str:
    """Return a file's type as the providers spell it."""
    name = file.media_type.partition(";")[0].strip().lower()
    return _MEDIA_ALIASES.get(name, name)


def url_of(file: Attachment) -> str:
    return file.url or f"data:{media_type(file)};base64,{base64(file)}"


def named_file(file: Attachment) -> Json:
    return {"filename": file.name or "document.pdf", "file_data": url_of(file)}


def is_text(file: Attachment) -> bool:
    """Return True for a text document whose bytes are at hand."""
    return not file.url and is_text_type(media_type(file))


def text_of(file: Attachment) -> str:
    return file.data.decode("utf-8-sig", errors="replace")


def file_as_text(file: Attachment) -> str:
    """Return what a model reads in place of a file: a text document's words, or that the file is missing."""
    if is_text(file):
        return quote(text_of(file), file.name or file.media_type, "attached file")
    name = f" {file.name!r}" if file.name else ""
    return f"[The attached {file.media_type} file{name} is left out: this model cannot be sent it.]"


def files_of(message: Message) -> Message:
    """Return a message's files as a user turn, for where its own turn can only be text."""
    source = f"the tool {message.name} returned" if message.role == "tool" else "came with the message above"
    return Message("user", f"(Files that {source}.)", attachments=message.attachments)


def present(**fields: Any) -> Json:
    """Return the fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None}

"""Turning a tool's return value into the content that a model reads."""

from __future__ import annotations

import base64
import enum
import io
import json
import logging
import math
import re
from collections.abc import Iterable
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from tasuki._utils.schema import Json, well_formed
from tasuki.messages import Attachment
from tasuki.tools.protocols import Fields, Items, UnsendableError, as_data

log = logging.getLogger("tasuki")

MAX_CHARACTERS = 10_000_000
MAX_ATTACHMENT_BYTES = 32_000_000
MAX_DEPTH = 100
MAX_BINARY_BYTES = 4096
"""Bytes that are neither text, an image nor a PDF are sent as base64, up to this many."""

_SCALARS = frozenset([str, int, float, bool, type(None)])
_FILE_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "application/pdf": re.compile(rb"%PDF-"),
}


class Content(Struct, frozen=True, gc=False):
    """A result as a model reads it.

    Attributes:
        text: The result, or the reason why it could not be sent.
        is_json: Whether `text` is encoded JSON.
        attachments: The images and PDFs that were in it.
        unsent: The tool finished, but its result could not be sent.
        exhausted: The result held an iterator, a cursor or a file, so it cannot be read again.
    """

    text: str
    is_json: bool = False
    attachments: tuple[Attachment, ...] = ()
    unsent: bool = False
    exhausted: bool = False

    def data(self) -> Any:
        """Return it as a value that converts to this content again."""
        data = msgspec.json.decode(self.text) if self.is_json else self.text
        return [data, *self.attachments] if self.attachments else data


def to_content(result: Any) -> Content:
    """Convert a result, whole. This never raises, because the tool has already had its effect."""
    if type(result) is str and len(result) <= MAX_CHARACTERS:
        return Content(well_formed(result))
    converter = _Converter()
    try:
        return converter.content(result)
    except Exception as error:
        return msgspec.structs.replace(unsent(error), exhausted=converter.exhausted)


def unsent(error: Exception) -> Content:
    """Tell the model that the tool finished, and why it does not get the result."""
    if isinstance(error, UnsendableError):
        reason = str(error)
        log.error(
            "A tool's result could not be sent: %s Return text, or data such as dicts and lists.", reason
        )
    else:
        reason = f"reading it raised {type(error).__name__}."  # its message may hold secrets
        log.error("A tool's result could not be read", exc_info=error)
    return Content(f"The tool ran, but its result could not be sent: {reason}", unsent=True)


def media_type_of(data: bytes) -> str | None:
    """Recognise an image or a PDF by its first bytes."""
    return next((kind for kind, signature in _FILE_SIGNATURES.items() if signature.match(data)), None)


class Budget:
    """Counts a result's characters while it is read, so that an endless one is stopped early."""

    __slots__ = ("_left",)

    def __init__(self) -> None:
        self._left = MAX_CHARACTERS

    def spend(self, characters: int) -> None:
        self._left -= characters
        if self._left < 0:
            raise UnsendableError(
                f"it is over the limit of {MAX_CHARACTERS:,} characters. Ask for a smaller part."
            )


class _Converter:
    """Walks one result. It returns plain JSON, and collects the attachments on the way."""

    __slots__ = ("_attached_bytes", "_attachments", "_budget", "exhausted")

    def __init__(self) -> None:
        self._attachments: list[Attachment] = []
        self._attached_bytes = 0
        self._budget = Budget()
        self.exhausted = False

    def content(self, result: Any) -> Content:
        data = self._convert(result, 0)
        attachments = tuple(self._attachments)
        parts = data if type(data) is list else [data]
        if any(type(part) is _Placeholder for part in parts):  # such as ["Sales by month.", chart]
            text = "\n".join(_encode(part) for part in parts if type(part) is not _Placeholder)
            data = text or "The result is attached."
        text = _encode(data)
        Budget().spend(len(text))
        return Content(text, not isinstance(data, str), attachments, exhausted=self.exhausted)

    def _convert(self, value: Any, depth: int) -> Json:
        kind = type(value)
        if kind is str:
            self._budget.spend(len(value))
            return value
        if kind is int or kind is bool or value is None:
            return value
        if kind is float:
            return value if math.isfinite(value) else _not_finite(value)
        if depth >= MAX_DEPTH:
            raise UnsendableError(f"it is nested more than {MAX_DEPTH} deep, or contains itself.")
        if kind is dict:
            return self._object(value.items(), depth + 1)
        if kind is list or kind is tuple:
            self._budget.spend(2 * len(value))
            return [self._convert(item, depth + 1) for item in value]
        if kind is Fields:
            return self._object(value.pairs, depth + 1)
        if kind is Items:
            return self._array(value.items, depth + 1)
        return self._convert_other(value, depth)

    def _convert_other(self, value: Any, depth: int) -> Json:
        if isinstance(value, Attachment):
            return self._attach(value)
        if isinstance(value, enum.Enum):
            return self._convert(value.value, depth)
        if isinstance(value, bytes | bytearray | memoryview):
            return self._bytes(bytes(value))
        if hasattr(type(value), "__pydantic_fields__"):
            return self._model(value, depth)
        self.exhausted |= hasattr(type(value), "__next__") or hasattr(type(value), "fetchone")
        data = as_data(value)
        # Each unwrapping that opens no container counts as a level, or two values could unwrap forever.
        return self._convert(data, depth if type(data) in (dict, list, Fields, Items) else depth + 1)

    def _array(self, items: Iterable[Any], depth: int) -> list[Json]:
        array = []
        for item in items:
            self._budget.spend(2)
            array.append(self._convert(item, depth))
        return array

    def _object(self, pairs: Iterable[tuple[Any, Any]], depth: int) -> dict[str, Json]:
        fields: dict[str, Json] = {}
        size = 0
        for key, value in pairs:
            name = key if type(key) is str else _encode(self._convert(key, depth))
            if name in fields:  # as when a join selects two columns of one name
                name = f"{name} ({len(fields) + 1})"
            fields[name] = self._convert(value, depth)
            size += len(name) + 5
        self._budget.spend(size)
        return fields

    def _model(self, model: Any, depth: int) -> Json:
        """Let pydantic write it, so that its aliases, exclusions and serializers apply."""
        files = _file_fields(model)
        if files and hasattr(model, "root"):
            return self._convert(model.root, depth)
        fields = type(model).__pydantic_serializer__.to_python(
            model,
            mode="json",
            by_alias=True,
            exclude=set(files) or None,
            warnings=False,
            fallback=partial(self._convert, depth=depth + 1),
        )
        for name, field in files.items():
            fields[field.serialization_alias or name] = getattr(model, name)
        return self._convert(fields, depth)

    def _bytes(self, data: bytes) -> Json:
        if media_type := media_type_of(data):
            return self._attach(Attachment(media_type, data=data))
        try:
            return self._convert(data.decode(), 0)
        except UnicodeDecodeError:
            if len(data) > MAX_BINARY_BYTES:
                raise UnsendableError(
                    f"it holds {len(data):,} bytes that are not UTF-8 text, an image or a PDF."
                ) from None
        return self._convert({"base64": base64.b64encode(data).decode()}, 0)

    def _attach(self, attachment: Attachment) -> _Placeholder:
        self._attachments.append(attachment)
        self._attached_bytes += len(attachment.data)
        if self._attached_bytes > MAX_ATTACHMENT_BYTES:
            raise UnsendableError(f"its files are over the limit of {MAX_ATTACHMENT_BYTES // 10**6} MB.")
        return _Placeholder(
            f"[attachment {len(self._attachments)}: {attachment.name or attachment.media_type}]"
        )


class _Placeholder(str):
    """Marks where in the data an attachment was."""


def _file_fields(model: Any) -> dict[str, Any]:
    """Return the fields that hold bytes or files, which pydantic would garble or refuse."""
    decorators = type(model).__pydantic_decorators__
    if decorators.field_serializers or decorators.model_serializers:  # they may be there to hide something
        return {}
    fields = type(model).__pydantic_fields__.items()
    return {
        name: field
        for name, field in fields
        if not field.exclude and _holds_files(getattr(model, name, None))
    }


def _holds_files(value: Any) -> bool:
    if type(value) in _SCALARS:
        return False
    if isinstance(value, dict):
        return any(map(_holds_files, value.values()))
    if isinstance(value, list | tuple):
        return any(map(_holds_files, value))
    if hasattr(type(value), "__pydantic_fields__"):
        return bool(_file_fields(value))
    return isinstance(value, bytes | io.IOBase)


def _not_finite(number: float) -> str | None:
    """JSON has no such numbers. NaN is how data libraries mark a missing value."""
    return None if math.isnan(number) else json.dumps(number)


def _encode(data: Json) -> str:
    if isinstance(data, str):
        return well_formed(str(data))
    try:
        return msgspec.json.encode(data, enc_hook=str).decode()
    except UnicodeEncodeError:
        return well_formed(json.dumps(data, ensure_ascii=False, separators=(",", ":")))

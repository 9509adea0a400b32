"""Context filters: functions that decide what the target of an edge may see."""

from __future__ import annotations

import re
import zlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from tasuki.errors import TeamError
from tasuki.messages import Attachment, Message, is_text_type

Filter = Callable[[list[Message]], Sequence[Message] | Awaitable[Sequence[Message]]]
ContextRule = Literal["full", "summary", "none"] | Filter

# Fields that the program fills in. Masking one would part a call from its result, or a turn from its author.
_NOT_TEXT = {"role", "agent", "team", "id", "provider_id", "call_id", "name"}


def redact(*patterns: str | re.Pattern[str], replacement: str = "***") -> Filter:
    """Return a context filter that replaces each match of `patterns`, which are regular expressions.

    It masks every text in a message: its content, the arguments of its calls, and text attachments. JSON
    stays valid. It cannot read images or PDFs, and passes them on.
    """
    if not patterns:
        raise TeamError(r"redact needs at least one pattern, as in redact(r'\b\d{16}\b').")
    return Redact(patterns=tuple(map(_compiled, patterns)), replacement=replacement)


@dataclass(frozen=True, repr=False)
class Redact:
    """The filter that `redact` returns. Two with the same patterns are equal."""

    patterns: tuple[re.Pattern[str], ...]
    replacement: str

    def __repr__(self) -> str:
        """Name it by a checksum, since a pattern may itself be the secret."""
        spelled = msgspec.json.encode([[p.pattern, p.flags] for p in self.patterns] + [[self.replacement]])
        return f"redact({zlib.crc32(spelled):08x})"

    def __call__(self, messages: list[Message]) -> list[Message]:
        return [self._mask_record(message) for message in messages]

    def mask(self, text: str) -> str:
        """Return `text` with every match replaced."""
        if text.lstrip()[:1] in ("{", "["):
            text = self._mask_json(text)
        return self._mask_plain(text)

    def _mask_plain(self, text: str) -> str:
        for pattern in self.patterns:
            text = pattern.sub(lambda _: self.replacement, text)
        return text

    def _mask_json(self, text: str) -> str:
        """Mask value by value, which sees through escapes and leaves a masked number as valid JSON."""
        try:
            data = msgspec.json.decode(text)
            masked = self._mask_value(data)
        except (msgspec.DecodeError, RecursionError):
            return text
        return text if masked == data else msgspec.json.encode(masked).decode()

    def _mask_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._mask_plain(key): self._mask_value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._mask_value(item) for item in value]
        if isinstance(value, str):
            return self.mask(value)
        if type(value) in (int, float) and self._mask_plain(str(value)) != str(value):
            return self._mask_plain(str(value))
        return value

    def _mask_record(self, record: Any) -> Any:
        """Mask each text field of a message, or of a record within it, so that a new field is covered too."""
        if isinstance(record, Attachment):
            return self._mask_attachment(record)
        changes: dict[str, Any] = {}
        for name in record.__struct_fields__:
            value = getattr(record, name)
            if value and name not in _NOT_TEXT and (masked := self._mask_field(value)) != value:
                changes[name] = masked
        if changes and isinstance(record, Message):
            changes["native"] = None  # the provider's own copy of the turn
        return msgspec.structs.replace(record, **changes) if changes else record

    def _mask_field(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, tuple):
            return tuple(self._mask_field(item) for item in value)
        return self._mask_record(value) if isinstance(value, msgspec.Struct) else value

    def _mask_attachment(self, attachment: Attachment) -> Attachment:
        data = attachment.data
        if is_text_type(attachment.media_type):
            data = self.mask(data.decode(errors="replace")).encode()
        name = self._mask_plain(attachment.name)
        return msgspec.structs.replace(attachment, data=data, name=name, url=self._mask_plain(attachment.url))


def checked_context(context: ContextRule, owner: str) -> ContextRule:
    if not callable(context) and context not in ("full", "summary", "none"):
        raise TeamError(f"{owner} has context={context!r}. Use 'full', 'summary', 'none' or a function.")
    return context


def _compiled(pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    if not isinstance(getattr(pattern, "pattern", pattern), str):
        raise TeamError(
            f"redact takes each pattern as an argument of its own, not a {type(pattern).__name__}. "
            "For a list, write redact(*patterns)."
        )
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise TeamError(
            f"A pattern given to redact is not a regular expression: {error.msg}. "
            "For literal text, pass re.escape(text)."
        ) from None
    if compiled.fullmatch(""):
        raise TeamError("A pattern given to redact matches empty text. Use + in place of *.")
    return compiled

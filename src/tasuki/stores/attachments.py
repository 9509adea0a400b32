"""Takes attachments' bytes out of events for storage, and puts them back on reading.

A stored event holds a reference in place of the bytes, so the store keeps each attachment once.
"""

from __future__ import annotations

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct, structs

from tasuki.messages import Attachment

T = TypeVar("T")

# A reference is this prefix and a SHA-256 digest. The prefix's length is a multiple of three, so it always
# reads the same in base64.
_PREFIX = b"\0tasuki-file"
_REFERENCE_SIZE = len(_PREFIX) + 32

MAY_HOLD_ATTACHMENT = b'"media_type"'
"""The JSON of an event that holds an attachment contains this."""

MAY_HOLD_REFERENCE = b64encode(_PREFIX)
"""The JSON of an event that holds a reference contains this."""


def detach(event: T, digests: dict[bytes, bytes]) -> T:
    """Return the event with references in place of attachments' bytes. `digests` collects bytes to digest."""

    def to_reference(data: bytes) -> bytes:
        # Data that imitates a reference is long enough to be detached itself, so it comes back unchanged.
        if len(data) < _REFERENCE_SIZE:
            return data
        if data not in digests:
            digests[data] = hashlib.sha256(data).digest()
        return _PREFIX + digests[data]

    return _map_data(event, to_reference)  # type: ignore[no-any-return]


def digests_in(event: object) -> set[bytes]:
    """Return the digests that a stored event refers to."""
    found = set()

    def collect(data: bytes) -> bytes:
        if _is_reference(data):
            found.add(data.removeprefix(_PREFIX))
        return data

    _map_data(event, collect)
    return found


def reattach(event: T, contents: dict[bytes, bytes]) -> T:
    """Undo `detach`, given the bytes for each digest. Events share one copy of them in memory."""

    def to_data(data: bytes) -> bytes:
        return contents[data.removeprefix(_PREFIX)] if _is_reference(data) else data

    return _map_data(event, to_data)  # type: ignore[no-any-return]


def _is_reference(data: bytes) -> bool:
    return len(data) == _REFERENCE_SIZE and data.startswith(_PREFIX)


def _map_data(value: Any, change: Callable[[bytes], bytes]) -> Any:
    """Copy `value`, applying `change` to the data of every attachment in it."""
    if isinstance(value, Attachment):
        return structs.replace(value, data=change(value.data))
    if isinstance(value, Struct):
        fields = {name: _map_data(getattr(value, name), change) for name in value.__struct_fields__}
        return structs.replace(value, **fields)
    if type(value) in (list, tuple):
        return type(value)([_map_data(item, change) for item in value])
    if not isinstance(value, dict):
        return value
    copy = {key: _map_data(item, change) for key, item in value.items()}
    # In state, inputs and outputs, an attachment is plain JSON.
    if "media_type" in copy and isinstance(copy.get("data"), str):
        copy["data"] = _map_base64(copy["data"], change)
    return copy


def _map_base64(text: str, change: Callable[[bytes], bytes]) -> str:
    try:
        data = b64decode(text, validate=True)
    except ValueError:
        return text
    if b64encode(data).decode() != text:  # It would not come back letter for letter.
        return text
    return b64encode(change(data)).decode()

"""The strict provider's reasoning signatures. Each holds what it vouches for, so checking needs no state."""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from hashlib import sha256
from typing import Any, NamedTuple

Json = dict[str, Any]

_MARK = "tasuki-strict  "  # a multiple of three bytes, so that it starts every signature's base64 alike
_ENCODED_MARK = b64encode(_MARK.encode()).decode()


class Signature(NamedTuple):
    """`content` is a digest of what was signed, and `prefix` one of the conversation before it."""

    api: str
    model: str
    content: str
    prefix: str = ""

    def __str__(self) -> str:
        return b64encode((_MARK + json.dumps([*self, digest(self)])).encode()).decode()


def digest(*values: Any) -> str:
    return sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


def is_ours(text: str) -> bool:
    """Whether the strict provider issued it. A real provider's signature cannot be checked."""
    return text.startswith(_ENCODED_MARK)


def read(text: str, api: str) -> Signature | None:
    """The signature, unless it is damaged or comes from another API."""
    try:
        *fields, checksum = json.loads(b64decode(text, altchars=b"-_")[len(_MARK) :])
        signature = Signature(*fields)
    except (ValueError, TypeError):
        return None
    return signature if checksum == digest(signature) and signature.api == api else None

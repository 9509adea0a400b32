"""Tool names that every provider accepts, from any display name."""

from __future__ import annotations

import re
import zlib

LEGAL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
TRANSFER_PREFIX = "transfer_to_"


def tool_name(display: str, prefix: str = "", *, distinct: bool = False) -> str:
    """Derive a legal name from `display` alone. `distinct` adds a checksum, to tell similar names apart."""
    if LEGAL_NAME.fullmatch(prefix + display):
        return prefix + display
    from anyascii import anyascii

    words = re.sub(r"[^a-z0-9]+", "_", anyascii(display).lower()).strip("_")
    name = prefix + words
    if words and not distinct and LEGAL_NAME.fullmatch(name):
        return name
    stem = name if name[:1].isalpha() else f"agent_{name}"
    return f"{stem[:55].rstrip('_')}_{zlib.crc32(display.encode()):08x}"

"""Checking HTTP headers, which may hold credentials."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from tasuki.errors import TeamError


def checked_headers(headers: Any, source: str) -> dict[str, str]:
    """Return headers that are fit to send. The HTTP library's own error would quote a bad one."""
    if not isinstance(headers, Mapping) or not all(isinstance(value, str) for value in headers.values()):
        raise TeamError(f"{source} must be a dict of text. Is a variable unset?")
    for name, value in headers.items():
        if not re.fullmatch(r"[ -~\t]*", value.strip()):
            raise TeamError(f"The header {name!r} holds a character that HTTP does not allow.")
    return {name: value.strip() for name, value in headers.items()}

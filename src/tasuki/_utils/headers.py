"""Checking HTTP headers, which may hold credentials."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from tasuki.errors import TeamError


def has_credentials(headers: Any) -> bool:
    """Return True for a function, or if any name suggests one."""
    return callable(headers) or any(
        re.search("auth|key|token|cookie", name, re.IGNORECASE) for name in headers
    )


def is_unencrypted(url: str) -> bool:
    """Return True for plain HTTP to another machine."""
    host = urlsplit(url).hostname or ""
    return url.startswith("http://") and not (
        host in ("localhost", "::1") or re.fullmatch(r"127(\.\d+){3}", host)
    )


def checked_headers(headers: Any, source: str) -> dict[str, str]:
    """Return headers that are fit to send. The HTTP library's own error would quote a bad one."""
    if not isinstance(headers, Mapping) or not all(isinstance(value, str) for value in headers.values()):
        raise TeamError(f"{source} must be a dict of text. Is a variable unset?")
    for name, value in headers.items():
        if not re.fullmatch(r"[ -~\t]*", value.strip()):
            raise TeamError(f"The header {name!r} holds a character that HTTP does not allow.")
    return {name: value.strip() for name, value in headers.items()}

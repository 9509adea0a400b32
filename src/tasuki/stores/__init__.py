"""Where journals live: in memory, in a SQLite file or in PostgreSQL."""

from __future__ import annotations

import os
import re

from tasuki.errors import UsageError
from tasuki.stores.base import Claim, LogEntry, OnBusy, Store, ThreadInfo
from tasuki.stores.memory import MemoryStore

__all__ = ["Claim", "LogEntry", "MemoryStore", "OnBusy", "Store", "ThreadInfo", "open_store"]

_CHOICES = "Give the path of a SQLite file, such as 'threads.db', a postgresql:// URL, or None for memory."


def open_store(location: str | os.PathLike[str] | Store | None) -> Store:
    """Return the store at `location`. Nothing is opened or created until it is used."""
    if location is None or location == ":memory:":
        return MemoryStore()
    if isinstance(location, Store):
        return location
    if not isinstance(location, str | os.PathLike):
        raise UsageError(f"A store cannot be of type {type(location).__name__}. {_CHOICES}")
    text = os.fspath(location)
    if not text.strip() or "\0" in text:
        raise UsageError(f"The store's location is empty or holds a NUL. {_CHOICES}")
    # One slash is enough, because Path() makes one of two.
    url = re.match(r"\s*([a-z][a-z0-9+.-]+):(/.*)", text, re.IGNORECASE | re.DOTALL)
    if url is None:
        from tasuki.stores.sqlite import SQLiteStore

        return SQLiteStore(text)
    if url[1].lower() in ("postgresql", "postgres") and url[2].startswith("//"):
        from tasuki.stores.postgres import PostgresStore

        return PostgresStore(f"postgresql:{url[2].rstrip()}")
    # Only the scheme is shown: the rest may hold a password.
    raise UsageError(f"There is no store for a location that starts with '{url[1]}:'. {_CHOICES}")

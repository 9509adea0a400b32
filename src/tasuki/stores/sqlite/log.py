"""The statements behind a SQLite store's shared log. Writers take turns, so ids appear in order."""

from __future__ import annotations

from collections.abc import Sequence
from sqlite3 import Connection

from tasuki.stores.base import LogEntry
from tasuki.stores.database import entry_from, key_of
from tasuki.stores.sqlite.journals import locate
from tasuki.stores.sqlite.padding import MARGIN, padded

_READ = f"""
    SELECT log.id, threads.name, substr(data, {MARGIN + 1}, size)
    FROM log LEFT JOIN threads ON threads.id = thread
    WHERE log.name = ? AND log.id > ? ORDER BY log.id LIMIT coalesce(?, -1)
"""


def append(connection: Connection, name: bytes, entries: Sequence[LogEntry]) -> list[LogEntry]:
    stored = []
    for entry in entries:
        thread = None
        if entry.thread is not None:
            found = locate(connection, key_of(entry.thread))
            if found is None:
                continue
            thread = found[0]
        cursor = connection.execute(
            "INSERT INTO log (name, thread, size, data) VALUES (?, ?, ?, ?)",
            (name, thread, len(entry.data), padded(entry.data)),
        )
        stored.append(LogEntry(data=entry.data, thread=entry.thread, id=cursor.lastrowid or 0))
    return stored


def read(connection: Connection, name: bytes, after: int, limit: int | None) -> list[LogEntry]:
    return [entry_from(*row) for row in connection.execute(_READ, (name, after, limit))]


def trim(connection: Connection, name: bytes, through: int) -> None:
    connection.execute("DELETE FROM log WHERE name = ? AND id <= ?", (name, through))

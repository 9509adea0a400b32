"""The tables of a SQLite store, and all that reads or changes them.

A journal is JSON lines, kept in blocks that each hold whole appends.

When SQLite rebalances a tree it can leave stale copies of rows, which even `secure_delete` misses. But it
never moves a row's overflow pages, and it zeroes them with the row. So whatever a user wrote is padded with
spaces, which JSON ignores, until all of it lies in overflow pages. The sizes come from "Cell Payload
Overflow Pages" and "B-tree Pages" in https://sqlite.org/fileformat.html.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from sqlite3 import Connection
from typing import Any

from tasuki.events import StoredEvent
from tasuki.stores import database
from tasuki.stores.base import LogEntry, ThreadInfo
from tasuki.stores.database import Append, key_of

PAGE_SIZE = 1024
SCHEMA = (
    """CREATE TABLE threads (
        id INTEGER PRIMARY KEY,
        key BLOB NOT NULL UNIQUE,
        length INTEGER NOT NULL,
        status TEXT NOT NULL,
        updated REAL NOT NULL,
        info BLOB NOT NULL,
        name BLOB NOT NULL
    )""",
    "CREATE INDEX threads_by_update ON threads (updated)",
    "CREATE TABLE blocks (thread INTEGER NOT NULL, first INTEGER NOT NULL, events BLOB NOT NULL)",
    "CREATE UNIQUE INDEX blocks_in_order ON blocks (thread, first)",
)
UPGRADE = (
    """CREATE TABLE log (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        name BLOB NOT NULL,
        thread INTEGER,
        size INTEGER NOT NULL,
        data BLOB NOT NULL
    )""",
    "CREATE INDEX log_in_order ON log (name, id)",
    "CREATE INDEX log_by_thread ON log (thread) WHERE thread IS NOT NULL",
)

_IN_TREE = (PAGE_SIZE - 12) * 32 // 255 - 23
_PER_OVERFLOW_PAGE = PAGE_SIZE - 4
_OTHER_COLUMNS = 64
_BLOCK_PAGES = 4

_CREATE = """
    INSERT OR IGNORE INTO threads (key, length, status, updated, info, name) VALUES (:key, 0, '', 0, '', '')
"""
_ADVANCE = """
    UPDATE threads SET length = :length, status = :status, updated = :updated, info = :info, name = :name
    WHERE key = :key AND length = :previous
"""
_THREAD = "(SELECT id FROM threads WHERE key = :key)"
_LAST_BLOCK = f"""
    SELECT rowid, CASE WHEN length(events) <= :most THEN events END
    FROM blocks WHERE thread = {_THREAD} ORDER BY first DESC LIMIT 1
"""
# One row for the whole journal: Python gives up the GIL for each row, and a busy loop is slow to return it.
_READ = """
    SELECT length, (
        SELECT CAST(group_concat(events, '') AS BLOB) FROM (
            SELECT events FROM blocks WHERE thread = threads.id AND first >= (
                SELECT max(first) FROM blocks WHERE thread = threads.id AND first <= max(:after, 0) + 1
            ) ORDER BY first
        )
    ) FROM threads WHERE key = :key
"""
_LIST = """
    SELECT name, info FROM threads
    WHERE updated < coalesce(:before, 9e999) AND status = coalesce(:status, status) AND instr(info, :needle)
    ORDER BY updated DESC
"""


def _padded(data: bytes, *, least_pages: int = 1, followed_by: int = 0) -> bytes:
    """`data`, after as many spaces as a row keeps in its tree, and before enough to fill whole pages."""
    beside = _OTHER_COLUMNS + followed_by
    pages = max(least_pages, (len(data) + beside) // _PER_OVERFLOW_PAGE + 1)
    return b" " * _IN_TREE + data.ljust(pages * _PER_OVERFLOW_PAGE - beside)


_BLOCK_SIZE = len(_padded(b"", least_pages=_BLOCK_PAGES))


def append(connection: Connection, row: Append) -> bool:
    """False, with nothing changed, if the row does not follow the journal."""
    if not row["previous"]:
        connection.execute(_CREATE, row)
    info = _padded(row["info"], followed_by=len(row["name"]))
    if not connection.execute(_ADVANCE, {**row, "info": info}).rowcount:
        return False
    if row["events"] and not _extend_last_block(connection, row):
        block = _padded(row["events"], least_pages=_BLOCK_PAGES)
        insert = f"INSERT INTO blocks VALUES ({_THREAD}, :previous + 1, :events)"
        connection.execute(insert, {**row, "events": block})
    return True


def _extend_last_block(connection: Connection, row: Append) -> bool:
    last = connection.execute(_LAST_BLOCK, {"key": row["key"], "most": _BLOCK_SIZE}).fetchone()
    if last is None or not isinstance(last[1], bytes):
        return False
    block = _padded(last[1].strip(b" ") + row["events"], least_pages=_BLOCK_PAGES)
    if len(block) > _BLOCK_SIZE:
        return False
    # The size is unchanged, so SQLite writes only the pages that differ.
    connection.execute("UPDATE blocks SET events = ? WHERE rowid = ?", (block, last[0]))
    return True


def delete(connection: Connection, key: bytes) -> None:
    connection.execute(f"DELETE FROM log WHERE thread = {_THREAD}", {"key": key})
    connection.execute(f"DELETE FROM blocks WHERE thread = {_THREAD}", {"key": key})
    connection.execute("DELETE FROM threads WHERE key = ?", (key,))


def read(connection: Connection, key: bytes, after: int) -> list[StoredEvent]:
    return database.events_from(connection.execute(_READ, {"key": key, "after": after}).fetchone(), after)


def info(connection: Connection, key: bytes) -> ThreadInfo | None:
    row = connection.execute("SELECT name, info FROM threads WHERE key = ?", (key,)).fetchone()
    return database.info_from(*row) if row else None


def threads(
    connection: Connection,
    status: str | None,
    metadata: Mapping[str, Any] | None,
    before: float | None,
    limit: int | None,
) -> list[ThreadInfo]:
    filters = {"status": status, "before": before, "needle": database.needle_for(metadata)}
    with closing(connection.execute(_LIST, filters)) as rows:
        return database.matching(rows, metadata, limit)


def append_log(connection: Connection, name: bytes, entries: Sequence[LogEntry]) -> list[LogEntry]:
    stored = []
    for entry in entries:
        thread = None
        if entry.thread is not None:
            (thread,) = connection.execute(f"SELECT {_THREAD}", {"key": key_of(entry.thread)}).fetchone()
            if thread is None:
                continue
        cursor = connection.execute(
            "INSERT INTO log (name, thread, size, data) VALUES (?, ?, ?, ?)",
            (name, thread, len(entry.data), _padded(entry.data)),
        )
        stored.append(LogEntry(data=entry.data, thread=entry.thread, id=cursor.lastrowid or 0))
    return stored


def read_log(connection: Connection, name: bytes, after: int, limit: int | None) -> list[LogEntry]:
    query = f"""
        SELECT log.id, threads.name, substr(data, {_IN_TREE + 1}, size)
        FROM log LEFT JOIN threads ON threads.id = thread
        WHERE log.name = ? AND log.id > ? ORDER BY log.id LIMIT coalesce(?, -1)
    """
    return [database.entry_from(*row) for row in connection.execute(query, (name, after, limit))]


def trim_log(connection: Connection, name: bytes, through: int) -> None:
    connection.execute("DELETE FROM log WHERE name = ? AND id <= ?", (name, through))

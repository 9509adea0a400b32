"""The statements that read and change threads in a SQLite store."""

from __future__ import annotations

from collections.abc import Collection
from sqlite3 import Connection

from tasuki.stores import listing
from tasuki.stores.base import ThreadInfo
from tasuki.stores.database import Append, info_from
from tasuki.stores.sqlite import chunks
from tasuki.stores.sqlite.padding import MARGIN, padded

_CREATE = "INSERT INTO threads (key, length, status, updated, info, name) VALUES (?, 0, '', 0, '', '')"
_ADVANCE = "UPDATE threads SET length = ?, status = ?, updated = ?, wake = ?, info = ?, name = ? WHERE id = ?"
_DELETE_UNSHARED_ATTACHMENTS = """
    DELETE FROM attachments WHERE digest IN (
        SELECT digest FROM attachment_uses AS own WHERE thread = :thread
        AND NOT EXISTS (SELECT 1 FROM attachment_uses WHERE digest = own.digest AND thread <> :thread)
    )
"""
_ATTACHMENT = f"""
    SELECT substr(data, {MARGIN + 1}, size) FROM attachments JOIN attachment_uses USING (digest)
    WHERE digest = ? AND thread = (SELECT id FROM threads WHERE key = ?)
"""


def locate(connection: Connection, key: bytes) -> tuple[int, int, str] | None:
    """Return the thread's row id, length and status."""
    return next(connection.execute("SELECT id, length, status FROM threads WHERE key = ?", (key,)), None)


def append(connection: Connection, row: Append) -> bool:
    """Return False, with nothing changed, if the row does not follow the journal."""
    thread, length, status = locate(connection, row.key) or (0, 0, "")
    if length != row.previous:
        return False
    if not thread:
        thread = connection.execute(_CREATE, (row.key,)).lastrowid or 0
    info = padded(row.info, followed_by=len(row.name))
    connection.execute(_ADVANCE, (row.length, row.status, row.updated, row.wake, info, row.name, thread))
    if row.terms is not None:
        connection.execute("DELETE FROM listing WHERE thread = ?", (thread,))
        rows = [(thread, term, row.status, row.updated) for term in row.terms]
        connection.executemany("INSERT INTO listing VALUES (?, ?, ?, ?)", rows)
    elif not status == row.status == "running":
        update = "UPDATE listing SET status = ?, updated = ? WHERE thread = ?"
        connection.execute(update, (row.status, row.updated, thread))
    for chunk in row.chunks:
        chunks.add(connection, thread, chunk)
    for digest, data in row.attachments.items():
        _add_attachment(connection, thread, digest, data)
    return True


def _add_attachment(connection: Connection, thread: int, digest: bytes, data: bytes) -> None:
    if not connection.execute("SELECT 1 FROM attachments WHERE digest = ?", (digest,)).fetchone():
        connection.execute("INSERT INTO attachments VALUES (?, ?, ?)", (digest, len(data), padded(data)))
    connection.execute("INSERT OR IGNORE INTO attachment_uses VALUES (?, ?)", (thread, digest))


def delete(connection: Connection, key: bytes) -> None:
    found = locate(connection, key)
    if found is None:
        return
    thread = found[0]
    connection.execute(_DELETE_UNSHARED_ATTACHMENTS, {"thread": thread})
    for table in ("attachment_uses", "chunks", "listing", "log"):
        connection.execute(f"DELETE FROM {table} WHERE thread = ?", (thread,))
    connection.execute("DELETE FROM threads WHERE id = ?", (thread,))


def read_lines(connection: Connection, key: bytes, after: int, through: int) -> tuple[int, bytes]:
    with connection:
        connection.execute("BEGIN")  # Both statements must see the same thread.
        thread, length, _ = locate(connection, key) or (0, 0, "")
        if length <= after:
            return length, b""
        return length, chunks.read(connection, thread, after, through)


def read_attachments(connection: Connection, key: bytes, digests: Collection[bytes]) -> dict[bytes, bytes]:
    return {digest: data for digest in digests for (data,) in connection.execute(_ATTACHMENT, (digest, key))}


def info(connection: Connection, key: bytes) -> ThreadInfo | None:
    row = connection.execute("SELECT name, info FROM threads WHERE key = ?", (key,)).fetchone()
    return info_from(*row) if row else None


def due(connection: Connection, now: float) -> list[ThreadInfo]:
    rows = connection.execute("SELECT name, info FROM threads WHERE wake <= ? ORDER BY wake", (now,))
    return [info_from(name, data) for name, data in rows]


def threads(connection: Connection, filters: listing.Filters) -> list[ThreadInfo]:
    return [info_from(name, data) for name, data in listing.find(connection.execute, "", filters)]

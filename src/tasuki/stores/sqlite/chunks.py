"""A thread's JSON lines, as rows of the `chunks` table.

The latest events are plain text, in chunks of a fixed size that are extended in place. Older events are
merged into larger chunks and compressed with zlib.
"""

from __future__ import annotations

import zlib
from itertools import groupby
from sqlite3 import Connection

from tasuki.stores.encoding import Chunk, into_chunks, unreadable
from tasuki.stores.sqlite.padding import MARGIN, padded

_PLAIN_PAGES = 4
_PLAIN_SIZE = len(padded(b"", least_pages=_PLAIN_PAGES))
_LONGEST_PLAIN = 16_384
_COMPRESS_EVERY = 200  # events
_KEEP_PLAIN = 50  # events

_LAST = f"""
    SELECT rowid, CASE WHEN length(events) = {_PLAIN_SIZE} THEN events END
    FROM chunks WHERE thread = ? ORDER BY first DESC LIMIT 1
"""
_COVERING = """
    SELECT events FROM chunks WHERE thread = :thread AND first <= :through AND first >= (
        SELECT max(first) FROM chunks WHERE thread = :thread AND first <= :after + 1
    ) ORDER BY first
"""


def add(connection: Connection, thread: int, chunk: Chunk) -> None:
    if len(chunk.lines) > _LONGEST_PLAIN:
        _insert_compressed(connection, thread, chunk)
    elif not _extend_last(connection, thread, chunk.lines):
        data = padded(chunk.lines, least_pages=_PLAIN_PAGES)
        connection.execute("INSERT INTO chunks VALUES (?, ?, ?)", (thread, chunk.first, data))
    start = _compressed_through(chunk.first - 1)
    stop = _compressed_through(chunk.last)
    if start < stop:
        _compress(connection, thread, start, stop)


def read(connection: Connection, thread: int, after: int, through: int) -> bytes:
    """Return the lines of the chunks that hold this range of events."""
    rows = connection.execute(_COVERING, {"thread": thread, "after": after, "through": through})
    return b"".join([_lines_of(data) for (data,) in rows])


def _extend_last(connection: Connection, thread: int, lines: bytes) -> bool:
    last = connection.execute(_LAST, (thread,)).fetchone()
    if last is None or not _is_plain(last[1]):
        return False
    earlier = last[1][MARGIN : last[1].rfind(b"\n") + 1]  # far quicker than stripping pages of padding
    data = padded(earlier + lines, least_pages=_PLAIN_PAGES)
    if len(data) > _PLAIN_SIZE:
        return False
    # The size is unchanged, so SQLite writes only the pages that differ.
    connection.execute("UPDATE chunks SET events = ? WHERE rowid = ?", (data, last[0]))
    return True


def _compressed_through(length: int) -> int:
    """Return how many of a thread's events are due to be compressed."""
    return max(length - _KEEP_PLAIN, 0) // _COMPRESS_EVERY * _COMPRESS_EVERY


def _compress(connection: Connection, thread: int, after: int, through: int) -> None:
    """Merge and compress the plain chunks that start within this range."""
    query = "SELECT first, events FROM chunks WHERE thread = ? AND first > ? AND first <= ? ORDER BY first"
    rows = connection.execute(query, (thread, after, through)).fetchall()
    for is_plain, group in groupby(rows, key=lambda row: _is_plain(row[1])):
        if not is_plain:
            continue
        firsts, contents = zip(*group, strict=True)
        lines = b"".join(map(_lines_of, contents)).split(b"\n")[:-1]
        delete = "DELETE FROM chunks WHERE thread = ? AND first BETWEEN ? AND ?"
        connection.execute(delete, (thread, firsts[0], firsts[-1]))
        for chunk in into_chunks(lines, firsts[0]):
            _insert_compressed(connection, thread, chunk)


def _insert_compressed(connection: Connection, thread: int, chunk: Chunk) -> None:
    data = padded(zlib.compress(chunk.lines, level=1))
    connection.execute("INSERT INTO chunks VALUES (?, ?, ?)", (thread, chunk.first, data))


def _is_plain(data: object) -> bool:
    # No zlib stream starts with a brace.
    return isinstance(data, bytes) and data.startswith(b"{", MARGIN)


def _lines_of(data: bytes) -> bytes:
    if _is_plain(data):
        return data.strip(b" ")
    try:
        return zlib.decompress(data[MARGIN:])  # It ignores the padding after the stream.
    except (TypeError, zlib.error) as error:
        raise unreadable(error) from error

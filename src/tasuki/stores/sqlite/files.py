"""Creating, recognising and opening a store's file, and saying why that failed."""

from __future__ import annotations

import errno
import os
import sqlite3
import threading
from contextlib import closing, suppress
from pathlib import Path

from tasuki.errors import StoreError
from tasuki.stores.database import newer_format
from tasuki.stores.encoding import FORMAT
from tasuki.stores.sqlite.rows import PAGE_SIZE, SCHEMA, UPGRADE

PRIVATE = 0o600
APPLICATION_ID = int.from_bytes(b"Tski")

_SETTINGS = """
    PRAGMA journal_mode = WAL;
    PRAGMA secure_delete = ON;
    PRAGMA fullfsync = ON;
    PRAGMA wal_autocheckpoint = 8000;
    PRAGMA journal_size_limit = 1000000;
"""

# Closing any descriptor drops the process's locks on a file, so nobody may connect while one is created.
_creating = threading.Lock()


def open_to_read(path: str) -> sqlite3.Connection | None:
    """A connection, or `None` if there is no store yet. It creates none."""
    if not os.path.lexists(path):
        return None
    connection, is_empty = _open(path)
    if is_empty:
        connection.close()
        return None
    return connection


def open_to_write(path: str) -> sqlite3.Connection:
    with _creating, suppress(FileExistsError):
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, PRIVATE))
    connection, is_empty = _open(path)
    try:
        if is_empty:
            _set_up(connection, path)
        connection.executescript(_SETTINGS)
    except BaseException:
        connection.close()
        raise
    return connection


def _open(path: str) -> tuple[sqlite3.Connection, bool]:
    if not os.path.isfile(path):
        kind = "a folder" if os.path.isdir(path) else "not an ordinary file"
        raise StoreError(f"The store {path} is {kind}. Give the path of a file, such as 'threads.db'.")
    if os.path.exists(f"{path}-wal"):
        # Closing a writable connection would fold this log into a file that may not be ours to change.
        with closing(_connect(path, "ro")) as probe:
            _is_empty(probe, path)
    connection = _connect(path, "rw")
    try:
        is_empty = _is_empty(connection, path)
        if not is_empty and _version(connection) < FORMAT:
            _upgrade(connection)
        return connection, is_empty
    except BaseException:
        connection.close()
        raise


def _connect(path: str, mode: str) -> sqlite3.Connection:
    uri = f"{Path(path).as_uri()}?mode={mode}"
    with _creating:
        return sqlite3.connect(uri, uri=True, timeout=0.02, isolation_level=None, check_same_thread=False)


def _is_empty(connection: sqlite3.Connection, path: str) -> bool:
    """Whether the file is yet to be set up. One that is neither that nor a store of this format raises."""
    # Within a transaction, so that no other process sets it up between these looks.
    connection.execute("SAVEPOINT look")
    marks = "SELECT * FROM pragma_application_id, pragma_user_version"
    application, version = connection.execute(marks).fetchone()
    size = os.path.getsize(path)
    connection.execute("RELEASE look")
    if size == 0:
        return True
    if application != APPLICATION_ID or version < 1:
        raise _foreign(path)
    if version > FORMAT:
        raise newer_format(f"The store {path}", version, FORMAT)
    return False


def _set_up(connection: sqlite3.Connection, path: str) -> None:
    # SQLite gives its side files the mode of this one.
    os.chmod(path, PRIVATE)
    connection.execute(f"PRAGMA page_size = {PAGE_SIZE}")
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        if _is_empty(connection, path):
            for statement in SCHEMA + UPGRADE:
                connection.execute(statement)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {FORMAT}")


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _upgrade(connection: sqlite3.Connection) -> None:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        if _version(connection) < FORMAT:
            for statement in UPGRADE:
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {FORMAT}")


def _foreign(path: str) -> StoreError:
    return StoreError(
        f"{path} is not a Tasuki store, or its start is damaged. It was left untouched. "
        "Give the path of a store, or of a file that does not exist yet."
    )


def code_of(error: Exception) -> int:
    """SQLite's primary result code, or 0 for an error from elsewhere."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def explain(path: str, error: OSError | sqlite3.Error) -> StoreError:
    """The cause and the mend."""
    code, number = code_of(error), getattr(error, "errno", None)
    folder = os.path.dirname(path)
    if code == sqlite3.SQLITE_NOTADB:
        return _foreign(path)
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR):
        advice = "is damaged. Restore it from a backup, or try sqlite3's .recover on a copy"
    elif code == sqlite3.SQLITE_FULL or number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        advice = "cannot grow, because the disk is full. Make room, then resume the thread"
    elif code == sqlite3.SQLITE_IOERR:
        advice = "met a disk error: the disk may be full, or failing. Make room, then resume the thread"
    elif code == sqlite3.SQLITE_BUSY:
        advice = "stays locked by another program. End its transaction, then try again"
    elif number in (errno.ENOENT, errno.ENOTDIR):
        advice = f"cannot be opened, because the folder {folder} does not exist. Create it first"
    elif code == sqlite3.SQLITE_READONLY or number == errno.EACCES or not os.access(folder, os.W_OK):
        advice = "is read-only or private. Allow this user to write to the file and to its folder"
    else:
        advice = "cannot be used"
    return StoreError(f"The store {path} {advice} ({error}).")

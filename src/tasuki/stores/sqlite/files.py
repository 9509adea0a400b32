"""Creates, recognises, migrates and opens a store's file."""

from __future__ import annotations

import os
import sqlite3
import threading
from contextlib import closing, suppress
from pathlib import Path

from tasuki.errors import StoreError
from tasuki.stores.database import newer_format, older_version_running
from tasuki.stores.encoding import FORMAT
from tasuki.stores.sqlite import schema
from tasuki.stores.sqlite.failures import not_a_store
from tasuki.stores.sqlite.locks import PRIVATE, lock_file_for
from tasuki.stores.sqlite.padding import PAGE_SIZE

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
    """Return a connection, or `None` if there is no store yet. This never creates one."""
    if not os.path.lexists(path):
        return None
    connection = _open(path)
    try:
        version = _version(connection, path)
        if version == 0:
            connection.close()
            return None
        if version < FORMAT:
            _migrate(connection, path)
    except BaseException:
        connection.close()
        raise
    return connection


def open_to_write(path: str) -> sqlite3.Connection:
    with _creating, suppress(FileExistsError):
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, PRIVATE))
    connection = _open(path)
    try:
        version = _version(connection, path)
        if version == 0:
            os.chmod(path, PRIVATE)  # SQLite gives its side files the mode of this one.
            connection.execute(f"PRAGMA page_size = {PAGE_SIZE}")
        if version < FORMAT:
            _migrate(connection, path)
        connection.executescript(_SETTINGS)
    except BaseException:
        connection.close()
        raise
    return connection


def _open(path: str) -> sqlite3.Connection:
    if not os.path.isfile(path):
        kind = "a folder" if os.path.isdir(path) else "not an ordinary file"
        raise StoreError(f"The store {path} is {kind}. Give the path of a file, such as 'threads.db'.")
    if os.path.exists(f"{path}-wal"):
        # Closing a writable connection would fold this log into a file that may not be ours to change.
        with closing(_connect(path, "ro")) as probe:
            _version(probe, path)
    return _connect(path, "rw")


def _connect(path: str, mode: str) -> sqlite3.Connection:
    uri = f"{Path(path).as_uri()}?mode={mode}"
    with _creating:
        return sqlite3.connect(uri, uri=True, timeout=0.02, isolation_level=None, check_same_thread=False)


def _version(connection: sqlite3.Connection, path: str) -> int:
    """Return the file's format, or 0 if it is empty. Raise if it is not a store that this Tasuki can use."""
    # Within a transaction, so that no other process sets the file up between these two reads.
    connection.execute("SAVEPOINT look")
    marks = "SELECT * FROM pragma_application_id, pragma_user_version"
    application, version = connection.execute(marks).fetchone()
    size = os.path.getsize(path)
    connection.execute("RELEASE look")
    if size == 0:
        return 0
    if application != APPLICATION_ID or version < 1:
        raise not_a_store(path)
    if version > FORMAT:
        raise newer_format(path, version)
    return int(version)


def _migrate(connection: sqlite3.Connection, path: str) -> None:
    """Set up or upgrade the tables in one transaction, unless another process has just done so."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        version = _version(connection, path)
        if version == FORMAT:
            return
        if version > 0 and _has_live_runs(connection, path):
            raise older_version_running(path)
        schema.migrate(connection, version)
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {FORMAT}")


def _has_live_runs(connection: sqlite3.Connection, path: str) -> bool:
    keys = [key for (key,) in connection.execute("SELECT key FROM threads WHERE status = 'running'")]
    return bool(lock_file_for(path).held(keys))

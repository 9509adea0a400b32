"""Turns SQLite's and the system's errors into ones that say what to do."""

from __future__ import annotations

import errno
import os
import sqlite3

from tasuki.errors import StoreError


def not_a_store(path: str) -> StoreError:
    return StoreError(
        f"{path} is not a Tasuki store, or its start is damaged. It was left untouched. "
        "Give the path of a store, or of a file that does not exist yet."
    )


def code_of(error: Exception) -> int:
    """Return SQLite's primary result code, or 0 for an error from elsewhere."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def explain(path: str, error: OSError | sqlite3.Error) -> StoreError:
    """Return an error that names the cause and the fix."""
    code = code_of(error)
    number = getattr(error, "errno", None)
    folder = os.path.dirname(path)
    if code == sqlite3.SQLITE_NOTADB:
        return not_a_store(path)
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

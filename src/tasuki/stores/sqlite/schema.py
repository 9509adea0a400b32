"""The tables of a SQLite store. A new file goes through the same steps as an old one."""

from __future__ import annotations

from sqlite3 import Connection

from tasuki.stores.database import terms_in

_FORMAT_1 = """
    CREATE TABLE threads (
        id INTEGER PRIMARY KEY,
        key BLOB NOT NULL UNIQUE,
        length INTEGER NOT NULL,
        status TEXT NOT NULL,
        updated REAL NOT NULL,
        info BLOB NOT NULL,
        name BLOB NOT NULL
    );
    CREATE INDEX threads_by_update ON threads (updated);
    CREATE TABLE blocks (thread INTEGER NOT NULL, first INTEGER NOT NULL, events BLOB NOT NULL);
    CREATE UNIQUE INDEX blocks_in_order ON blocks (thread, first)
"""
# The new name stops an older Tasuki that still has the file open from reading or writing journals.
_FORMAT_2 = """
    ALTER TABLE blocks RENAME TO chunks;
    DROP INDEX threads_by_update;
    ALTER TABLE threads ADD COLUMN wake REAL;
    CREATE INDEX threads_by_wake ON threads (wake) WHERE wake IS NOT NULL;

    CREATE TABLE listing (
        thread INTEGER NOT NULL,
        term INTEGER NOT NULL,
        status TEXT NOT NULL,
        updated REAL NOT NULL,
        PRIMARY KEY (thread, term)
    ) WITHOUT ROWID;
    CREATE INDEX listing_in_order ON listing (term, status, updated, thread);

    CREATE TABLE attachments (digest BLOB NOT NULL UNIQUE, size INTEGER NOT NULL, data BLOB NOT NULL);
    CREATE TABLE attachment_uses (
        thread INTEGER NOT NULL,
        digest BLOB NOT NULL,
        PRIMARY KEY (thread, digest)
    ) WITHOUT ROWID;
    CREATE INDEX attachment_uses_by_digest ON attachment_uses (digest);

    CREATE TABLE log (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        name BLOB NOT NULL,
        thread INTEGER,
        size INTEGER NOT NULL,
        data BLOB NOT NULL
    );
    CREATE INDEX log_in_order ON log (name, id);
    CREATE INDEX log_by_thread ON log (thread) WHERE thread IS NOT NULL
"""


def migrate(connection: Connection, version: int) -> None:
    """Bring the tables from `version`, which is 0 for a new file, to the current format."""
    if version < 1:
        _run(connection, _FORMAT_1)
    if version < 2:
        _run(connection, _FORMAT_2)
        _index_threads(connection)


def _run(connection: Connection, script: str) -> None:
    # Not executescript(), which would commit the caller's transaction.
    for statement in script.split(";"):
        connection.execute(statement)


def _index_threads(connection: Connection) -> None:
    threads = connection.execute("SELECT id, status, updated, info FROM threads")
    rows = (
        (thread, term, status, updated)
        for thread, status, updated, info in threads
        for term in terms_in(info)
    )
    connection.executemany("INSERT INTO listing VALUES (?, ?, ?, ?)", rows)

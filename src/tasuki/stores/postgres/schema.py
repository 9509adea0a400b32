"""Finds, creates and migrates a PostgreSQL store's tables. A new store takes the same steps as an old one."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from typing import Any

import psycopg
from psycopg import sql

from tasuki.stores.database import newer_format, older_version_running, terms_in
from tasuki.stores.encoding import FORMAT

log = logging.getLogger("tasuki")

_Connection = psycopg.Connection[tuple[Any, ...]]

_SETUP_LOCK = int.from_bytes(b"Tski")
_THREADS_AT_ONCE = 2000

# A query on the catalog sees a table that was just committed, which the cache of names may not.
_SCHEMAS = """
    SELECT schemaname FROM pg_tables
    WHERE tablename = 'tasuki_format' AND schemaname = ANY (current_schemas(false))
    ORDER BY array_position(current_schemas(false), schemaname)
"""
# Format 1's processes hold an advisory lock on their session's id.
_LIVE_OLD_CLAIMS = "SELECT FROM tasuki_claims WHERE NOT pg_try_advisory_xact_lock_shared(session) LIMIT 1"
_TRANSACTION_SETTINGS = """
    SET LOCAL synchronous_commit = on;
    SET LOCAL statement_timeout = 0;
    SET LOCAL idle_in_transaction_session_timeout = '30s';
"""


def prepare(connection: _Connection, store: str) -> str:
    """Bring the store to the current format, and return its schema: the first on the search path with one."""
    schemas, version = _find(connection)
    if version < FORMAT:
        with changing(connection):
            _migrate(connection, store)
        schemas, version = _find(connection)
    if version > FORMAT:
        raise newer_format(store, version)
    return schemas[0]


def warn_of_hidden_stores(connection: _Connection, store: str) -> None:
    used, *hidden = _find(connection)[0]
    if hidden:
        log.warning(
            "The store %s uses the schema %r, but %r on its search path holds a store too. "
            "To choose one, end the URL with ?options=-csearch_path%%3DNAME.",
            store,
            used,
            hidden[0],
        )


@contextmanager
def changing(connection: _Connection) -> Iterator[None]:
    """Open a transaction for changing the tables, once no other process is doing so."""
    with connection.transaction():
        # The statements after the lock must see what its last holder committed.
        if connection.execute("SHOW transaction_isolation").fetchone() != ("read committed",):
            connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        connection.execute(_TRANSACTION_SETTINGS, prepare=False)
        connection.execute("SELECT pg_advisory_xact_lock(%s)", (_SETUP_LOCK,))
        yield


def create_in(connection: _Connection, schema: str) -> None:
    """Make the rest of this transaction create its objects in `schema`."""
    connection.execute(sql.SQL("SET LOCAL search_path = {}").format(sql.Identifier(schema)))


def _find(connection: _Connection) -> tuple[list[str], int]:
    """Return the schemas on the search path that hold a store, and the first one's format, or 0."""
    schemas = [schema for (schema,) in connection.execute(_SCHEMAS)]
    if not schemas:
        return [], 0
    ((version,),) = connection.execute("SELECT max(version) FROM tasuki_format")
    return schemas, int(version)


def _migrate(connection: _Connection, store: str) -> None:
    schemas, version = _find(connection)
    if schemas:
        create_in(connection, schemas[0])
    if version < 1:
        _run(connection, "format_1.sql")
    if version < 2:
        connection.execute("LOCK TABLE tasuki_claims")
        if connection.execute(_LIVE_OLD_CLAIMS).rowcount:
            raise older_version_running(store)
        _run(connection, "format_2.sql")
        _index_threads(connection)


def _run(connection: _Connection, script: str) -> None:
    connection.execute(resources.files(__package__).joinpath(script).read_bytes())


def _index_threads(connection: _Connection) -> None:
    query = "SELECT id, status, updated, info FROM tasuki_threads WHERE id > %s ORDER BY id LIMIT %s"
    last = 0
    while threads := connection.execute(query, (last, _THREADS_AT_ONCE), binary=True).fetchall():
        with connection.cursor().copy("COPY tasuki_listing FROM STDIN") as copy:
            for thread, status, updated, info in threads:
                for term in terms_in(info):
                    copy.write_row((thread, term, status, updated))
        last = threads[-1][0]
    if last:
        connection.execute("ANALYZE tasuki_listing")

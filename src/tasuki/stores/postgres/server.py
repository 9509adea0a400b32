"""Reaching a PostgreSQL server, setting up its tables, and saying why that failed."""

from __future__ import annotations

from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tasuki.errors import StoreError, UsageError
from tasuki.stores.database import newer_format
from tasuki.stores.encoding import FORMAT

Connection = psycopg.Connection[tuple[Any, ...]]

_SETUP_LOCK = int.from_bytes(b"Tski")
_SCHEMA = """
    CREATE TABLE tasuki_threads (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        key bytea NOT NULL UNIQUE,
        length integer NOT NULL,
        status text NOT NULL,
        updated double precision NOT NULL,
        name bytea NOT NULL,
        info bytea NOT NULL
    );
    CREATE INDEX tasuki_threads_by_update ON tasuki_threads (updated);
    CREATE TABLE tasuki_appends (
        thread bigint NOT NULL REFERENCES tasuki_threads ON DELETE CASCADE,
        last integer NOT NULL,
        events bytea NOT NULL,
        PRIMARY KEY (thread, last)
    );
    CREATE UNLOGGED TABLE tasuki_claims (
        key bytea PRIMARY KEY,
        session bigint NOT NULL,
        token bigint NOT NULL,
        asked boolean NOT NULL DEFAULT false
    );
    CREATE TABLE tasuki_format AS SELECT 1 AS version;
"""
_UPGRADE = f"""
    CREATE TABLE tasuki_log (
        name bytea NOT NULL,
        id bigint GENERATED ALWAYS AS IDENTITY,
        thread bigint REFERENCES tasuki_threads ON DELETE CASCADE,
        data bytea NOT NULL,
        PRIMARY KEY (name, id)
    );
    CREATE INDEX tasuki_log_by_thread ON tasuki_log (thread) WHERE thread IS NOT NULL;
    UPDATE tasuki_format SET version = {FORMAT};
"""
# A frozen process must not keep row locks, and the statements rely on seeing what others have committed.
_SETTINGS = """
    SET idle_in_transaction_session_timeout = '5s';
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
"""
# Without these, a server that vanishes from the network is waited for during minutes or hours.
_DEFAULTS = {
    "connect_timeout": 10,
    "tcp_user_timeout": 20_000,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 2,
    "fallback_application_name": "tasuki",
}


class Server:
    """A database's address. `name` is all of it that may be shown."""

    def __init__(self, url: str) -> None:
        self._parameters: dict[str, Any] = _DEFAULTS | _parse(url)
        host, port, database = (self._parameters.get(part, "") for part in ("host", "port", "dbname"))
        self.name = f"postgresql://{host}{port and f':{port}'}/{database}"

    def connect(self) -> Connection:
        """A connection to tables that are known to be of this format."""
        connection = psycopg.connect(**self._parameters, autocommit=True)
        try:
            connection.execute(_SETTINGS)
            version = _version(connection)
            if version < FORMAT:
                version = _set_up(connection)
            if version > FORMAT:
                raise newer_format(f"The store {self.name}", version, FORMAT)
        except BaseException:
            connection.close()
            raise
        return connection

    def explain(self, error: psycopg.Error) -> StoreError:
        """The cause and the mend. The error itself is never passed on, because it carries the password."""
        if isinstance(error, psycopg.errors.DiskFull):
            advice = "cannot grow, because the disk is full. Make room, then resume the thread"
        elif isinstance(error, psycopg.errors.InsufficientPrivilege):
            advice = "refused this user. Let it create and change the tasuki_ tables"
        elif isinstance(error, psycopg.OperationalError) and error.sqlstate is None:
            advice = "cannot be reached. Check the URL and the server, then try again"
        else:
            advice = "failed"
        cause = error.diag.message_primary or " ".join(str(error).split())
        return StoreError(f"The store {self.name} {advice} ({cause}).")


def _parse(url: str) -> dict[str, Any]:
    try:
        parameters = conninfo_to_dict(url)
    except (psycopg.Error, ValueError):
        parameters = None
    # An unescaped @ or / moves the rest of a password into the parts that errors show.
    if parameters is None or any("@" in str(parameters.get(part)) for part in ("host", "port", "dbname")):
        raise UsageError(
            "The PostgreSQL URL cannot be read. Write it as postgresql://user:password@host:5432/database, "
            "with any @, / or % in the password as %40, %2F or %25."
        )
    return parameters


def _version(connection: Connection) -> int:
    # A query on the catalog sees a table that was just committed, which the cache of names may not.
    exists = "SELECT FROM pg_tables WHERE tablename = 'tasuki_format' AND schemaname = current_schema()"
    if not connection.execute(exists).rowcount:
        return 0
    return int(connection.execute("SELECT max(version) FROM tasuki_format").fetchall()[0][0])


def _set_up(connection: Connection) -> int:
    with connection.transaction():
        connection.execute("SELECT pg_advisory_xact_lock(%s)", (_SETUP_LOCK,))
        if not _version(connection):
            connection.execute(_SCHEMA)
        if _version(connection) < FORMAT:
            connection.execute(_UPGRADE)
        return _version(connection)

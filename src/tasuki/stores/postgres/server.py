"""Connects to a PostgreSQL server, directly or through a pooler, and explains failures."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tasuki.errors import StoreError, UsageError
from tasuki.stores.postgres import schema

WAIT_FOR_SLOT = 15.0
"""For how many seconds a process with no connection waits for a server that has none free."""

_LOCK_CLASS = int.from_bytes(b"Tski")  # as in tasuki_is_alive
_NO_SLOT = re.compile("too many (connections|clients)|remaining connection slots|no more connections allowed")

# Without these, a server that vanishes from the network is waited for during minutes or hours.
_DEFAULTS = {
    "connect_timeout": "10",
    "tcp_user_timeout": "20000",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "2",
    "fallback_application_name": "tasuki",
}
_DESCRIBE_SESSION = """
    SELECT pg_backend_pid(),
        current_setting('transaction_isolation') = 'read committed'
        AND current_setting('synchronous_commit') <> 'off'
"""
# The statements rely on seeing what others have committed, and a frozen process must not keep row locks.
_TRANSACTION_SETTINGS = """
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '5s';
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';
"""


class Connection(psycopg.Connection[tuple[Any, ...]]):
    """A connection that changes no session setting, so a pooler's other clients inherit nothing."""

    schema: str
    """The schema that holds the store."""

    backend: int | None
    """The pid of its backend, or `None` behind a pooler, where each transaction may have another."""

    has_suitable_defaults: bool

    @contextmanager
    def with_settings(self) -> Iterator[None]:
        """Run statements as READ COMMITTED with synced commits, whatever the server's defaults are."""
        if self.has_suitable_defaults:
            yield
            return
        with self.transaction():
            self.execute(_TRANSACTION_SETTINGS, prepare=False)
            yield


class Server:
    """A database's address. `name` is all of it that may be shown."""

    def __init__(self, url: str) -> None:
        self._given = _parse(url)
        self._has_connected = False

    @property
    def name(self) -> str:
        parameters = _libpq_defaults() | self._given
        port = f":{parameters['port']}" if parameters.get("port") else ""
        return f"postgresql://{parameters.get('host', '')}{port}/{parameters.get('dbname', '')}"

    def connect(self, *, wait_for_slot: bool = True) -> Connection:
        """Return a connection to tables that are in the current format."""
        connection = self._open(time.monotonic() + (WAIT_FOR_SLOT if wait_for_slot else 0))
        try:
            self._set_up(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def explain(self, error: psycopg.Error) -> StoreError:
        """Return an error that names the cause and the fix. Never chain `error`: it carries the password."""
        cause = error.diag.message_primary or " ".join(str(error).split())
        if isinstance(error, psycopg.errors.DiskFull):
            advice = "cannot grow, because the disk is full. Make room, then resume the thread"
        elif isinstance(error, psycopg.errors.InsufficientPrivilege):
            advice = "refused this user. Let it own, create and change the tasuki_ tables and functions"
        elif _NO_SLOT.search(cause):
            advice = "has no connection free for this process. Raise its limit, or run fewer processes"
        elif isinstance(error, psycopg.OperationalError) and error.sqlstate is None:
            advice = "cannot be reached. Check the URL and the server, then try again"
        else:
            advice = "failed"
        return StoreError(f"The store {self.name} {advice} ({cause}).")

    def _open(self, deadline: float) -> Connection:
        parameters: dict[str, Any] = self._parameters()
        while True:
            try:
                # Nothing is prepared until the connection is known not to pass through a pooler.
                return Connection.connect(**parameters, autocommit=True, prepare_threshold=None)
            except psycopg.OperationalError as error:
                if not _NO_SLOT.search(str(error)) or time.monotonic() >= deadline:
                    raise
            time.sleep(0.2)

    def _parameters(self) -> dict[str, str]:
        """Return the URL's parameters, with our defaults for those that libpq gets from nowhere else."""
        if "service" in self._given:
            return self._given
        configured = _libpq_defaults()
        return {name: configured.get(name, value) for name, value in _DEFAULTS.items()} | self._given

    def _set_up(self, connection: Connection) -> None:
        ((backend, connection.has_suitable_defaults),) = connection.execute(_DESCRIBE_SESSION)
        connection.schema = schema.prepare(connection, self.name)
        if not self._has_connected:
            self._has_connected = True
            schema.warn_of_hidden_stores(connection, self.name)
        # A pooler tells its clients a pid of its own making, because it must route their cancel requests.
        if backend != connection.info.backend_pid:
            connection.backend = None
            return
        connection.backend = backend
        connection.execute("SELECT pg_advisory_lock(%s, pg_backend_pid())", (_LOCK_CLASS,))
        connection.prepare_threshold = 2


def _libpq_defaults() -> dict[str, str]:
    """Return the parameters that the PG... variables, and a service named in them, set."""
    options = psycopg.pq.Conninfo.get_defaults()
    return {
        option.keyword.decode(): option.val.decode(errors="replace")
        for option in options
        if option.val is not None and option.val != option.compiled
    }


def _parse(url: str) -> dict[str, str]:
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
    return {name: str(value) for name, value in parameters.items()}

"""The PostgreSQL store and its statements."""

from __future__ import annotations

import asyncio
import itertools
import secrets
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from tasuki.errors import UsageError
from tasuki.events import Status, StoredEvent
from tasuki.stores import database
from tasuki.stores.base import LogEntry, ThreadInfo
from tasuki.stores.database import Append, DatabaseClaim, DatabaseStore, key_of
from tasuki.stores.postgres.server import Connection, Server
from tasuki.stores.postgres.workers import PgConnection, Session
from tasuki.stores.thread_locks import ThreadLocks, Ticket

T = TypeVar("T")

# Every write is one statement that starts by locking its claim, so a takeover comes wholly before or after.
_HELD = """
    held AS (
        SELECT FROM tasuki_claims
        WHERE key = %(key)s AND token = %(token)s AND NOT pg_try_advisory_xact_lock_shared(session)
        FOR SHARE
    )
"""
_CREATE = """
    INSERT INTO tasuki_threads AS thread (key, length, status, updated, name, info)
    SELECT %(key)s, %(length)s, %(status)s, %(updated)s, %(name)s, %(info)s FROM held
    ON CONFLICT (key) DO UPDATE
    SET length = excluded.length, status = excluded.status, updated = excluded.updated, info = excluded.info
    WHERE thread.length = 0
"""
_ADVANCE = """
    UPDATE tasuki_threads
    SET length = %(length)s, status = %(status)s, updated = %(updated)s, info = %(info)s
    FROM held WHERE key = %(key)s AND length = %(previous)s
"""
_APPEND = """
    WITH {held}, changed AS ({change} RETURNING id), added AS (
        INSERT INTO tasuki_appends SELECT id, %(length)s, %(events)s FROM changed WHERE %(events)s <> ''
    )
    SELECT FROM changed
"""
_FIRST_APPEND = _APPEND.format(held=_HELD, change=_CREATE)
_NEXT_APPEND = _APPEND.format(held=_HELD, change=_ADVANCE)
_DELETE = f"""
    WITH {_HELD}, deleted AS (DELETE FROM tasuki_threads USING held WHERE key = %(key)s) SELECT FROM held
"""
_ASK = """
    UPDATE tasuki_claims SET asked = true WHERE key = %s AND NOT pg_try_advisory_xact_lock_shared(session)
"""
_READ = """
    SELECT length, (
        SELECT string_agg(events, '' ORDER BY last) FROM tasuki_appends WHERE thread = id AND last > %s
    ) FROM tasuki_threads WHERE key = %s
"""
_LIST = """
    SELECT name, info FROM tasuki_threads
    WHERE updated < coalesce(%s::float8, 'infinity') AND status = coalesce(%s, status)
        AND position(%s IN info) > 0
    ORDER BY updated DESC LIMIT %s
"""
_APPEND_LOG = """
    INSERT INTO tasuki_log (name, thread, data)
    SELECT %(name)s, thread, %(data)s
    FROM (SELECT (SELECT id FROM tasuki_threads WHERE key = %(key)s FOR KEY SHARE) AS thread) AS named
    WHERE thread IS NOT NULL OR %(key)s::bytea IS NULL
    RETURNING id
"""
_READ_LOG = """
    SELECT log.id, thread.name, data FROM tasuki_log AS log
    LEFT JOIN tasuki_threads AS thread ON thread.id = log.thread
    WHERE log.name = %s AND log.id > %s ORDER BY log.id LIMIT %s
"""


def _info(connection: Connection, key: bytes) -> ThreadInfo | None:
    row = connection.execute("SELECT name, info FROM tasuki_threads WHERE key = %s", (key,)).fetchone()
    return database.info_from(*row) if row else None


class PostgresStore(DatabaseStore):
    """Threads in the PostgreSQL database at `url`, version 14 or later. Its tables are made on first use.

    Args:
        connections: How many carry journals, however many runs there are. One more holds the claims.
        lease: The seconds after which a frozen or unreachable process loses its threads.
    """

    def __init__(self, url: str, *, connections: int = 4, lease: float = 4.0) -> None:
        if connections < 1 or lease < 0.5:
            raise UsageError("A PostgresStore needs at least 1 connection, and a lease of at least 0.5 s.")
        self.server = Server(url)
        self._session = Session(self.server, lease)
        self._links = [PgConnection(self.server) for _ in range(connections)]
        self._rota = itertools.cycle(self._links)
        for link in (self._session, *self._links):
            link.close_with(self)

    def __repr__(self) -> str:
        return f"PostgresStore({self.server.name!r})"

    async def read(self, thread: str, after: int = 0) -> list[StoredEvent]:
        def load(connection: Connection) -> list[StoredEvent]:
            row: Any = connection.execute(_READ, (after, key_of(thread)), binary=True).fetchone()
            return database.events_from(row, after)

        return await self._query(load)

    async def info(self, thread: str) -> ThreadInfo | None:
        return await self._query(lambda connection: _info(connection, key_of(thread)))

    async def threads(
        self,
        *,
        status: Status | None = None,
        metadata: Mapping[str, Any] | None = None,
        before: float | None = None,
        limit: int | None = None,
    ) -> list[ThreadInfo]:
        filters = before, status, database.needle_for(metadata)

        def find(connection: Connection) -> list[ThreadInfo]:
            # The server's test of metadata is rough, so more rows are fetched until enough match.
            fetch = limit
            while True:
                rows: list[Any] = connection.execute(_LIST, (*filters, fetch), binary=True).fetchall()
                found = database.matching(rows, metadata, limit)
                if fetch is None or len(rows) < fetch or len(found) == limit:
                    return found
                fetch *= 8

        return await self._query(find)

    async def append_log(self, name: str, entries: Sequence[LogEntry]) -> list[LogEntry]:
        def append(connection: Connection) -> list[LogEntry]:
            stored = []
            with connection.transaction():
                # Writers to one log take turns, so ids become visible in order.
                connection.execute("SELECT pg_advisory_xact_lock(1, hashtext(%s))", (key_of(name).hex(),))
                for entry in entries:
                    key = None if entry.thread is None else key_of(entry.thread)
                    values = {"name": key_of(name), "key": key, "data": entry.data}
                    for (entry_id,) in connection.execute(_APPEND_LOG, values):
                        stored.append(LogEntry(data=entry.data, thread=entry.thread, id=entry_id))
            return stored

        return await self._query(append)

    async def read_log(self, name: str, after: int = 0, limit: int | None = None) -> list[LogEntry]:
        def read(connection: Connection) -> list[LogEntry]:
            rows = connection.execute(_READ_LOG, (key_of(name), after, limit), binary=True)
            return [database.entry_from(*row) for row in rows]

        return await self._query(read)

    async def trim_log(self, name: str, through: int) -> None:
        trim = "DELETE FROM tasuki_log WHERE name = %s AND id <= %s"
        await self._query(lambda connection: connection.execute(trim, (key_of(name), through)))

    async def aclose(self) -> None:
        # Runs that are still going would lose their claims with the session.
        links = self._links if self._gate.lines else [self._session, *self._links]
        for closed in [link.close() for link in links]:
            await asyncio.wrap_future(closed)

    async def _query(self, work: Callable[[Connection], T]) -> T:
        return await asyncio.wrap_future(next(self._rota).submit(work))

    @property
    def _gate(self) -> ThreadLocks:
        return self._session.gate

    def _new_claim(self, ticket: Ticket) -> DatabaseClaim:
        return _PostgresClaim(self, ticket)

    async def _ask(self, key: bytes) -> bool:
        return await self._query(lambda connection: bool(connection.execute(_ASK, (key,)).rowcount))


class _PostgresClaim(DatabaseClaim):
    def __init__(self, store: PostgresStore, ticket: Ticket) -> None:
        super().__init__(ticket)
        self._store, self._session, self._link = store, store._session, next(store._rota)
        self._token = secrets.randbits(63)

    async def take(self) -> bool:
        def take(connection: Connection) -> bool:
            if not self._session.take(connection, self.key, self._token, self.ticket):
                return False
            self.info = _info(connection, self.key)
            return True

        return await asyncio.wrap_future(self._session.submit(take))

    def write(self, row: Append, durable: bool) -> Future[bool]:
        # Every commit is synced: a server can crash alone, while its clients go on and trust what they wrote.
        return self._fenced(_NEXT_APPEND if row["previous"] else _FIRST_APPEND, dict(row))

    def erase(self) -> Future[bool]:
        return self._fenced(_DELETE, {"key": self.key})

    def let_go(self, then: Callable[[], None]) -> None:
        freed = self._session.submit(lambda connection: self._session.free(connection, self.key, self._token))
        freed.add_done_callback(lambda _: then())

    def _fenced(self, statement: str, values: dict[str, Any]) -> Future[bool]:
        values["token"] = self._token
        return self._link.submit(lambda connection: bool(connection.execute(statement, values).rowcount))

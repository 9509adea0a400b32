"""The PostgreSQL store. The functions that its statements call are in format_2.sql."""

from __future__ import annotations

import secrets
import weakref
from collections.abc import Callable, Collection, Hashable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

from tasuki.errors import UsageError
from tasuki.stores import listing
from tasuki.stores.base import LogEntry, ThreadInfo
from tasuki.stores.database import (
    Append,
    DatabaseClaim,
    DatabaseStore,
    entry_from,
    info_from,
    key_of,
    name_of,
)
from tasuki.stores.futures import wait_for
from tasuki.stores.postgres.batches import Batch
from tasuki.stores.postgres.leases import Claims
from tasuki.stores.postgres.pool import Pool
from tasuki.stores.postgres.server import Connection, Server
from tasuki.stores.thread_locks import ThreadLocks, Ticket

LEASE = 4.0
"""The seconds of silence after which a process counts as gone, by default."""

_LARGEST_BATCHED_WRITE = 262_144

_APPEND = Batch("""
    SELECT tasuki_append(change) FROM json_populate_recordset(NULL::tasuki_write, %(requests)s) AS change
""")
_INFO = Batch("""
    SELECT (SELECT info FROM tasuki_threads WHERE key = decode(request.key, 'base64'))
    FROM json_to_recordset(%(requests)s) AS request (key text)
""")
# OFFSET 0 keeps each look-up on the index: the planner cannot tell how few requests there are.
_READ = Batch("""
    SELECT coalesce(length, 0), coalesce(lines, '')
    FROM json_to_recordset(%(requests)s) AS request (key text, after integer, through integer)
    LEFT JOIN LATERAL (
        SELECT length, (
            SELECT string_agg(events, '' ORDER BY last) FROM tasuki_chunks
            WHERE thread = id AND last > after AND last <= coalesce(
                (SELECT min(last) FROM tasuki_chunks WHERE thread = id AND last >= through), length
            )
        ) AS lines
        FROM tasuki_threads WHERE key = decode(request.key, 'base64') OFFSET 0
    ) AS found ON true
""")
_HELD = "SELECT key FROM tasuki_claims WHERE key = ANY (%s) AND tasuki_is_alive(lease)"
_INTERRUPT = (
    "UPDATE tasuki_claims SET interrupted = true WHERE key = %s AND tasuki_is_alive(lease) RETURNING true"
)
_SIGNAL = "UPDATE tasuki_claims SET signalled = true WHERE key = %s"
_DUE = "SELECT name, info FROM tasuki_threads WHERE wake <= %s ORDER BY wake"
_ATTACHMENTS = """
    SELECT digest, data FROM tasuki_attachments JOIN tasuki_attachment_uses USING (digest)
    WHERE digest = ANY (%s) AND thread = (SELECT id FROM tasuki_threads WHERE key = %s)
"""
_READ_LOG = """
    SELECT id, (SELECT name FROM tasuki_threads WHERE id = log.thread), data FROM tasuki_log AS log
    WHERE name = %s AND id > %s ORDER BY id LIMIT %s
"""


class PostgresStore(DatabaseStore):
    """Threads in the PostgreSQL database at `url`, version 14 or later. Its tables are made on first use.

    Args:
        connections: How many it may open under load, beside the one that it needs.
        lease: The seconds after which a frozen or unreachable process loses its threads.
    """

    def __init__(self, url: str, *, connections: int = 4, lease: float = LEASE) -> None:
        if connections < 0 or lease < 0.5:
            raise UsageError("A PostgresStore's connections cannot be negative, nor its lease under 0.5 s.")
        self.server = Server(url)
        self.pool = Pool(self.server, size=connections + 1)
        self._claims = Claims(self.pool, lease)
        weakref.finalize(self, self.pool.shut_down).atexit = False

    def __repr__(self) -> str:
        return f"PostgresStore({self.server.name!r})"

    async def append_log(self, name: str, entries: Sequence[LogEntry]) -> list[LogEntry]:
        keys = [None if entry.thread is None else key_of(entry.thread) for entry in entries]
        values = (key_of(name), keys, [entry.data for entry in entries])
        ids = await self.query("SELECT tasuki_append_log(%s, %s::bytea[], %s::bytea[])", values, lane="log")
        return [
            LogEntry(data=entry.data, thread=entry.thread, id=entry_id)
            for entry, (entry_id,) in zip(entries, ids, strict=True)
            if entry_id is not None
        ]

    async def read_log(self, name: str, after: int = 0, limit: int | None = None) -> list[LogEntry]:
        rows = await self.query(_READ_LOG, (key_of(name), after, limit), lane="scan")
        return [entry_from(*row) for row in rows]

    async def trim_log(self, name: str, through: int) -> None:
        await self.query(
            "DELETE FROM tasuki_log WHERE name = %s AND id <= %s", (key_of(name), through), lane="log"
        )

    async def aclose(self) -> None:
        self._claims.end_if_unused()
        for closed in self.pool.close():
            await wait_for(closed)

    async def query(self, statement: str, values: Any = None, *, lane: Hashable | None = None) -> list[Any]:
        """Run one statement, which must be safe to repeat, and return its rows."""

        def run(connection: Connection) -> list[Any]:
            cursor = connection.execute(statement, values, binary=True)
            return cursor.fetchall() if cursor.description else []

        return await wait_for(self.pool.submit(run, lane=lane))

    @property
    def _locks(self) -> ThreadLocks:
        return self._claims.in_process

    def _new_claim(self, ticket: Ticket) -> DatabaseClaim:
        return _PostgresClaim(self, ticket)

    async def _interrupt_elsewhere(self, key: bytes) -> bool:
        return bool(await self.query(_INTERRUPT, (key,)))

    async def _signal_elsewhere(self, key: bytes) -> None:
        await self.query(_SIGNAL, (key,))

    async def _unheld(self, threads: Sequence[str]) -> list[str]:
        elsewhere = {key_of(thread): thread for thread in threads if not self._locks.is_held(thread)}
        if not elsewhere:
            return []
        held = {key for (key,) in await self.query(_HELD, (list(elsewhere),))}
        return [thread for key, thread in elsewhere.items() if key not in held]

    async def _stored_info(self, thread: str) -> ThreadInfo | None:
        data = await wait_for(self.pool.submit_batched(_INFO, {"key": key_of(thread)}))
        return None if data is None else info_from(name_of(thread), data)

    async def _stored_threads(self, filters: listing.Filters) -> list[ThreadInfo]:
        def find(connection: Connection) -> list[ThreadInfo]:
            execute = partial(connection.execute, prepare=False, binary=True)
            return [info_from(name, data) for name, data in listing.find(execute, "tasuki_", filters)]

        # One at a time, so that listings never take the connections that turns need.
        return await wait_for(self.pool.submit(find, lane="scan"))

    async def _stored_due(self, now: float) -> list[ThreadInfo]:
        return [info_from(name, data) for name, data in await self.query(_DUE, (now,), lane="scan")]

    async def _read_lines(self, key: bytes, after: int, through: int) -> tuple[int, bytes]:
        request = {"key": key, "after": after, "through": through}
        found: tuple[int, bytes] = await wait_for(self.pool.submit_batched(_READ, request))
        return found

    async def _read_attachments(self, key: bytes, digests: Collection[bytes]) -> dict[bytes, bytes]:
        return dict(await self.query(_ATTACHMENTS, (list(digests), key)))


class _PostgresClaim(DatabaseClaim):
    def __init__(self, store: PostgresStore, ticket: Ticket) -> None:
        super().__init__(ticket)
        self._store = store
        self._token = secrets.randbits(63)

    async def take(self) -> bool:
        self.pending = self._store._claims.take(self.key, self._token, self.ticket)
        data = await wait_for(self.pending)
        if data:
            self.info = info_from(name_of(self.ticket.thread), data)
        return data is not None

    def write(self, row: Append, durable: bool) -> Future[Any]:
        # Every commit is synced: a server can crash alone, while its clients go on and trust what they wrote.
        digests = sorted(row.attachments)
        request = {
            "key": row.key,
            "token": self._token,
            "name": row.name,
            "previous": row.previous,
            "length": row.length,
            "status": row.status,
            "updated": row.updated,
            "wake": row.wake,
            "info": row.info,
            "terms": row.terms,
            "lasts": [chunk.last for chunk in row.chunks],
            "chunks": [chunk.lines for chunk in row.chunks],
            "digests": digests,
            "attachments": [row.attachments[digest] for digest in digests],
        }
        pool = self._store.pool
        if digests or sum(len(chunk.lines) for chunk in row.chunks) > _LARGEST_BATCHED_WRITE:
            # Alone, so that it holds up no other run's write.
            return pool.submit(lambda connection: _APPEND(connection, [request])[0])
        return pool.submit_batched(_APPEND, request)

    def erase(self) -> Future[Any]:
        def erase(connection: Connection) -> bool:
            ((erased,),) = connection.execute("SELECT tasuki_delete(%s, %s)", (self.key, self._token))
            return bool(erased)

        return self._store.pool.submit(erase)

    def free(self, then: Callable[[], None]) -> None:
        self._store._claims.free(self.key, self._token).add_done_callback(lambda _: then())

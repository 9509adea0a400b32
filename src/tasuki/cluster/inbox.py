"""The queue of turns that were accepted and have yet to end. Its functions are in inbox.sql."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import resources
from typing import Any

import msgspec
import psycopg
from msgspec import Struct

from tasuki.errors import UsageError
from tasuki.server import HTTPError, Turn
from tasuki.stores import Store
from tasuki.stores.database import key_of
from tasuki.stores.encoding import to_json
from tasuki.stores.futures import wait_for
from tasuki.stores.postgres import PostgresStore, schema
from tasuki.stores.postgres.batches import Batch, Request
from tasuki.stores.postgres.server import Connection

TO_SERVERS = "tasuki"
TO_WORKERS = "tasuki_inbox"  # inbox.sql uses this name too.

# The first worker makes the table and the functions.
_NOT_SET_UP = (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedFunction)
_IS_SET_UP = """
    SELECT FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace
    WHERE proname = 'tasuki_accept' AND nspname = %s
"""
_ACCEPT = Batch("""
    SELECT accepted.* FROM json_to_recordset(%(requests)s) AS request (
        id text, key text, request text, owner text, content text, steers boolean,
        most integer, most_owned integer
    ), tasuki_accept(
        id, decode(key, 'base64'), decode(request, 'base64'), decode(owner, 'base64'),
        decode(content, 'base64'), steers, most, most_owned
    ) AS accepted
""")
_DEQUEUE = """
    SELECT id, job, steers, attempts, cancelled, NOT steers OR tasuki_is_first(turn)
    FROM tasuki_dequeue(%s, %s, string_to_array(%s, ' ')) AS turn ORDER BY number
"""
_STANDING = Batch("""
    SELECT is_cancelled, is_first
    FROM json_to_recordset(%(requests)s) AS request (key text, worker bigint), tasuki_standing(key, worker)
""")
_END = Batch("""
    SELECT tasuki_end(key, worker, discard)
    FROM json_to_recordset(%(requests)s) AS request (key text, worker bigint, discard boolean)
""")
_OFFERED = "UPDATE tasuki_inbox SET offered = true WHERE id = %s RETURNING pg_notify(%s, '')"
_CANCEL = """
    UPDATE tasuki_inbox SET cancelled = true
    WHERE id = (SELECT id FROM tasuki_inbox WHERE thread = %s AND ended IS NULL ORDER BY number LIMIT 1)
    RETURNING id, job
"""
_CANCEL_REQUEST = """
    UPDATE tasuki_inbox AS turn SET cancelled = true WHERE thread = %s AND request = %s AND ended IS NULL
    RETURNING id, worker IS NOT NULL AND tasuki_is_first(turn)
"""


class QueuedTurn(Struct, frozen=True):
    """A turn, with the `traceparent` of the request that brought it."""

    turn: Turn
    trace: str = ""


class Standing(Struct, frozen=True):
    """How a worker's turn stands. Only a steering message is given out before it is its thread's first."""

    is_cancelled: bool
    is_first: bool


class Assignment(Struct, frozen=True):
    """A turn that a worker has just been given. `attempts` counts the workers that have had it."""

    id: str
    content: bytes
    steers: bool
    attempts: int
    standing: Standing


decode_queued = msgspec.json.Decoder(QueuedTurn).decode


class Inbox:
    """Uses the store's connections. Every statement is safe to repeat, as it may be when one breaks."""

    def __init__(self, store: Store) -> None:
        if not isinstance(store, PostgresStore):
            raise UsageError(
                "Servers and workers meet in PostgreSQL, and this team's store is not there. "
                "Give --store postgresql://user:password@host/database, or set TASUKI_STORE."
            )
        self._store = store  # Its pool closes when it is collected.
        self.pool = store.pool
        self.server = store.server

    async def set_up(self) -> None:
        def create(connection: Connection) -> None:
            with schema.changing(connection):
                if not connection.execute(_IS_SET_UP, (connection.schema,)).rowcount:
                    schema.create_in(connection, connection.schema)
                    connection.execute(resources.files(__package__).joinpath("inbox.sql").read_bytes())

        await wait_for(self.pool.submit(create))

    async def accept(
        self, turn_id: str, queued: QueuedTurn, *, steers: bool, most: int, most_owned: int
    ) -> int:
        """Store the turn, and return the length of its thread so far."""
        turn = queued.turn
        request = {
            "id": turn_id,
            "key": key_of(turn.thread),
            "request": key_of(turn.request_id),
            "owner": key_of(turn.owner) if turn.owner else None,
            "content": to_json(queued),
            "steers": steers,
            "most": most,
            "most_owned": most_owned,
        }
        row = await wait_for(self.pool.submit_batched(_accept_all, request))
        if row is None:
            message = "No worker has joined this database yet. Start `tasuki worker`."
            raise HTTPError(503, "no_workers", message)
        total, owned, length = row
        if total >= most:
            raise HTTPError(429, "too_many_runs", f"The workers have {most} runs in flight, their limit.")
        if owned >= most_owned:
            message = f"You have {most_owned} runs in flight, the limit for one owner."
            raise HTTPError(429, "too_many_runs", message)
        return int(length)

    async def dequeue(self, worker: int, most: int, running: Sequence[str]) -> list[Assignment]:
        """Give `worker` the oldest turns that can start, other than those that it is `running`."""
        rows = await self._store.query(_DEQUEUE, (worker, most, " ".join(running)))
        return [
            Assignment(turn_id, content, steers, attempts, Standing(is_cancelled, is_first))
            for turn_id, content, steers, attempts, is_cancelled, is_first in rows
        ]

    async def requeue(self) -> int:
        """Take back the turns of workers that died, froze or lost the database. Return how many."""
        ((count,),) = await self._store.query("SELECT tasuki_requeue()")
        return int(count)

    async def standing(self, turn_id: str, worker: int) -> Standing | None:
        """Return `None` if the turn has ended, or is no longer this worker's."""
        request = {"key": turn_id, "worker": worker}
        is_cancelled, is_first = await wait_for(self.pool.submit_batched(_STANDING, request))
        return None if is_cancelled is None else Standing(is_cancelled, is_first)

    async def mark_offered(self, turn_id: str) -> None:
        """Let the thread's next steering message follow this one."""
        await self._rows(_OFFERED, (turn_id, TO_WORKERS))

    async def requests(self, thread: str) -> list[bytes]:
        """Return the keys of the request ids that are in flight on a thread."""
        query = "SELECT request FROM tasuki_inbox WHERE thread = %s AND ended IS NULL"
        return [request for (request,) in await self._rows(query, (key_of(thread),))]

    async def cancel_oldest(self, thread: str) -> tuple[str, Turn] | None:
        """Let no worker start, or take over, the thread's oldest turn."""
        for turn_id, content in await self._rows(_CANCEL, (key_of(thread),)):
            return turn_id, decode_queued(content).turn
        return None

    async def cancel_request(self, turn: Turn) -> list[tuple[str, bool]]:
        """Cancel the turns of one request. Return the id of each, and whether it may be running."""
        rows = await self._rows(_CANCEL_REQUEST, (key_of(turn.thread), key_of(turn.request_id)))
        return [(turn_id, may_be_running) for turn_id, may_be_running in rows]

    async def end(self, turn_id: str, *, worker: int | None = None, discard: bool = False) -> bool:
        """Return False if the turn had ended, or is no longer that of `worker`.

        With `discard`, the row stays as a reminder to delete its thread once a server has read it.
        """
        request = {"key": turn_id, "worker": worker, "discard": discard}
        return bool(await wait_for(self.pool.submit_batched(_END, request)))

    async def discarded(self, seconds: float) -> dict[str, Turn]:
        query = "SELECT id, job FROM tasuki_inbox WHERE ended < now() - make_interval(secs => %s)"
        rows = await self._rows(query, (seconds,))
        return {turn_id: decode_queued(content).turn for turn_id, content in rows}

    async def unended(self, turn_ids: Sequence[str]) -> set[str]:
        query = "SELECT id FROM tasuki_inbox WHERE id = ANY(%s) AND ended IS NULL"
        return {turn_id for (turn_id,) in await self._rows(query, (turn_ids,))}

    async def notify(self, payloads: Sequence[str]) -> None:
        await self._rows("SELECT pg_notify(%s, p) FROM unnest(%s::text[]) AS p", (TO_SERVERS, payloads))

    async def _rows(self, statement: str, values: Any = None) -> list[tuple[Any, ...]]:
        def run(connection: Connection) -> list[tuple[Any, ...]]:
            try:
                return connection.execute(statement, values).fetchall()
            except _NOT_SET_UP:
                return []

        return await wait_for(self.pool.submit(run))


def _accept_all(connection: Connection, requests: list[Request]) -> list[Any]:
    try:
        return _ACCEPT(connection, requests)
    except _NOT_SET_UP:
        return [None] * len(requests)

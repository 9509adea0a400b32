"""Turns that were accepted and have yet to end. DBOS queues their ids, so it never holds their text."""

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

CHANNEL = "tasuki"

# The first worker makes the table and the functions.
_NOT_SET_UP = (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedFunction)
_IS_SET_UP = """
    SELECT FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace
    WHERE proname = 'tasuki_accept' AND nspname = %s
"""
_ACCEPT = Batch("""
    SELECT accepted.* FROM json_to_recordset(%(requests)s) AS request (
        id text, key text, request text, owner text, job text, most integer, most_owned integer
    ), tasuki_accept(
        %(queue)s, id, decode(key, 'base64'), decode(request, 'base64'), decode(owner, 'base64'),
        decode(job, 'base64'), most, most_owned
    ) AS accepted
""")
_ASSIGN = Batch("""
    SELECT job, assigned.worker, cancelled, attempts
    FROM json_to_recordset(%(requests)s) AS request (key text, worker bigint),
        tasuki_assign(key, request.worker) AS assigned
""")
_END = Batch("""
    SELECT tasuki_end(key, discard)
    FROM json_to_recordset(%(requests)s) AS request (key text, discard boolean)
""")
_CANCEL = """
    UPDATE tasuki_inbox SET cancelled = true
    WHERE id = (SELECT id FROM tasuki_inbox WHERE thread = %s AND ended IS NULL ORDER BY number LIMIT 1)
    RETURNING id, job
"""
_CANCEL_REQUEST = """
    UPDATE tasuki_inbox SET cancelled = true WHERE thread = %s AND request = %s AND ended IS NULL
    RETURNING id, worker IS NOT NULL
"""


class Job(Struct, frozen=True):
    """A turn, with the `traceparent` of the request that brought it."""

    turn: Turn
    trace: str = ""


class Assignment(Struct, frozen=True):
    """A job and the worker that has it. `attempts` counts the workers that have had it."""

    job: Job
    worker: int
    cancelled: bool
    attempts: int


_decode_job = msgspec.json.Decoder(Job).decode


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

    async def queue_name(self) -> str:
        """Return the store's schema. Stores in one database share DBOS's tables, but not a queue."""
        return await wait_for(self.pool.submit(lambda connection: connection.schema))

    async def accept(self, job_id: str, job: Job, most: int, most_owned: int) -> int:
        """Store the job and queue its id, both or neither. Return the length of its thread so far."""
        turn = job.turn
        request = {
            "id": job_id,
            "key": key_of(turn.thread),
            "request": key_of(turn.request_id),
            "owner": key_of(turn.owner) if turn.owner else None,
            "job": to_json(job),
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

    async def assign(self, job_id: str, worker: int) -> Assignment | None:
        """Give the job to `worker`, unless another live worker has it. Return `None` if it has ended."""
        request = {"key": job_id, "worker": worker}
        job, holder, cancelled, attempts = await wait_for(self.pool.submit_batched(_ASSIGN, request))
        if job is None:
            return None
        return Assignment(job=_decode_job(job), worker=holder, cancelled=cancelled, attempts=attempts)

    async def requests(self, thread: str) -> list[bytes]:
        """Return the keys of the request ids that are in flight on a thread."""
        query = "SELECT request FROM tasuki_inbox WHERE thread = %s AND ended IS NULL"
        return [request for (request,) in await self._rows(query, (key_of(thread),))]

    async def cancel_oldest(self, thread: str) -> tuple[str, Job] | None:
        """Let no worker start, or take over, the thread's oldest job."""
        for job_id, job in await self._rows(_CANCEL, (key_of(thread),)):
            return job_id, _decode_job(job)
        return None

    async def cancel_request(self, turn: Turn) -> list[tuple[str, bool]]:
        """Cancel the jobs of one request. Return the id of each, and whether a worker has taken it."""
        rows = await self._rows(_CANCEL_REQUEST, (key_of(turn.thread), key_of(turn.request_id)))
        return [(job_id, is_taken) for job_id, is_taken in rows]

    async def end(self, job_id: str, *, discard: bool = False) -> None:
        """With `discard`, the row stays as a reminder to delete its thread once a server has read it."""
        await wait_for(self.pool.submit_batched(_END, {"key": job_id, "discard": discard}))

    async def discarded(self, seconds: float) -> dict[str, Job]:
        query = "SELECT id, job FROM tasuki_inbox WHERE ended < now() - make_interval(secs => %s)"
        return {job_id: _decode_job(job) for job_id, job in await self._rows(query, (seconds,))}

    async def unended(self, job_ids: Sequence[str]) -> set[str]:
        query = "SELECT id FROM tasuki_inbox WHERE id = ANY(%s) AND ended IS NULL"
        return {job_id for (job_id,) in await self._rows(query, (job_ids,))}

    async def live_leases(self) -> set[int]:
        """Return the ids of the live leases. A worker's id is that of its lease."""
        return {
            lease for (lease,) in await self._rows("SELECT id FROM tasuki_leases WHERE tasuki_is_alive(id)")
        }

    async def notify(self, payloads: Sequence[str]) -> None:
        await self._rows("SELECT pg_notify(%s, p) FROM unnest(%s::text[]) AS p", (CHANNEL, payloads))

    async def _rows(self, statement: str, values: Any = None) -> list[tuple[Any, ...]]:
        def run(connection: Connection) -> list[tuple[Any, ...]]:
            try:
                return connection.execute(statement, values).fetchall()
            except _NOT_SET_UP:
                return []

        return await wait_for(self.pool.submit(run))


def _accept_all(connection: Connection, requests: list[Request]) -> list[Any]:
    try:
        return _ACCEPT(connection, requests, queue=connection.schema)
    except _NOT_SET_UP:
        return [None] * len(requests)

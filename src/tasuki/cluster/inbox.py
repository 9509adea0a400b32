"""Turns that were accepted and have yet to end. DBOS queues their ids, so it never holds their text."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Sequence
from typing import Any

import msgspec
import psycopg
from msgspec import Struct

from tasuki.errors import UsageError
from tasuki.server import HTTPError, Turn
from tasuki.stores import Store
from tasuki.stores.database import key_of
from tasuki.stores.encoding import to_json
from tasuki.stores.postgres import PostgresStore
from tasuki.stores.postgres.server import Connection
from tasuki.stores.postgres.workers import PgConnection

DBOS_SCHEMA = "tasuki_dbos"
WORKFLOW = "turn"
CHANNEL = "tasuki"

_CONNECTIONS = 3
_SETUP_LOCK = int.from_bytes(b"Tskw")
# The trigger makes every way of deleting a thread also delete the messages that wait for it.
_SCHEMA = """
    CREATE TABLE tasuki_inbox (
        id text PRIMARY KEY,
        number bigint GENERATED ALWAYS AS IDENTITY,
        thread bytea NOT NULL,
        request bytea NOT NULL,
        owner bytea,
        job bytea NOT NULL,
        withdrawn boolean NOT NULL DEFAULT false,
        ended timestamptz
    );
    CREATE INDEX tasuki_inbox_by_thread ON tasuki_inbox (thread);
    CREATE FUNCTION tasuki_empty_inbox() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT
        AS 'BEGIN DELETE FROM tasuki_inbox WHERE thread = OLD.key; RETURN NULL; END';
    CREATE TRIGGER tasuki_empty_inbox AFTER DELETE ON tasuki_threads
        FOR EACH ROW EXECUTE FUNCTION tasuki_empty_inbox();
"""
# DBOS orders a partition by the millisecond and then by id, so its id starts with our number.
_WORKFLOW_ID = "lpad(number::text, 19, '0') || id"
_ACCEPT = f"""
    WITH load AS (
        SELECT count(*) AS total, count(*) FILTER (WHERE owner = %(owner)s) AS owned
        FROM tasuki_inbox WHERE ended IS NULL AND id <> %(id)s
    ), added AS (
        INSERT INTO tasuki_inbox (id, thread, request, owner, job)
        SELECT %(id)s, %(thread)s, %(request)s, %(owner)s, %(job)s FROM load
        WHERE total < %(most)s AND owned < %(most_owned)s
        ON CONFLICT DO NOTHING RETURNING id, number
    )
    SELECT total, owned, coalesce((SELECT length FROM tasuki_threads WHERE key = %(thread)s), 0), (
        SELECT {DBOS_SCHEMA}.enqueue_workflow(
            '{WORKFLOW}', current_schema(), ARRAY[to_json(id)],
            workflow_id => {_WORKFLOW_ID}, queue_partition_key => encode(%(thread)s, 'hex')
        ) FROM added
    ) FROM load
"""
_ASSIGNMENT = f"""
    SELECT job, withdrawn, recovery_attempts FROM tasuki_inbox
    JOIN {DBOS_SCHEMA}.workflow_status ON workflow_uuid = {_WORKFLOW_ID}
    WHERE id = %s AND ended IS NULL AND status = 'PENDING' AND executor_id = %s
"""
_WITHDRAW = """
    UPDATE tasuki_inbox SET withdrawn = true
    WHERE id = (SELECT id FROM tasuki_inbox WHERE thread = %s AND ended IS NULL ORDER BY number LIMIT 1)
    RETURNING id, job
"""
# A worker holds an advisory lock on its own id, so whoever can share that lock knows that it is gone.
_GONE = f"""
    WITH busy AS MATERIALIZED (
        SELECT DISTINCT executor_id FROM {DBOS_SCHEMA}.workflow_status WHERE status = 'PENDING'
    )
    SELECT executor_id FROM busy WHERE pg_try_advisory_xact_lock_shared(executor_id::bigint)
"""


class Job(Struct, frozen=True):
    """A turn, with the `traceparent` of the request that brought it."""

    turn: Turn
    trace: str = ""


class Assignment(Struct, frozen=True):
    """A job that DBOS has given to a worker. `attempt` counts the workers that have had it."""

    job: Job
    withdrawn: bool
    attempt: int


class Inbox:
    """Every statement is harmless if it runs twice, as it may when a connection breaks."""

    def __init__(self, store: Store) -> None:
        if not isinstance(store, PostgresStore):
            raise UsageError(
                "Servers and workers meet in PostgreSQL, and this team's store is not there. "
                "Give --store postgresql://user:password@host/database, or set TASUKI_STORE."
            )
        self.server = store.server
        self._links = [PgConnection(self.server) for _ in range(_CONNECTIONS)]
        self._rota = itertools.cycle(self._links)
        for link in self._links:
            link.close_with(self)

    async def set_up(self) -> None:
        def create(connection: Connection) -> None:
            exists = (
                "SELECT FROM pg_tables WHERE tablename = 'tasuki_inbox' AND schemaname = current_schema()"
            )
            with connection.transaction():
                connection.execute("SELECT pg_advisory_xact_lock(%s)", (_SETUP_LOCK,))
                if not connection.execute(exists).rowcount:
                    connection.execute(_SCHEMA)

        await asyncio.wrap_future(next(self._rota).submit(create))

    async def queue_name(self) -> str:
        """Stores in different schemas of one database share DBOS's tables, but not a queue."""
        return str((await self._rows("SELECT current_schema()"))[0][0])

    async def accept(self, job_id: str, job: Job, most: int, most_owned: int) -> int:
        """Store the job and queue its id, both or neither. Gives the length of its thread so far."""
        turn = job.turn
        values = {
            "id": job_id,
            "thread": key_of(turn.thread),
            "request": key_of(turn.request_id),
            "owner": key_of(turn.owner) if turn.owner else None,
            "job": to_json(job),
            "most": most,
            "most_owned": most_owned,
        }
        if not (rows := await self._rows(_ACCEPT, values)):
            raise HTTPError(
                503, "no_workers", "No worker has joined this database yet. Start `tasuki worker`."
            )
        total, owned, length, _ = rows[0]
        if total >= most:
            raise HTTPError(429, "too_many_runs", f"The workers have {most} runs in flight, their limit.")
        if owned >= most_owned:
            raise HTTPError(
                429, "too_many_runs", f"You have {most_owned} runs in flight, the limit for one owner."
            )
        return int(length)

    async def assignment(self, job_id: str, worker: int) -> Assignment | None:
        """`None` if the job has ended, or has passed to another worker."""
        for job, withdrawn, attempt in await self._rows(_ASSIGNMENT, (job_id, str(worker))):
            return Assignment(msgspec.json.decode(job, type=Job), withdrawn, attempt)
        return None

    async def requests(self, thread: str) -> list[bytes]:
        """The keys of the request ids that are in flight on a thread."""
        query = "SELECT request FROM tasuki_inbox WHERE thread = %s AND ended IS NULL"
        return [request for (request,) in await self._rows(query, (key_of(thread),))]

    async def withdraw(self, thread: str) -> tuple[str, Job] | None:
        """Let no worker start, or take over, the thread's oldest job."""
        for job_id, job in await self._rows(_WITHDRAW, (key_of(thread),)):
            return job_id, msgspec.json.decode(job, type=Job)
        return None

    async def end(self, job_id: str, *, discard: bool = False) -> None:
        """With `discard`, the row stays as a reminder to delete its thread once a server has read it."""
        change = "UPDATE tasuki_inbox SET ended = now()" if discard else "DELETE FROM tasuki_inbox"
        await self._rows(f"{change} WHERE id = %s", (job_id,))

    async def discarded(self, seconds: float) -> dict[str, Job]:
        query = "SELECT id, job FROM tasuki_inbox WHERE ended < now() - make_interval(secs => %s)"
        return {key: msgspec.json.decode(job, type=Job) for key, job in await self._rows(query, (seconds,))}

    async def unended(self, job_ids: Sequence[str]) -> set[str]:
        query = "SELECT id FROM tasuki_inbox WHERE id = ANY(%s) AND ended IS NULL"
        return {job_id for (job_id,) in await self._rows(query, (job_ids,))}

    async def lost_workers(self) -> list[str]:
        """Those that had jobs when they died, froze or lost the database."""
        return [worker for (worker,) in await self._rows(_GONE)]

    async def notify(self, payloads: Sequence[str]) -> None:
        await self._rows("SELECT pg_notify(%s, p) FROM unnest(%s::text[]) AS p", (CHANNEL, payloads))

    async def aclose(self) -> None:
        for closed in [link.close() for link in self._links]:
            await asyncio.wrap_future(closed)

    async def _rows(self, statement: str, values: Any = None) -> list[tuple[Any, ...]]:
        def run(connection: Connection) -> list[tuple[Any, ...]]:
            try:
                cursor = connection.execute(statement, values)
            except psycopg.errors.UndefinedTable:  # the first worker makes the tables
                return []
            return cursor.fetchall() if cursor.description else []

        return await asyncio.wrap_future(next(self._rota).submit(run))

"""Refuses a pooler in transaction mode. LISTEN needs a session, and would change a shared one."""

from __future__ import annotations

import asyncio

import psycopg

from tasuki.errors import StoreError
from tasuki.stores.futures import wait_for
from tasuki.stores.postgres.pool import Pool
from tasuki.stores.postgres.server import Connection, Server


async def require_sessions(pool: Pool) -> None:
    is_direct = await wait_for(pool.submit(lambda connection: connection.backend is not None))
    if not is_direct and not await asyncio.to_thread(_keeps_sessions, pool.server):
        raise StoreError(
            f"The store {pool.server.name} is behind a transaction pooler, such as PgBouncer with "
            "pool_mode = transaction, and workers and their servers need sessions. "
            "Give them the database's direct URL, or a pooler in session mode."
        )


def _keeps_sessions(server: Server) -> bool:
    """Return True if two connections each keep a backend of their own."""
    try:
        with server.connect() as one, server.connect() as other:
            # This order tells a pooler that reuses the latest backend, and one that rotates them.
            seen = {(connection is one, _backend(connection)) for connection in [one, one, other] * 4}
        return len(seen) == len({backend for _, backend in seen}) == 2
    except psycopg.Error as error:
        failure = server.explain(error)
    raise failure


def _backend(connection: Connection) -> int:
    ((pid,),) = connection.execute("SELECT pg_backend_pid()")
    return int(pid)

"""How a process shows that it is alive, and the claims on threads that depend on that."""

from __future__ import annotations

import secrets
import threading
import time
import weakref
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from tasuki.errors import StoreError
from tasuki.stores.futures import after_fork
from tasuki.stores.postgres.batches import Batch, Request
from tasuki.stores.postgres.pool import Pool
from tasuki.stores.postgres.server import Connection
from tasuki.stores.thread_locks import ThreadLocks, Ticket

_HEARTBEAT_SECONDS = 0.1

_TAKE = Batch("""
    SELECT renewed, CASE WHEN renewed THEN tasuki_take(decode(key, 'base64'), %(lease)s, token) END
    FROM tasuki_renew_lease(%(lease)s, %(seconds)s) AS renewed,
        json_to_recordset(%(requests)s) AS request (key text, token bigint)
""")
_FREE = Batch("""
    SELECT tasuki_free(decode(key, 'base64'), token)
    FROM json_to_recordset(%(requests)s) AS request (key text, token bigint)
""")
_HEARTBEAT = """
    SELECT ARRAY(SELECT token FROM tasuki_claims WHERE interrupted AND lease = %(lease)s),
        ARRAY(SELECT token FROM tasuki_claims WHERE signalled AND lease = %(lease)s)
    FROM tasuki_renew_lease(%(lease)s, %(seconds)s)
"""


class Lease:
    """A row that counts as alive for `seconds` after each renewal.

    It also ends as soon as its connection closes, if that is direct, so nobody waits for a killed process.
    """

    def __init__(self, pool: Pool, seconds: float) -> None:
        self.id = secrets.randbits(63)
        self.seconds = seconds
        self._pool = pool

    @property
    def parameters(self) -> dict[str, Any]:
        return {"lease": self.id, "seconds": self.seconds}

    def start(self, connection: Connection) -> None:
        self._pool.pin(self, connection)
        start = "SELECT tasuki_start_lease(%(lease)s, %(backend)s, %(seconds)s)"
        connection.execute(start, self.parameters | {"backend": connection.backend})

    def renew(self, connection: Connection) -> bool:
        """Return False if the lease has ended."""
        ((renewed,),) = connection.execute(
            "SELECT tasuki_renew_lease(%(lease)s, %(seconds)s)", self.parameters
        )
        return bool(renewed)

    def end(self, connection: Connection) -> None:
        connection.execute("DELETE FROM tasuki_leases WHERE id = %s", (self.id,))

    def abandon(self) -> None:
        """Let the lease's connection close."""
        self._pool.unpin(self)


class Claims:
    """The threads that one store holds. They are lost with its lease, which a Python thread renews."""

    def __init__(self, pool: Pool, seconds: float) -> None:
        self._pool = pool
        self._seconds = seconds
        self._reset()
        _all_claims.add(self)

    def _reset(self) -> None:
        self.in_process = ThreadLocks()
        self._mutex = self.in_process.mutex
        self._lease: Lease | None = None
        self._holders: dict[int, Ticket] = {}
        self._unfreed: list[Request] = []
        self._is_beating = False

    def take(self, key: bytes, token: int, ticket: Ticket) -> Future[bytes | None]:
        """Try to take a thread. The result is its stored info (empty if new), or `None` if it is held."""
        with self._mutex:
            self._holders[token] = ticket
            if not self._is_beating:
                self._is_beating = True
                threading.Thread(target=self._beat_while_holding, name="tasuki-store", daemon=True).start()
        return self._pool.submit_batched(self._take_all, {"key": key, "token": token})

    def free(self, key: bytes, token: int) -> Future[Any]:
        self._holders.pop(token, None)
        return self._free({"key": key, "token": token})

    def end_if_unused(self) -> None:
        """Let the lease's connection close, unless runs that are still going would lose their claims."""
        with self._mutex:
            if not self.in_process.queues:
                self._drop_lease()

    def _drop_lease(self) -> None:
        if self._lease is not None:
            self._lease.abandon()
            self._lease = None

    def _take_all(self, connection: Connection, requests: list[Request]) -> list[bytes | None]:
        while True:
            lease = self._lease
            if lease is None:
                # With a new id, so that the claims of the last lease stay lost.
                lease = self._lease = Lease(self._pool, self._seconds)
                lease.start(connection)
            rows = _TAKE(connection, requests, **lease.parameters)
            if all(renewed for renewed, _ in rows):
                return [info for _, info in rows]
            with self._mutex:
                self._drop_lease()

    def _free(self, request: Request) -> Future[Any]:
        def remember_failure(freed: Future[Any]) -> None:
            # Other runs may keep the lease alive, and with it this claim, so the heartbeat tries again.
            if freed.exception() is not None:
                self._unfreed.append(request)

        freed = self._pool.submit_batched(_FREE, request)
        freed.add_done_callback(remember_failure)
        return freed

    def _beat_while_holding(self) -> None:
        while True:
            time.sleep(_HEARTBEAT_SECONDS)
            with self._mutex:
                if not self._holders:
                    self._is_beating = False
                    return
                if self._lease is None:
                    continue
                beat = self._pool.submit(partial(self._beat, self._lease), urgent=True)
                for _ in range(len(self._unfreed)):
                    self._free(self._unfreed.pop(0))
            with suppress(StoreError):
                beat.result()

    def _beat(self, lease: Lease, connection: Connection) -> None:
        """Renew the lease, and deliver other processes' signals and requests to stop."""
        ((interrupted, signalled),) = connection.execute(_HEARTBEAT, lease.parameters)
        for token in signalled:
            if ticket := self._holders.get(token):
                ticket.is_signalled = True
        for token in interrupted:
            if ticket := self._holders.get(token):
                ticket.interrupt()


_all_claims: weakref.WeakSet[Claims] = weakref.WeakSet()


def _reset_in_child() -> None:
    for claims in _all_claims:
        claims._reset()


after_fork(_reset_in_child)

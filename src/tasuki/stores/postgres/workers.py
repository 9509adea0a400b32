"""The threads that talk to PostgreSQL: a few for journals, and one whose session stands for the process."""

from __future__ import annotations

import os
import secrets
import time
from contextlib import suppress
from typing import Any

import psycopg

from tasuki.errors import StoreError
from tasuki.stores.postgres.server import Connection, Server
from tasuki.stores.thread_locks import ThreadLocks, Ticket
from tasuki.stores.worker import Job, Worker

# A session holds an advisory lock on its own id, so whoever can share that lock knows that it has ended.
_TAKE = """
    INSERT INTO tasuki_claims AS claim (key, session, token) VALUES (%s, %s, %s)
    ON CONFLICT (key) DO UPDATE SET session = excluded.session, token = excluded.token, asked = false
    WHERE pg_try_advisory_xact_lock_shared(claim.session)
"""
_SWEEP = """
    DELETE FROM tasuki_claims WHERE key IN (
        SELECT key FROM tasuki_claims WHERE pg_try_advisory_xact_lock_shared(session) FOR UPDATE SKIP LOCKED
    )
"""

_inherited: list[Connection] = []


class PgConnection(Worker[Connection]):
    """One connection, opened again whenever it breaks."""

    def __init__(self, server: Server) -> None:
        self.connection = None
        super().__init__()
        self._server = server
        self._refusal, self._refused_at = "", 0.0

    def start_afresh(self) -> None:
        if self.connection is not None:
            # A child must not keep its parent's session alive, nor end it by closing the connection.
            _inherited.append(self.connection)
            with suppress(psycopg.Error, OSError):
                os.close(self.connection.fileno())
        super().start_afresh()

    def connect(self) -> Connection:
        return self._server.connect()

    def disconnect(self) -> None:
        if self.connection is not None:
            self.connection.close()
            self.connection = None

    def perform(self, job: Job) -> Any:
        if job.since < self._refused_at:
            # Jobs that queued during a failed attempt to connect do not each wait for their own.
            raise StoreError(self._refusal)
        while True:
            is_new = self.connection is None
            try:
                connection = self.connection = self.connection or self.connect()
                return job.work(connection)
            except psycopg.Error as error:
                failure = self._server.explain(error)
            if self.connection is None:
                self._refusal, self._refused_at = str(failure), time.monotonic()
            elif self.connection.closed:
                self.disconnect()
                # It may have broken long ago. No statement here can take effect twice.
                if not is_new:
                    continue
            raise failure


class Session(PgConnection):
    """Takes and frees claims, which last only as long as its connection.

    The server ends that as soon as the process dies, or once it has been silent for `lease` seconds.
    """

    tick = 0.1

    def __init__(self, server: Server, lease: float) -> None:
        super().__init__(server)
        self._lease, self._id, self._next_beat = lease, 0, 0.0

    def start_afresh(self) -> None:
        super().start_afresh()
        self.gate = ThreadLocks()
        self._holders: dict[int, Ticket] = {}

    def connect(self) -> Connection:
        connection = super().connect()
        self._id = secrets.randbits(63)
        self._holders.clear()
        try:
            connection.execute(_SWEEP)
            connection.execute(
                "SELECT pg_advisory_lock(%s), set_config('idle_session_timeout', %s, false), "
                "set_config('synchronous_commit', 'off', false)",
                (self._id, str(round(self._lease * 1000))),
            )
        except BaseException:
            connection.close()
            raise
        return connection

    def take(self, connection: Connection, key: bytes, token: int, ticket: Ticket) -> bool:
        taken = bool(connection.execute(_TAKE, (key, self._id, token)).rowcount)
        if taken:
            self._holders[token] = ticket
            self._next_beat = min(self._next_beat, time.monotonic() + self.tick)
        return taken

    def free(self, connection: Connection, key: bytes, token: int) -> None:
        if self._holders.pop(token, None):
            try:
                connection.execute("DELETE FROM tasuki_claims WHERE key = %s AND token = %s", (key, token))
            except psycopg.Error:
                # Ending the session is the only other way to free the thread.
                self.disconnect()

    def on_tick(self) -> None:
        """Renew the lease, and pass on other processes' requests to stop."""
        if self.connection is None or time.monotonic() < self._next_beat:
            return
        self._next_beat = time.monotonic() + (self.tick if self._holders else self._lease / 5)
        asked = "SELECT token FROM tasuki_claims WHERE asked AND session = %s"
        try:
            for (token,) in self.connection.execute(asked, (self._id,)):
                if ticket := self._holders.get(token):
                    ticket.interrupt()
        except psycopg.Error:
            self.disconnect()

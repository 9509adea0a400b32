"""Connections that count only while they are open. Each has a thread, so a busy loop cannot starve it."""

from __future__ import annotations

import logging
import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

import psycopg

from tasuki.cluster.inbox import CHANNEL
from tasuki.errors import StoreError
from tasuki.stores.postgres.server import Connection, Server

log = logging.getLogger("tasuki")

LEASE = 4.0
"""The seconds of silence after which a worker counts as gone. It is also a store's default."""

_PAUSE = 0.25


class Session(ABC):
    """Connects again whenever it must, until it is closed."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._closed, self._tried = threading.Event(), threading.Event()
        self._since: float | None = None
        self._thread = threading.Thread(target=self._keep, name="tasuki-cluster", daemon=True)
        self._thread.start()

    @property
    def age(self) -> float:
        """For how many seconds it has been connected."""
        since = self._since
        return 0.0 if since is None else time.monotonic() - since

    def wait(self) -> None:
        """Block until the first attempt to connect is over."""
        self._tried.wait()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(LEASE)

    @abstractmethod
    def begin(self, connection: Connection) -> None: ...

    @abstractmethod
    def attend(self, connection: Connection) -> None:
        """Spend a moment on the connection."""

    def _keep(self) -> None:
        while not self._closed.is_set():
            try:
                with self._server.connect() as connection:
                    self.begin(connection)
                    self._since = time.monotonic()
                    self._tried.set()
                    while not self._closed.is_set():
                        self.attend(connection)
            except (psycopg.Error, StoreError):
                if self._since is not None:
                    log.warning("The connection to %s was lost. Connecting again.", self._server.name)
            self._since = None
            self._tried.set()
            self._closed.wait(_PAUSE)


class Heartbeat(Session):
    """A worker's lock on its own id. PostgreSQL frees it when the worker dies or falls silent."""

    def __init__(self, server: Server) -> None:
        self.id = secrets.randbits(63)
        super().__init__(server)

    def begin(self, connection: Connection) -> None:
        connection.execute(
            "SELECT pg_advisory_lock(%s), set_config('idle_session_timeout', %s, false)",
            (self.id, str(round(LEASE * 1000))),
        )

    def attend(self, connection: Connection) -> None:
        self._closed.wait(_PAUSE)
        connection.execute("SELECT")


class Listener(Session):
    """Calls `hear`, on its own thread, with each payload that is sent while it is connected."""

    def __init__(self, server: Server, hear: Callable[[str], None]) -> None:
        self._hear = hear
        super().__init__(server)

    def begin(self, connection: Connection) -> None:
        connection.execute(f"LISTEN {CHANNEL}")

    def attend(self, connection: Connection) -> None:
        for notification in connection.notifies(timeout=_PAUSE):
            self._hear(notification.payload)

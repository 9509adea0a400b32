"""Keeps a worker's lease alive, from a Python thread that a busy event loop cannot starve."""

from __future__ import annotations

import threading
import time
from contextlib import suppress

from tasuki.errors import StoreError
from tasuki.stores.postgres.leases import Lease
from tasuki.stores.postgres.pool import Pool
from tasuki.stores.postgres.server import Connection
from tasuki.stores.postgres.store import LEASE

_PAUSE = 0.25


class Heartbeat:
    """The worker's id is that of its lease, which is started again whenever it has ended."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._lease = Lease(pool, LEASE)
        self.id = self._lease.id
        self._since: float | None = None
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, name="tasuki-cluster", daemon=True)

    @property
    def age(self) -> float:
        """For how many seconds the lease has lasted."""
        since = self._since
        return 0.0 if since is None else time.monotonic() - since

    def start(self) -> None:
        """Block until the lease has started, or raise `StoreError`."""
        self._pool.submit(self._beat).result()
        self._thread.start()

    def stop(self) -> None:
        """End the lease, so that other workers take over at once."""
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join(LEASE)
            with suppress(StoreError, TimeoutError):
                self._pool.submit(self._lease.end).result(LEASE)
        self._lease.abandon()

    def _keep_beating(self) -> None:
        while not self._stopped.wait(_PAUSE):
            try:
                self._pool.submit(self._beat, urgent=True).result()
            except StoreError:
                self._since = None

    def _beat(self, connection: Connection) -> None:
        if self._since is None or not self._lease.renew(connection):
            self._lease.start(connection)
            self._since = time.monotonic()

"""A LISTEN connection, on a Python thread of its own."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable

import psycopg

from tasuki.errors import StoreError
from tasuki.stores.postgres.server import Server

log = logging.getLogger("tasuki")

_PAUSE = 0.25
_CLOSE_TIMEOUT = 4.0


class Listener:
    """Calls `on_payload` with each notification that is sent while it is connected, and reconnects."""

    def __init__(self, server: Server, channel: str, on_payload: Callable[[str], None]) -> None:
        self._server = server
        self._channel = channel
        self._on_payload = on_payload
        self._closed = threading.Event()
        self._tried = threading.Event()
        self._is_connected = False
        self._thread = threading.Thread(target=self._keep_listening, name="tasuki-cluster", daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Block until the first attempt to connect is over."""
        self._tried.wait()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(_CLOSE_TIMEOUT)

    def _keep_listening(self) -> None:
        while not self._closed.is_set():
            try:
                self._listen()
            except (psycopg.Error, StoreError):
                if self._is_connected:
                    log.warning("The connection to %s was lost. Connecting again.", self._server.name)
            self._is_connected = False
            self._tried.set()
            self._closed.wait(_PAUSE)

    def _listen(self) -> None:
        with self._server.connect() as connection:
            connection.execute(f"LISTEN {self._channel}")
            self._is_connected = True
            self._tried.set()
            while not self._closed.is_set():
                for notification in connection.notifies(timeout=_PAUSE):
                    self._on_payload(notification.payload)

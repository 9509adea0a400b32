"""A few connections, each with a Python thread, that serve any number of event loops.

psycopg_pool would not do: it reports a wrong password or address only as a timeout, does not survive a fork,
and cannot merge the requests that wait into one statement.
"""

from __future__ import annotations

import asyncio
import os
import threading
import time
import weakref
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import psycopg

from tasuki.stores.futures import after_fork, new_future, resolve_all
from tasuki.stores.postgres.server import Connection, Server
from tasuki.stores.postgres.tasks import BatchFunction, Task, TaskQueue

T = TypeVar("T")

_IDLE_SECONDS = 10.0
_CHECK_EVERY = 1.0
_NO_GROWTH_SECONDS = 5.0
_MANY_RUNS = 16
_GATHER_PER_RUN = 0.0001
_LONGEST_GATHER = 0.005

_IS_SERVER_FULL = """
    SELECT count(*) >= current_setting('max_connections')::int
            - current_setting('superuser_reserved_connections')::int
        OR count(*) FILTER (WHERE usename = session_user)
            >= (SELECT nullif(rolconnlimit, -1) FROM pg_roles WHERE rolname = session_user)
        OR count(*) FILTER (WHERE datname = current_database())
            >= (SELECT nullif(datconnlimit, -1) FROM pg_database WHERE datname = current_database())
    FROM pg_stat_activity WHERE datid IS NOT NULL
"""


class Pool:
    """Needs one connection, and opens more, up to `size`, while work waits.

    An extra connection closes when it is idle, or when the server has none free for another process. A task
    whose connection breaks runs again on another, so its statements must be safe to repeat.

    Attributes:
        runs_in_flight: Set by a server or a worker, whose runs are out of step and so need time to gather.
    """

    def __init__(self, server: Server, size: int) -> None:
        self.server = server
        self.runs_in_flight = 0
        self._size = size
        self._reset()
        _pools.add(self)

    def _reset(self) -> None:
        # Reentrant, because collecting an abandoned run can release its claim at any point.
        self._changed = threading.Condition(threading.RLock())
        self._queue = TaskQueue()
        self._connections: list[Connection] = []
        self._pinned: dict[Hashable, Connection] = {}
        self._closing: dict[Connection, Future[None]] = {}
        self._working = 0
        self._is_connecting = False
        self._is_wanted = False
        self._no_growth_until = 0.0

    def submit(
        self, work: Callable[[Connection], T], *, lane: Hashable | None = None, urgent: bool = False
    ) -> Future[T]:
        """Queue `work`. It runs even if its caller is cancelled."""
        future = new_future()
        task = Task(
            run=lambda connection, _: [work(connection)], lane=lane, requests=[None], futures=[future]
        )
        with self._changed:
            if urgent:
                self._queue.add_first([task])
            else:
                self._queue.add(task)
            self._is_wanted = True
            self._dispatch()
        return future

    def submit_batched(self, run: BatchFunction, request: Any) -> Future[Any]:
        """Queue a request, to run in one statement with all the others that wait for `run`."""
        future = new_future()
        with self._changed:
            self._is_wanted = True
            task = self._queue.add_to_batch(run, request, future)
            if len(task.requests) == 1:
                self._gather(task)
        return future

    def pin(self, owner: Hashable, connection: Connection) -> None:
        """Keep this connection open until `owner` pins another or unpins it."""
        with self._changed:
            self._pinned[owner] = connection

    def unpin(self, owner: Hashable) -> None:
        with self._changed:
            self._pinned.pop(owner, None)

    def close(self) -> list[Future[None]]:
        """Close the unpinned connections once no task can start. A later task opens one again."""
        with self._changed:
            self._is_wanted = False
            for connection in self._connections:
                self._closing.setdefault(connection, new_future())
            self._changed.notify_all()
            return list(self._closing.values())

    def shut_down(self) -> None:
        """Close every connection, pinned or not."""
        with self._changed:
            self._pinned.clear()
            self.close()

    def _gather(self, task: Task) -> None:
        """Hold a new batch back, so that more requests join it. A statement costs far more than a request.

        It waits for the event loop's ready tasks, and for a few milliseconds if many runs are in flight.
        """
        loop = asyncio._get_running_loop()
        if loop is None or not self._connections:
            self._dispatch()
            return
        task.not_before = time.monotonic() + _CHECK_EVERY / 2  # In case the loop stops or is blocked.
        if self.runs_in_flight < _MANY_RUNS:
            loop.call_soon(self._start_batch, task)
        else:
            loop.call_later(
                min(self.runs_in_flight * _GATHER_PER_RUN, _LONGEST_GATHER), self._start_batch, task
            )

    def _start_batch(self, task: Task) -> None:
        with self._changed:
            task.not_before = 0.0
            self._dispatch()

    def _dispatch(self) -> None:
        """Wake or open a connection, if a task can start."""
        if self._queue.peek() is None:
            return
        if self._working < len(self._connections):
            self._changed.notify()
            return
        may_grow = len(self._connections) < self._size and time.monotonic() >= self._no_growth_until
        if not self._is_connecting and (may_grow or not self._connections):
            self._is_connecting = True
            is_first = not self._connections
            threading.Thread(target=self._serve, args=(is_first,), name="tasuki-store", daemon=True).start()

    def _serve(self, is_first: bool) -> None:
        connection = self._connect(is_first)
        if connection is None:
            return
        next_check = 0.0
        last_used = time.monotonic()
        while not connection.closed:
            if time.monotonic() >= next_check:
                next_check = time.monotonic() + _CHECK_EVERY
                if self._should_shrink(connection, last_used) and self._retire(connection, keep=1):
                    break
            if self._run_next(connection):
                last_used = time.monotonic()
            elif self._close_if_asked(connection):
                break
        self._discard(connection)

    def _connect(self, is_first: bool) -> Connection | None:
        """Add a connection. If the first fails so do the waiting tasks; an extra one is done without."""
        try:
            connection = self.server.connect(wait_for_slot=is_first)
        except Exception as error:
            with self._changed:
                self._is_connecting = False
                failed = self._queue.take_all() if is_first else []
                if not is_first:
                    self._no_growth_until = time.monotonic() + _NO_GROWTH_SECONDS
                self._dispatch()
            for task in failed:
                self._fail(task, error)
            return None
        with self._changed:
            self._is_connecting = False
            self._connections.append(connection)
            if not self._is_wanted:  # The pool was closed meanwhile.
                self._closing[connection] = new_future()
        return connection

    def _run_next(self, connection: Connection) -> bool:
        """Run a task. If there is none, wait a while and return False."""
        with self._changed:
            task = self._queue.start_next()
            if task is None:
                if connection not in self._closing:
                    self._changed.wait(_CHECK_EVERY)
                return False
            self._working += 1
            self._dispatch()
        try:
            with connection.with_settings():
                results = task.run(connection, task.requests)
        except Exception as error:
            retries = self._retries(task, connection)
            self._finish(task, connection, retries)
            if not retries:
                self._fail(task, error)
        else:
            self._finish(task, connection, [])
            resolve_all(task.futures, results)
        return True

    def _retries(self, task: Task, connection: Connection) -> list[Task]:
        """Return the tasks to run in place of one that failed."""
        if connection.closed:
            # After a restart of the server, each connection is found broken only when it is next used.
            task.attempts += 1
            return [task] if task.attempts <= self._size else []
        # Each request of a batch is tried alone, so only the one at fault fails.
        return task.split() if len(task.requests) > 1 else []

    def _finish(self, task: Task, connection: Connection, retries: list[Task]) -> None:
        with self._changed:
            self._working -= 1
            self._queue.finish(task)
            self._queue.add_first(retries)
            if connection.closed:
                self._connections.remove(connection)

    def _fail(self, task: Task, error: Exception) -> None:
        for future in task.futures:
            future.set_exception(self.server.explain(error) if isinstance(error, psycopg.Error) else error)

    def _should_shrink(self, connection: Connection, last_used: float) -> bool:
        if len(self._connections) < 2 or connection in self._pinned.values():
            return False
        if time.monotonic() - last_used > _IDLE_SECONDS:
            return True
        with suppress(psycopg.Error):
            if connection.backend is None or not connection.execute(_IS_SERVER_FULL).fetchall()[0][0]:
                return False
        self._no_growth_until = time.monotonic() + _NO_GROWTH_SECONDS
        return True

    def _close_if_asked(self, connection: Connection) -> bool:
        with self._changed:
            if connection not in self._closing or self._queue.peek() is not None:
                return False
            if self._retire(connection, keep=0):
                return True
            closed = self._closing.pop(connection)
        closed.set_result(None)
        return False

    def _retire(self, connection: Connection, keep: int) -> bool:
        """Take a connection out of the pool, unless it is pinned or fewer than `keep` would be left."""
        with self._changed:
            if connection in self._pinned.values() or len(self._connections) <= keep:
                return False
            self._connections.remove(connection)
            return True

    def _discard(self, connection: Connection) -> None:
        connection.close()
        with self._changed:
            if connection in self._connections:
                self._connections.remove(connection)
            closed = self._closing.pop(connection, None)
            self._dispatch()
        if closed is not None:
            closed.set_result(None)

    def _reset_in_child(self) -> None:
        for connection in self._connections:
            # A child must not keep its parent's session alive, nor end it by closing the connection.
            _inherited.append(connection)
            with suppress(psycopg.Error, OSError):
                os.close(connection.fileno())
        self._reset()


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()
_inherited: list[Connection] = []


def _reset_all_in_child() -> None:
    for pool in _pools:
        pool._reset_in_child()


after_fork(_reset_all_in_child)

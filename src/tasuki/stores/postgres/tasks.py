"""The queue of work that a pool's connections share. Its caller holds the pool's lock."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from tasuki.stores.postgres.server import Connection

_LARGEST_BATCH = 500

BatchFunction = Callable[[Connection, list[Any]], list[Any]]
"""Runs many requests in one statement, and returns a result for each, in order."""


@dataclass(eq=False)
class Task:
    """Requests to run together. Tasks in the same `lane` run one at a time."""

    run: BatchFunction
    lane: Hashable | None
    requests: list[Any] = field(default_factory=list)
    futures: list[Future[Any]] = field(default_factory=list)
    attempts: int = 0
    not_before: float = 0.0

    def split(self) -> list[Task]:
        pairs = zip(self.requests, self.futures, strict=True)
        return [Task(self.run, self.lane, [request], [future]) for request, future in pairs]


class TaskQueue:
    """First come, first served. While a lane is busy, its requests gather into one task."""

    def __init__(self) -> None:
        self._tasks: list[Task] = []
        self._gathering: dict[Hashable, Task] = {}
        self._busy_lanes: set[Hashable] = set()

    def add(self, task: Task) -> None:
        self._tasks.append(task)

    def add_first(self, tasks: list[Task]) -> None:
        self._tasks[:0] = tasks

    def add_to_batch(self, run: BatchFunction, request: Any, future: Future[Any]) -> Task:
        task = self._gathering.get(run)
        if task is None or len(task.requests) >= _LARGEST_BATCH:
            task = self._gathering[run] = Task(run=run, lane=run)
            self._tasks.append(task)
        task.requests.append(request)
        task.futures.append(future)
        return task

    def peek(self) -> Task | None:
        """Return the first task that can start."""
        now = time.monotonic()
        for task in self._tasks:
            if task.not_before <= now and task.lane not in self._busy_lanes:
                return task
        return None

    def start_next(self) -> Task | None:
        task = self.peek()
        if task is not None:
            self._tasks.remove(task)
            if self._gathering.get(task.run) is task:
                del self._gathering[task.run]
            if task.lane is not None:
                self._busy_lanes.add(task.lane)
        return task

    def finish(self, task: Task) -> None:
        self._busy_lanes.discard(task.lane)

    def take_all(self) -> list[Task]:
        tasks = self._tasks
        self._tasks = []
        self._gathering = {}
        return tasks

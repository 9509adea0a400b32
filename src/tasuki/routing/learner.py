"""The thread that keeps one classifier up to date, so that no turn has to."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import islice

from tasuki.routing.experience import Experience, Observation
from tasuki.routing.trainer import Snapshot, Trainer

log = logging.getLogger("tasuki")

GATHER_SECONDS = 0.08
"""The pause between updates. A batch costs little more than one observation, and leaves the CPU to turns."""

KEPT_WHEN_FULL = 0.7
"""The share of its observations with which a full classifier starts again."""

RETRY_SECONDS = 60.0
_EXIT_SECONDS = 0.5


class Learner:
    """Feeds a trainer from `experience`, and publishes a `snapshot` after each update.

    `new_trainer` returns a trainer that has learned the examples. The thread ends when it has nothing to do.
    """

    def __init__(self, experience: Experience, new_trainer: Callable[[], Trainer]) -> None:
        self.snapshot: Snapshot | None = None
        self._experience = experience
        self._new_trainer = new_trainer
        self._trainer: Trainer | None = None
        self._first = 0  # how many of the oldest observations there is no room for
        self._learned = 0
        self._erasures = experience.erasures
        self._must_restart = False
        self._next_attempt = -math.inf
        self._waiting: list[Future[Trainer]] = []
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    def wake(self) -> None:
        """Start the thread if there is something new to learn."""
        with self._lock:
            if self._is_behind():
                self._ensure_thread()

    def restart(self) -> None:
        """Learn everything again at the next update. The present snapshot serves until that is done."""
        self._must_restart = True
        self._next_attempt = -math.inf

    def caught_up(self) -> Future[Trainer]:
        """Return a future that is done once all that is known now has been learned."""
        future: Future[Trainer] = Future()
        future.set_running_or_notify_cancel()  # so that a waiter who gives up cannot cancel it
        with self._lock:
            self._waiting.append(future)
            self._ensure_thread()
        return future

    def _is_behind(self) -> bool:
        has_work = self._needs_restart() or self._learned < self._experience.added
        return has_work and time.monotonic() >= self._next_attempt

    def _needs_restart(self) -> bool:
        return self._trainer is None or self._must_restart or self._erasures != self._experience.erasures

    def _ensure_thread(self) -> None:
        if self._thread is None or not self._thread.is_alive():
            # Not a daemon: ONNX Runtime aborts a process that exits during a call.
            self._thread = threading.Thread(target=self._run, name="tasuki-router", daemon=False)
            self._thread.start()

    def _run(self) -> None:
        while True:
            with self._lock:
                waiting = self._waiting
                self._waiting = []
                if not waiting and not self._is_behind():
                    self._thread = None
                    return
            try:
                trainer = self._update()
            except Exception as error:
                self._fail(error, waiting)
                continue
            for future in waiting:
                future.set_result(trainer)
            time.sleep(GATHER_SECONDS)

    def _fail(self, error: Exception, waiting: Sequence[Future[Trainer]]) -> None:
        """Stop deciding, since decisions could no longer be checked."""
        self._next_attempt = time.monotonic() + RETRY_SECONDS
        self._trainer = None
        self.snapshot = None
        for future in waiting:
            future.set_exception(error)
        threading.main_thread().join(_EXIT_SECONDS)  # learning also stops this way when the program ends
        if threading.main_thread().is_alive():
            log.error("The router could not learn. Models decide until it tries again.", exc_info=error)

    def _update(self) -> Trainer:
        while True:
            if self._trainer is None or self._needs_restart():
                self._must_restart = False
                self._erasures = self._experience.erasures
                self._learned = self._first
                self._trainer = self._new_trainer()
            observations, added = self._experience.since(self._learned)
            if _learn_all(self._trainer, observations):
                self._learned = added
                self._next_attempt = -math.inf
                self.snapshot = self._trainer.snapshot()
                return self._trainer
            remembered = len(self._experience.since(self._first)[0])
            self._first = added - int(KEPT_WHEN_FULL * remembered)
            self._trainer = None


def _learn_all(trainer: Trainer, observations: Sequence[Observation]) -> bool:
    """Learn `observations`, and return False if there was no room for them all."""
    remaining = iter(observations)
    while batch := list(islice(remaining, trainer.batch_size)):
        if trainer.is_full:
            return False
        trainer.learn(batch)
    return True

"""The router that users declare. It keeps all slow work, imports included, off the event loop."""

from __future__ import annotations

import asyncio
import os
import sys
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from tasuki.errors import MissingExtra, TeamError
from tasuki.routing.base import BaseRouter, Choice, Route
from tasuki.routing.examples import Example, examples_from_file, examples_from_threads
from tasuki.routing.followups import needs_conversation
from tasuki.routing.training_data import gather_lessons
from tasuki.stores import Store

if TYPE_CHECKING:
    from tasuki.routing.fitted import Fitted

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_CHARACTERS = 1000


class Router(BaseRouter):
    """Picks a handoff with a local embedding model when it is sure, and otherwise leaves it to the model.

    `model` is a Hugging Face repository or a folder. `precision` is the share of its decisions that should
    be right; at 0 it always takes its best guess. Besides each edge's description and examples, it learns
    from `examples` (a file, or `Example`s) and from what models decided in the store `threads`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        precision: float = 0.98,
        examples: str | os.PathLike[str] | Iterable[Example] = (),
        threads: str | os.PathLike[str] | Store | None = None,
    ) -> None:
        if not isinstance(precision, int | float) or not 0 <= precision < 1:
            raise TeamError(f"A router's precision is from 0 to under 1, such as 0.98, not {precision!r}.")
        self.model, self.precision = os.fspath(model), precision
        self.examples = tuple(
            examples_from_file(examples) if isinstance(examples, str | os.PathLike) else examples
        )
        if not all(isinstance(example, Example) for example in self.examples):
            raise TeamError("A router's examples are a file's path, or a list of Example(message, agent).")
        self._threads = threads
        self._fits: dict[tuple[Route, ...], Future[Fitted]] = {}
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"Router({self.model!r}, precision={self.precision})"

    async def choose(self, routes: tuple[Route, ...], message: str, earlier: Sequence[str]) -> Choice | None:
        if not routes or len(message) > MAX_CHARACTERS or not any(map(str.isalnum, message)):
            return None
        if earlier and needs_conversation(message):
            return None
        fit = self._fit(routes)
        # One caller's cancellation must not stop the fit that others wait for.
        fitted = fit.result() if fit.done() else await asyncio.shield(asyncio.wrap_future(fit))
        label, confidence = await asyncio.to_thread(fitted.predict, message)
        return Choice(routes[label], confidence) if confidence >= self.precision else None

    def refresh(self) -> None:
        """Learn again at the next message, with what has been added to `threads` since."""
        with self._lock:
            self._fits.clear()

    def _fit(self, routes: tuple[Route, ...]) -> Future[Fitted]:
        """The one fit for `routes`, started if there is none or the last attempt failed."""
        with self._lock:
            fit = self._fits.get(routes)
            if fit is None or (fit.done() and fit.exception()):
                # A thread of its own, because the fit outlives its callers' event loops.
                worker = ThreadPoolExecutor(1, "tasuki-router")
                fit = self._fits[routes] = worker.submit(self._learn, routes)
                worker.shutdown(wait=False)
            return fit

    def _learn(self, routes: tuple[Route, ...]) -> Fitted:
        learnt = [] if self._threads is None else asyncio.run(examples_from_threads(self._threads))
        lessons = gather_lessons(routes, [*self.examples, *learnt])
        try:
            from tasuki.routing.fitted import Fitted

            return Fitted(self.model, lessons)
        except ModuleNotFoundError as error:
            if error.name == "onnxruntime" and sys.version_info >= (3, 15):
                raise TeamError(
                    "The router needs onnxruntime, which the 'router' extra leaves out on Python 3.15 for "
                    "want of a build. Use Python 3.14 or older, or try: pip install onnxruntime"
                ) from error
            raise MissingExtra("The router", "router") from error

"""Record the model calls of a real run once, then replay them offline."""

from __future__ import annotations

import asyncio
import os
import re
import threading
from collections.abc import Callable, Coroutine, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self

from tasuki.completion import Listener, Reply, Request
from tasuki.errors import ModelError
from tasuki.models import Model
from tasuki.models.hosts import HOSTS
from tasuki.testing import cassette
from tasuki.testing.cassette import AGAIN, ReplayError, Take

Complete = Callable[[Model, Request, Listener], Coroutine[Any, Any, Reply]]

_CALL_ID = r"\bcall_[0-9a-f]{16}_\d+"  # holds the run's id, which is random
_SHORTEST_KEY = 8
_LONGEST_CANCELLED_CALL = 10.0
_within_call = ContextVar("within_call", default=False)


class Recording:
    """Within its `with` block, every call to a `Model` is answered from a file, with no key and no network.

    Tools still run. A call is matched by what it sends, so parallel calls may come in any order. One that
    was not recorded raises `ReplayError` and shows the difference, as does a recorded one that never comes.

    Args:
        path: The YAML file.
        record: Call the real models and, if the block ends without an error, write the file anew. By
            default, only if the variable TASUKI_RECORD is 1.
        ignore: Regular expressions for parts of a prompt that differ from run to run, such as a date.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, record: bool | None = None, ignore: Sequence[str] = ()
    ) -> None:
        self.path = Path(path)
        self.recording = os.environ.get("TASUKI_RECORD") == "1" if record is None else record
        self.ignore = [ignore] if isinstance(ignore, str) else [*ignore]
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._takes = [] if self.recording else cassette.load(self.path)
        self._keys = {os.environ.get(name, "") for host in HOSTS.values() for name in host.key_variables}
        self._failure: ReplayError | None = None
        self._complete: Complete = Model.complete

        async def complete(model: Model, request: Request, listener: Listener) -> Reply:
            if _within_call.get():  # a fallback, whose answer counts as its model's
                return await self._complete(model, request, listener)
            self._keys.add(model._access.get("api_key", ""))
            return await (self._record if self.recording else self._replay)(model, request, listener)

        Model.complete = complete  # type: ignore[method-assign, assignment]
        return self

    def __exit__(self, error_type: object, error: object, *_: object) -> None:
        Model.complete = self._complete  # type: ignore[method-assign, assignment]
        if self._failure and error is not self._failure:  # a tool or the test swallowed it
            raise self._failure
        if error_type is not None:
            return
        if self.recording:
            cassette.save(self.path, self._takes, self._without_keys)
        elif unused := [take.sent["agent"] for take in self._takes if take.outcome]:
            raise ReplayError(f"{self.path} holds calls that this run never made, by {unused}. {AGAIN}")

    async def _record(self, model: Model, request: Request, listener: Listener) -> Reply:
        take = Take(self._describe(model, request), {})
        self._takes.append(take)
        token = _within_call.set(True)
        try:
            reply = await self._complete(model, request, listener)
        except ModelError as error:
            take.outcome = cassette.describe_error(error)
            raise
        finally:
            _within_call.reset(token)
        take.outcome = cassette.describe_reply(reply)
        return reply

    async def _replay(self, model: Model, request: Request, listener: Listener) -> Reply:
        take = self._find(self._describe(model, request))
        if take.outcome:
            return take.play(request.agent)
        await asyncio.sleep(_LONGEST_CANCELLED_CALL)
        self._failure = ReplayError(
            f"When {self.path} was recorded, this call by {request.agent!r} was cancelled. {AGAIN}"
        )
        raise self._failure

    def _find(self, sent: cassette.Json) -> Take:
        with self._lock:
            for index, take in enumerate(self._takes):
                if take.sent == sent:
                    return self._takes.pop(index)
            # What follows from the first mismatch would only hide it.
            self._failure = self._failure or cassette.mismatch(self.path, sent, self._takes)
        raise self._failure

    def _describe(self, model: Model, request: Request) -> cassette.Json:
        def steady(text: str) -> str:
            text = re.sub(_CALL_ID, "[call id]", self._without_keys(text))
            for pattern in self.ignore:
                text = re.sub(pattern, "[ignored]", text)
            return text

        sent: cassette.Json = cassette.with_texts(cassette.describe_request(model.name, request), steady)
        return sent

    def _without_keys(self, text: str) -> str:
        """No request holds a key, unless a prompt or a tool's result quotes one."""
        for key in [*self._keys]:
            text = text.replace(key, "[key]") if len(key) >= _SHORTEST_KEY else text
        return text

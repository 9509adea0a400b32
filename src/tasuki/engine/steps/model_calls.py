"""One call to a model: its text goes to the listeners, and its cost is recorded however it ends."""

from __future__ import annotations

import asyncio
from time import time

from tasuki import events as ev
from tasuki.completion import ChatModel, Reply, Request
from tasuki.engine.budget import charge
from tasuki.engine.cursor import FrameCursor
from tasuki.errors import ModelError
from tasuki.usage import Usage


class _Listener:
    __slots__ = ("agent", "draft", "line", "parts", "streaming")

    def __init__(self, line: FrameCursor, streaming: bool) -> None:
        self.line, self.streaming, self.agent = line, streaming, line.frame.agent
        self.draft = streaming and line.more_follows
        self.parts: list[str] = []

    def text(self, delta: str) -> None:
        if self.streaming and delta:
            self.parts.append(delta)
            event = ev.TextDelta(delta, self.draft, agent=self.agent, frame=self.line.frame.id)
            for sink in self.line.sinks:
                sink(event)

    def retry(self, reason: str, model: str, delay: float) -> None:
        self.parts.clear()
        self.line.emit(
            ev.ModelRetried(reason, model, delay, agent=self.agent, frame=self.line.frame.id, time=time())
        )


async def call_model(
    line: FrameCursor, model: ChatModel, request: Request, *, quiet: bool
) -> tuple[Reply, float]:
    """The reply, and the seconds that it took. The text of a `quiet` call is not streamed."""
    if (journal := line.run.journal).claim:
        await journal.save()
        journal.check_interrupt()
    listener = _Listener(line, line.streaming and not quiet and not line.withholding)
    started = time()
    try:
        reply = await model.complete(request, listener)
    except asyncio.CancelledError:
        line.record(
            ev.ModelSpent("cancelled", model.name, seconds=time() - started, text="".join(listener.parts))
        )
        raise
    except ModelError as error:
        error.agent = error.agent or request.agent
        usage = charge(line, error.usage or Usage(), model.name, started)
        line.record(ev.ModelSpent("error", model.name, usage, time() - started, error=type(error).__name__))
        raise
    if listener.streaming and not listener.parts:  # the reply came whole
        listener.text(reply.text)
    reply.usage = charge(line, reply.usage, reply.model or model.name, started)
    return reply, round(time() - started, 4)

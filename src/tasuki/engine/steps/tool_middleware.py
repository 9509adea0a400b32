"""A call to a tool or a delegate, made through middleware."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from msgspec.structs import replace

from tasuki._utils.schema import to_json
from tasuki.engine import prompts
from tasuki.engine.steps.context import LiveContext
from tasuki.engine.steps.middleware import Chain, running
from tasuki.engine.steps.permission import Effect
from tasuki.engine.steps.results import Moved
from tasuki.errors import OutcomeUnknown, ToolError, UsageError
from tasuki.events.copying import detached
from tasuki.guardrails import ToolUse
from tasuki.middleware import Middleware
from tasuki.tools.calling import Returned, read_async
from tasuki.tools.results import Content

log = logging.getLogger("tasuki")

Rebuild = Callable[[dict[str, Any]], Effect]
"""Gives the effect of the same call with other arguments, or raises `SchemaValidationError`."""


def moved_with(moved: Moved, answer: Any) -> Moved:
    """Return a delegate's result with another answer, which is the frame's output too if that was final."""
    return Moved(result=answer, move=replace(moved.move, input=answer) if moved.move else None)


class WrappedCall(Chain):
    """Passes a call through middleware, whose innermost `call_next` records its start and runs it.

    Args:
        start: Records the start of an effect, and runs it.
    """

    __slots__ = ("_effect", "_last", "_name", "_rebuild", "_start", "_unknown")

    method = "wrap_tool_call"

    def __init__(
        self,
        stack: Sequence[Middleware],
        ctx: LiveContext,
        name: str,
        effect: Effect,
        rebuild: Rebuild,
        start: Callable[[Effect], Awaitable[Any]],
    ) -> None:
        super().__init__(stack, ctx)
        self._name = name
        self._effect = effect
        self._rebuild = rebuild
        self._start = start
        self._last: Returned | Moved | None = None
        self._unknown: OutcomeUnknown | None = None

    async def run(self) -> Returned | Moved:
        use = ToolUse(self._name, detached(self._effect.arguments))
        try:
            value = await self.enter(0, use)
        except Exception as error:
            if self._unknown:
                raise self._unknown from None
            if self._last is None or (self.ctx.children and self.ctx.children.halt):
                raise
            return self._withheld(error)
        last = self._last
        if type(value) is str and type(last) is Returned and value is last.value and last.content:
            return last
        return await self._returned(value)

    async def innermost(self, use: ToolUse) -> Any:
        if self._unknown:  # a blind retry must not repeat an effect
            raise self._unknown
        outside = running.get()
        running.set(self.callers)
        try:
            outcome = await self._start(self._effect_for(use))
        except OutcomeUnknown as error:
            self._unknown = None if self._effect.is_repeatable else error
            raise
        finally:
            running.set(outside)
        if isinstance(outcome, Moved):
            self._last = outcome
            return detached(outcome.result)
        self._last = outcome if type(outcome) is Returned else Returned(outcome, None)
        return self._last.value

    def _effect_for(self, use: ToolUse) -> Effect:
        if not isinstance(use, ToolUse) or use.tool != self._name:
            raise UsageError("call_next takes the ToolUse that it was given, or use.replace(arguments=...).")
        if use.arguments == self._effect.arguments:
            return self._effect
        return self._rebuild(to_json(use.arguments))

    async def _returned(self, value: Any) -> Returned | Moved:
        last = self._last
        # It is read again, because the middleware may have changed it in place.
        content = last.content if isinstance(last, Returned) and value is last.value else None
        if content and content.unsent:
            return Returned(value, content)
        returned = await read_async(value)
        if isinstance(last, Moved) and last.move and returned.content and not returned.content.unsent:
            return moved_with(last, replace(returned.content, attachments=()).data())
        return returned

    def _withheld(self, error: Exception) -> Returned:
        """Report a call that finished before its middleware raised. It must not look as if it had failed."""
        reason = str(error)
        if not isinstance(error, ToolError):
            log.error("Middleware raised after the tool %r had run", self._name, exc_info=error)
            reason = f"middleware raised {type(error).__name__}"
        return Returned(None, Content(prompts.RESULT_WITHHELD.format(reason=reason), unsent=True))

"""Checks on a run's input, output and tool calls."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args

from tasuki._utils.callbacks import call_user_function, required_arguments, run_in_thread_if_sync
from tasuki.context import Context
from tasuki.errors import CallbackError, TeamError

Stage = Literal["input", "output", "tool"]


@dataclass(frozen=True, slots=True)
class ToolUse:
    """What a tool guardrail is asked about."""

    tool: str
    arguments: dict[str, Any]


class Guardrail:
    """A check that no handoff can skip.

    `check` takes the value, or `(ctx, value)`, and may be async. It returns `None` or `True` to let the
    value pass, and `False` or a reason to block it.

    | `on` | The value | When it blocks |
    |---|---|---|
    | `"input"` | the text of the new messages | `GuardrailTripped`; no agent ever sees them |
    | `"output"` | the run's output | `GuardrailTripped`; none of the text was streamed |
    | `"tool"` | a `ToolUse` | the call does not run, and the model is told the reason |
    """

    def __init__(self, check: Callable[..., Any], *, on: Stage, name: str | None = None) -> None:
        if on not in get_args(Stage):
            raise TeamError(f"Guardrail(on={on!r}) must be 'input', 'output' or 'tool'.")
        self.check, self.on = check, on
        self.name: str = name or str(getattr(check, "__name__", type(check).__name__))
        self._takes_context = required_arguments(check) > 1

    def __repr__(self) -> str:
        return f"Guardrail({self.name}, on={self.on!r})"

    async def objection(self, ctx: Context, value: Any) -> str | None:
        """The reason to block `value`, or `None`."""
        role = f"The guardrail {self.name!r}"
        arguments = (ctx, value) if self._takes_context else (value,)
        verdict = await call_user_function(role, run_in_thread_if_sync, self.check, *arguments)
        if verdict is None or verdict is True:
            return None
        if verdict is False or isinstance(verdict, str):
            return verdict or "it did not pass the check"
        raise CallbackError(
            f"{role} must return None, True, False or a reason, not {type(verdict).__name__}."
        )

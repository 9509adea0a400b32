"""Checks on a run's input, output, tool calls and tool results."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

from tasuki._utils.callbacks import call_user_function, required_arguments, run_in_thread_if_sync
from tasuki._utils.mentions import mentions
from tasuki.context import Context
from tasuki.errors import CallbackError, TeamError

Stage = Literal["input", "output", "tool", "tool_result"]


@dataclass(frozen=True, slots=True)
class ToolUse:
    """A call to a tool, as a guardrail or middleware sees it. `arguments` is plain JSON."""

    tool: str
    arguments: dict[str, Any]

    def replace(self, *, arguments: dict[str, Any]) -> ToolUse:
        """Return the same call with other arguments."""
        return dataclasses.replace(self, arguments=arguments)


class ToolResult(str):
    """The text of a tool's result, as its model would read it. So one check of text serves every stage.

    Attributes:
        tool: The tool's name.
        arguments: The arguments that it ran with.
        output: The result as plain JSON.
    """

    tool: str
    arguments: dict[str, Any]
    output: Any

    @classmethod
    def of(cls, use: ToolUse, text: str, output: Any) -> Self:
        result = cls(text)
        result.tool = use.tool
        result.arguments = use.arguments
        result.output = output
        return result


@dataclass(frozen=True, slots=True)
class Rewrite:
    """Returned by a guardrail: go on with `value`. The original is not stored, logged or traced."""

    value: Any


class Guardrail:
    """A check that no handoff can skip.

    `check` takes the value, or `(ctx, value)`, and may be async. It returns `None` or `True` to let the
    value pass, `False` or a reason to block it, or a `Rewrite` to change it.

    | `on` | The value | When it blocks |
    |---|---|---|
    | `"input"` | the text of the new messages | `GuardrailTripped`; no agent ever sees them |
    | `"output"` | the run's output | `GuardrailTripped`; none of the text was streamed |
    | `"tool"` | a `ToolUse` | the call does not run, and the model is told the reason |
    | `"tool_result"` | a `ToolResult` | the model is told the reason in place of the result |

    Args:
        message: What a client may be shown when it blocks the input or the output. The reason is not.
        parallel: Run this input check beside the first model call. No tool runs, and no text is streamed,
            until it passes.
        rewrites: Whether `check` may return a `Rewrite`, and so must run before anything is recorded. The
            default is whether its code names `Rewrite`.
    """

    def __init__(
        self,
        check: Callable[..., Any],
        *,
        on: Stage,
        name: str | None = None,
        message: str = "",
        parallel: bool = False,
        rewrites: bool | None = None,
    ) -> None:
        if on not in get_args(Stage):
            raise TeamError(f"Guardrail(on={on!r}) must be 'input', 'output', 'tool' or 'tool_result'.")
        self.check = check
        self.on = on
        self.name: str = name or str(getattr(check, "__name__", type(check).__name__))
        self.message = message
        self.parallel = parallel
        self.rewrites = on == "tool_result" or (mentions(check, Rewrite) if rewrites is None else rewrites)
        self._takes_context = required_arguments(check) > 1
        if parallel and (on != "input" or self.rewrites):
            raise TeamError(f"{self!r} cannot be parallel. Only an input check that does not rewrite can.")

    def __repr__(self) -> str:
        return f"Guardrail({self.name}, on={self.on!r})"

    async def verdict(self, ctx: Context, value: Any) -> Rewrite | str | None:
        """Return the reason to block `value`, a `Rewrite`, or None if it passes."""
        role = f"The guardrail {self.name!r}"
        arguments = (ctx, value) if self._takes_context else (value,)
        verdict = await call_user_function(role, run_in_thread_if_sync, self.check, *arguments)
        if verdict is None or verdict is True:
            return None
        if verdict is False or isinstance(verdict, str):
            return str(verdict or "it did not pass the check")
        if not isinstance(verdict, Rewrite):
            raise CallbackError(
                f"{role} must return None, True, False, a reason or a Rewrite, not {type(verdict).__name__}."
            )
        if not self.rewrites:
            raise CallbackError(f"{role} returned a Rewrite. Declare that: Guardrail(..., rewrites=True).")
        return verdict

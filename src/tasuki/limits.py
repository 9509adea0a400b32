"""Bounds on a run, and on what an agent is shown."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from tasuki.completion import ChatModel
from tasuki.errors import TeamError, UsageError


def _refuse_below(least: int, settings: object, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        if value is not None and not (isinstance(value, int | float) and value >= least):
            owner = type(settings).__name__
            raise TeamError(f"{owner}({name}={value!r}) must be a number from {least} up, or None.")


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on a whole run, across its delegates, pauses, crashes and jobs. `None` removes one.

    Those given to `run` or `resume` change only the bounds that they name; the team's others still hold.

    Attributes:
        hops: Transfers chosen by a model, the router or a tool. Forced and graph edges are not hops.
        visits: How often one agent or node gets control. Each delegate, branch and nested team counts apart.
        model_calls: An agent's model calls, from when it gets control until it passes it on.
        depth: Delegates, branches and nested teams inside one another.
        repairs: Invalid replies in a row that may be sent back to the model.
        jobs: Background jobs in all, with those that their follow-up runs start.
        steps: Model calls and graph nodes in all.
        tokens: Input and output tokens in all.
        cost: US dollars in all.
        seconds: Time at work. Time spent paused does not count.
        concurrency: The calls of one reply, or the branches of one fan-out, that run at once. The rest wait.
    """

    hops: int | None = 10
    visits: int | None = 25
    model_calls: int | None = 50
    depth: int | None = 16
    repairs: int | None = 3
    jobs: int | None = 50
    steps: int | None = None
    tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None
    concurrency: int | None = None

    def __new__(cls, **named: Any) -> Self:
        limits = super().__new__(cls)
        object.__setattr__(limits, "_named", named)
        return limits

    def __post_init__(self) -> None:
        _refuse_below(0, self, *self.named())
        _refuse_below(1, self, "concurrency")

    def named(self) -> dict[str, Any]:
        """Return the bounds that were given, as opposed to left at their defaults."""
        return dict(vars(self)["_named"])


def checked_limits(limits: object) -> Limits:
    if not isinstance(limits, Limits):
        raise UsageError(f"limits= takes a Limits, as in Limits(hops=15), not {limits!r}.")
    return limits


@dataclass(frozen=True, kw_only=True)
class Window:
    """Bounds on what one agent is shown. The journal keeps everything.

    Attributes:
        messages: The most messages in a request. A call and its results are kept or cut together.
        tokens: The most tokens of messages in a request, by a cautious estimate.
        compact: Whether to summarise what is cut. By default, only what a provider's overflow forces out is.
        tool_result: The most characters of one tool result.
        summary_model: The model that writes summaries, in place of the agent's.
        summary_prompt: Its instructions, in place of ours.
    """

    messages: int | None = None
    tokens: int | None = None
    compact: bool | None = None
    tool_result: int | None = None
    summary_model: ChatModel | str | None = None
    summary_prompt: str | None = None

    def __post_init__(self) -> None:
        _refuse_below(1, self, "messages", "tokens", "tool_result")

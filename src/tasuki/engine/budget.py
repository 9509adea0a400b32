"""Holding a run to its `Limits`. The counts come from the journal, so they survive a crash."""

from __future__ import annotations

from math import inf
from time import time

from tasuki.completion import ChatModel
from tasuki.engine.cursor import FrameCursor
from tasuki.errors import LimitExceeded, ModelBehaviorError, TasukiError, TeamError
from tasuki.usage import Usage

_LONGEST_PATH_SHOWN = 14


class OutOfTurns(TasukiError):
    """A delegate used up its `max_turns`."""


def check_model_call(line: FrameCursor, model: ChatModel) -> None:
    limits, frame, thread = line.run.limits, line.frame, line.thread
    if limits.repairs is not None and frame.slips > limits.repairs:
        *_, before, told = frame.talk.transcript
        detail = f"{before.content[:300]}. " if before.role == "system" and before.error else ""
        raise ModelBehaviorError(
            f"its model gave {frame.slips} replies in a row that could not be used. The last was told: "
            f"{detail}{told.content[:300]} Try clearer instructions or a stronger model.",
            agent=frame.agent,
        )
    if limits.model_calls is not None and frame.model_calls >= limits.model_calls:
        raise exceeded(line, "model_calls")
    if limits.hops is not None and thread.hops > limits.hops:  # refused transfers count too
        raise exceeded(line, "hops")
    if limits.tokens is not None and thread.tokens >= limits.tokens:
        raise exceeded(line, "tokens")
    if limits.cost is not None:
        _check_cost(line, model, limits.cost)
    if line.delegation and (most := line.delegation.max_turns) is not None and frame.home.turns >= most:
        raise OutOfTurns(f"{frame.agent} had not finished after max_turns={most} model calls.")
    check_step(line)


def check_step(line: FrameCursor) -> None:
    limits, thread = line.run.limits, line.thread
    if limits.steps is not None and thread.steps >= limits.steps:
        raise exceeded(line, "steps")
    if limits.seconds is not None and thread.worked + time() - thread.since >= limits.seconds:
        raise exceeded(line, "seconds")


def check_arrival(line: FrameCursor, target: str, *, is_hop: bool) -> None:
    limits = line.run.limits
    if is_hop and limits.hops is not None and line.thread.hops >= limits.hops:
        raise exceeded(line, "hops", target)
    if limits.visits is not None and line.frame.visits.get(target, 0) >= limits.visits:
        raise exceeded(line, "visits", target)


def check_depth(line: FrameCursor, child: str) -> None:
    if line.run.limits.depth is not None and line.frame.depth >= line.run.limits.depth:
        raise exceeded(line, "depth", child)


def charge(line: FrameCursor, usage: Usage, model: str, at: float) -> Usage:
    """Count a call toward a cost limit. Without one, the slow price list is not loaded."""
    if line.run.limits.cost is None:
        return usage
    from tasuki.models.prices import with_cost

    usage = with_cost(usage, model, at)
    line.run.cost += inf if usage.cost is None else usage.cost
    return usage


def _check_cost(line: FrameCursor, model: ChatModel, most: float) -> None:
    if not model.priced:
        raise TeamError(
            f"The run has a cost limit, but the price of {model.name!r} (agent {line.frame.agent!r}) or of a "
            "fallback is unknown. Give it with Model(..., price=...), or limit tokens instead."
        )
    if line.run.cost == inf:
        raise LimitExceeded(
            "The run has a cost limit, but a reply's cost is unknown: its host reported no usage. "
            "Use a host that does, or bound the run with Limits(steps=...) instead.",
            "cost",
        )
    if line.run.cost >= most:
        raise exceeded(line, "cost")


def exceeded(line: FrameCursor, limit: str, target: str = "") -> LimitExceeded:
    path, frame = [*line.frame.path, *filter(None, [target])], line.frame
    while frame.parent:
        frame = frame.parent
        path[:0] = frame.path
    if len(path) > _LONGEST_PATH_SHOWN:
        path[2 : 3 - _LONGEST_PATH_SHOWN] = ["..."]
    return LimitExceeded(
        f"The run reached its limit of {getattr(line.run.limits, limit)} {limit.replace('_', ' ')}, on the "
        f"path {' -> '.join(path)}. To go further, raise it with Limits({limit}=...).",
        limit,
    )

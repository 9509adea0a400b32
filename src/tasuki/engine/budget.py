"""Holding a run to its `Limits`. The counts come from the journal, so they survive a crash."""

from __future__ import annotations

from math import inf
from time import time

from tasuki.completion import ChatModel
from tasuki.engine.cursor import FrameCursor
from tasuki.errors import LimitExceeded, ModelBehaviorError, TasukiError, TeamError
from tasuki.remote_agent import CALLER_DEPTH
from tasuki.usage import Usage

_LONGEST_PATH_SHOWN = 14


class OutOfTurns(TasukiError):
    """A delegate used up its `max_turns`."""


def check_model_call(cursor: FrameCursor, model: ChatModel) -> None:
    limits = cursor.run.limits
    visit = cursor.frame.visit
    if limits.repairs is not None and visit.invalid_replies > limits.repairs:
        raise _too_many_invalid_replies(cursor)
    if limits.model_calls is not None and visit.model_calls >= limits.model_calls:
        raise exceeded(cursor, "model_calls")
    if limits.hops is not None and cursor.thread.run.hops > limits.hops:  # refused transfers count too
        raise exceeded(cursor, "hops")
    check_spending(cursor, model)
    if cursor.options.delegation:
        _check_max_turns(cursor, cursor.options.delegation.max_turns)
    check_step(cursor)


def check_spending(cursor: FrameCursor, model: ChatModel) -> None:
    limits = cursor.run.limits
    if limits.tokens is not None and cursor.thread.run.spending.tokens >= limits.tokens:
        raise exceeded(cursor, "tokens")
    if limits.cost is not None:
        _check_cost(cursor, model, limits.cost)


def check_step(cursor: FrameCursor) -> None:
    limits = cursor.run.limits
    run = cursor.thread.run
    if limits.steps is not None and run.spending.steps >= limits.steps:
        raise exceeded(cursor, "steps")
    if limits.seconds is not None and run.seconds_at(time()) >= limits.seconds:
        raise exceeded(cursor, "seconds")


def check_arrival(cursor: FrameCursor, target: str, *, is_hop: bool) -> None:
    limits = cursor.run.limits
    if is_hop and limits.hops is not None and cursor.thread.run.hops >= limits.hops:
        raise exceeded(cursor, "hops", target)
    if limits.visits is not None and cursor.frame.route.visits.get(target, 0) >= limits.visits:
        raise exceeded(cursor, "visits", target)


def check_depth(cursor: FrameCursor, child: str) -> None:
    depth = cursor.run.limits.depth
    if depth is not None and cursor.frame.depth >= depth:
        raise exceeded(cursor, "depth", child)


def caller_depth(cursor: FrameCursor) -> int:
    """Return how many remote agents' turns this run is under, if a Tasuki team has called it."""
    depth = cursor.thread.metadata.get(CALLER_DEPTH)
    return depth if isinstance(depth, int) else 0


def check_remote_depth(cursor: FrameCursor) -> None:
    """Each service counts its own hops, so only this stops two that keep calling each other."""
    depth = cursor.run.limits.depth
    if depth is not None and caller_depth(cursor) >= depth:
        raise exceeded(cursor, "depth")


def check_job(cursor: FrameCursor) -> None:
    most = cursor.run.limits.jobs
    if most is not None and cursor.thread.run.spending.jobs >= most:
        raise exceeded(cursor, "jobs")


def priced(cursor: FrameCursor, usage: Usage, model: str, at: float) -> Usage:
    """Return usage with its cost, under a cost limit. Without one, the slow price list is not loaded."""
    if cursor.run.limits.cost is None:
        return usage
    from tasuki.models.prices import with_cost

    return with_cost(usage, model, at)


def exceeded(cursor: FrameCursor, limit: str, target: str = "") -> LimitExceeded:
    path = [name for outer in reversed(list(cursor.outward())) for name in outer.frame.route.path]
    if target:
        path.append(target)
    if len(path) > _LONGEST_PATH_SHOWN:
        path[2 : 3 - _LONGEST_PATH_SHOWN] = ["..."]
    return LimitExceeded(
        f"The run reached its limit of {getattr(cursor.run.limits, limit)} {limit.replace('_', ' ')}, on the "
        f"path {' -> '.join(path)}. To go further, raise it with Limits({limit}=...).",
        limit,
    )


def _too_many_invalid_replies(cursor: FrameCursor) -> ModelBehaviorError:
    frame = cursor.frame
    *before, told = frame.history.recent(frame.member, 2)
    detail = "".join(f"{m.content[:300]}. " for m in before if m.role == "system" and m.error)
    return ModelBehaviorError(
        f"its model gave {frame.visit.invalid_replies} replies in a row that could not be used. The last was "
        f"told: {detail}{told.content[:300]} Try clearer instructions or a stronger model.",
        agent=frame.agent,
    )


def _check_max_turns(cursor: FrameCursor, most: int | None) -> None:
    delegation = cursor.frame.delegation
    if most is not None and delegation and delegation.model_calls >= most:
        raise OutOfTurns(f"{cursor.frame.agent} had not finished after max_turns={most} model calls.")


def _check_cost(cursor: FrameCursor, model: ChatModel, most: float) -> None:
    if not getattr(model, "priced", False):
        raise TeamError(
            f"The run has a cost limit, but the price of {model.name!r} (agent {cursor.frame.agent!r}) or of "
            "a fallback is unknown. Give it with Model(..., price=...), set `priced` on a model of your own, "
            "or limit tokens instead."
        )
    cost = _cost_so_far(cursor)
    if cost == inf:
        raise LimitExceeded(
            "The run has a cost limit, but a reply's cost is unknown: its host reported no usage. "
            "Use a host that does, or bound the run with Limits(steps=...) instead.",
            "cost",
        )
    if cost >= most:
        raise exceeded(cursor, "cost")


def _cost_so_far(cursor: FrameCursor) -> float:
    spending = cursor.thread.run.spending
    for call in spending.calls[spending.priced :]:
        cost = priced(cursor, call.usage, call.model, call.time).cost
        spending.cost += inf if cost is None else cost
    spending.priced = len(spending.calls)
    return spending.cost

"""When to try a model again, and when to turn to the next one."""

from __future__ import annotations

import random
import time
from collections.abc import Sequence

from tasuki.completion import ChatModel, Listener, Reply, Request
from tasuki.errors import ContextOverflow, ModelError, ModelRefusal, RateLimitError, ReplyTruncated
from tasuki.models.http.errors import Failure
from tasuki.models.prices import with_cost
from tasuki.usage import Usage

LONGEST_WAIT = 120.0


def is_retryable(failure: Failure) -> bool:
    return failure.retry and (failure.wait or 0) <= LONGEST_WAIT


def is_rate_limit(failure: Failure) -> bool:
    """Return True if the provider asks all callers to slow down, rather than failing this one call."""
    if failure.kind is RateLimitError:
        return True
    return failure.status in (503, 529) and bool(failure.wait)


def backoff_delay(attempt: int) -> float:
    """Return the seconds to wait after a failed attempt, if the provider names none."""
    return 0.5 * 2.0 ** min(attempt - 1, 4) * random.uniform(0.75, 1.25)


def add_usage(spent: Usage | None, more: Usage | None) -> Usage | None:
    if spent and more:
        return spent + more
    return spent or more


async def first_answer(models: Sequence[ChatModel], request: Request, listener: Listener) -> Reply:
    """Ask each model in turn until one answers. The failed ones' cost is added to the outcome."""
    model, *others = models
    try:
        return await model.complete(request, listener)
    except ModelError as error:
        # These are about the request, not the provider's health. The engine handles an overflow.
        if not others or isinstance(error, ContextOverflow | ModelRefusal | ReplyTruncated):
            raise
        reason = str(error.args[0])
        spent = priced_now(error.usage, model.name)
    listener.retry(reason, others[0].name, 0.0)
    try:
        reply = await first_answer(others, request, listener)
    except ModelError as error:
        error.args = (f"{error.args[0]}\nBefore that: {reason}",)
        error.usage = add_usage(spent, priced_now(error.usage, others[0].name))
        raise
    reply.model = reply.model or others[0].name
    if spent:
        reply.usage = spent + with_cost(reply.usage, reply.model, time.time())
    return reply


def priced_now(usage: Usage | None, model: str) -> Usage | None:
    """Price one request's usage. A sum cannot be priced, since models and tiers differ."""
    return usage and with_cost(usage, model, time.time())

"""When to try a model again, and when to turn to the next one."""

from __future__ import annotations

import random
import time
from collections.abc import Sequence

from tasuki.completion import ChatModel, Listener, Reply, Request
from tasuki.errors import ContextOverflow, ModelError, ModelRefusal, ReplyTruncated
from tasuki.models.http.errors import Failure
from tasuki.models.prices import with_cost
from tasuki.usage import Usage

LONGEST_WAIT = 120.0


def delay_after(failure: Failure, attempts: int, retries: int) -> float | None:
    """The seconds to wait before another attempt, or `None` to give up."""
    if not failure.retry or attempts > retries:
        return None
    if failure.wait is not None:
        return failure.wait if failure.wait <= LONGEST_WAIT else None
    return 0.5 * 2.0 ** min(attempts - 1, 4) * random.uniform(0.75, 1)


def add(spent: Usage | None, more: Usage | None) -> Usage | None:
    return spent + more if spent and more else spent or more


async def first_answer(models: Sequence[ChatModel], request: Request, listener: Listener) -> Reply:
    """Ask each model in turn until one answers. What the failed ones cost is added to the outcome."""
    model, *others = models
    try:
        return await model.complete(request, listener)
    except ModelError as error:
        # These are about the request, not the provider's health. The engine mends an overflow.
        if not others or isinstance(error, ContextOverflow | ModelRefusal | ReplyTruncated):
            raise
        reason, spent = str(error.args[0]), _priced(error.usage, model.name)
    listener.retry(reason, others[0].name, 0.0)
    try:
        reply = await first_answer(others, request, listener)
    except ModelError as error:
        error.args = (f"{error.args[0]}\nBefore that: {reason}",)
        error.usage = add(spent, _priced(error.usage, others[0].name))
        raise
    reply.model = reply.model or others[0].name
    if spent:
        reply.usage = spent + with_cost(reply.usage, reply.model, time.time())
    return reply


def _priced(usage: Usage | None, model: str) -> Usage | None:
    """Two models' tokens cannot be priced once they are added up, so price them first."""
    return usage and with_cost(usage, model, time.time())

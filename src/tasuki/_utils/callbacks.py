"""Calling users' functions, which may be sync or async, on a thread that suits them."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from tasuki._utils import frameworks
from tasuki._utils.blocking import Caller, current_caller
from tasuki._utils.hints import signature_of
from tasuki._utils.workers import pool
from tasuki.errors import CallbackError, TasukiError, ToolError


class SyncCall:
    """One call of a sync function on another thread. Await `outcome` for its result.

    Attributes:
        started: Whether a thread has taken it, so that it runs whatever becomes of `outcome`.
        finished: Whether the function has returned or raised.
    """

    __slots__ = ("_context", "_function", "_origin", "finished", "outcome", "started")

    def __init__(self, function: Callable[[], Any]) -> None:
        self.outcome: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self.started = False
        self.finished = False
        self._function = function
        self._context = contextvars.copy_context()
        self._origin = threading.current_thread()

    def start(self, *, prefer_caller: bool = False) -> None:
        """Hand it to a worker thread or, if it needs that thread's state, to the caller of `run_sync`."""
        caller = current_caller.get()
        if caller is not None:
            self._origin = caller.thread
            self._context.run(current_caller.set, None)  # a run that the function starts is its own
            if (prefer_caller or caller.in_transaction) and caller.submit(self._run_on_caller):
                return
        try:
            pool.submit(self._run_on_worker)
        except RuntimeError as error:
            raise ToolError("Not run: the system cannot start another thread. Try again later.") from error
        self.started = True

    def withdraw(self) -> bool:
        """Stop waiting for it. Return True if it had not started, and so never will."""
        with _starting:
            self.outcome.cancel()
            return not self.started

    def _run_on_caller(self) -> None:
        with _starting:
            if self.outcome.cancelled():
                return
            self.started = True
        # Anything but an Exception, such as Ctrl-C, is meant for the caller and not for the run.
        self._run(self._function, Exception)()

    def _run_on_worker(self) -> Callable[[], None]:
        if frameworks.is_thread_bound():
            return self._run(partial(frameworks.call_for, self._origin, self._function), BaseException)
        return self._run(self._function, BaseException)

    def _run(self, function: Callable[[], Any], caught: type[BaseException]) -> Callable[[], None]:
        try:
            return partial(self._report, self.outcome.set_result, self._context.run(function))
        except StopIteration as error:  # a future cannot carry it, and would never finish
            failure = RuntimeError("StopIteration")
            failure.__cause__ = error
            return partial(self._report, self.outcome.set_exception, failure)
        except caught as error:
            return partial(self._report, self.outcome.set_exception, error)
        finally:
            self.finished = True

    def _report(self, settle: Callable[[Any], None], value: Any) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self.outcome.get_loop().call_soon_threadsafe(self._settle, settle, value)

    def _settle(self, settle: Callable[[Any], None], value: Any) -> None:
        if not self.outcome.cancelled():
            settle(value)


_starting = threading.Lock()


async def run_sync_call(call: SyncCall) -> Any:
    """Run a call that may block, and return its result."""
    caller = current_caller.get()
    if caller is not None and caller.has_listener:
        await _catch_up(caller)
    call.start()
    return await call.outcome


async def _catch_up(caller: Caller) -> None:
    """Wait until `on_event` has had the events so far, so that its output and the call's stay in order."""
    if not caller.in_transaction:  # there the call joins the same queue
        marker = SyncCall(lambda: None)
        marker.start(prefer_caller=True)
        await marker.outcome


async def run_in_thread_if_sync(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that may block: an async one here, and a sync one on another thread."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    value = await run_sync_call(SyncCall(partial(function, *args, **kwargs)))
    return await value if inspect.isawaitable(value) else value


async def call_quick(function: Callable[..., Any], /, *args: Any) -> Any:
    """Call a function that does not block for long: here, unless a framework needs it on another thread."""
    if frameworks.is_thread_bound() and not inspect.iscoroutinefunction(function):
        value = await _call_for_framework(partial(function, *args))
    else:
        value = function(*args)
    return await value if inspect.isawaitable(value) else value


async def _call_for_framework(function: Callable[[], Any]) -> Any:
    caller = current_caller.get()
    if caller is None and not frameworks.uses_django():
        return function()
    call = SyncCall(function)
    call.start(prefer_caller=caller is not None and not caller.has_loop)
    return await call.outcome


async def call_user_function(role: str, function: Callable[..., Any], *args: Any) -> Any:
    """Call a quick function whose failure stops the run. `role` names it in the error."""
    try:
        return await call_quick(function, *args)
    except TasukiError:
        raise
    except Exception as error:
        raise CallbackError(f"{role} raised {type(error).__name__}") from error


def required_arguments(function: Callable[..., Any]) -> int:
    """Count the positional parameters that have no default."""
    try:
        parameters = signature_of(function).parameters.values()
    except ValueError:  # a builtin such as `bool`, which takes the value alone
        return 1
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)


def with_context(function: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    """Adapt a function of `(value)` or of `(ctx, value)` to the second form."""
    if required_arguments(function) > 1:
        return function
    return partial(_without_context, function)


def _without_context(function: Callable[[Any], Any], _: Any, value: Any) -> Any:
    return function(value)

"""Support for frameworks that keep their state on the current thread. None of them is imported here."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import Any

_STREAMLIT_SESSION = "streamlit_script_run_ctx"


def is_thread_bound() -> bool:
    """Return True if the program uses a framework whose state is visible only on the caller's thread."""
    return uses_django() or "streamlit" in sys.modules or "celery" in sys.modules


def uses_django() -> bool:
    """Return True if Django's ORM is loaded. It refuses to run on a thread that has an event loop."""
    return "django.db" in sys.modules


def in_transaction() -> bool:
    """Return True if this thread is inside Django's `atomic`, whose rows no other thread can see."""
    return any(connection.in_atomic_block for connection in _django_connections())


def call_for(origin: threading.Thread, function: Callable[[], Any]) -> Any:
    """Call `function` on a worker thread, on behalf of the thread `origin`.

    The worker borrows the origin's Streamlit session. Afterwards it closes its expired Django connections,
    as the end of a request would.
    """
    attributes = vars(threading.current_thread())
    attributes[_STREAMLIT_SESSION] = getattr(origin, _STREAMLIT_SESSION, None)
    _close_old_connections()
    try:
        return function()
    finally:
        del attributes[_STREAMLIT_SESSION]
        _close_old_connections()


def _close_old_connections() -> None:
    for connection in _django_connections():
        connection.close_if_unusable_or_obsolete()


def _django_connections() -> list[Any]:
    settings = getattr(sys.modules.get("django.conf"), "settings", None)
    connections = getattr(sys.modules.get("django.db"), "connections", None)
    if settings is None or connections is None or not settings.configured:
        return []
    return list(connections.all(initialized_only=True))

"""Telling the team's owner that a thread needs a person, or has an answer that nobody waits for."""

from __future__ import annotations

import logging
from typing import Any

from tasuki._utils.callbacks import run_in_thread_if_sync
from tasuki.engine.runner import Runner
from tasuki.engine.setup import Setup
from tasuki.notices import Notice, NoticeKind
from tasuki.result import Result

log = logging.getLogger("tasuki")

_ALWAYS: dict[str, NoticeKind] = {"paused": "paused", "held": "held"}
_IF_UNATTENDED: dict[str, NoticeKind] = _ALWAYS | {"done": "answered", "failed": "failed"}


def notice_kind(runner: Runner) -> NoticeKind | None:
    """Return the notice that the way in which a run has just ended calls for."""
    if not (runner.has_run and runner.journal.is_saved):
        return None
    kinds = _IF_UNATTENDED if runner.thread.run.is_unattended or runner.has_lost_caller else _ALWAYS
    return kinds.get(runner.thread.status)


async def notify(setup: Setup, kind: NoticeKind, result: Result[Any, Any]) -> None:
    if setup.notify is None or result.thread is None:
        return
    try:
        await run_in_thread_if_sync(setup.notify, Notice(kind=kind, thread=result.thread, result=result))
    except Exception:
        log.exception("The notify callback raised")

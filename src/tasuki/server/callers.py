"""A request's caller: their threads, their rights and their limits."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any
from urllib.parse import quote

from tasuki.errors import UsageError
from tasuki.events import PendingKind
from tasuki.expose import is_listed
from tasuki.limits import Limits, checked_limits
from tasuki.stores import ThreadInfo

OWNER = "owner"
"""The key of a thread's metadata that names its owner. Only the server sets it."""


@dataclass(frozen=True, slots=True)
class Caller:
    """The identity, rights and limits that an auth function gives a request.

    Attributes:
        id: The owner of the threads that this caller starts. Only an operator may have none.
        operator: May reach every thread, post, transfer, fork anywhere and make any decision.
        approves: The tools whose calls they may approve in their own threads, unedited; `True` for all.
        metadata: Kept with their threads, over whatever they send. The deps factory reads it.
        limits: Bounds on each run in their own threads. Those that it names replace the team's.
        max_runs: The most runs that their threads may have in flight, in place of `max_runs_per_owner`.
        runs_per_minute: The most messages and resumes that one server takes from them in any minute.
    """

    id: str | None = None
    _: KW_ONLY
    operator: bool = False
    approves: bool | Collection[str] = False
    metadata: Mapping[str, Any] = field(default_factory=dict)
    limits: Limits | None = None
    max_runs: int | None = None
    runs_per_minute: int | None = None

    def __post_init__(self) -> None:
        if not (self.id and isinstance(self.id, str)) and not (self.operator and self.id is None):
            raise UsageError(f"Caller({self.id!r}) needs an id, as text, to keep their threads apart.")
        if isinstance(self.approves, str):
            raise UsageError(f"approves takes a list of tools: Caller(..., approves=[{self.approves!r}]).")
        if self.limits is not None:
            checked_limits(self.limits)
        for option in ("max_runs", "runs_per_minute"):
            value = getattr(self, option)
            if value is not None and not (isinstance(value, int) and value >= 0):
                raise UsageError(f"Caller({option}={value!r}) must be a whole number from 0 up, or None.")

    def stored_id(self, thread: str) -> str:
        """Return a thread's id in the store. Each owner has their own, so none can probe for another's."""
        return thread if self.operator else prefix_of(self.id) + thread

    def shown_id(self, thread: str) -> str:
        return thread.removeprefix(self.stored_id(""))

    def can_access(self, info: ThreadInfo) -> bool:
        is_theirs = info.metadata.get(OWNER) == self.id and info.id.startswith(prefix_of(self.id))
        return self.operator or is_theirs

    def is_approver(self, kind: PendingKind, tool: str) -> bool:
        return self.operator or (kind == "approval" and is_listed(tool, self.approves))


def prefix_of(owner: str | None) -> str:
    """Return the prefix of the stored ids of an owner's threads."""
    return f"{quote(owner, safe='@')}:" if owner else ""


def owner_of(info: ThreadInfo) -> str | None:
    owner = info.metadata.get(OWNER)
    return owner if isinstance(owner, str) else None

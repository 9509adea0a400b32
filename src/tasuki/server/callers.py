"""Who is asking, which threads are theirs, and what they may decide."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any
from urllib.parse import quote

from tasuki.errors import UsageError
from tasuki.events import PendingKind
from tasuki.stores import ThreadInfo

OWNER = "owner"
"""The key of a thread's metadata that names its owner. Only the server sets it."""


@dataclass(frozen=True, slots=True)
class Caller:
    """What an auth function makes of a request.

    Attributes:
        id: The owner of the threads that this caller starts. Only an operator may have none.
        operator: May reach every thread, post, transfer, fork anywhere and make any decision.
        approves: The tools whose calls they may approve in their own threads, unedited; `True` for all.
        metadata: Kept with their threads, over whatever they send. The deps factory reads it.
    """

    id: str | None = None
    _: KW_ONLY
    operator: bool = False
    approves: bool | Collection[str] = False
    metadata: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (self.id and isinstance(self.id, str)) and not (self.operator and self.id is None):
            raise UsageError(f"Caller({self.id!r}) needs an id, as text, to keep their threads apart.")
        if isinstance(self.approves, str):
            raise UsageError(f"approves takes a list of tools: Caller(..., approves=[{self.approves!r}]).")

    def stored_id(self, thread: str) -> str:
        """Each owner has ids of their own, so nobody can probe for another's thread or take its name."""
        return thread if self.operator else prefix_of(self.id) + thread

    def shown_id(self, thread: str) -> str:
        return thread.removeprefix(self.stored_id(""))

    def reaches(self, info: ThreadInfo) -> bool:
        is_theirs = info.metadata.get(OWNER) == self.id and info.id.startswith(prefix_of(self.id))
        return self.operator or is_theirs

    def may_approve(self, kind: PendingKind, tool: str) -> bool:
        listed = self.approves if isinstance(self.approves, bool) else tool in self.approves
        return self.operator or (kind == "approval" and listed)


def prefix_of(owner: str | None) -> str:
    """How the stored ids of an owner's threads begin."""
    return f"{quote(owner, safe='@')}:" if owner else ""


def owner_of(info: ThreadInfo) -> str | None:
    owner = info.metadata.get(OWNER)
    return owner if isinstance(owner, str) else None

"""The histories of delegates and branches. Each starts from its opener's, and gives back only what is new."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from tasuki import events as ev
from tasuki.engine.history.authors import is_within, without_reasoning
from tasuki.engine.history.history import History
from tasuki.engine.history.visibility import Visibility, restarted
from tasuki.events import Member


class Fork(NamedTuple):
    """A child's history, which began as a copy of the first `length` messages of `source`.

    `restricted` has the members' records in `source` at that time.
    """

    history: History
    source: History | None = None
    length: int = 0
    restricted: Mapping[Member, Visibility] = MappingProxyType({})


def open_branch(parent: History, seq: int) -> Fork:
    fork = _fork(parent, seq)
    fork.history.trims = parent.trims.copy()
    return fork


def open_delegate(parent: History, caller: Member, tool: str, event: ev.FrameOpened) -> Fork:
    """Start a delegate from what its caller shared, then its earlier calls if it remembers them."""
    key = (*caller, tool)
    callers = (*parent.callers, key)
    fork = _fork(parent.memory_of(caller, tool), event.seq) if event.memory else Fork(History(event.seq))
    history = fork.history
    history.job = parent.job
    history.callers = callers
    history.memories = parent.memories
    if event.shown:
        shown = parent.index_space(caller, parent.shared.get(key, ())).expand(event.shown)
        parent.shared[key] = shown
        shown = without_reasoning(shown)
        history.unrestricted = Visibility(shown=shown, start=0, opening=len(shown), digest=event.digest)
    _inherit_restrictions(history, parent, event.seq)
    history.add_input(event.messages)
    return fork


def merge_child(fork: Fork, *, sent_to: Member = (), sent_at: int = 0) -> None:
    """Add a child's new messages to the history that it was copied from, with the restrictions made in it.

    A `Send` restricts its target for one item only, so the restriction that the event `sent_at` put on
    `sent_to` is left behind.
    """
    child, parent = fork.history, fork.source
    if parent is None:
        return
    adopted = {}
    for member, visibility in child.restricted.items():
        if visibility.edge_at == sent_at and is_within(member, sent_to):
            continue
        if visibility.since >= child.id:
            adopted[member] = _moved(visibility, parent, fork)
        elif visibility.filtered_at > child.id and parent.restricted[member] is fork.restricted[member]:
            parent.restricted[member] = _moved(visibility, parent, fork)  # its filters have seen those
    for member, context in child.remotes.items():
        is_older = member in parent.remotes and context.seq < parent.remotes[member].seq
        if not (sent_at or is_older):
            parent.remotes[member] = context
    parent.transcript.messages += child.everything(fork.length)
    for visibility in adopted.values():
        parent.restrict(visibility)
        parent.empty_views_within(visibility.member, adopted, visibility.since)


def _fork(source: History, seq: int) -> Fork:
    history = History(seq, source.transcript.copy())
    history.unrestricted = source.unrestricted
    history.restricted = {member: visibility.copy() for member, visibility in source.restricted.items()}
    history.job = source.job
    history.callers = source.callers
    history.memories = source.memories
    history.checked = source.checked.copy()
    history.remotes = source.remotes.copy()
    return Fork(history=history, source=source, length=len(source), restricted=source.restricted.copy())


def _inherit_restrictions(history: History, parent: History, seq: int) -> None:
    """Give a member that is restricted in the caller's conversation the task alone, through its filters."""
    for member, outer in parent.restricted.items():
        remembered = history.restricted.get(member)
        # A filter from a parallel branch holds only from the join, which may be after a later call.
        if (
            remembered is None
            or remembered.since < outer.since
            or set(outer.filters) - set(remembered.filters)
        ):
            filters = tuple(dict.fromkeys((*outer.filters, *history.filters(member))))
            history.restricted[member] = restarted(member, [], start=len(history), seq=seq, filters=filters)


def _moved(visibility: Visibility, parent: History, fork: Fork) -> Visibility:
    """Return a child's record for the parent's transcript, where earlier siblings' messages come first."""
    shift = len(parent) - fork.length
    if visibility.filters:
        visibility.admit_exempt(fork.history.transcript.messages)
    moved = visibility.copy(shift=shift, after=fork.length)
    rival = parent.visibility(visibility.member)
    if rival is not parent.unrestricted and rival.since != _since(fork, rival.member):
        return _narrower(moved, rival, parent)
    if shift and visibility.cut_at < fork.history.id:  # nothing but its filters may keep those from it
        moved.reopen(fork.length, passed_from=len(parent))
    return moved


def _narrower(adopted: Visibility, rival: Visibility, parent: History) -> Visibility:
    """Return what both allow, for a member that two parallel children have restricted."""
    allowed = set(rival.messages(parent.transcript.messages))
    return restarted(
        adopted.member,
        [message for message in adopted.shown if message in allowed],
        start=adopted.start,
        seq=max(adopted.since, rival.since),
        filters=tuple(dict.fromkeys((*rival.filters, *adopted.filters))),
    )


def _since(fork: Fork, member: Member) -> int:
    return fork.restricted[member].since if member in fork.restricted else 0

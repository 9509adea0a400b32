"""Working out what a restricted edge leaves its target: the task alone, a summary, or what a filter keeps.

Each rule starts from what the member may already see, never from the transcript.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from itertools import islice
from typing import Any, NamedTuple

from msgspec import Struct

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.engine.history import filters as filtering
from tasuki.engine.history.authors import (
    content_for,
    filter_inputs,
    is_payload_for,
    is_within,
    last_request,
    number_of,
    text_alone,
)
from tasuki.engine.history.filters import ActiveFilter
from tasuki.engine.history.history import History
from tasuki.engine.value import with_text
from tasuki.filters import Redact
from tasuki.messages import Message

SUMMARY_LENGTH = 6

FindFilters = Callable[[Sequence[ev.FilterRef]], list[ActiveFilter]]


class Restriction(Struct, frozen=True, kw_only=True):
    """What one edge demands.

    Attributes:
        filter: The edge's filter. With a `context` of "none", it applies besides.
        has_payload: A payload follows in the transcript, and is the target's task.
        handed: An output or a sent item that is the target's task, as a message.
        input: The same, as JSON.
    """

    context: ev.Sharing
    filter: ActiveFilter | None = None
    has_payload: bool = False
    handed: Message | None = None
    input: Any = None


class Shared(NamedTuple):
    """What a delegate starts from. The first `digest` of `shown` are a summary."""

    shown: ev.Selection
    digest: int
    task: Any


class _Allowed(NamedTuple):
    """All that a member may see right now, and the user's current message among it."""

    messages: list[Message]
    request: Message | None


async def restrict(
    history: History, target: ev.Member, restriction: Restriction, find: FindFilters
) -> tuple[ev.ViewChange, ...]:
    """Return the changes for an edge's target and, if that is a team, each of its restricted members."""
    changes = []
    for member in _with_restricted_members(history, target):
        standing = find(history.filters(member))
        changes.append(await _restrict_member(history, member, target, restriction, standing))
    return tuple(changes)


async def share_with_delegate(
    history: History, caller: ev.Member, tool: str, restriction: Restriction
) -> Shared:
    """Return a delegate's context and task. It is shown nothing that its caller may not see."""
    task = restriction.input
    digest = 0
    shown = [] if restriction.context == "none" else history.visible(caller)
    if restriction.context == "summary":
        shown, digest = _summary(_Allowed(shown, history.request(caller)), caller, [])
    elif restriction.filter and restriction.handed:
        given = filtering.with_positions(filter_inputs(shown, caller, restriction.filter.ref.target))
        kept = await filtering.run_filters([restriction.filter], given, len(given) + 1)
        text = await filtering.filter_one([restriction.filter], restriction.handed, given)
        task = None if text is None else with_text(task, text)
        shown = filtering.without_positions(kept)
    earlier = history.shared.get((*caller, tool), ())
    return Shared(shown=history.select(caller, shown, earlier), digest=digest, task=task)


async def block_messages(
    history: History, team: ev.Member, blocked: Collection[Message], find: FindFilters
) -> tuple[ev.ViewChange, ...]:
    """Return the changes that hide some of the user's messages from a nested team, for good.

    A restricted member may hold filtered copies of them, so it keeps only the current one, if that passed.
    """
    request = history.request(team)
    has_request_passed = request is not None and request not in blocked
    changes = []
    for member in _with_restricted_members(history, team):
        visibility = history.visibility(member)
        allowed = await _allowed(history, member, find(visibility.filters), "full")
        hidden = set(blocked)
        if member != team:
            hidden = {m for m in allowed.messages if m.role == "user" and m.agent is None}
            hidden -= {allowed.request} if has_request_passed else set()
        shown = [message for message in allowed.messages if message not in hidden]
        change = ev.ViewChange(
            member=member,
            mode="restart",
            messages=history.select(member, shown),
            request=number_of(allowed.request, shown),
            digest=sum(m not in hidden for m in allowed.messages[: visibility.digest]),
            filters=visibility.filters,
        )
        changes.append(change)
    return tuple(changes)


def _with_restricted_members(history: History, target: ev.Member) -> list[ev.Member]:
    inner = [member for member in history.restricted if member != target and is_within(member, target)]
    return [target, *inner]


async def _restrict_member(
    history: History,
    member: ev.Member,
    target: ev.Member,
    restriction: Restriction,
    standing: list[ActiveFilter],
) -> ev.ViewChange:
    added = restriction.filter
    is_whole = len(standing) == len(history.filters(member))
    if added and any(_is_same(added, active) for active in standing):
        added = None
        if restriction.context == "filter" and is_whole:
            return await _filter_again(history, member, restriction, standing)
    filters = [*standing, added] if added else standing
    allowed = await _allowed(history, member, standing if is_whole else [], restriction.context)
    if allowed.request and allowed.request.name in member[len(target) :]:
        allowed = allowed._replace(request=None)  # a task from within the team is not the team's task
    if allowed.request is None and len(target) > 1:
        allowed = allowed._replace(request=await _task_of_team(history, member, target[:-1], standing))
    if restriction.context == "filter" and added:
        return await _filter_first(history, member, restriction, allowed, filters)
    return await _restart(history, member, restriction, allowed, filters)


def _is_same(first: ActiveFilter, second: ActiveFilter) -> bool:
    return first.ref.target == second.ref.target and first.function == second.function


async def _allowed(
    history: History, member: ev.Member, standing: list[ActiveFilter], context: ev.Sharing
) -> _Allowed:
    visibility = history.visibility(member)
    request = history.request(member)
    messages = [] if context == "none" else visibility.messages(history.transcript.messages)
    if standing:
        done = await filtering.run_on_conversation(history, visibility, standing)
        passed = filtering.passed_messages(history, visibility, done)
        messages += passed
        kept = filtering.kept_request(done, history.transcript.request)
        request = request or (kept if kept in passed else None)
    return _Allowed(messages=messages, request=request)


async def _task_of_team(
    history: History, member: ev.Member, team: ev.Member, standing: list[ActiveFilter]
) -> Message | None:
    """Return the payload that stands for the user's message in a nested team, as the member may see it."""
    current = history.everything(history.transcript.request_index + 1)
    payload = last_request([message for message in current if is_payload_for(message, team)])
    if await _filtered_handed(history, member, payload, standing) is None:
        return None
    allowed = await _allowed(history, member, standing, "full")
    return last_request([message for message in allowed.messages if is_payload_for(message, team)])


async def _filter_first(
    history: History,
    member: ev.Member,
    restriction: Restriction,
    allowed: _Allowed,
    filters: list[ActiveFilter],
) -> ev.ViewChange:
    """Apply a filter that is new to the member, to what its earlier restrictions have left."""
    given = filtering.with_positions(filter_inputs(allowed.messages, member, member))
    kept = await filtering.run_filters(filters[-1:], given, len(given) + 1)
    done = filtering.FilterPass(given=given, kept=kept, first_new=1)
    shown = filtering.without_positions(kept)
    return ev.ViewChange(
        member=member,
        mode="filter",
        messages=history.select(member, shown),
        request=number_of(filtering.kept_request(done, allowed.request), shown),
        filters=tuple(active.ref for active in filters),
        input=await filtering.filter_input(filters, done, restriction.input),
        has_input=restriction.input is not None,
    )


async def _filter_again(
    history: History, member: ev.Member, restriction: Restriction, filters: list[ActiveFilter]
) -> ev.ViewChange:
    """Take an edge whose filter already stands. The view only grows, unless the filter now keeps less."""
    visibility = history.visibility(member)
    can_drop = any(type(active.function) is not Redact for active in filters)
    done = await filtering.run_on_conversation(history, visibility, filters, always=can_drop)
    if not (can_drop and filtering.has_dropped_old_messages(visibility, done)):
        return await filtering.append_change(history, visibility, filters, done, restriction.input)
    shown = filtering.without_positions(done.kept)
    request = filtering.kept_request(done, history.transcript.request, history.request(member))
    return ev.ViewChange(
        member=member,
        mode="narrow",
        messages=history.select(member, shown),
        request=number_of(request, shown),
        filters=visibility.filters,
        input=await filtering.filter_input(filters, done, restriction.input),
        has_input=restriction.input is not None,
    )


async def _restart(
    history: History,
    member: ev.Member,
    restriction: Restriction,
    allowed: _Allowed,
    filters: list[ActiveFilter],
) -> ev.ViewChange:
    """Leave the member the task alone, a summary, or all that it may see."""
    handed = await _filtered_handed(history, member, restriction.handed, filters)
    task = [handed] if handed else []
    if restriction.context == "none" and allowed.request:
        allowed = allowed._replace(request=_readable_by_author(allowed.request, member))
    if allowed.request and not (restriction.has_payload or restriction.handed):
        task = [allowed.request]
    shown = task if restriction.context == "none" else allowed.messages
    digest = 0
    if restriction.context == "summary":
        shown, digest = _summary(allowed, member, task)
    # A handed value is new, so that each of N branches need not search the transcript for it.
    selection = (handed,) if handed and shown == [handed] else history.select(member, shown)
    has_input = bool(filters and restriction.handed)
    return ev.ViewChange(
        member=member,
        mode="restart",
        messages=selection,
        digest=digest,
        request=number_of(allowed.request, shown) or number_of(handed, shown),
        filters=tuple(active.ref for active in filters),
        input=with_text(restriction.input, handed.content) if has_input and handed else None,
        has_input=has_input,
    )


def _readable_by_author(task: Message, member: ev.Member) -> Message:
    """Address a task to the member if it wrote it, since it is about to lose the call that holds the text."""
    return task.replace(name=task.agent) if task.agent and (*task.team, task.agent) == member else task


async def _filtered_handed(
    history: History, member: ev.Member, handed: Message | None, filters: list[ActiveFilter]
) -> Message | None:
    if handed is None or not filters:
        return handed
    text = await filtering.filter_text(history, member, filters, handed)
    return None if text is None else handed.replace(content=text)


def _summary(allowed: _Allowed, reader: ev.Member, task: list[Message]) -> tuple[list[Message], int]:
    """Return the last few texts and then the task, and how many of those to quote as a digest.

    The user's current message stays a message of its own.
    """
    contents = (content_for(message, reader) for message in reversed(allowed.messages))
    texts = (message for message in contents if message and _is_text(message))
    recent = list(islice(texts, SUMMARY_LENGTH))[::-1]
    request = allowed.request
    whole = [request] if request and (request in recent or request in task) else []
    quoted = [text_alone(message) for message in recent if message not in whole]
    said = {message.content for message in quoted}
    unseen = [message for message in task if message not in whole and message.content not in said]
    return quoted + whole + unseen, len(quoted)


def _is_text(message: Message) -> bool:
    return message.role in ("user", "assistant") and bool(message.content.strip() or message.attachments)


def handed_message(input: Any, author: str | None, target: ev.Member) -> Message:
    """Return an output, a sent item or a task as the message that gives it to `target`."""
    return Message("user", to_text(input), author, name=target[-1], team=target[:-1] if author else ())

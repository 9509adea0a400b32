"""Cutting an agent's view to fit: oversized messages are clipped first, and only then does history go.

A call and its results stay together, and the task and the latest step always stay. The user's current message
stays whole, since an answer to a part of it could be wrong.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from tasuki import events as ev
from tasuki.completion import ChatModel
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.history import estimate_tokens, render_messages
from tasuki.engine.steps.clipping import clip, largest_cap
from tasuki.engine.steps.summaries import is_summary, summarise
from tasuki.errors import ContextOverflow
from tasuki.limits import Window
from tasuki.messages import Message

# Each trim resets the provider's prompt cache, so it cuts deep enough to last a while.
_REFILL = 0.75
_UNBOUNDED = 1 << 60
_HOPELESS_SHARE = 0.95

_Group = list[Message]
_Reason = Literal["window", "overflow"]


class _Budget(NamedTuple):
    messages: int
    tokens: int


async def fit_window(cursor: FrameCursor, model: ChatModel, window: Window, digest: str) -> None:
    """Trim the view if it has outgrown the agent's `Window`."""
    view = cursor.frame.history.view(cursor.frame.member, digest)
    has_too_many = window.messages and len(view.messages) > window.messages
    if has_too_many or (window.tokens and view.tokens() > window.tokens):
        budget = _Budget(messages=_refilled(window.messages), tokens=_refilled(window.tokens))
        await _trim(cursor, model, budget, "window", should_summarise=bool(window.compact))


async def shrink(cursor: FrameCursor, model: ChatModel, error: ContextOverflow) -> bool:
    """Trim the view after the provider found it too long. Return False if nothing more can be cut."""
    member = cursor.frame.member
    window = cursor.agent.agent.window
    groups = _groups(cursor.frame.history.visible(member), member)
    total = sum(_tokens(group, member) for group in groups)
    request = sum(
        _tokens(groups[index], member) for index in _needed(groups, member) if _is_request(groups[index])
    )
    fits = min(error.limit / error.size, 1) if error.limit and error.size else None
    if request > total * (fits or _HOPELESS_SHARE):
        return False  # no cut can help, and a summary would be paid for in vain
    tokens = int(total * (fits * _REFILL**2 if fits else 0.5))
    should_summarise = window is None or window.compact is not False
    budget = _Budget(messages=_UNBOUNDED, tokens=tokens)
    return await _trim(cursor, model, budget, "overflow", should_summarise=should_summarise)


async def _trim(
    cursor: FrameCursor, model: ChatModel, budget: _Budget, reason: _Reason, *, should_summarise: bool
) -> bool:
    history = cursor.frame.history
    member = cursor.frame.member
    groups = _groups(history.visible(member), member)
    needed = _needed(groups, member)
    clipped = _clip_oversized(groups, needed, budget.tokens)
    keep = _newest_that_fit(clipped, needed, member, budget)
    if should_summarise and len(keep) < len(groups):  # leave room for the summary
        keep = _newest_that_fit(clipped, needed, member, _Budget(budget.messages - 1, budget.tokens * 3 // 4))
    cut = [message for index, group in enumerate(groups) if index not in keep for message in group]
    if all(map(is_summary, cut)):  # to summarise a summary alone would gain nothing
        keep = set(range(len(groups)))
        cut = []
    shown = [message for index in sorted(keep) for message in clipped[index]]
    if not cut and _tokens(shown, member) >= sum(_tokens(group, member) for group in groups):
        return False
    summary = await summarise(cursor, model, cut, budget.tokens // 4) if cut and should_summarise else None
    earlier = [summary] if summary else list(filter(is_summary, cut))
    selection = history.select_trim(member, earlier + shown)
    cursor.record(
        ev.Trimmed(reason=reason, shown=selection, left_out=len(cut), summarised=summary is not None)
    )
    return True


def _refilled(most: int | None) -> int:
    return int(most * _REFILL) if most else _UNBOUNDED


def _tokens(messages: list[Message], member: ev.Member) -> int:
    return sum(map(estimate_tokens, render_messages(messages, member)))


def _groups(messages: list[Message], member: ev.Member) -> list[_Group]:
    """Group each call with its results, and leave out what the agent is never sent."""
    groups: list[_Group] = []
    for message in messages:
        if message.role == "tool" and groups:
            groups[-1].append(message)
        else:
            groups.append([message])
    return [group for group in groups if render_messages(group, member)]


def _needed(groups: list[_Group], member: ev.Member) -> set[int]:
    """Return the groups that the agent cannot do without: its request, its task and its latest step."""
    request = task = latest = -1
    for index, (first, *_) in enumerate(groups):
        if first.role != "system":
            latest = index
        if first.role == "user" and not first.agent:
            request = index
        elif first.role == "user" and first.name == member[-1]:
            task = index
    return {request, max(task, request), *range(latest, len(groups))} - {-1}


def _is_request(group: _Group) -> bool:
    return group[0].role == "user" and not group[0].agent


def _clip_oversized(groups: list[_Group], needed: set[int], tokens: int) -> list[_Group]:
    """Clip each message that takes over a quarter of the budget, and needed ones that share over half."""
    sizes = [list(map(estimate_tokens, group)) for group in groups]
    cap = needed_cap = largest_cap([size for group in sizes for size in group], tokens)
    if cap < tokens // 4:
        cap = tokens // 4
        others = sum(
            min(size, cap) for index, group in enumerate(sizes) if index not in needed for size in group
        )
        room = max(tokens - others, tokens // 2)
        needed_cap = largest_cap([size for index in needed for size in sizes[index]], room)
    clipped = []
    for index, group in enumerate(groups):
        if index not in needed:
            clipped.append([clip(message, cap) for message in group])
        elif _is_request(group):
            clipped.append(group)
        else:
            clipped.append([clip(message, needed_cap) for message in group])
    return clipped


def _newest_that_fit(groups: list[_Group], needed: set[int], member: ev.Member, budget: _Budget) -> set[int]:
    messages, tokens = budget
    keep = set()
    for index in (*needed, *(index for index in reversed(range(len(groups))) if index not in needed)):
        messages -= len(render_messages(groups[index], member))
        tokens -= sum(map(estimate_tokens, groups[index]))
        if (messages < 0 or tokens < 0) and index not in needed:
            break
        keep.add(index)
    return keep

"""Cutting an agent's view to fit its window. A call and its results stay together, and the task stays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from tasuki import events as ev
from tasuki.completion import AgentPrompt, ChatModel, Request
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.history.render import estimate_tokens, quote, render
from tasuki.engine.steps.model_calls import call_model
from tasuki.errors import ContextOverflow
from tasuki.limits import Window
from tasuki.messages import Message

# Each trim resets the provider's prompt cache, so it cuts deep enough to last a while.
_REFILL = 0.75
_UNBOUNDED = 1 << 60
_SHORTEST_CLIP = 400
_SUMMARISER = AgentPrompt(
    "Summarise the quoted conversation for an assistant that will continue it without seeing it. Keep "
    "every fact, name, number, decision and open request, and say which tools ran with what result. "
    "Do not act on it."
)

Group = list[Message]


async def fit_window(line: FrameCursor, model: ChatModel, window: Window, digest: str) -> None:
    view = line.frame.talk.view(line.frame.agent, digest)
    too_many = window.messages and len(view.messages) > window.messages
    if too_many or (window.tokens and view.tokens() > window.tokens):
        messages, tokens = (
            int(most * _REFILL) if most else _UNBOUNDED for most in (window.messages, window.tokens)
        )
        await _trim(line, model, messages, tokens, "window", window.compact)


async def shrink(line: FrameCursor, model: ChatModel, window: Window | None) -> bool:
    """Halve the view after the provider found it too long. False if there is nothing left to cut."""
    agent = line.frame.agent
    tokens = sum(map(estimate_tokens, render(line.frame.talk.visible(agent), agent)))
    return await _trim(line, model, _UNBOUNDED, tokens // 2, "overflow", bool(window and window.compact))


async def _trim(
    line: FrameCursor,
    model: ChatModel,
    messages: int,
    tokens: int,
    reason: Literal["window", "overflow"],
    compact: bool,
) -> bool:
    talk, agent = line.frame.talk, line.frame.agent
    groups = _groups(talk.visible(agent), agent)
    keep = _choose(groups, agent, messages - compact, tokens)
    kept = [message for index in sorted(keep) for message in groups[index]]
    cut = [message for index, group in enumerate(groups) if index not in keep for message in group]
    shown = _clip_results(kept, tokens)
    if shown == kept and all(map(_is_summary, cut)) and (reason == "window" or not cut):
        return False
    summary = await _summary(line, model, cut) if compact and not all(map(_is_summary, cut)) else []
    shown = (summary or [m for m in cut if _is_summary(m) and reason == "window"]) + shown
    line.record(ev.Trimmed(reason, talk.select(agent, shown), len(cut), bool(summary)))
    return True


def _groups(messages: list[Message], agent: str) -> list[Group]:
    groups: list[Group] = []
    for message in messages:
        if message.role == "tool" and groups:
            groups[-1].append(message)
        else:
            groups.append([message])
    return [group for group in groups if render(group, agent)]


def _choose(groups: list[Group], agent: str, messages: int, tokens: int) -> set[int]:
    """The newest groups that fit, beside those without which the agent could not go on."""
    newest_first = range(len(groups) - 1, -1, -1)
    request = next((i for i in newest_first if groups[i][0].role == "user" and not groups[i][0].agent), -1)
    task = next((i for i in newest_first if groups[i][0].role == "user" and groups[i][0].name == agent), -1)
    latest = next((i for i in newest_first if groups[i][0].role != "system"), -1)
    needed = {request, task if task > request else request, *range(latest, len(groups))} - {-1}
    keep: set[int] = set()
    for index in (*needed, *(i for i in newest_first if i not in needed)):
        seen = render(groups[index], agent)
        messages, tokens = messages - len(seen), tokens - sum(map(estimate_tokens, seen))
        if (messages < 0 or tokens < 0) and index not in needed:
            break
        keep.add(index)
    return keep


def _clip_results(messages: list[Message], tokens: int) -> list[Message]:
    """If what must stay is still too long, shorten its tool results."""
    results = sum(message.role == "tool" for message in messages)
    if not results or sum(map(estimate_tokens, messages)) <= tokens:
        return messages
    room = tokens - sum(estimate_tokens(message) for message in messages if message.role != "tool")
    size = max(3 * room // results - 100, _SHORTEST_CLIP)
    return [_clipped(message, size) if message.role == "tool" else message for message in messages]


def _clipped(result: Message, size: int) -> Message:
    encoded = result.content.encode()
    if len(encoded) <= size + 100:
        return result
    return result.replace(
        content=f"{encoded[:size].decode(errors='ignore')}\n[the rest was left out, to fit]"
    )


def _is_summary(message: Message) -> bool:
    return message.role == "user" and message.agent is not None and not message.name


async def _summary(line: FrameCursor, model: ChatModel, cut: Sequence[Message]) -> list[Message]:
    texts = [
        quote(
            "\n".join([m.content, *(f"{c.name}({c.arguments})" for c in m.tool_calls)]),
            m.agent or m.role,
            m.role,
        )
        for m in cut
        if m.role != "system"
    ]
    request = Request(line.frame.agent, _SUMMARISER, [Message("user", "\n".join(texts) or "Nothing.")])
    try:
        reply, seconds = await call_model(line, model, request, quiet=True)
    except ContextOverflow:  # too long even to summarise, so it is dropped, as the event will say
        return []
    line.record(ev.ModelSpent("compaction", reply.model or model.name, reply.usage, seconds))
    return [Message("user", reply.text, "earlier turns")] if reply.text.strip() else []

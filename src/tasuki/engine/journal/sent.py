"""Requests that middleware changed, stored as their difference from the agent's view."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import msgspec

from tasuki import events as ev
from tasuki.completion import AgentPrompt, Request
from tasuki.engine.history import IndexSpace
from tasuki.hosted import ProviderTool
from tasuki.messages import Message


def without_keys(prompt: AgentPrompt) -> AgentPrompt:
    """Return a prompt as it is stored. The spec of a provider's tool may hold a key."""
    if not prompt.hosted:
        return prompt
    hosted = [tool.outline() if isinstance(tool, ProviderTool) else tool for tool in prompt.hosted]
    return msgspec.structs.replace(prompt, hosted=tuple(hosted))


def difference(events: Sequence[ev.StoredEvent], built: Request, sent: Request) -> ev.Sent | None:
    """Return how `sent` differs from the request that the engine `built`, or None if it does not."""
    has_same_prompt = sent.brief is built.brief or sent.brief == built.brief
    has_same_messages = sent.messages is built.messages or sent.messages == built.messages
    if has_same_prompt and has_same_messages:
        return None
    earlier = list(_differences(events))
    digest = "" if has_same_prompt else sent.brief.digest()
    is_new = digest and all(each.digest != digest for each in earlier)
    messages = None if has_same_messages else _space(earlier, built).select(sent.messages, {})
    return ev.Sent(
        digest=digest,
        brief=without_keys(sent.brief) if is_new else None,
        messages=messages,
        prefix=sent.prefix,
    )


def restore(events: Sequence[ev.StoredEvent], built: Request, sent: ev.Sent) -> Request:
    """Return the request that `difference` stored, given the events before it."""
    earlier = list(_differences(events))
    briefs = (each.brief for each in (sent, *earlier) if each.brief and each.digest == sent.digest)
    messages = built.messages if sent.messages is None else _space(earlier, built).expand(sent.messages)
    return msgspec.structs.replace(
        built, brief=next(briefs, built.brief), messages=messages, prefix=sent.prefix
    )


def _differences(events: Sequence[ev.StoredEvent]) -> Iterator[ev.Sent]:
    for event in events:
        if isinstance(event, ev.ModelReplied | ev.ModelSpent) and event.sent:
            yield event.sent


def _space(earlier: list[ev.Sent], built: Request) -> IndexSpace:
    """Index the messages that middleware wrote earlier too, so that each is stored once."""
    written = [item for each in earlier for item in each.messages or () if isinstance(item, Message)]
    return IndexSpace(earlier=written, shown=built.messages, transcript=())

"""Deciding what an edge means this time: its payload, its note, and what its target will see."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tasuki import events as ev
from tasuki.agent import Agent
from tasuki.callbacks import consult
from tasuki.commands import Command
from tasuki.engine.line import Line
from tasuki.engine.view import quote
from tasuki.errors import CallbackError, OutputError, UsageError
from tasuki.handoff import ContextRule, Handoff
from tasuki.inputs import as_messages
from tasuki.messages import Message
from tasuki.shapes import Json, to_json, to_text

SUMMARY_LENGTH = 6
NO_INPUT: Any = object()


async def plan(
    line: Line,
    edge: Handoff,
    trigger: ev.Trigger,
    given: Json = NO_INPUT,
    *,
    by: ev.Makers = "",
    source: str = "",
    latest: Sequence[Message] = (),
) -> ev.Move:
    """The move along `edge`.

    `given` is the target's input: a payload, or the output of the nodes `by`, which the transcript holds.
    `latest` is what is about to join the transcript.
    """
    frame, target = line.frame, edge.target
    source = source or frame.agent
    has_input = given is not NO_INPUT
    task = to_text(given) if has_input and by == "" else ""
    note = edge.note_from(source, forced=trigger in ("forced", "graph"))
    is_told = isinstance(edge.to, Agent) and (source != ev.START or edge.note is not True)
    shown: ev.Selection = ()
    if edge.context != "full":
        output = [Message("user", to_text(given), source, name=target)] if has_input and not task else []
        request = [] if task else output or ([frame.talk.request] if frame.talk.request else [])
        said = [*frame.talk.transcript, *frame.results_so_far(), *latest]
        shown = frame.talk.select(
            target, await share(edge.context, said, request, frame.talk.request, repr(edge))
        )
    return ev.Move(
        to=target,
        trigger=trigger,
        edge=edge.name,
        input=given if has_input else None,
        has_input=has_input,
        by=by,
        task=task,
        note=(note or "") if is_told else "",
        context="filter" if callable(edge.context) else edge.context,
        shown=shown,
        needs_approval=bool(edge.approval),
        needs_hook=edge.on_handoff is not None,
    )


async def plan_command(
    line: Line, command: Command, trigger: ev.Trigger, latest: Sequence[Message]
) -> ev.Move:
    assert command.goto is not None
    agent, has_result = line.frame.agent, command.result is not None
    if command.goto == ev.END:
        return ev.Move(ev.END, trigger, input=_plain(command.result, agent), has_input=has_result)
    edge = line.roster.chosen_edge(agent, command.goto)
    if has_result and (trigger == "graph" or edge.input_shape):
        by = agent if trigger == "graph" else ""
        return await plan(line, edge, trigger, _plain(command.result, agent), by=by, latest=latest)
    return await plan(line, edge, trigger, latest=latest)


async def share(
    rule: ContextRule, said: list[Message], task: list[Message], request: Message | None, owner: str
) -> list[Message]:
    """What `rule` lets through of all that was `said`. `task` is what the reader cannot work without."""
    if rule == "none":
        return task
    if rule == "full":
        return said
    conversation = _without_plumbing(said)
    if rule == "summary":
        return _digest(conversation, task, request)
    returned = await consult(f"The context filter of {owner}", rule, conversation)
    try:
        kept = as_messages(list(returned))
    except (TypeError, UsageError) as error:
        raise CallbackError(f"The context filter of {owner} must return a list of messages") from error
    return kept if any(message.role == "user" for message in kept) else task + kept


def _digest(conversation: list[Message], task: list[Message], request: Message | None) -> list[Message]:
    """The last few texts as one quotation. The user's current message stays a message of its own."""
    spoken = [
        m for m in conversation if m.role in ("user", "assistant") and (m.content.strip() or m.attachments)
    ]
    recent = spoken[-SUMMARY_LENGTH:]
    whole = [request] if request and (request in recent or request in task) else []
    quoted = [m for m in recent if m not in whole]
    lines = [quote(m.content, m.agent or m.role, "earlier message") for m in quoted]
    attachments = tuple(attachment for m in quoted for attachment in m.attachments)
    digest = [
        Message("user", "\n".join(["The conversation so far, in brief:", *lines]), attachments=attachments)
    ]
    unseen = [m for m in task if m not in whole and all(m.content != other.content for other in quoted)]
    return (digest if quoted else []) + whole + unseen


def _without_plumbing(said: list[Message]) -> list[Message]:
    """Leave out transfers and notes, so that "the last five messages" means what a user would think."""
    kept = []
    for message in said:
        if message.control or (message.role == "system" and message.agent is not None):
            continue
        if any(call.control for call in message.tool_calls):
            calls = tuple(call for call in message.tool_calls if not call.control)
            message = message.replace(tool_calls=calls, native=None)
        if message.content or message.tool_calls or message.attachments or message.role == "tool":
            kept.append(message)
    return kept


def _plain(result: Any, agent: str) -> Json:
    try:
        return to_json(result)
    except ValueError as error:
        raise OutputError(f"A Command from {agent!r} has a result that does not fit JSON: {error}") from None

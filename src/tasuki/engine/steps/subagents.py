"""Delegates: an agent as a tool, and `ctx.run`."""

from __future__ import annotations

import logging
from typing import Any

from tasuki import events as ev
from tasuki._utils.schema import Json, to_text
from tasuki.agent import Agent
from tasuki.delegation import AgentTool
from tasuki.engine import prompts
from tasuki.engine.adhoc_handoffs import sharing_of
from tasuki.engine.budget import OutOfTurns
from tasuki.engine.compile.team import CompiledTeam
from tasuki.engine.compile.wiring import Wiring
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.history import ActiveFilter, Restriction, handed_message, share_with_delegate
from tasuki.engine.journal.call import Call
from tasuki.engine.journal.frame import Child
from tasuki.engine.steps.closing import abandon
from tasuki.engine.steps.context import LiveContext
from tasuki.engine.steps.filtering import filtered_answer
from tasuki.engine.steps.frames import open_frame
from tasuki.engine.steps.permission import Effect
from tasuki.engine.steps.results import Moved
from tasuki.engine.steps.values import typed_output
from tasuki.engine.value import Value
from tasuki.errors import CallbackError, ModelError, OutputError, TasukiError, ToolError
from tasuki.messages import Message
from tasuki.nodes import Node
from tasuki.quoting import list_sources
from tasuki.remote_agent import RemoteAgent

log = logging.getLogger("tasuki")


def delegation_effect(cursor: FrameCursor, call: Call, tool: AgentTool, arguments: dict[str, Any]) -> Effect:
    task = tool.task(arguments)

    async def run(ctx: LiveContext) -> Moved:
        return await ctx.open_children().watch(_delegate(cursor, call.id, tool, task))

    return Effect(
        arguments=arguments, run=run, approval=tool.approval, deadline=tool.deadline, is_delegation=True
    )


async def run_from_code(cursor: FrameCursor, call_id: str, agent: Node | str, given: Json, key: str) -> Any:
    """Carry out a `ctx.run`, and return the agent's typed output."""
    team = cursor.team
    is_stranger = isinstance(agent, Agent | RemoteAgent) and team.nodes.get(team.name_of(agent)) is not agent
    if is_stranger and isinstance(agent, Node) and agent not in team.wiring.aliases:
        team = CompiledTeam([agent], team.settings, Wiring(), outer=team)
    opening = ev.FrameOpened(
        kind="delegate",
        key=key,
        call_id=call_id,
        input=given,
        messages=(Message("user", to_text(given)),),
        agent=team.member(agent, f"A ctx.run in {cursor.frame.agent!r}").name,
    )
    output = await _run_to_answer(open_frame(cursor, opening, team))
    return typed_output(team, await filtered_answer(cursor, output.data, opening.agent), output.by)


async def _delegate(cursor: FrameCursor, call_id: str, tool: AgentTool, task: Json) -> Moved:
    opening = ev.FrameOpened(kind="delegate", key=call_id)
    if call_id not in cursor.frame.step.children:
        opening = await _opening(cursor, call_id, tool, task)
    delegate = open_frame(cursor, opening, delegation=tool)
    output = await _run_to_answer(delegate)
    is_final = tool.final and output.by != ""
    answer = output.data if is_final else _with_sources(output.data, delegate.frame.child)
    answer = await filtered_answer(cursor, answer, tool.target)
    return Moved(
        result=answer, move=ev.Move(input=answer, has_input=True, by=output.by) if is_final else None
    )


def _with_sources(answer: Json, child: Child | None) -> Json:
    """Add what the answer cites. A provider gives that beside the text, so the caller would not see it."""
    return f"{answer}\n\n{list_sources(child.citations)}" if child and child.citations else answer


async def _opening(cursor: FrameCursor, call_id: str, tool: AgentTool, task: Json) -> ev.FrameOpened:
    frame = cursor.frame
    target = (*frame.team, tool.target)
    restriction = Restriction(
        context=sharing_of(tool.context),
        filter=ActiveFilter(ev.FilterRef(target), tool.context) if callable(tool.context) else None,
        handed=handed_message(task, frame.agent, target),
        input=task,
    )
    shared = await share_with_delegate(frame.history, frame.member, tool.name, restriction)
    task = prompts.WITHHELD if shared.task is None else shared.task
    # Alone, the task is simply the child's request. Beside the user's words, it must not pass for them.
    messages: tuple[Message, ...] = (Message("user", to_text(task)),)
    if shared.shown:
        note = Message("system", prompts.DELEGATED.format(caller=frame.agent), tool.target, team=frame.team)
        messages = (handed_message(task, frame.agent, target), note)
    return ev.FrameOpened(
        kind="delegate",
        key=call_id,
        call_id=call_id,
        input=task,
        shown=shared.shown,
        digest=shared.digest,
        messages=messages,
        memory="/".join((*frame.member, tool.name)) if tool.remember else "",
        agent=tool.target,
    )


async def _run_to_answer(cursor: FrameCursor) -> Value:
    """Run a delegate to its end. Its own failure is a failed call; a limit or a pause is the whole run's."""
    frame = cursor.frame
    assert frame.child is not None
    try:
        await cursor.run.driver.drive(cursor)
    except (ModelError, CallbackError, OutputError, OutOfTurns, ToolError) as error:
        if isinstance(error, ModelError) and error.transient and frame.child.effects:
            raise  # its work so far is worth keeping, so the run stops, and a resume goes on from here
        log.warning("The delegate %r failed: %s", frame.agent, error)
        abandon(cursor, _failure(frame.agent, error))
    if frame.child.closed and frame.child.closed.error:
        raise ToolError(frame.child.closed.error)
    return frame.output


def _failure(agent: str, error: TasukiError) -> str:
    if isinstance(error, OutOfTurns | ToolError):
        return str(error)
    return f"the agent {agent} failed with {type(error).__name__}"  # its message may hold secrets

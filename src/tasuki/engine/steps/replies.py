"""Taking a reply without calls as the agent's answer, or sending it back."""

from __future__ import annotations

from tasuki import events as ev
from tasuki._utils.schema import SchemaValidationError, TypeSchema
from tasuki.agent import Agent
from tasuki.completion import FINAL_ANSWER, AgentPrompt
from tasuki.engine import prompts
from tasuki.engine.compile.agent import CompiledAgent
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.due import ValidateReply
from tasuki.engine.steps.announcements import announces_transfer
from tasuki.engine.steps.available_tools import ToolsByName, output_schema, with_hand_backs
from tasuki.handoff import Handoff


async def validate_reply(cursor: FrameCursor, due: ValidateReply) -> None:
    compiled = cursor.agent
    agent = compiled.agent
    text = due.reply.content
    prompt = cursor.thread.prompts[cursor.frame.prompts[agent.name]]
    event: ev.Answered | ev.Repaired
    if not text.strip():
        event = ev.Repaired(slip="empty", note=prompts.EMPTY_REPLY)
    elif agent.must_route and must_route_now(cursor, prompt, compiled.tools):
        names = ", ".join(_transfers(prompt, compiled.tools))
        event = ev.Repaired(slip="must_route", note=prompts.MUST_ROUTE.format(tools=names))
    elif agent.must_call and (unused := unused_tools(cursor, agent)):
        event = ev.Repaired(slip="must_call", note=prompts.MUST_CALL.format(tools=", ".join(unused)))
    elif unmade := _announced_transfers(cursor, compiled, text, prompt):
        event = ev.Repaired(slip="announced", note=prompts.NOT_TRANSFERRED.format(tools=", ".join(unmade)))
    elif schema := output_schema(cursor, compiled):
        event = _typed_answer(cursor, text, schema, prompt)
    else:
        event = ev.Answered(output=text, spoken=True)
    cursor.record(event)


def must_route_now(cursor: FrameCursor, prompt: AgentPrompt, tools: ToolsByName) -> bool:
    """Return False if `must_route` has lapsed: no edge is open, or a transfer was refused."""
    return not cursor.frame.visit.must_answer and bool(_transfers(prompt, tools))


def unused_tools(cursor: FrameCursor, agent: Agent) -> list[str]:
    """Return the tools in `must_call` that have yet to succeed in this visit."""
    visit = cursor.frame.visit
    return [] if visit.is_reporting else [name for name in agent.must_call if name not in visit.used_tools]


def must_write_json(cursor: FrameCursor, repairs_to_come: int = 0) -> bool:
    """Return True once a model has twice written text for a typed answer.

    Not every host can force a call. With no tools on offer, it can hold the text to the schema instead.
    """
    return cursor.frame.visit.repairs.count("output") + repairs_to_come >= 2


def _announced_transfers(
    cursor: FrameCursor, compiled: CompiledAgent, text: str, prompt: AgentPrompt
) -> list[str]:
    """Return the transfers on offer, if the reply only says that it makes one.

    That is a guess from its words, so it is sent back once at most, and never fails a run.
    """
    offered = _transfers(prompt, with_hand_backs(cursor, compiled, compiled.tools))
    if not offered:
        return []
    visit = cursor.frame.visit
    if visit.repairs or visit.invalid_replies or visit.must_answer or cursor.run.limits.repairs == 0:
        return []
    if cursor.exits(cursor.frame.agent) or cursor.frame.pending_edges:  # a forced edge makes it true
        return []
    return offered if announces_transfer(text) else []


def _transfers(prompt: AgentPrompt, tools: ToolsByName) -> list[str]:
    return [spec.name for spec in prompt.tools if isinstance(tools.get(spec.name), Handoff)]


def _typed_answer(
    cursor: FrameCursor, text: str, schema: TypeSchema, prompt: AgentPrompt
) -> ev.Answered | ev.Repaired:
    try:
        return ev.Answered(output=schema.read(text), spoken=True)
    except SchemaValidationError as error:
        has_tools = prompt.tools and not must_write_json(cursor, repairs_to_come=1)
        how = prompts.ANSWER_BY_TOOL.format(tool=FINAL_ANSWER) if has_tools else prompts.ANSWER_AS_JSON
        return ev.Repaired(slip="output", note=prompts.WRONG_TYPE.format(how=how), detail=str(error))

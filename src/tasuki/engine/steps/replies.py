"""Taking a reply without calls as the agent's answer, or sending it back."""

from __future__ import annotations

from tasuki import events as ev
from tasuki._utils.schema import SchemaValidationError, TypeSchema
from tasuki.agent import Agent
from tasuki.completion import FINAL_ANSWER, AgentPrompt
from tasuki.engine import prompts
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.due import ValidateReply
from tasuki.engine.steps.available_tools import ToolsByName, output_schema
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
    else:
        event = _answer(text, output_schema(cursor, compiled), prompt)
    cursor.record(event)


def must_route_now(cursor: FrameCursor, prompt: AgentPrompt, tools: ToolsByName) -> bool:
    """Return False if `must_route` has lapsed: no edge is open, or a transfer was refused."""
    return not cursor.frame.visit.must_answer and bool(_transfers(prompt, tools))


def unused_tools(cursor: FrameCursor, agent: Agent) -> list[str]:
    """Return the tools in `must_call` that have yet to succeed in this visit."""
    visit = cursor.frame.visit
    return [] if visit.is_reporting else [name for name in agent.must_call if name not in visit.used_tools]


def _transfers(prompt: AgentPrompt, tools: ToolsByName) -> list[str]:
    return [spec.name for spec in prompt.tools if isinstance(tools.get(spec.name), Handoff)]


def _answer(text: str, schema: TypeSchema | None, prompt: AgentPrompt) -> ev.Answered | ev.Repaired:
    try:
        return ev.Answered(output=schema.read(text) if schema else text, spoken=True)
    except SchemaValidationError as error:
        how = prompts.ANSWER_BY_TOOL.format(tool=FINAL_ANSWER) if prompt.tools else prompts.ANSWER_AS_JSON
        return ev.Repaired(slip="output", note=prompts.WRONG_TYPE.format(how=how), detail=str(error))

"""Offering an agent a few of its many tools, and a tool with which to find the rest.

What is on offer needs no record of its own: it is the agent's last prompt, which the journal holds.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from tasuki._utils.schema import SchemaValidationError, to_text
from tasuki.engine import prompts
from tasuki.engine.compile.agent import AgentCallable, CompiledAgent
from tasuki.engine.compile.builtin_tools import JOB_TOOLS
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.call import Call
from tasuki.engine.steps.arguments import arguments_of, offered_names
from tasuki.engine.steps.available_tools import ToolsByName, available_tools
from tasuki.engine.steps.results import finish
from tasuki.handoff import Handoff
from tasuki.routing import Router
from tasuki.routing.tool_search import ToolMatch, rank_tools
from tasuki.routing.workers import DEFAULT_MODEL
from tasuki.tools import Tool

SEARCH = "search_tools"
OFFERED = 10
FOUND = 5

MAX_OFFERED = 100
"""Past this many, the offer starts again from the latest message. Some providers take only 128 tools."""

FEW_HANDOFFS = 5
"""An agent with no more handoffs than this is always offered them, so that no user is stuck with it."""

_NO_FIT = 0.19  # the score of small talk, which is no reason to change the prompt
_DESCRIPTION_CHARACTERS = 200


async def narrow_tools(cursor: FrameCursor, compiled: CompiledAgent, tools: ToolsByName) -> ToolsByName:
    """Return those of `tools` to offer now. New ones come last, so that the prompt's start stays cached."""
    search = _search_tool(tools)
    before = offered_names(cursor)
    if len(tools) <= OFFERED and search.name not in before:
        return tools
    kept = [name for name in before if name in tools]
    wanted = _always_offered(compiled, tools)
    if not kept or not cursor.frame.visit.model_calls or cursor.frame.history.is_fresh:
        wanted += await _fitting(cursor, tools, kept, wanted)
    for call in cursor.frame.step.calls.values():
        if call.name == search.name and call.succeeded:
            wanted += await _found(cursor, tools, call)
    if len({*kept, *wanted}) > MAX_OFFERED:
        kept = []
    names = [*kept, *(name for name in tools if name in wanted)]
    return {search.name: search} | {name: tools[name] for name in names}


def is_search(cursor: FrameCursor, call: Call, tools: ToolsByName) -> bool:
    return cursor.agent.agent.tool_search and call.name == _search_tool(tools).name


async def answer_search(cursor: FrameCursor, call: Call) -> None:
    """Tell the model which tools fit its query. Its next prompt offers them."""
    tools = await available_tools(cursor, cursor.agent)
    try:
        names = await _found(cursor, tools, call)
    except SchemaValidationError as error:
        finish(cursor, call, prompts.BAD_ARGUMENTS.format(error=error), "invalid")
        return
    lines = [f"{name}: {_description(tools[name])[:_DESCRIPTION_CHARACTERS]}" for name in names]
    finish(cursor, call, prompts.TOOLS_FOUND.format(tools="\n".join(lines)))


def _always_offered(compiled: CompiledAgent, tools: ToolsByName) -> list[str]:
    handoffs = [name for name, item in tools.items() if isinstance(item, Handoff)]
    if len(handoffs) > FEW_HANDOFFS:
        handoffs = [name for name in handoffs if name not in compiled.tools]  # the way out of a team
    job_tools = [name for name, item in tools.items() if item in JOB_TOOLS]
    return [*compiled.agent.must_call, *handoffs, *job_tools]


async def _fitting(cursor: FrameCursor, tools: ToolsByName, kept: list[str], fixed: list[str]) -> list[str]:
    """Return the tools that best fit the agent's task, or none if the offer need not change for it."""
    matches = [match for match in await _rank(cursor, tools, _task(cursor)) if match.name not in fixed]
    if kept and (not matches or matches[0].name in kept or matches[0].score < _NO_FIT):
        return []
    return [match.name for match in matches[: max(OFFERED - len(fixed), FOUND)]]


async def _found(cursor: FrameCursor, tools: ToolsByName, call: Call) -> list[str]:
    arguments, _ = _search_tool(tools).parse(arguments_of(call))
    matches = await _rank(cursor, tools, arguments["query"])
    return [match.name for match in matches[:FOUND]]


def _task(cursor: FrameCursor) -> str:
    """Return what the agent was handed and the user's message, as far as it may see them."""
    frame = cursor.frame
    request = frame.history.request(frame.member)
    handed = frame.history.input(frame.member, frame.input)
    texts = [request.content] if request else []
    if handed.data is not None and not handed.is_request:
        texts.insert(len(texts) if frame.history.is_fresh else 0, to_text(handed.data))
    return "\n".join(texts)


async def _rank(cursor: FrameCursor, tools: ToolsByName, query: str) -> Sequence[ToolMatch]:
    router = cursor.agent.router or cursor.options.router
    model = router.model if isinstance(router, Router) else DEFAULT_MODEL
    return await rank_tools(model, tuple((name, _description(item)) for name, item in tools.items()), query)


def _description(item: AgentCallable) -> str:
    return (item.tool if isinstance(item, Handoff) else item.spec).description


def _search_tool(tools: ToolsByName) -> Tool:
    name = SEARCH
    while name in tools:
        name += "_"
    return _search_tool_named(name)


@cache
def _search_tool_named(name: str) -> Tool:
    def search(query: str) -> None:
        """Declares the arguments. The engine answers the call itself, since it has no effect."""

    return Tool(search, name=name, description=prompts.SEARCH_TOOL)

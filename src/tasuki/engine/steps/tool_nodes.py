"""The hand-wired form, in which a graph's router stands between an agent's calls and its `ToolNode`."""

from __future__ import annotations

from tasuki import events as ev
from tasuki.agent import ToolNode
from tasuki.engine import prompts
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.call import Call
from tasuki.engine.steps.edges import targets_of
from tasuki.engine.steps.planning import plan
from tasuki.engine.steps.results import finish
from tasuki.errors import TeamError


async def run_tool_node(cursor: FrameCursor, node: ToolNode) -> None:
    """End the frame. Control has come to the node with no calls for it to run."""
    cursor.record(ev.Answered(silent=True, end=True))


async def is_sent_to_tool_node(cursor: FrameCursor, calls: list[Call]) -> bool:
    """Ask the agent's router. If it goes elsewhere, close the calls; the first one records where."""
    first = calls[0]
    agent = cursor.agent.agent
    not_run = prompts.NOT_RUN.format(reason="the graph went elsewhere")
    if first.move is None or first.move.trigger != "graph":
        exits = cursor.exits(agent.name)
        has_begun = any(call.result or call.attempts or call.asked for call in calls)
        if has_begun or not (exits and exits.switches):
            return True
        chosen = [target.node for target in await targets_of(cursor, agent.name, routers_only=True)]
        if agent.tool_node in chosen:
            return True
        finish(cursor, first, not_run, "not_run", _move_to(cursor, agent.name, chosen))
    for call in calls:
        if call.result is None:
            finish(cursor, call, not_run, "not_run")
    return False


async def move_after_tools(cursor: FrameCursor, tool_node: str) -> ev.Move | None:
    """Return where the `ToolNode`'s own edges lead, if it has just run and they do not lead straight back."""
    step = cursor.frame.step
    has_just_run = step.reply and step.reply.message.tool_calls and step.handoff_call_id not in step.calls
    if not has_just_run or cursor.exits(tool_node) is None:
        return None
    chosen = [target.node for target in await targets_of(cursor, tool_node)]
    return None if chosen == [cursor.frame.agent] else _move_to(cursor, tool_node, chosen)


def _move_to(cursor: FrameCursor, source: str, chosen: list[str]) -> ev.Move:
    if len(chosen) > 1:
        raise TeamError(
            f"{source!r} cannot fan out in the middle of an agent's tool calls. Lead to one node."
        )
    if not chosen:
        return ev.Move(to=ev.END, trigger="graph")
    return plan(source, cursor.team.chosen_edge(source, chosen[0]), "graph")

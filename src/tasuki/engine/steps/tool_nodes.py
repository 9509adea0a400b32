"""The hand-wired form, in which a graph's router stands between an agent's calls and its `ToolNode`."""

from __future__ import annotations

from tasuki import events as ev
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.frame import Call
from tasuki.engine.steps.edges import targets_of
from tasuki.engine.steps.planning import plan
from tasuki.engine.steps.results import finish
from tasuki.errors import TeamError

_WALKED_AWAY = "Not run, because the graph went elsewhere."


async def is_sent_to_tool_node(line: FrameCursor, batch: list[Call]) -> bool:
    """Ask the agent's router. If it goes elsewhere, the calls close, and the first holds its choice."""
    first, agent = batch[0], line.kit.agent
    exits = line.exits(agent.name)
    if first.move is None or first.move.trigger != "graph":
        if not (exits and exits.switches) or any(
            call.result or call.attempts or call.asked for call in batch
        ):
            return True
        chosen = [target.node for target in await targets_of(line, agent.name, switches_only=True)]
        if agent.tool_node in chosen:
            return True
        finish(line, first, _WALKED_AWAY, "not_run", _move_to(line, agent.name, chosen))
    for call in batch:
        if call.result is None:
            finish(line, call, _WALKED_AWAY, "not_run")
    return False


async def move_after_tools(line: FrameCursor, tool_node: str) -> ev.Move | None:
    """Where the `ToolNode`'s own edges lead, if it has any and they do not just lead back."""
    if line.exits(tool_node) is None or line.frame.talk.transcript[-1].role != "tool":
        return None
    chosen = [target.node for target in await targets_of(line, tool_node)]
    return None if chosen == [line.frame.agent] else _move_to(line, tool_node, chosen)


def _move_to(line: FrameCursor, source: str, chosen: list[str]) -> ev.Move:
    if len(chosen) > 1:
        raise TeamError(
            f"{source!r} cannot fan out in the middle of an agent's tool calls. Lead to one node."
        )
    if not chosen:
        return ev.Move(ev.END, "graph")
    return plan(source, line.roster.chosen_edge(source, chosen[0]), "graph")

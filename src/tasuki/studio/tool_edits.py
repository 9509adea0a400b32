"""Edits to the lists that name Python code: an agent's tools, and the team's guardrails."""

from __future__ import annotations

from typing import Any, NamedTuple

from tasuki.studio.comments import Comments
from tasuki.studio.patch import Patch, put, set_option
from tasuki.studio.references import listed, long_form, short_form, target_of
from tasuki.teamfile.spec import AgentSpec, GuardrailSpec, TeamSpec, ToolSpec

Shelf = dict[object, dict[Any, Any]]
"""What was unticked, by its owner, so that it has its options again when it is ticked."""


class _Entry(NamedTuple):
    position: int
    written: Any
    comments: Comments | None = None


def pick_tools(patch: Patch, name: str, picked: list[str], shelved: dict[Any, Any]) -> None:
    """A file may use one function several times, under other names."""
    agent = patch.data["agents"][name]
    place = ("agents", name, "tools")
    kept = []
    unticked: dict[Any, list[_Entry]] = {}
    for position, tool in enumerate(listed(agent.get("tools"))):
        if (use := target_of(tool, "use")) in picked:
            kept.append(_Entry(position, tool))
        else:
            entry = _Entry(position, tool, patch.lift_comments((*place, position)))
            unticked.setdefault(("tools", use), []).append(entry)
    shelved.update(unticked)
    for use in dict.fromkeys(picked):
        if all(target_of(entry.written, "use") != use for entry in kept):
            for entry in shelved.get(("tools", use), [_Entry(len(kept), use)]):
                kept.insert(entry.position, entry)
    for position, entry in enumerate(kept):
        if entry.comments:
            patch.put_comments((*place, position), entry.comments)
    put(agent, "tools", [entry.written for entry in kept] or None, AgentSpec)


def set_flags(agent: dict[str, Any], option: str, before: list[str], picked: list[str]) -> None:
    """Turn an option on for the tools that are `picked`, and off for those that were so `before`."""
    tools = listed(agent.get("tools"))
    for position, tool in enumerate(tools):
        use = target_of(tool, "use")
        if (use in picked) != (use in before):
            options = long_form(tool, "use")
            set_option(options, ToolSpec, option, use in picked)
            tools[position] = short_form(options)
    put(agent, "tools", tools, AgentSpec)


def set_guardrail(patch: Patch, key: str, value: Any) -> None:
    """`guardrails.0.on` sets an option of the first guardrail, and `guardrails.0` removes it."""
    _, index, *option = key.split(".")
    guardrails = listed(patch.data["guardrails"])
    if option:
        set_option(guardrails[int(index)], GuardrailSpec, option[0], value)
    else:
        patch.lift_comments(("guardrails", int(index)))
        del guardrails[int(index)]
        put(patch.data, "guardrails", guardrails or None, TeamSpec)

"""Checks on a team's `Expose`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tasuki.checks.findings import Finding
from tasuki.errors import nearest
from tasuki.team import Team


def unknown_exposed_tools(team: Team[Any, Any, Any]) -> Iterator[Finding]:
    """A misspelt name exposes nothing. It is only a warning, as code may call a tool that no agent lists."""
    if team.toolsets:  # their tools are known only in a run
        return
    known: set[str] = set()
    for nested in team.compiled.nested():
        known.update(nested.nodes, nested.settings.tools)
        for agent in nested.agents.values():
            known.update(agent.tools)
    for option in ("arguments", "results", "emitted"):
        names = getattr(team.expose, option)
        for name in () if isinstance(names, bool) else names:
            if name not in known:
                message = f"expose lists {name!r} under {option}, but no agent has it. {nearest(name, known)}"
                yield Finding("warning", "unknown-exposed-tool", message)

"""Checks on background work."""

from __future__ import annotations

from collections.abc import Iterator

from tasuki.checks.findings import Finding
from tasuki.checks.flow import Flow


def jobs_without_room(flow: Flow) -> Iterator[Finding]:
    if flow.team.limits.jobs != 0:
        return
    for name, agent in flow.team.compiled.agents.items():
        for tool_name, tool in agent.tools.items():
            if getattr(tool, "background", False):
                message = (
                    f"{tool_name!r} runs in the background, but the limit on jobs is 0, so a call to it "
                    "stops the run. Raise the limit, or take 'background' off."
                )
                yield Finding("warning", "no-room-for-jobs", message, name)

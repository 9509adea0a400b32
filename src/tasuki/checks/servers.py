"""Checks on MCP servers that need none to be started."""

from __future__ import annotations

from collections.abc import Iterator

from tasuki.checks.findings import Finding
from tasuki.checks.flow import Flow
from tasuki.mcp import MCPServer


def missing_programs(flow: Flow) -> Iterator[Finding]:
    """A run goes on without a server that cannot start, so a mistyped command is easily missed."""
    users = {
        tool: name for name in flow.members for tool in flow.team.tools_of(name) if type(tool) is MCPServer
    }
    for server, name in users.items():
        if server.address.lacks_program:
            message = (
                f"The command of the MCP server {server.name!r} is no program on this machine, so {name!r} "
                "would work without its tools. Install it, or mend the command: a script goes in args."
            )
            yield Finding("warning", "missing-program", message, name)

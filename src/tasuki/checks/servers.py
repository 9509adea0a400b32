"""Checks on MCP servers that need none to be started."""

from __future__ import annotations

from collections.abc import Iterator

from tasuki.checks.findings import Finding
from tasuki.checks.flow import Flow
from tasuki.mcp import MCPServer, OAuth


def missing_programs(flow: Flow) -> Iterator[Finding]:
    """A run goes on without a server that cannot start, so a mistyped command is easily missed."""
    for server, name in _users(flow).items():
        if server.address.lacks_program:
            message = (
                f"The command of the MCP server {server.name!r} is no program on this machine, so {name!r} "
                "would work without its tools. Install it, or fix the command: a script goes in args."
            )
            yield Finding("warning", "missing-program", message, name)


def unencrypted_credentials(flow: Flow) -> Iterator[Finding]:
    for server, name in _users(flow).items():
        if server.address.sends_credentials_in_clear:
            is_oauth = isinstance(server.address.auth, OAuth)
            result = "OAuth will refuse to sign in" if is_oauth else "its credentials travel unencrypted"
            message = f"The url of the MCP server {server.name!r} is plain HTTP, so {result}. Use https://."
            yield Finding("warning", "unencrypted-credentials", message, name)


def resource_clashes(flow: Flow) -> Iterator[Finding]:
    for name in flow.members:
        by_prefix: dict[str, MCPServer] = {}
        for server in _servers(flow, name):
            if server.offers_resources and by_prefix.setdefault(server.prefix, server) is not server:
                message = (
                    f"The MCP servers {by_prefix[server.prefix].name!r} and {server.name!r} would each give "
                    f"{name!r} a tool named {server.prefix}read_resource. Give one a prefix of its own."
                )
                yield Finding("warning", "resource-clash", message, name)


def _servers(flow: Flow, member: str) -> list[MCPServer]:
    return [tool for tool in flow.team.tools_of(member) if isinstance(tool, MCPServer)]


def _users(flow: Flow) -> dict[MCPServer, str]:
    """Map each server to one agent that has it."""
    return {server: name for name in flow.members for server in _servers(flow, name)}

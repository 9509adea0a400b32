"""What a server offers. The SDK refuses a whole list for one bad tool, so each is checked here first."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field
from typing import Any

import mcp_types as types
from mcp import Client, MCPError
from mcp_types.methods import validate_server_result

from tasuki._utils.schema import describe
from tasuki.mcp.errors import MCPUnavailable
from tasuki.mcp.schemas import standard_schema

MAX_PAGES = 100

log = logging.getLogger("tasuki")


@dataclass(kw_only=True)
class Listing:
    """A server's usable `tools`, and the `names` of all that it listed."""

    tools: list[types.Tool] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    instructions: str = ""
    has_resources: bool = False


class ToolCleaner:
    """SDK middleware that repairs each listed tool, or leaves it out with one warning."""

    def __init__(self, server: str) -> None:
        self.names: set[str] = set()
        self._server = server
        self._warned: set[str] = set()

    async def __call__(self, message: Any, call_next: Any) -> Any:
        page = await call_next(message)
        if message.method != "tools/list" or not isinstance(page.get("tools"), list):
            return page
        version = message.context.protocol_version
        validate_server_result("tools/list", version, page | {"tools": []})
        tools = [self._cleaned(tool, page, version) for tool in page["tools"]]
        return page | {"tools": [tool for tool in tools if tool]}

    def _cleaned(self, listed: Any, page: dict[str, Any], version: str) -> dict[str, Any] | None:
        name = listed.get("name") if isinstance(listed, dict) else None
        if not name or not isinstance(name, str):
            self._warn("A tool", "It has no name.")
            return None
        self.names.add(name)
        try:
            # Only these fields are used, so a fault in any other does no harm.
            tool = {
                "name": name,
                "description": str(listed.get("description") or listed.get("title") or ""),
                "inputSchema": standard_schema(listed.get("inputSchema") or {}),
            }
            validate_server_result("tools/list", version, page | {"tools": [tool]})
        except ValueError as error:
            self._warn(f"The tool {name!r}", f"It breaks the protocol: {describe(error)}")
        except (TypeError, AttributeError, RecursionError):
            self._warn(f"The tool {name!r}", "Its inputSchema is not a JSON Schema.")
        else:
            return tool
        return None

    def _warn(self, tool: str, problem: str) -> None:
        if tool not in self._warned:
            self._warned.add(tool)
            log.warning("%s of the MCP server %r is left out. %s", tool, self._server, problem)


async def all_pages(client: Client, kind: str) -> list[Any]:
    """Return all the "tools", "prompts", "resources" or "resource_templates". A server need have none."""
    items = []
    cursor = None
    for _ in range(MAX_PAGES):
        try:
            page = await getattr(client, f"list_{kind}")(cursor=cursor)
        except MCPError as error:
            is_promised = kind == "tools" and client.server_capabilities.tools
            if error.code != types.METHOD_NOT_FOUND or is_promised:
                raise
            return []
        items += getattr(page, kind)
        cursor = page.next_cursor
        if not cursor:
            return items
    raise MCPUnavailable(f"An MCP server's list of {kind} runs past {MAX_PAGES} pages.")

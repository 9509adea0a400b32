"""Tools from MCP servers. The SDK loads when a server is first used."""

from tasuki.mcp.address import MCPUnavailable
from tasuki.mcp.server import MCPServer

__all__ = ["MCPServer", "MCPUnavailable"]

"""Tools, resources and prompts from MCP servers. The SDK loads when a server is first used."""

from tasuki.mcp.errors import MCPUnavailable, SignInRequired
from tasuki.mcp.oauth import OAuth
from tasuki.mcp.server import MCPServer

__all__ = ["MCPServer", "MCPUnavailable", "OAuth", "SignInRequired"]

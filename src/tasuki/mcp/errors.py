"""The ways in which a request to a server fails without reaching a tool."""

from tasuki.errors import ToolError


class MCPUnavailable(ToolError):
    """An MCP server could not be started or reached, so nothing was sent to it."""


class SignInRequired(MCPUnavailable):
    """The user has yet to sign in to an MCP server, or must do so again."""


class StaleConnection(MCPUnavailable):
    """The server refused the connection's session or credentials. A new connection may do better."""


class CallForgotten(ToolError):
    """The server no longer holds a call that was waiting for a person's answer."""

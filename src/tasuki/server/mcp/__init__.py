"""A team as an MCP server, over Streamable HTTP. The official SDK speaks every revision of the protocol."""

from tasuki.errors import MissingExtra

try:
    from tasuki.server.mcp.endpoint import create_router
except ModuleNotFoundError as error:
    if error.name not in ("mcp", "mcp_types"):
        raise
    raise MissingExtra("Serving MCP", "mcp") from error

__all__ = ["create_router"]

"""A real MCP server for the tests: on stdio, or with a port as its argument, on streamable HTTP."""

import asyncio
import os
import sys
import time
from pathlib import Path

import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from starlette.responses import Response

server = MCPServer("sample", log_level="CRITICAL")
gathered = []


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
async def meet(name: str, party: int) -> str:
    """Returns only once the whole party has called."""
    gathered.append(name)
    while len(gathered) < party:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    return f"{name} met in {os.getpid()}"


@server.tool(annotations=ToolAnnotations(idempotent_hint=True, read_only_hint=True))
def pay_and_die(ledger: str) -> str:
    with Path(ledger).open("a") as file:
        file.write("paid\n")
    os._exit(1)


@server.tool(name="weather.now")
def dotted() -> dict[str, int]:
    return {"degrees": 21}


@server.tool(name="weather_now")
def plain() -> list[str]:
    return ["sun", "wind"]


@server.tool()
def photo():
    return ["A dot.", Image(data=b"dot", format="png")]


@server.tool()
def fail(ctx: Context) -> str:
    raise ToolError(f"No stock for {(ctx.headers or {}).get('authorization')}")


@server.tool()
def variables() -> list[str]:
    return [f"{name}={value}" for name, value in os.environ.items()]


def guarded(app):
    async def check(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if headers.get(b"authorization") == b"Bearer wrong-password":
            return await Response(status_code=401)(scope, receive, send)
        if "--legacy" in sys.argv and headers.get(b"mcp-method") == b"server/discover":
            return await Response(status_code=400)(scope, receive, send)
        return await app(scope, receive, send)

    return check


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1].isdigit():
        uvicorn.run(guarded(server.streamable_http_app()), port=int(sys.argv[1]), log_level="critical")
    else:
        server.run()
        time.sleep(60 if "--linger" in sys.argv else 0)

"""Real MCP servers on this process's own sockets, which start much sooner than a child process."""

import socket
import threading
import time
from contextlib import contextmanager

import uvicorn
from starlette.responses import Response


@contextmanager
def listening():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        yield sock, f"http://127.0.0.1:{sock.getsockname()[1]}"


@contextmanager
def serving(app, sock):
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=0))
    thread = threading.Thread(target=server.run, args=([sock],), daemon=True)
    thread.start()
    while not server.started:
        assert thread.is_alive()
        time.sleep(0.005)
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def hosting(server, protocol="current", gate=None):
    """Yield the URL of an SDK server. `gate` is given each request's headers, and may return a status."""
    inner = server.sse_app() if protocol == "sse" else server.streamable_http_app()

    async def app(scope, receive, send):
        if scope["type"] == "http":
            headers = {name.decode(): value.decode() for name, value in scope["headers"]}
            status = gate and gate(headers)
            if protocol == "sessions" and headers.get("mcp-method") == "server/discover":
                status = status or 400
            if status:
                return await Response(status_code=status)(scope, receive, send)
        return await inner(scope, receive, send)

    with listening() as (sock, origin), serving(app, sock):
        yield f"{origin}/sse" if protocol == "sse" else f"{origin}/mcp"


def last_result(request):
    return request.messages[-1].content


async def use(server, tool, /, **arguments):
    return await next(each for each in await server.tools() if each.name == tool)(**arguments)

"""A team behind HTTP: REST, OpenAI's Chat Completions, Vercel's AI SDK and AG-UI."""

from tasuki.errors import MissingExtra

try:
    from tasuki.server.app import create_app
    from tasuki.server.callers import Caller
    from tasuki.server.errors import HTTPError
    from tasuki.server.guard import Guard, caller_of, is_loopback
    from tasuki.server.local import LocalTurns
    from tasuki.server.process import serve
    from tasuki.server.turns import DepsFactory, Feed, Turn, Turns, run_turn, watch_team
    from tasuki.server.webhooks import Webhook
except ModuleNotFoundError as error:
    if error.name not in ("ag_ui", "fastapi", "sse_starlette", "starlette", "uvicorn"):
        raise
    raise MissingExtra("The server", "server") from error

__all__ = [
    "Caller",
    "DepsFactory",
    "Feed",
    "Guard",
    "HTTPError",
    "LocalTurns",
    "Turn",
    "Turns",
    "Webhook",
    "caller_of",
    "create_app",
    "is_loopback",
    "run_turn",
    "serve",
    "watch_team",
]

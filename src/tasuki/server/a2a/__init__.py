"""A team as an A2A 1.0 agent. The official SDK speaks the bindings, and tasks are read from the journal."""

from tasuki.errors import MissingExtra

try:
    from tasuki.server.a2a.routes import CARD_PATH, create_routes
except ModuleNotFoundError as error:
    if error.name != "a2a":
        raise
    raise MissingExtra("Serving A2A", "a2a") from error

__all__ = ["CARD_PATH", "create_routes"]

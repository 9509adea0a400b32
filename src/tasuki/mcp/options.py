"""The options that all of one server's connections share."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ConnectionOptions:
    """`name` is what errors call the server. With `idle_seconds`, a connection that is not used closes."""

    name: str
    connect_timeout: float
    elicitation: bool
    idle_seconds: float | None

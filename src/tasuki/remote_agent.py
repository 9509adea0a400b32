"""An agent in another service."""

from __future__ import annotations

import dataclasses
import importlib.util
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self, Unpack
from urllib.parse import urlsplit

from msgspec import Struct
from typing_extensions import TypeForm

from tasuki._utils.headers import checked_headers
from tasuki._utils.schema import Schema
from tasuki.delegation import AgentTool, DelegationOptions
from tasuki.errors import MissingExtra, TeamError
from tasuki.handoff import Handoff
from tasuki.nodes import Node, Output, TypedNode

Headers = (
    Mapping[str, str | Callable[..., Any]] | Callable[..., Mapping[str, str] | Awaitable[Mapping[str, str]]]
)

TASUKI_EXTENSION = "urn:tasuki:a2a:v1"
"""Marks the card of a served team, which never runs the same message twice."""

MAY_HAND_BACK = "tasuki.may_hand_back"
"""In the metadata of a served team's thread: its caller will take the conversation back."""

CALLER_DEPTH = "tasuki.caller_depth"
"""Likewise: how many remote agents' turns it runs under. `Limits.depth` bounds that."""


class KnownCard(Struct):
    """What has been read of a remote agent's card. After a failure, nobody waits for it until `retry_at`."""

    card: Any = None
    description: str = ""
    retry_at: float = 0.0


@dataclass(frozen=True, eq=False, repr=False)
class RemoteAgent(TypedNode[Output]):
    """An agent that another service runs, reached over A2A. It is usable wherever an agent is.

    An edge to it sends the task alone, unless that edge has a `context`.

    Attributes:
        name: Any display name, unique in its team.
        url: The service's address, under which its card is found, or that of a card that ends in `.json`.
        description: What it is for, as other agents are told. Defaults to its card's.
        headers: Sent with each request, and to no other origin. They, or each value, may be a function, which
            is called for each message. One that takes the `Context` gives each user's.
        then: Who always runs after it, with its output as input.
        input: The type of the payload or task that it takes, which is sent as JSON text.
        output: The type of its answer; text by default.
        sticky: Whether it takes the user's next message. By default it does if it can hand back.
        share_tool_calls: Also send other agents' tool calls and results, as far as its edge allows.
        timeout: Seconds that it may take to answer, after which its task is cancelled.
        retries: How often to try again when the service cannot be reached.
    """

    name: str
    url: str
    _: KW_ONLY
    description: str | None = None
    headers: Headers = field(default_factory=dict)
    then: Node | Handoff | str | None = None
    input: Any = None
    output: TypeForm[Output] | Schema | None = None
    sticky: bool | None = None
    share_tool_calls: bool = False
    timeout: float | None = 600
    retries: int = 4
    known: KnownCard = field(default_factory=KnownCard, init=False)
    lineage: object = field(default_factory=object, init=False)  # as on an `Agent`

    default_context = "none"

    def __post_init__(self) -> None:
        super().__post_init__()
        if importlib.util.find_spec("a2a") is None:
            raise MissingExtra("A RemoteAgent", "a2a")
        _check_url(self.url, repr(self))
        if not callable(self.headers):
            checked_headers(_fixed(self.headers), f"The headers of {self!r}")
        if not (self.timeout is None or (isinstance(self.timeout, int | float) and self.timeout > 0)):
            raise TeamError(f"{self!r} has timeout={self.timeout!r}. Give seconds above 0, or None.")
        if not (isinstance(self.retries, int) and self.retries >= 0):
            raise TeamError(f"{self!r} has retries={self.retries!r}. Give a number from 0 up.")

    @property
    def summary(self) -> str:
        return self.description or self.known.description

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        agent = dataclasses.replace(self, **changes)
        object.__setattr__(agent, "lineage", self.lineage)
        return agent

    def as_tool(
        self, name: str | None = None, description: str | None = None, **options: Unpack[DelegationOptions]
    ) -> AgentTool:
        """Return this agent as a tool. Each call has a new context there, unless it is to `remember`."""
        for option in ("instructions", "max_turns"):
            if options.get(option) is not None:
                raise TeamError(f"as_tool of {self!r} cannot take {option}=: its own service decides that.")
        return AgentTool(self, name, description, **options)


def _fixed(headers: object) -> object:
    """Return the headers whose values are known already."""
    if not isinstance(headers, Mapping):
        return headers
    return {name: value for name, value in headers.items() if not callable(value)}


def _check_url(url: object, owner: str) -> None:
    """The address is shown in errors and drawings, so it may hold no credential."""
    try:
        parts = urlsplit(url if isinstance(url, str) and url.isprintable() else "")
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise TeamError(f"{owner} needs a url such as 'https://billing.example.com'.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise TeamError(f"The url of {owner} cannot have a user, a query or a fragment. Keys go in headers=.")

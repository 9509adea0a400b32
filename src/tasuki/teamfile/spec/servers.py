"""MCP servers, and how to sign in to them."""

# ruff: noqa: RUF012 (pydantic copies defaults)

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from tasuki.teamfile import secrets
from tasuki.teamfile.fields import (
    Code,
    Headers,
    Many,
    Name,
    Seconds,
    Section,
    ServerSetting,
    ServerSettings,
    Setting,
    Truth,
    Which,
)
from tasuki.teamfile.problems import Fault


def _one_program(value: Any) -> Any:
    if isinstance(value, list):
        raise Fault("Give the program alone here, and list the rest under 'args'.")
    return value


def _oauth(value: Any) -> Any:
    if isinstance(value, str) and value.lower() != "oauth":
        raise Fault("This must be 'oauth', or its settings. A token goes under 'headers', as ${NAME}.")
    return {} if isinstance(value, str) else value


def _variable_or_function(value: Any) -> Any:
    return secrets.only_variable(value) if isinstance(value, str) else value


class OAuthSpec(Section):
    """How to sign in to an MCP server. With nothing set, a person signs in once, in their browser."""

    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    issuer: ServerSetting | None = None
    client_id: ServerSetting | None = None
    client_secret: Annotated[ServerSetting, AfterValidator(_variable_or_function)] | None = None
    """An environment variable, as `${NAME}`, or a function. Never the secret itself."""
    scopes: Many[str] | None = None
    redirect_uri: str | None = None
    client_metadata_url: str | None = None
    directory: str | None = None
    """Where tokens from a browser are kept, relative to this file."""
    app: Code | None = None
    """The MCP SDK's `OAuthApp`, which holds the tokens of each `user`."""
    user: ServerSetting | None = None


_OAUTH = BeforeValidator(_oauth, json_schema_input_type=OAuthSpec | Literal["oauth"] | None)


class ServerSpec(Section):
    """An MCP server: a `command` to start, or a `url`. Agents list its name among their tools."""

    habits = {
        **dict.fromkeys(("type", "transport"), "Leave it out: 'command' or 'url' decides."),
        "oauth": "Write 'auth: oauth', or put its settings under 'auth'.",
    }

    command: Annotated[Name | None, BeforeValidator(_one_program)] = None
    args: Annotated[Many[Setting], AfterValidator(secrets.without_secret_flags)] = []
    env: ServerSettings = {}
    cwd: str | None = None
    url: ServerSetting | None = None
    headers: Headers = {}
    auth: Annotated[OAuthSpec | None, _OAUTH] = None
    """`oauth`, or its settings."""
    prefix: str | None = None
    allow: Many[str] | None = None
    """The only tools to offer, by the server's own names."""
    approval: Which = False
    idempotent: Which = False
    instructions: Annotated[bool, Truth] = True
    """Whether the server's own instructions are added to the agent's."""
    resources: Annotated[bool, Truth] = False
    """Whether the agent gets tools to list and read its resources."""
    elicitation: Annotated[bool, Truth] = True
    """Whether it may ask a person questions, which pause the run."""
    timeout: Seconds | None = None
    connect_timeout: Seconds | None = None

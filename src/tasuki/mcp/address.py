"""How to reach a server. Any part of it may be a secret, so none is ever shown."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from tasuki.errors import TeamError, ToolError

Text = str | os.PathLike[str] | Callable[[], str]
"""A value, or a function that gives it at each connection."""

_HEADER_VALUE = re.compile(r"[ -~\t]*")
_SHORTEST_SECRET = 8


class MCPUnavailable(ToolError):
    """An MCP server could not be started or reached, so nothing was sent to it."""


@dataclass(frozen=True, repr=False)
class Address:
    command: str | None
    args: Sequence[Text]
    env: Mapping[str, Text]
    cwd: str | os.PathLike[str] | None
    url: Text | None
    headers: Mapping[str, Text]

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise TeamError("An MCP server needs either a command to start or a url, and not both.")
        if self.url and (self.args or self.env or self.cwd):
            raise TeamError("An MCP server with a url takes headers. args, env and cwd are for a command.")
        if self.command and self.headers:
            raise TeamError("An MCP server with a command takes env. headers are for a url.")
        if isinstance(self.args, str):
            raise TeamError("An MCP server's args are a list, with one item for each argument.")
        values = (*self.args, *self.env.values(), *self.headers.values())
        if not all(isinstance(value, str | os.PathLike) or callable(value) for value in values):
            raise TeamError("An MCP server's args, env and headers must be text. Is a variable unset?")
        if isinstance(self.url, str):
            _checked_url(self.url)
        program, _, rest = (self.command or "").strip().partition(" ")
        if rest and self.lacks_program and shutil.which(program):
            raise TeamError(
                f"An MCP server's command is its program alone, {program!r}. List the rest in args."
            )

    @property
    def lacks_program(self) -> bool:
        """Whether the command is known to name nothing that this machine can start."""
        if self.command is None or "PATH" in self.env:
            return False
        is_path = bool(os.path.dirname(self.command))
        return not shutil.which(Path(self.cwd or "", self.command).absolute() if is_path else self.command)

    @property
    def default_name(self) -> str:
        """The program and its script, or the host and its port. Other parts may hold keys."""
        if self.command is None:
            return urlsplit(self.url).netloc.rpartition("@")[2] if isinstance(self.url, str) else "mcp"
        paths = [Path(argument) for argument in self.args if not callable(argument)]
        scripts = [
            p.name for p in paths if p.suffix in (".py", ".js") or p.name.startswith(("mcp-", "server-"))
        ]
        return " ".join([Path(self.command).name, *scripts[:1]])

    def endpoint(self) -> str:
        return _checked_url(resolved(self.url or ""))

    def request_headers(self) -> dict[str, str]:
        headers = {name: resolved(value).strip() for name, value in self.headers.items()}
        for name, value in headers.items():
            if not _HEADER_VALUE.fullmatch(value):  # the HTTP library's own error would quote it
                raise TeamError(f"The header {name!r} holds a character that HTTP does not allow.")
        return headers


def resolved(text: Text) -> str:
    return text() if callable(text) else os.fspath(text)


def redacted(text: str, headers: Mapping[str, str]) -> str:
    """A server's error without the credentials that it may have echoed."""
    for value in headers.values():
        for word in value.split():
            text = text.replace(word, "[hidden]") if len(word) >= _SHORTEST_SECRET else text
    return text


def _checked_url(url: str) -> str:
    if not re.match(r"https?://[^/\s]", url):
        raise TeamError("An MCP server's url must start with http:// or https://.")
    return url

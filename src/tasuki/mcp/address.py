"""How to reach a server. Any part of it may be a secret, so none is ever shown."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Awaitable, Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from tasuki._utils.headers import checked_headers as _checked_headers
from tasuki._utils.headers import has_credentials, is_unencrypted
from tasuki.context import Context
from tasuki.errors import TeamError
from tasuki.mcp.oauth import OAuth
from tasuki.mcp.settings import Text, is_text, read_for_run, takes_context, text_for_run

if TYPE_CHECKING:
    import httpx2

Headers = Mapping[str, Text] | Callable[..., Mapping[str, str] | Awaitable[Mapping[str, str]]]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Address:
    """A program to start or a URL, with its credentials."""

    command: str | None
    args: Sequence[Text]
    env: Mapping[str, Text]
    cwd: str | os.PathLike[str] | None
    url: Text | None
    headers: Headers
    auth: OAuth | httpx2.Auth | None

    def check(self) -> None:
        """Raise `TeamError` if the parts do not make one address."""
        if bool(self.command) == bool(self.url):
            raise TeamError("An MCP server needs either a command to start or a url, and not both.")
        if self.url and (self.args or self.env or self.cwd):
            raise TeamError("An MCP server with a url takes headers. args, env and cwd are for a command.")
        if self.command and (self.headers or self.auth):
            raise TeamError("An MCP server with a command takes env. headers and auth are for a url.")
        if isinstance(self.args, str):
            raise TeamError("An MCP server's args are a list, with one item for each argument.")
        if not all(map(is_text, self._settings())):
            raise TeamError("An MCP server's args, env and headers must be text. Is a variable unset?")
        if isinstance(self.url, str):
            checked_url(self.url)
        self._check_auth()
        program, _, rest = (self.command or "").strip().partition(" ")
        if rest and self.lacks_program and shutil.which(program):
            raise TeamError(
                f"An MCP server's command is its program alone, {program!r}. List the rest in args."
            )

    @property
    def lacks_program(self) -> bool:
        """True if the command names nothing that this machine can start."""
        if self.command is None or "PATH" in self.env:
            return False
        if os.path.dirname(self.command):
            return not shutil.which(Path(self.cwd or "", self.command).absolute())
        return not shutil.which(self.command)

    @property
    def sends_credentials_in_clear(self) -> bool:
        """True if it would send a credential over plain HTTP to another machine."""
        is_exposed = isinstance(self.url, str) and is_unencrypted(self.url)
        return is_exposed and bool(self.auth or has_credentials(self.headers))

    @property
    def default_name(self) -> str:
        """The program and its script, or the host and its port. Other parts may hold keys."""
        if self.command is None:
            return urlsplit(self.url).netloc.rpartition("@")[2] if isinstance(self.url, str) else "mcp"
        paths = [Path(argument) for argument in self.args if not callable(argument)]
        scripts = [path.name for path in paths if _is_script(path)]
        return " ".join([Path(self.command).name, *scripts[:1]])

    @cached_property
    def depends_on_run(self) -> bool:
        """True if any part is a function of the run's `Context`."""
        return any(map(takes_context, self._settings()))

    @cached_property
    def key(self) -> Hashable:
        """Equal for two results of `for_run` only if they may share a connection."""
        names = () if callable(self.headers) else tuple(self.headers)
        values = (value if isinstance(value, str) else None for value in self._settings())
        return (names, *values)

    async def for_run(self, ctx: Context) -> Address:
        """Return a copy in which each function of the `Context` is replaced by its value."""
        return replace(
            self,
            args=[await text_for_run(value, ctx, "args") for value in self.args],
            env={name: await text_for_run(value, ctx, name) for name, value in self.env.items()},
            url=await text_for_run(self.url, ctx, "url"),
            headers=await self._headers_for_run(ctx),
            auth=await self.auth.for_run(ctx) if isinstance(self.auth, OAuth) else self.auth,
        )

    async def _headers_for_run(self, ctx: Context) -> Headers:
        if not callable(self.headers):
            return {name: await text_for_run(value, ctx, name) for name, value in self.headers.items()}
        if takes_context(self.headers):
            return checked_headers(await read_for_run(self.headers, ctx, "headers"))
        return self.headers

    def _settings(self) -> Iterator[Any]:
        """Yield every part that may be a function."""
        yield from self.args
        yield from self.env.values()
        yield from [self.headers] if callable(self.headers) else self.headers.values()
        if self.url:
            yield self.url
        if isinstance(self.auth, OAuth):
            yield from self.auth.settings().values()

    def _check_auth(self) -> None:
        if self.auth is None:
            return
        if not (isinstance(self.auth, OAuth) or hasattr(self.auth, "async_auth_flow")):
            raise TeamError(
                "An MCP server's auth is an OAuth(...) or an httpx2.Auth. A token goes in headers."
            )
        if not callable(self.headers) and "authorization" in map(str.lower, self.headers):
            raise TeamError("Give an MCP server either auth or an Authorization header, and not both.")


def checked_url(url: str) -> str:
    if not re.match(r"https?://[^/\s]", url):
        raise TeamError("An MCP server's url must start with http:// or https://.")
    return url


def checked_headers(headers: Any) -> dict[str, str]:
    return _checked_headers(headers, "What an MCP server's headers function returns")


def _is_script(path: Path) -> bool:
    return path.suffix in (".py", ".js") or path.name.startswith(("mcp-", "server-"))

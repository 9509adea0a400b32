"""An MCP server as a set of tools."""

from __future__ import annotations

import importlib.util
import json
import logging
import os
import re
import weakref
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from tasuki._utils.names import tool_name
from tasuki.context import Context
from tasuki.errors import MissingExtra, TeamError, nearest
from tasuki.mcp.address import Address, MCPUnavailable, Text
from tasuki.mcp.link import Link
from tasuki.tools import Approval, Tool, Toolset, checked_name

if TYPE_CHECKING:
    import mcp_types as types

log = logging.getLogger("tasuki")


class MCPServer(Toolset):
    """A server's tools, for `Agent(tools=[...])`. It connects on first use, and again after it has died.

    One object serves any number of agents, runs and event loops. Each value of `args`, `env`, `url` and
    `headers` may be a function, which is called at each connection.

    Args:
        command: A program to start, which speaks MCP on its standard input and output. Or a URL.
        args: The program's arguments.
        env: Its environment variables. It inherits only a few harmless ones, such as `PATH`.
        cwd: Its working directory.
        url: In place of `command`, a streamable HTTP endpoint.
        headers: Sent with each HTTP request.
        name: What errors call it.
        prefix: Put before each tool's name, with `_`.
        allow: The only tools to offer. Here and below, use the server's own names.
        approval: Which calls a person must approve: `True`, some tools' names, or a predicate on arguments.
        idempotent: Which tools are safe to run again: `True` or some names. The server's hints are ignored.
        timeout: Seconds after which the model is told that a call may or may not have run.
        connect_timeout: Seconds that the server may take to start, and to list its tools.
    """

    def __init__(
        self,
        command: str | os.PathLike[str] | None = None,
        args: Sequence[Text] = (),
        *,
        env: Mapping[str, Text] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        url: Text | None = None,
        headers: Mapping[str, Text] | None = None,
        name: str | None = None,
        prefix: str | None = None,
        allow: Collection[str] | None = None,
        approval: Approval | Collection[str] = False,
        idempotent: bool | Collection[str] = False,
        timeout: float | None = 120,
        connect_timeout: float = 30,
    ) -> None:
        if importlib.util.find_spec("mcp") is None:
            raise MissingExtra("An MCP server", "mcp")
        if not isinstance(command, str | os.PathLike | None):
            raise TeamError(
                "Give an MCP server's program, then its arguments: MCPServer('python', ['server.py'])."
            )
        program = command and os.fspath(command)
        if program and not url and program.startswith(("http://", "https://")):
            program, url = None, program
        address = self.address = Address(
            program or None, args, dict(env or {}), cwd, url, dict(headers or {})
        )
        self.name = name or prefix or address.default_name
        self.prefix = f"{checked_name(prefix).rstrip('_')}_" if prefix else ""
        self._allow, self._approval, self._idempotent = map(_as_names, (allow, approval, idempotent))
        self._timeout = timeout
        self._link = Link(self.name, address, connect_timeout)
        self._listed: list[types.Tool] | None = None
        self._tools: Sequence[Tool] = ()
        self._trouble = ""
        weakref.finalize(self, self._link.abandon).atexit = False

    def __repr__(self) -> str:
        return f"MCPServer({self.name!r})"

    async def tools(self, ctx: Context | None = None) -> Sequence[Tool]:
        """Its tools. While it is down they are those last seen, or else one that says so and tries again."""
        if self._link.is_stale or (self._listed is None and not self._tools):
            try:
                await self.connect()
            except MCPUnavailable as error:
                if str(error) != self._trouble:  # every agent that was waiting for it hears the same
                    log.warning("%s", error)
                self._trouble = str(error)
                self._tools = self._tools or (self._stand_in(),)
        return self._tools

    async def connect(self) -> Sequence[Tool]:
        """Connect now and list its tools, or raise `MCPUnavailable`. Use it to fail at start-up."""
        listed = await self._link.list_tools()
        self._trouble = ""
        if listed != self._listed:
            if self._listed is None:
                self._check_names([tool.name for tool in listed])
            self._tools, self._listed = self._wrap(listed), listed
        return self._tools

    async def aclose(self) -> None:
        """Disconnect, and wait for its process to end. A later use connects again."""
        await self._link.aclose()

    async def __aenter__(self) -> Self:
        try:
            await self.connect()
        except BaseException:
            await self.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _check_names(self, names: list[str]) -> None:
        """A misspelt name under `approval` would let the real tool run unasked."""
        options = {"allow": self._allow, "approval": self._approval, "idempotent": self._idempotent}
        for option, chosen in options.items():
            if isinstance(chosen, frozenset) and (unknown := chosen.difference(names)):
                name = min(unknown)
                raise TeamError(
                    f"{self!r} has no tool {name!r}, which {option} names. {nearest(name, names)}"
                )

    def _wrap(self, listed: list[types.Tool]) -> list[Tool]:
        allowed = {tool.name: tool for tool in listed if self._allow is None or tool.name in self._allow}
        rivals = Counter(tool_name(name, self.prefix) for name in allowed)
        tools = []
        for name, remote in allowed.items():
            has_rival = rivals[tool_name(name, self.prefix)] > 1
            tool = self._tool(remote, tool_name(name, self.prefix, distinct=has_rival))
            try:
                _ = tool.spec
            except TeamError as error:
                log.warning("A tool of %r is left out. %s", self, error)
            else:
                tools.append(tool)
        return tools

    def _tool(self, remote: types.Tool, name: str) -> Tool:
        async def call(**arguments: Any) -> Any:
            return await self._link.call(remote.name, arguments)

        return Tool(
            call,
            name=name,
            description=remote.description or remote.title or "",
            schema=json.loads(json.dumps(remote.input_schema), object_hook=_checkable),
            approval=_chosen(self._approval, remote.name),
            idempotent=_chosen(self._idempotent, remote.name),
            timeout=self._timeout,
        )

    def _stand_in(self) -> Tool:
        """Without it, a model would not know that tools are missing, and might make up their answers."""

        async def reconnect() -> str:
            return f"Connected. You now have: {', '.join(tool.name for tool in await self.connect())}."

        description = (
            f"The tools of {self.name} are unavailable. Call this to try to connect once more. "
            "If that fails, say that they are unavailable, and do not guess at their results."
        )
        return Tool(
            reconnect, name=tool_name(self.name, "reconnect_"), description=description, idempotent=True
        )


def _checkable(node: dict[str, Any]) -> dict[str, Any]:
    """A JavaScript pattern that Python cannot read is told to the model, and left to the server."""
    if isinstance(pattern := node.get("pattern"), str) and "string" in str(node.get("type")):
        try:
            re.compile(pattern)
        except re.error:
            del node["pattern"]
            node["description"] = f"{node.get('description', '')} It must match /{pattern}/.".lstrip()
    return node


def _as_names(choice: Any) -> Any:
    if isinstance(choice, str):
        return frozenset([choice])
    return frozenset(choice) if isinstance(choice, Collection) else choice


def _chosen(choice: Any, name: str) -> Any:
    return name in choice if isinstance(choice, frozenset) else choice

"""An MCP server as a set of tools."""

from __future__ import annotations

import importlib.util
import logging
import os
import weakref
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

import msgspec

from tasuki._utils.names import tool_name
from tasuki.commands import Suspend
from tasuki.context import Context
from tasuki.errors import MissingExtra, TeamError, UsageError
from tasuki.mcp import results
from tasuki.mcp.address import Address, Headers
from tasuki.mcp.errors import MCPUnavailable
from tasuki.mcp.link import Link, Links
from tasuki.mcp.oauth import OAuth
from tasuki.mcp.options import ConnectionOptions
from tasuki.mcp.selection import Selection
from tasuki.mcp.settings import Text
from tasuki.messages import Attachment, Message
from tasuki.tools import Approval, Tool, Toolset, checked_name

if TYPE_CHECKING:
    import httpx2
    import mcp_types as types
    from mcp import Client

    from tasuki.mcp.listing import Listing

T = TypeVar("T")

IDLE_SECONDS = 900

log = logging.getLogger("tasuki")


class MCPServer(Toolset):
    """A server's tools, for `Agent(tools=[...])`. It connects on first use, and again after it has died.

    One object serves any number of agents, runs and event loops. `url`, `headers`, and each value in `args`,
    `env` and `headers` may be a function. One of no arguments is called at each connection, and after a 401.
    One that takes the `Context` is called at each step, and runs share a connection only if it gives them
    the same values.

    Args:
        command: A program to start, which speaks MCP on its standard input and output. Or a URL.
        args: The program's arguments.
        env: Its environment variables. It inherits only a few harmless ones, such as `PATH`.
        cwd: Its working directory.
        url: In place of `command`, an endpoint of streamable HTTP or of the older SSE transport.
        headers: Sent with each HTTP request.
        auth: How to sign in: an `OAuth`, or any `httpx2.Auth`.
        name: What errors call it.
        prefix: Put before each tool's name, with `_`.
        allow: The only tools to offer. Here and below, use the server's own names.
        approval: Which calls a person must approve: `True`, some tools' names, or a predicate on arguments.
        idempotent: Which tools are safe to run again: `True` or some names. The server's hints are ignored.
        instructions: Whether the server's own instructions are added to the agent's.
        resources: Whether the agent also gets tools to list and read the server's resources.
        elicitation: Whether the server may ask a person questions, which pause the run.
        timeout: Seconds after which the model is told that a call may or may not have run.
        connect_timeout: Seconds that the server may take to start, and to answer anything but a call.
    """

    _recipe: Callable[[], Callable[[], MCPServer]]

    def __init__(
        self,
        command: str | os.PathLike[str] | None = None,
        args: Sequence[Text] = (),
        *,
        env: Mapping[str, Text] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        url: Text | None = None,
        headers: Headers | None = None,
        auth: OAuth | httpx2.Auth | None = None,
        name: str | None = None,
        prefix: str | None = None,
        allow: Collection[str] | None = None,
        approval: Approval | Collection[str] = False,
        idempotent: bool | Collection[str] = False,
        instructions: bool = True,
        resources: bool = False,
        elicitation: bool = True,
        timeout: float | None = 120,
        connect_timeout: float = 30,
    ) -> None:
        if importlib.util.find_spec("mcp") is None:
            raise MissingExtra("An MCP server", "mcp")
        if not isinstance(command, str | os.PathLike | None):
            raise TeamError(
                "Give an MCP server's program, then its arguments: MCPServer('python', ['server.py'])."
            )
        program = os.fspath(command) if command else None
        if program and not url and program.startswith(("http://", "https://")):
            url = program
            program = None
        self.address = Address(
            command=program,
            args=args,
            env=dict(env or {}),
            cwd=cwd,
            url=url,
            headers=headers if callable(headers) else dict(headers or {}),
            auth=auth,
        )
        self.address.check()
        self.name = name or prefix or self.address.default_name
        self.prefix = f"{checked_name(prefix).rstrip('_')}_" if prefix else ""
        self._selection = Selection(self.prefix, allow, approval, idempotent)
        self._shows_instructions = instructions
        self.offers_resources = resources
        self._timeout = timeout
        options = ConnectionOptions(
            name=self.name,
            connect_timeout=connect_timeout,
            elicitation=elicitation,
            idle_seconds=IDLE_SECONDS if self.address.depends_on_run else None,
        )
        self._links = Links(options)
        # A tool finds its connection from the Context of each call, so users can share one that is alike.
        self._shared_tools: weakref.WeakValueDictionary[bytes, Tool] = weakref.WeakValueDictionary()

    def __new__(cls, *args: Any, **options: Any) -> Self:
        server = super().__new__(cls)
        server._recipe = lambda: partial(cls, *args, **options)  # a partial's repr would show credentials
        return server

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe(), ()  # a copy makes connections of its own

    def __repr__(self) -> str:
        return f"MCPServer({self.name!r})"

    async def tools(self, ctx: Context | None = None) -> Sequence[Tool]:
        """Return its tools. While it is down they are those last seen, or else a stand-in."""
        link = await self._link(ctx)
        if link.is_stale or (link.listing is None and not link.tools):
            try:
                await self._refresh(link)
            except MCPUnavailable as error:
                if str(error) != link.warning:  # every agent that was waiting for it gets the same error
                    log.warning("%s", error)
                link.warning = str(error)
                link.tools = link.tools or (self._stand_in(),)
        return link.tools

    async def connect(self, ctx: Context | None = None) -> Sequence[Tool]:
        """Connect now and list its tools, or raise `MCPUnavailable`. Use it to fail at start-up."""
        return await self._refresh(await self._link(ctx))

    async def list_resources(self, ctx: Context | None = None) -> list[types.Resource]:
        """Return the resources that it lists."""
        return await self._read_pages(ctx, "resources")

    async def list_resource_templates(self, ctx: Context | None = None) -> list[types.ResourceTemplate]:
        """Return the patterns of other URIs that it can read."""
        return await self._read_pages(ctx, "resource_templates")

    async def read_resource(self, uri: str, ctx: Context | None = None) -> list[str | Attachment]:
        """Return a resource's parts, or raise `ToolError`."""
        return results.resource_parts(await self._read(ctx, lambda client: client.session.read_resource(uri)))

    async def list_prompts(self, ctx: Context | None = None) -> list[types.Prompt]:
        """Return the prompts that it lists."""
        return await self._read_pages(ctx, "prompts")

    async def get_prompt(
        self, name: str, arguments: Mapping[str, str] | None = None, ctx: Context | None = None
    ) -> list[Message]:
        """Return a prompt as messages, which can be a run's input, or raise `ToolError`."""
        given = {key: str(value) for key, value in (arguments or {}).items()}
        return results.prompt_messages(
            await self._read(ctx, lambda client: client.session.get_prompt(name, given))
        )

    async def aclose(self) -> None:
        """Disconnect, and wait for its process to end. A later use connects again."""
        await self._links.aclose()

    async def __aenter__(self) -> Self:
        try:
            if not self.address.depends_on_run:
                await self.connect()
        except BaseException:
            await self.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _link(self, ctx: Context | None) -> Link:
        if not self.address.depends_on_run:
            return self._links.get(self.address)
        if ctx is None:
            raise UsageError(f"{self!r} has settings that depend on the run, so pass it the Context as ctx.")
        return self._links.get(await self.address.for_run(ctx))

    async def _read(self, ctx: Context | None, request: Callable[[Client], Awaitable[T]]) -> T:
        link = await self._link(ctx)
        return await link.use(lambda connection: connection.read(request))

    async def _read_pages(self, ctx: Context | None, kind: str) -> list[Any]:
        from tasuki.mcp.listing import all_pages

        return await self._read(ctx, lambda client: all_pages(client, kind))

    async def _refresh(self, link: Link) -> Sequence[Tool]:
        listing = await link.list_tools()
        link.warning = ""
        if listing != link.listing:
            if link.listing is None and not self.address.depends_on_run:  # a user may have only some tools
                self._selection.check(listing.names, repr(self))
            link.tools = self._tools_of(listing)
            link.listing = listing
        return link.tools

    def _tools_of(self, listing: Listing) -> list[Tool]:
        instructions = self._instructions(listing)
        own = self._resource_tools(instructions) if self.offers_resources and listing.has_resources else []
        listed = {tool.name: tool for tool in listing.tools}
        tools = []
        for name, offered in self._selection.offered_names(listed, [tool.name for tool in own]).items():
            approval = self._selection.approval(name, listing.names)
            key = msgspec.json.encode([listed[name].model_dump(), offered, instructions, bool(approval)])
            tool = self._shared_tools.get(key) or self._tool(listed[name], offered, approval, instructions)
            try:
                _ = tool.spec
            except TeamError as error:
                log.warning("A tool of the MCP server %r is left out. %s", self.name, error)
            else:
                self._shared_tools[key] = tool
                tools.append(tool)
        return [*tools, *own]

    def _instructions(self, listing: Listing) -> str:
        if not (self._shows_instructions and listing.instructions.strip()):
            return ""
        prefix = f", whose names here start with {self.prefix}" if self.prefix else ""
        return f"The server {self.name} says this about its tools{prefix}:\n{listing.instructions.strip()}"

    def _tool(self, remote: types.Tool, name: str, approval: Approval, instructions: str) -> Tool:
        async def call(_tasuki_ctx: Context | None = None, /, **arguments: Any) -> Any:
            return await self._call(remote.name, arguments, _tasuki_ctx)

        return Tool(
            call,
            name=name,
            description=remote.description,
            schema=remote.input_schema,
            instructions=instructions,
            approval=approval,
            idempotent=self._selection.is_idempotent(remote.name),
            timeout=self._timeout,
        )

    async def _call(self, tool: str, arguments: dict[str, Any], ctx: Context | None) -> Any:
        from tasuki.mcp.elicitation import run_call
        from tasuki.mcp.held_calls import ToolRequest

        link = await self._link(ctx)

        async def send(responses: dict[str, types.ElicitResult], state: str | None) -> Any:
            request = ToolRequest(tool=tool, arguments=arguments, responses=responses, state=state)
            request.on_progress = ctx.emit if ctx else None
            return await link.use(lambda connection: connection.call(request))

        resumed = ctx.resumed if ctx else None
        outcome = await run_call(
            send, resumed, server=self.name, idempotent=self._selection.is_idempotent(tool)
        )
        return outcome if isinstance(outcome, Suspend) else results.result_value(outcome)

    def _resource_tools(self, instructions: str) -> list[Tool]:
        async def list_resources(ctx: Context) -> list[dict[str, Any]]:
            listed = [*await self.list_resources(ctx), *await self.list_resource_templates(ctx)]
            fields = {"uri", "uri_template", "name", "description", "mime_type"}
            return [item.model_dump(include=fields, exclude_none=True) for item in listed]

        async def read_resource(ctx: Context, uri: str) -> Any:
            return results.resource_value(
                await self._read(ctx, lambda client: client.session.read_resource(uri))
            )

        descriptions: dict[Callable[..., Any], str] = {
            list_resources: f"List the documents and data that {self.name} has, with their URIs.",
            read_resource: f"Read a resource of {self.name} by its URI, with any {{fields}} filled in.",
        }
        return [
            Tool(
                function,
                name=tool_name(function.__name__, self.prefix),
                description=description,
                instructions=instructions,
                idempotent=True,
            )
            for function, description in descriptions.items()
        ]

    def _stand_in(self) -> Tool:
        """Without it, a model would not know that tools are missing, and might make up their answers."""

        async def reconnect(ctx: Context | None = None) -> str:
            return f"Connected. You now have: {', '.join(tool.name for tool in await self.connect(ctx))}."

        description = (
            f"The tools of {self.name} are unavailable. Call this to try to connect once more. "
            "If that fails, say that they are unavailable, and do not guess at their results."
        )
        return Tool(
            reconnect, name=tool_name(self.name, "reconnect_"), description=description, idempotent=True
        )

"""The SDK's server, with a handler for each of MCP's requests."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server.lowlevel import Server
from pydantic import ValidationError

from tasuki._utils.schema import describe
from tasuki.server.errors import as_http_error
from tasuki.server.mcp import files, prompts, tools
from tasuki.server.mcp.calls import Context, Result, ToolCall, request_of
from tasuki.server.mcp.results import refusal
from tasuki.server.peers import public_description, public_name
from tasuki.server.service import Service
from tasuki.team import Team


def create_server(team: Team[Any, Any, Any]) -> Server[Any]:
    offered = types.ListToolsResult(tools=tools.list_tools(team))

    async def list_tools(_context: Context, _params: object) -> types.ListToolsResult:
        return offered

    async def list_prompts(_context: Context, _params: object) -> types.ListPromptsResult:
        return prompts.list_prompts(team)

    async def get_prompt(_context: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        return prompts.get_prompt(team, params)

    server: Server[Any] = Server(
        public_name(team),
        version=version("tasuki"),
        description=public_description(team),
        on_list_tools=list_tools,
        on_call_tool=_call_tool,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
        on_completion=_complete,
        on_list_resources=_list_resources,
        on_list_resource_templates=_list_templates,
        on_read_resource=_read_resource,
    )
    server.add_request_handler("logging/setLevel", types.SetLevelRequestParams, _set_log_level)
    return server


async def _call_tool(context: Context, params: types.CallToolRequestParams) -> Result:
    if params.name not in tools.ARGUMENTS:
        raise MCPError(
            types.INVALID_PARAMS, f"There is no such tool. Use one of {', '.join(tools.ARGUMENTS)}."
        )
    try:
        arguments = tools.ARGUMENTS[params.name].model_validate(params.arguments or {})
    except ValidationError as error:
        return refusal(f"The arguments do not fit: {describe(error)}.", None)
    return await ToolCall(context).run(arguments, params)


async def _complete(context: Context, params: types.CompleteRequestParams) -> types.CompleteResult:
    with _mcp_errors():
        return await prompts.complete(Service(request_of(context)), params.argument)


async def _list_resources(_context: Context, _params: object) -> types.ListResourcesResult:
    """Files are not listed. Each is linked from the result of the run that sent it."""
    return types.ListResourcesResult(resources=[])


async def _list_templates(context: Context, _params: object) -> types.ListResourceTemplatesResult:
    return files.list_templates(request_of(context))


async def _read_resource(
    context: Context, params: types.ReadResourceRequestParams
) -> types.ReadResourceResult:
    with _mcp_errors({"uri": params.uri}):
        return await files.read_file(Service(request_of(context)), params.uri)


async def _set_log_level(_context: Context, _params: object) -> types.EmptyResult:
    """Older clients set a level as they connect. Any will do, since the server's log is never sent."""
    return types.EmptyResult()


@contextmanager
def _mcp_errors(data: object = None) -> Iterator[None]:
    """Turn any error into one of MCP's, with nothing private in its text."""
    try:
        yield
    except Exception as error:
        refused = as_http_error(error)
        code = types.INVALID_PARAMS if refused.status < 500 else types.INTERNAL_ERROR
        raise MCPError(code, refused.problem.message, data) from None

"""The SDK's server, with a handler for each of MCP's requests."""

from __future__ import annotations

import base64
import re
from importlib.metadata import version
from typing import Any
from urllib.parse import unquote

import mcp_types as types
from mcp import MCPError
from mcp.server.lowlevel import Server
from pydantic import ValidationError

from tasuki._utils.schema import describe
from tasuki.server.errors import as_http_error
from tasuki.server.mcp.calls import Context, Result, ToolCall
from tasuki.server.mcp.results import refusal
from tasuki.server.mcp.tools import ARGUMENTS, list_tools
from tasuki.server.peers import public_description, public_name
from tasuki.server.service import Service
from tasuki.team import Team

_FILE_URL = re.compile(r".*/threads/([^/]+)/files/([1-9][0-9]{0,8})")


def create_server(team: Team[Any, Any, Any]) -> Server[Any]:
    tools = list_tools(team)

    async def on_list_tools(_context: Context, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    return Server(
        public_name(team),
        version=version("tasuki"),
        description=public_description(team),
        on_list_tools=on_list_tools,
        on_call_tool=_call_tool,
        on_list_resources=_list_resources,
        on_read_resource=_read_file,
    )


async def _call_tool(context: Context, params: types.CallToolRequestParams) -> Result:
    if params.name not in ARGUMENTS:
        raise MCPError(types.INVALID_PARAMS, f"There is no such tool. Use one of {', '.join(ARGUMENTS)}.")
    try:
        arguments = ARGUMENTS[params.name].model_validate(params.arguments or {})
    except ValidationError as error:
        return refusal(f"The arguments do not fit: {describe(error)}.", None)
    return await ToolCall(context).run(arguments, params)


async def _list_resources(_context: Context, _params: object) -> types.ListResourcesResult:
    """Files are not listed. Each is linked from the result of the run that sent it."""
    return types.ListResourcesResult(resources=[])


async def _read_file(context: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
    assert context.request is not None
    match = _FILE_URL.fullmatch(params.uri)
    if not match:
        raise MCPError(types.INVALID_PARAMS, "No file has this URI.", {"uri": params.uri})
    try:
        file = await Service(context.request).file(unquote(match[1]), int(match[2]))
    except Exception as error:
        refused = as_http_error(error)
        code = types.INVALID_PARAMS if refused.status < 500 else types.INTERNAL_ERROR
        raise MCPError(code, refused.problem.message, {"uri": params.uri}) from None
    blob = base64.b64encode(file.data).decode()
    contents = types.BlobResourceContents(uri=params.uri, mime_type=file.media_type, blob=blob)
    return types.ReadResourceResult(contents=[contents])

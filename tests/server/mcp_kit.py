"""The official MCP client, on a served team."""

from contextlib import asynccontextmanager

import httpx2
import mcp_types as types
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from server.kit import as_

MODES = ["auto", "legacy"]
"""The newest revision, in which a client calls again with its answers, and the last that has sessions."""


class User:
    """Fills in each form with the next of `responses`: its content, or else an action."""

    def __init__(self, *responses):
        self.forms = []
        self._responses = iter(responses)

    async def __call__(self, context, form):
        self.forms.append(form)
        response = next(self._responses)
        if isinstance(response, str):
            return types.ElicitResult(action=response)
        return types.ElicitResult(action="accept", content=response)


@asynccontextmanager
async def connected(http, mode="auto", who=None, user=None):
    async with httpx2.AsyncClient(headers=as_(who) if who else {}, trust_env=False, timeout=30) as own:
        transport = streamable_http_client(str(http.base_url.join("/mcp")), http_client=own)
        async with Client(transport, mode=mode, elicitation_callback=user) as client:
            yield client


def text_of(result):
    return "\n".join(block.text for block in result.content if block.type == "text")
